"""A seeded checkpoint of each family, in sizes that every number format can hold."""

import copy

import torch
import transformers

from tests.model.saving import GRANITE, LLAMA3_SCALING

_SIZES = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = _SIZES | {"num_key_value_heads": 2, "intermediate_size": 512}
_TOKENS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_LLAMA |= _TOKENS | {"max_position_embeddings": 512}
_ROPE = {"rope_type": "default", "rope_theta": 500.0}
_COMMON = _LLAMA | {"rope_parameters": _ROPE}
_LLAMA3 = LLAMA3_SCALING | {"original_max_position_embeddings": 8192, "rope_theta": 5e5}
_LINEAR = _ROPE | {"rope_type": "linear", "factor": 4.0}
_GEMMA = {"num_hidden_layers": 6, "head_dim": 128, "query_pre_attn_scalar": 128}
_GEMMA |= {"sliding_window": 5, "intermediate_size": 256}
_GEMMA["rope_parameters"] = {"full_attention": _LINEAR, "sliding_attention": _ROPE.copy()}
_GEMMA["rope_parameters"]["sliding_attention"]["rope_theta"] = 70.0
_GRANITE = _COMMON | GRANITE | {"residual_multiplier": 0.4, "logits_scaling": 1.5}
_GRANITE4 = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "num_experts_per_tok": 0}
_GRANITE4 |= {"shared_intermediate_size": 512, "position_embedding_type": "rope"}
_LFM2 = {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}

DESIGNS = {
    "gpt2": ("gpt2", _SIZES | {"n_positions": 512, "n_ctx": 512} | _TOKENS),
    "llama3": ("llama", _LLAMA | {"rope_parameters": _LLAMA3, "max_position_embeddings": 2**14}),
    "llama-linear": ("llama", _LLAMA | {"rope_parameters": _LINEAR, "tie_word_embeddings": True}),
    "mistral": ("mistral", _COMMON | {"sliding_window": None, "head_dim": 128}),
    "qwen2": ("qwen2", _COMMON),
    "qwen3": ("qwen3", _COMMON | {"tie_word_embeddings": True}),
    "smollm3": ("smollm3", _COMMON | {"num_hidden_layers": 4, "intermediate_size": 256}),
    "gemma3": ("gemma3_text", _LLAMA | _GEMMA),
    "granitemoe": ("granitemoe", _GRANITE | {"num_local_experts": 4, "intermediate_size": 256}),
    "granite4": ("granitemoehybrid", _GRANITE | _GRANITE4),
    "lfm2": ("lfm2", _COMMON | _LFM2),
}


def save_design(folder, name, vocab_size):
    """Its activations and logits are about as large as a trained model's."""
    model_type, settings = copy.deepcopy(DESIGNS[name])
    config = transformers.AutoConfig.for_model(model_type, **settings, vocab_size=vocab_size)
    reference = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    torch.manual_seed(0)
    for weight in reference.parameters():
        if weight.dim() == 1:
            weight.add_(0.2 * torch.randn_like(weight))
        else:
            weight.normal_(0, 0.5 if weight.shape[1] == 1 else 0.06)
    reference.save_pretrained(folder)
    return reference
