"""Gemma 3 without images: mostly sliding windows, norms on both sides of each part, and GeGLU."""

from lib.model.families import GgufSpelling, Settings, expect, llama, qwen3


def read_config(settings: Settings) -> Settings:
    expect(
        settings,
        hidden_activation="gelu_pytorch_tanh",
        attention_bias=False,
        attn_logit_softcapping=None,
        final_logit_softcapping=None,
        use_bidirectional_attention=(False, None),
    )
    # Newer files give RoPE's settings for each type of layer. Older ones have them at the top.
    by_type = settings.get("rope_parameters") or {}
    full = {"rope_theta": settings.get("rope_theta", 1e6)} | by_type.get("full_attention", {})
    full |= settings.get("rope_scaling") or {}
    windowed = {"rope_theta": settings.get("rope_local_base_freq", 1e4)}
    windowed |= by_type.get("sliding_attention", {})
    expect(windowed, rope_type="default")

    period = settings.get("sliding_window_pattern", 6)
    layers = (layer for layer in range(settings["num_hidden_layers"]) if (layer + 1) % period)
    return {
        **llama.read_sizes({"tie_word_embeddings": True, "head_dim": 256} | settings),
        **llama.read_windows(settings, otherwise=layers),
        "feed_forward": "gated_gelu",
        "qk_norm": True,
        "post_norms": True,
        "rope_base": full["rope_theta"],
        "rope_scaling": llama.read_rope_scaling(full),
        "windowed_rope_base": windowed["rope_theta"],
        "embedding_scale": settings["hidden_size"] ** 0.5,
        "attention_scale": settings["query_pre_attn_scalar"] ** -0.5,
    }


WEIGHT_NAMES = qwen3.WEIGHT_NAMES | {
    "blocks.{}.gathered_norm.weight": ("layers.{}.post_attention_layernorm.weight",),
    "blocks.{}.feed_forward_norm.weight": ("layers.{}.pre_feedforward_layernorm.weight",),
    "blocks.{}.transformed_norm.weight": ("layers.{}.post_feedforward_layernorm.weight",),
}

# Gemma's norms multiply by one plus the weight.
FAMILY = llama.FAMILY._replace(read_config=read_config, weight_names=WEIGHT_NAMES, norm_offset=1.0)


def complete_gguf(settings: Settings) -> Settings:
    # No key holds the scale of the scores. llama.cpp knows the one exception, 27B, by its depth.
    is_27b = settings["num_hidden_layers"] == 62
    by_width = settings["hidden_size"] // settings["num_attention_heads"]
    settings = {"head_dim": by_width} | settings
    settings["query_pre_attn_scalar"] = by_width if is_27b else settings["head_dim"]
    if not settings.get("sliding_window"):
        settings["sliding_window_pattern"] = 1
    if isinstance(pattern := settings.get("sliding_window_pattern"), list):
        kinds = ["sliding_attention" if slides else "full_attention" for slides in pattern]
        settings["layer_types"] = kinds
    return settings


GGUF = GgufSpelling(
    "gemma3",
    keys={
        "attention.sliding_window": "sliding_window",
        "attention.sliding_window_pattern": "sliding_window_pattern",
        "rope.freq_base_swa": "rope_local_base_freq",
    },
    complete=complete_gguf,
)
