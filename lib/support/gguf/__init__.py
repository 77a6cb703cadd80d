"""GGUF, llama.cpp's file of a whole model: finding one, and reading its header.

`lib/text/gguf_tokenizer.py` makes a tokenizer of that header, and `lib/model/gguf/` a model.
"""
