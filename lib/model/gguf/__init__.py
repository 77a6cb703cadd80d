"""A model from a GGUF file, which stands in for config.json and the safetensors weights.

Here is what all families share. Each one's own spelling is the `GGUF` in its file in `families/`.
"""
