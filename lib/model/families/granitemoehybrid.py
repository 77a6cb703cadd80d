"""Granite 4.0, in its plain form: Granite's four scales, attention in every layer, no experts.

The type's other models have Mamba layers or experts, and are refused.
"""

from lib.model.families import Settings, expect, granitemoe, llama


def read_config(settings: Settings) -> Settings:
    for kind in settings.get("layer_types") or ["mamba"]:
        expect({"layer_types": kind}, layer_types=("attention", "full_attention"))
    expect(settings, num_local_experts=0)
    config = granitemoe.read_config(settings) | {
        "inner_width": settings["shared_intermediate_size"]
    }
    if settings.get("position_embedding_type") != "rope":
        config["layers_without_rope"] = tuple(range(config["layers"]))
    return config


WEIGHT_NAMES = llama.WEIGHT_NAMES | {
    "blocks.{}.feed_forward.weight_in": ("layers.{}.shared_mlp.input_linear.weight",),
    "blocks.{}.feed_forward.weight_out": ("layers.{}.shared_mlp.output_linear.weight",),
}

FAMILY = llama.FAMILY._replace(read_config=read_config, weight_names=WEIGHT_NAMES)


def complete_gguf(settings: Settings) -> Settings:
    return granitemoe.complete_gguf(settings) | {
        "layer_types": ["attention"],
        "shared_intermediate_size": settings["intermediate_size"],
        "position_embedding_type": "rope" if settings.get("has_rope", True) else None,
    }


# The converter gives the plain form the name of Granite 3 without experts, which is the same
# design, and still writes the sizes of the Mamba layers that it does not have.
_MAMBA = ("conv_kernel", "state_size", "group_count", "inner_size", "time_step_rank")
GGUF = llama.GGUF._replace(
    architecture="granite",
    keys={
        **granitemoe.GGUF.keys,
        **{f"ssm.{size}": None for size in _MAMBA},
        "expert_shared_feed_forward_length": None,
        "rope.scaling.finetuned": "has_rope",
    },
    complete=complete_gguf,
)
