"""Small GGUF files, written by the gguf package. A tensor is floats, or a kind and its bytes."""

import gguf
import numpy as np

from lib.grade.checker.tiny import tiny_tokenizer


def write(path, values, tensors, **options):
    writer = gguf.GGUFWriter(path, values["general.architecture"], **options)
    for key, value in values.items():
        if key != "general.architecture":
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        kind, data = tensor if isinstance(tensor, tuple) else (None, tensor)
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_parts(stem, values, tensors):
    write(stem.with_suffix(".gguf"), values, tensors, split_max_tensors=-(len(tensors) // -3))
    return sorted(stem.parent.glob(f"{stem.name}-*.gguf"))


def tokenizer_values():
    """Ids 268 and 269 are <|im_start|> and <|im_end|>."""
    tiny = tiny_tokenizer()
    ids = tiny.vocabulary | tiny.special_tokens
    tokens = sorted(ids, key=ids.get)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if each in tiny.special_tokens else 1 for each in tokens],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in tiny.ranks],
        "tokenizer.ggml.eos_token_id": 269,
        "tokenizer.chat_template": tiny.chat_template,
    }


def small_model(width=32):
    """The keys and tensors of a Llama of one layer."""
    sizes = {"block_count": 1, "context_length": 128, "embedding_length": width}
    sizes |= {"feed_forward_length": width, "attention.head_count": 2}
    sizes |= {"attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-5}
    values = {"general.architecture": "llama"} | {f"llama.{k}": v for k, v in sizes.items()}
    rows = dict.fromkeys(["attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"], width)
    rows |= {"attn_k": width // 2, "attn_v": width // 2}
    shapes = {f"blk.0.{name}": (count, width) for name, count in rows.items()}
    shapes |= dict.fromkeys(["token_embd", "output"], (270, width))
    shapes |= dict.fromkeys(["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"], (width,))
    draw = np.random.default_rng(0).normal
    tensors = {
        f"{name}.weight": draw(len(shape) == 1, width**-0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    return values | tokenizer_values(), tensors


def rounded(floats, kind):
    """The gguf package cannot round to a K format, so those are random bytes with small scales."""
    number = gguf.GGMLQuantizationType[kind]
    if not kind.endswith("_K"):
        return kind, gguf.quantize(floats, number)
    weights, size = gguf.GGML_QUANT_SIZES[number]
    generator = np.random.default_rng(floats.view(np.uint32).flat[0])
    blocks = generator.integers(256, size=(floats.size // weights, size), dtype=np.uint8)
    scales = slice(-1, None) if kind == "Q6_K" else slice(2)
    blocks.view(np.float16)[:, scales] = 1e-4
    return kind, blocks.reshape(*floats.shape[:-1], -1)


def as_floats(tensor):
    if not isinstance(tensor, tuple):
        return tensor
    return gguf.dequantize(tensor[1], gguf.GGMLQuantizationType[tensor[0]])


def converted(reference, architecture, keys):
    """transformers' model, as llama.cpp's converter lays it out. test_llama_cpp.py runs that."""
    config = reference.config
    [number] = [number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture]
    names, tensors = gguf.get_tensor_name_map(number, config.num_hidden_layers), {}
    for name, weight in reference.named_parameters():
        block = "blk.{}.".format(*name.split(".")[2:3] or "?")
        if name.endswith(("gate_up_proj", "input_linear.weight")):
            ending = "_exps.weight" if weight.dim() == 3 else ".weight"
            gate, up = weight.chunk(2, dim=-2)
            tensors |= {f"{block}ffn_gate{ending}": gate, f"{block}ffn_up{ending}": up}
            continue
        if architecture == "gpt2" and weight.dim() == 2 and ".c_" in name:
            weight = weight.T
        elif architecture == "gemma3" and name.endswith("norm.weight"):
            weight = weight + 1
        elif name.endswith("conv.conv.weight"):
            weight = weight.squeeze(1)
        elif architecture.startswith(("llama", "smollm3", "granite")):
            heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
            if count := heads.get(name.split(".")[-2]):
                halves = weight.reshape(count, 2, -1, weight.shape[-1])
                weight = halves.transpose(1, 2).reshape(weight.shape)
        others = {
            "router.weight": "ffn_gate_inp.weight",
            "experts.down_proj": "ffn_down_exps.weight",
            "output_linear.weight": "ffn_down.weight",
        }
        other = [block + others[ending] for ending in others if name.endswith(ending)]
        tensors[other[0] if other else names.get_name(name, (".weight", ".bias"))] = weight

    usual = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": getattr(config, "intermediate_size", 4 * config.hidden_size),
        "attention.head_count": config.num_attention_heads,
    }
    if architecture != "gpt2":
        epsilon = getattr(config, "rms_norm_eps", None) or config.norm_eps
        usual |= {"attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": epsilon}
        usual |= {"rope.freq_base": 500.0}
    values = {f"{architecture}.{key}": value for key, value in (usual | keys).items()}
    tensors = {name: weight.contiguous().numpy() for name, weight in tensors.items()}
    return {"general.architecture": architecture} | values | tokenizer_values(), tensors
