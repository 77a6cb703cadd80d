"""Qwen2 and Qwen2.5: Llama with a bias on the queries, keys and values."""

from lib.model.families import GgufSpelling, Settings, llama


def read_config(settings: Settings) -> Settings:
    config = llama.read_config(settings) | {"qkv_bias": True}
    # The published models name a window and do not use it. If one does, the top layers have it.
    if not (settings.get("use_sliding_window") and settings["sliding_window"]):
        return config
    top = range(settings["max_window_layers"], settings["num_hidden_layers"])
    return config | llama.read_windows(settings, otherwise=top)


WEIGHT_NAMES = llama.WEIGHT_NAMES | {
    "blocks.{}.attention.bias_qkv": (
        "layers.{}.self_attn.q_proj.bias",
        "layers.{}.self_attn.k_proj.bias",
        "layers.{}.self_attn.v_proj.bias",
    ),
}

FAMILY = llama.FAMILY._replace(read_config=read_config, weight_names=WEIGHT_NAMES)
GGUF = GgufSpelling("qwen2")
