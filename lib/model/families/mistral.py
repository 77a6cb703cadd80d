"""Mistral: Llama, perhaps with a sliding window in every layer.

Its GGUF files call it a Llama, and leave the window out.
"""

from lib.model.families import Settings, llama


def read_config(settings: Settings) -> Settings:
    settings = {"sliding_window": 4096} | settings
    layers = range(settings["num_hidden_layers"] if settings["sliding_window"] else 0)
    return llama.read_config(settings) | llama.read_windows(settings, otherwise=layers)


FAMILY = llama.FAMILY._replace(read_config=read_config)
