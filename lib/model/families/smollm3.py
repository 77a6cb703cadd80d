"""SmolLM3: Llama with no RoPE in every fourth layer."""

from lib.model.families import Settings, llama


def read_config(settings: Settings) -> Settings:
    settings = {"tie_word_embeddings": True, "rope_theta": 2_000_000.0} | settings
    # Despite its name, this list has a 1 for each layer that does use RoPE.
    without = tuple(layer for layer, used in enumerate(settings["no_rope_layers"]) if not used)
    windowed = without if settings.get("use_sliding_window") and settings["sliding_window"] else ()
    windows = llama.read_windows(settings, otherwise=windowed)
    return llama.read_config(settings) | windows | {"layers_without_rope": without}


FAMILY = llama.FAMILY._replace(read_config=read_config)


def complete_gguf(settings: Settings) -> Settings:
    layers = range(settings["num_hidden_layers"])
    return {"no_rope_layers": [(layer + 1) % 4 for layer in layers]} | settings


GGUF = llama.GGUF._replace(
    architecture="smollm3",
    keys={"attention.rope_pattern": "no_rope_layers"},
    complete=complete_gguf,
)
