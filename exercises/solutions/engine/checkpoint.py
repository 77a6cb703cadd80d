"""Read a model's sizes and weights, from a folder as the Hugging Face hub stores it."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file


@dataclass(frozen=True)
class Config:
    layers: int
    width: int  # Of a token's hidden state.
    inner_width: int  # Of the MLP.
    heads: int
    kv_heads: int
    head_size: int
    vocab_size: int
    context: int  # The most tokens that the model was trained to see at once.
    rope_base: float
    epsilon: float  # Of the norms.
    end_token_id: int
    family: str


def read_config(folder: Path) -> Config:
    file = json.loads((folder / "config.json").read_bytes())
    # Another design may have tensors of the same names, and would load and then write nonsense.
    unusual = ("rope_scaling", "attention_bias", "mlp_bias", "use_sliding_window")
    if file["model_type"] not in ("llama", "qwen3") or any(map(file.get, unusual)):
        raise ValueError(f"{folder} holds a design that this engine does not have.")
    return Config(
        layers=file["num_hidden_layers"],
        width=file["hidden_size"],
        inner_width=file["intermediate_size"],
        heads=file["num_attention_heads"],
        kv_heads=file["num_key_value_heads"],
        head_size=file.get("head_dim") or file["hidden_size"] // file["num_attention_heads"],
        vocab_size=file["vocab_size"],
        context=file["max_position_embeddings"],
        rope_base=file["rope_theta"],
        epsilon=file["rms_norm_eps"],
        end_token_id=file["eos_token_id"],
        family=file["model_type"],
    )


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    """Every tensor by its name in the file, in float32. A matrix is [outputs, inputs]."""
    stored = load_file(folder / "model.safetensors")
    weights = {name: tensor.to(torch.float32, copy=True) for name, tensor in stored.items()}
    weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])  # Often tied.
    return weights


def default_folder() -> Path:
    """The course's first model. It is downloaded unless a chapter has done that already."""
    from huggingface_hub import hf_hub_download

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    revision = "12fd25f77366fa6b3b4b768ec3050bf629380bac"  # So a cached file needs no network.
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        path = hf_hub_download(model, name, revision=revision)
    return Path(path).parent
