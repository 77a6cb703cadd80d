"""LFM2: short convolutions in most layers, and attention with normalized heads in the rest."""

from lib.model.families import GgufSpelling, Settings, expect, llama
from lib.model.mixers.convolution import ConvolutionLayer


def read_config(settings: Settings) -> Settings:
    layers = range(settings["num_hidden_layers"])
    attending = layers if settings.get("full_attn_idxs") is None else settings["full_attn_idxs"]
    kinds = settings.get("layer_types") or [
        "full_attention" if layer in attending else "conv" for layer in layers
    ]
    for kind in kinds:
        expect({"layer_types": kind}, layer_types=("full_attention", "conv"))

    # The published files give the MLP's width before these adjustments.
    inner_width = settings.get("block_ff_dim") or settings["intermediate_size"]
    if settings.get("block_auto_adjust_ff_dim", True):
        inner_width = int(2 * inner_width / 3)
        if (multiplier := settings.get("block_ffn_dim_multiplier", 1.0)) is not None:
            inner_width = int(multiplier * inner_width)
            inner_width += -inner_width % settings.get("block_multiple_of", 256)

    tied = settings.get("tie_embedding", settings.get("tie_word_embeddings", True))
    as_in_llama = {"intermediate_size": inner_width, "rms_norm_eps": settings["norm_eps"]}
    convolution = ConvolutionLayer(settings["conv_L_cache"], settings["conv_bias"])
    return llama.read_config({"rope_theta": 1e6} | settings | as_in_llama) | {
        "tied": tied,
        "qk_norm": True,
        "mixers": tuple(convolution if kind == "conv" else None for kind in kinds),
    }


WEIGHT_NAMES = llama.WEIGHT_NAMES | {
    "blocks.{}.attention_norm.weight": ("layers.{}.operator_norm.weight",),
    "blocks.{}.attention.weight_out": ("layers.{}.self_attn.out_proj.weight",),
    "blocks.{}.attention.query_norm.weight": ("layers.{}.self_attn.q_layernorm.weight",),
    "blocks.{}.attention.key_norm.weight": ("layers.{}.self_attn.k_layernorm.weight",),
    "blocks.{}.attention.weight_in": ("layers.{}.conv.in_proj.weight",),
    "blocks.{}.attention.bias_in": ("layers.{}.conv.in_proj.bias",),
    "blocks.{}.attention.taps": ("layers.{}.conv.conv.weight",),
    "blocks.{}.attention.tap_bias": ("layers.{}.conv.conv.bias",),
    "blocks.{}.attention.bias_out": ("layers.{}.conv.out_proj.bias",),
    "blocks.{}.feed_forward_norm.weight": ("layers.{}.ffn_norm.weight",),
    "blocks.{}.feed_forward.weight_in": (
        "layers.{}.feed_forward.w1.weight",
        "layers.{}.feed_forward.w3.weight",
    ),
    "blocks.{}.feed_forward.weight_out": ("layers.{}.feed_forward.w2.weight",),
    "final_norm.weight": ("embedding_norm.weight",),
}

FAMILY = llama.FAMILY._replace(
    read_config=read_config,
    weight_names=WEIGHT_NAMES,
    respelled={"conv.out_proj.weight": "self_attn.out_proj.weight"},  # Both are our `weight_out`.
)


def complete_gguf(settings: Settings) -> Settings:
    heads = settings["num_key_value_heads"]  # For each layer. A convolution has none.
    heads = heads if isinstance(heads, list) else [heads] * settings["num_hidden_layers"]
    return settings | {
        "layer_types": ["full_attention" if count else "conv" for count in heads],
        "num_key_value_heads": max(heads),
        "norm_eps": settings["rms_norm_eps"],
        "block_auto_adjust_ff_dim": False,
        "conv_bias": False,
    }


GGUF = GgufSpelling(
    "lfm2",
    keys={"shortconv.l_cache": "conv_L_cache"},
    complete=complete_gguf,
    weight_names={
        "blocks.{}.attention.weight_in": ("blk.{}.shortconv.in_proj.weight",),
        "blocks.{}.attention.taps": ("blk.{}.shortconv.conv.weight",),
        "final_norm.weight": ("token_embd_norm.weight",),
    },
    respelled={"shortconv.out_proj.weight": "attn_output.weight"},
    restore={"shortconv.conv.weight": lambda taps, config: taps.unsqueeze(1)},
)
