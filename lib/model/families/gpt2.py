"""GPT-2: learned positions, layer norm, GELU, and a bias after every matrix."""

from lib.model.families import Family, GgufSpelling, Settings, expect


def read_config(settings: Settings) -> Settings:
    expect(
        settings,
        activation_function=("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
        scale_attn_weights=True,
        scale_attn_by_inverse_layer_idx=False,
        add_cross_attention=False,
    )
    return {
        "vocab_size": settings["vocab_size"],
        "context_length": settings["n_positions"],
        "width": settings["n_embd"],
        "layers": settings["n_layer"],
        "heads": settings["n_head"],
        "kv_heads": settings["n_head"],
        "head_size": settings["n_embd"] // settings["n_head"],
        "inner_width": settings.get("n_inner") or 4 * settings["n_embd"],
        "positions": "learned",
        "norm": "layer",
        "feed_forward": "gelu",
        "bias": True,
        "tied": settings.get("tie_word_embeddings", True),
        "norm_epsilon": settings["layer_norm_epsilon"],
    }


WEIGHT_NAMES: dict[str, tuple[str, ...]] = {
    "embedding_table": ("wte.weight",),
    "position_table": ("wpe.weight",),
    "blocks.{}.attention_norm.weight": ("h.{}.ln_1.weight",),
    "blocks.{}.attention_norm.bias": ("h.{}.ln_1.bias",),
    "blocks.{}.attention.weight_qkv": ("h.{}.attn.c_attn.weight",),
    "blocks.{}.attention.bias_qkv": ("h.{}.attn.c_attn.bias",),
    "blocks.{}.attention.weight_out": ("h.{}.attn.c_proj.weight",),
    "blocks.{}.attention.bias_out": ("h.{}.attn.c_proj.bias",),
    "blocks.{}.feed_forward_norm.weight": ("h.{}.ln_2.weight",),
    "blocks.{}.feed_forward_norm.bias": ("h.{}.ln_2.bias",),
    "blocks.{}.feed_forward.weight_in": ("h.{}.mlp.c_fc.weight",),
    "blocks.{}.feed_forward.bias_in": ("h.{}.mlp.c_fc.bias",),
    "blocks.{}.feed_forward.weight_out": ("h.{}.mlp.c_proj.weight",),
    "blocks.{}.feed_forward.bias_out": ("h.{}.mlp.c_proj.bias",),
    "final_norm.weight": ("ln_f.weight",),
    "final_norm.bias": ("ln_f.bias",),
}


FAMILY = Family(
    read_config,
    WEIGHT_NAMES,
    outputs_first=False,
    unused=(".attn.bias", ".attn.masked_bias"),  # Older files hold the causal mask.
)

GGUF = GgufSpelling(
    "gpt2",
    keys={
        "context_length": "n_positions",
        "embedding_length": "n_embd",
        "block_count": "n_layer",
        "attention.head_count": "n_head",
        "feed_forward_length": "n_inner",
        "attention.layer_norm_epsilon": "layer_norm_epsilon",
    },
    weight_names={
        "blocks.{}.attention.weight_qkv": ("blk.{}.attn_qkv.weight",),
        "blocks.{}.attention.bias_qkv": ("blk.{}.attn_qkv.bias",),
        "blocks.{}.feed_forward.weight_in": ("blk.{}.ffn_up.weight",),
    },
)
