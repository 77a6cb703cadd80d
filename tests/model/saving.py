"""Tiny seeded checkpoints, as transformers writes them."""

import copy
import json

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from lib.model.loading import load_model, making_room
from lib.model.passes import serving_backend
from lib.model.weights import Storage
from lib.support.hub import ModelFiles

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SIZES | {"num_key_value_heads": 2, "intermediate_size": 24}
ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}
GRANITE = {"attention_multiplier": 0.3, "embedding_multiplier": 2.0, "logits_scaling": 3.0}


LLAMA3_SCALING = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3_SCALING |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
_COMMON = LLAMA | ROPE | {"head_dim": 8}
_GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 90.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 7.0},
}
_GEMMA = {"layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 5}
_GRANITE4 = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "num_experts_per_tok": 0}
_GRANITE4 |= {"shared_intermediate_size": 20, "residual_multiplier": 0.4, "mamba_n_heads": 4}
_LFM2 = LLAMA | ROPE | {"num_hidden_layers": 3, "block_multiple_of": 10}
_WINDOWS = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}

# A model type and its settings, for each design.
FAMILIES = {
    "gpt2": ("gpt2", SIZES | {"n_embd": 32, "hidden_size": 32}),
    "llama3": ("llama", _COMMON | {"rope_parameters": LLAMA3_SCALING | {"rope_theta": 50.0}}),
    "mistral": ("mistral", _COMMON | {"sliding_window": 5}),
    "mistral without a window": ("mistral", _COMMON | {"sliding_window": None}),
    "qwen2": ("qwen2", _COMMON),
    "qwen2 with windows": ("qwen2", _COMMON | _WINDOWS),
    "qwen3": ("qwen3", _COMMON | {"tie_word_embeddings": True}),
    "smollm3": ("smollm3", _COMMON | {"no_rope_layer_interval": 2, "pad_token_id": 0}),
    "gemma3": (
        "gemma3_text",
        _COMMON | _GEMMA | {"sliding_window": 5, "rope_parameters": _GEMMA_ROPE},
    ),
    "granitemoe": ("granitemoe", _COMMON | GRANITE),
    "granite4": (
        "granitemoehybrid",
        _COMMON | GRANITE | _GRANITE4 | {"position_embedding_type": "rope"},
    ),
    "lfm2": ("lfm2", _LFM2 | {"layer_types": ["conv", "full_attention", "conv"]}),
    "lfm2 with biases": (
        "lfm2",
        _LFM2 | {"full_attn_idxs": [0, 2], "conv_bias": True, "conv_L_cache": 5},
    ),
    "granite4 without rope": ("granitemoehybrid", _COMMON | GRANITE | _GRANITE4),
}


def save(folder, model_type="llama", settings=LLAMA, dtype=torch.float32, **save_options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(settings))
    reference = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in reference.parameters():
        weight.normal_(0, 0.5)
    reference.to(dtype).save_pretrained(folder, **save_options)
    return reference


def load(folder, weights="exact"):
    files, storage = ModelFiles(folder), Storage(torch.device("cpu"), torch.float32, weights)
    with making_room(files, storage):
        pass
    return load_model(files, storage)


def on_kernels(model):
    return serving_backend(model).name == "kernels"


def assert_same_logits(model, reference):
    token_ids = torch.randint(50, (2, 12), generator=torch.Generator().manual_seed(0))
    assert_close(model(token_ids), reference(token_ids).logits, atol=1e-4, rtol=0)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(edit(tensors), path, metadata={"format": "pt"})
