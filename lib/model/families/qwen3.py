"""Qwen3: Qwen2 without the biases, and with a norm on each head's query and key."""

from lib.model.families import GgufSpelling, Settings, llama, qwen2


def read_config(settings: Settings) -> Settings:
    return qwen2.read_config({"head_dim": 128} | settings) | {"qkv_bias": False, "qk_norm": True}


WEIGHT_NAMES = llama.WEIGHT_NAMES | {
    "blocks.{}.attention.query_norm.weight": ("layers.{}.self_attn.q_norm.weight",),
    "blocks.{}.attention.key_norm.weight": ("layers.{}.self_attn.k_norm.weight",),
}

FAMILY = llama.FAMILY._replace(read_config=read_config, weight_names=WEIGHT_NAMES)
GGUF = GgufSpelling("qwen3")
