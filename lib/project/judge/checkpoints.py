"""Small checkpoints, made so that a mistake shows, or so that the reply is known beforehand."""

import json
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lib.support.hub import DEFAULT_MODEL, ModelFiles
from lib.text.tokenizer import Tokenizer

END = 2  # The tokenizer's <|im_end|>.
SMALL_VOCAB = 1024  # The tokenizer's first tokens. All 49,152 would take most of each step.
ORDINARY = range(300, SMALL_VOCAB)  # Control tokens and single bytes come before these.
EMBEDDING, OUTPUT = "model.embed_tokens.weight", "lm_head.weight"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    config: dict[str, Any]
    weights: dict[str, Tensor]  # In bfloat16, as the real model's are.
    folder: Path | None = None  # Only the real model has one already.

    @property
    def head_size(self) -> int:
        config = self.config
        return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]

    @property
    def bytes_per_token(self) -> int:
        """Of its keys and values in every layer, in float32."""
        heads = self.config["num_hidden_layers"] * self.config["num_key_value_heads"]
        return 2 * heads * self.head_size * 4

    def changed(self, weights: Mapping[str, Tensor], **config: Any) -> "Checkpoint":
        rounded = {name: weight.bfloat16() for name, weight in weights.items()}
        return Checkpoint(self.config | config, self.weights | rounded)

    def without(self, *parts: str) -> "Checkpoint":
        """The same, with zeros in every weight whose name contains one of `parts`."""
        names = [name for name in self.weights if any(part in name for part in parts)]
        return self.changed({name: torch.zeros_like(self.weights[name]) for name in names})

    def first_layers(self, count: int) -> "Checkpoint":
        later = tuple(f"model.layers.{n}." for n in range(count, self.config["num_hidden_layers"]))
        weights = {name: each for name, each in self.weights.items() if not name.startswith(later)}
        return Checkpoint(self.config | {"num_hidden_layers": count}, weights)

    def save(self, folder: Path) -> None:
        (folder / "config.json").write_text(json.dumps(self.config), encoding="utf-8")
        save_file(self.weights, folder / "model.safetensors")
        for name in TOKENIZER_FILES:
            shutil.copyfile(ModelFiles(DEFAULT_MODEL).require(name), folder / name)

    def __str__(self) -> str:
        if self.folder:
            return "the real model"
        return (
            "a small checkpoint (width {hidden_size}, layers {num_hidden_layers}, heads "
            "{num_attention_heads}, key-value heads {num_key_value_heads}, vocabulary {vocab_size})"
        ).format_map(self.config)


@cache
def tokenizer() -> Tokenizer:
    return Tokenizer.load()


def text_of(token_ids: Sequence[int]) -> str:
    """A reply's text, in which a control token has none."""
    control = set(tokenizer().special_tokens.values())
    return tokenizer().decode(token for token in token_ids if token not in control)


def real() -> Checkpoint:
    files = ModelFiles(DEFAULT_MODEL)
    for name in TOKENIZER_FILES:
        files.require(name)
    path = files.require("model.safetensors")
    return Checkpoint(files.read_json("config.json"), load_file(path), path.parent)


def seeded(
    chance: random.Random,
    *,
    layers: int = 2,
    width: int = 192,
    inner: int = 320,
    heads: int = 6,
    kv_heads: int = 2,
    vocab: int = SMALL_VOCAB,
    tied: bool = False,
    qwen_head_size: int | None = None,
) -> Checkpoint:
    """Random weights, so large that every part counts, and no setting at its usual value."""
    generator = torch.Generator().manual_seed(chance.getrandbits(63))
    head_size = qwen_head_size or width // heads

    def matrix(outputs: int, inputs: int, gain: float) -> Tensor:
        return torch.randn(outputs, inputs, generator=generator) * gain / inputs**0.5

    def norm(size: int) -> Tensor:
        return 0.5 + torch.rand(size, generator=generator)

    weights = {EMBEDDING: matrix(vocab, width, 2 if tied else width**0.5)}
    weights["model.norm.weight"] = norm(width)
    if not tied:
        weights[OUTPUT] = matrix(vocab, width, 2)
    for layer in range(layers):
        block = {
            "input_layernorm": norm(width),
            "self_attn.q_proj": matrix(heads * head_size, width, 1.4),
            "self_attn.k_proj": matrix(kv_heads * head_size, width, 1.4),
            "self_attn.v_proj": matrix(kv_heads * head_size, width, 1),
            "self_attn.o_proj": matrix(width, heads * head_size, 1),
            "post_attention_layernorm": norm(width),
            "mlp.gate_proj": matrix(inner, width, 1),
            "mlp.up_proj": matrix(inner, width, 1),
            "mlp.down_proj": matrix(width, inner, 1),
        }
        if qwen_head_size:
            block |= {"self_attn.q_norm": norm(head_size), "self_attn.k_norm": norm(head_size)}
        weights |= {f"model.layers.{layer}.{name}.weight": block[name] for name in block}
    config = {
        "model_type": "qwen3" if qwen_head_size else "llama",
        "hidden_act": "silu",
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocab,
        "max_position_embeddings": 1000,
        "rope_theta": chance.randrange(200, 900),
        "rms_norm_eps": chance.randrange(5, 10) / 100,
        "tie_word_embeddings": tied,
        "bos_token_id": 1,
        "eos_token_id": END,
    }
    if qwen_head_size:
        config["head_dim"] = qwen_head_size
    return Checkpoint(config, {}).changed(weights)


def speaking(chance: random.Random, script: Sequence[int]) -> Checkpoint:
    """A model that follows each token of `script` by the next. They are all different."""
    model = _silent(chance, vocab=max(SMALL_VOCAB, tokenizer().vocab_size))
    embedding, output = torch.zeros(2, *model.weights[EMBEDDING].shape)  # [vocab, width]
    for direction, (token, following) in enumerate(pairwise(script)):
        embedding[token, direction] = output[following, direction] = 8
    return model.changed({EMBEDDING: embedding, OUTPUT: output})


def steady(chance: random.Random, probabilities: Mapping[int, float]) -> Checkpoint:
    """A model whose next token has these probabilities, whatever came before."""
    model = _silent(chance, vocab=SMALL_VOCAB)
    embedding, output = torch.zeros(2, SMALL_VOCAB, 64)
    embedding[:, 0] = 64  # The norm makes this 8.
    output[:, 0] = -10
    output[list(probabilities), 0] = (torch.tensor(list(probabilities.values())).log() + 2) / 8
    return model.changed({EMBEDDING: embedding, OUTPUT: output})


def reciting(chance: random.Random, script: Sequence[int]) -> Checkpoint:
    """Like `speaking` when greedy, but its probabilities still depend on all that came before."""
    model = seeded(chance)
    weights = {name: weight / 2 for name, weight in model.weights.items() if "down_proj" in name}
    output = model.weights[OUTPUT].float() / 8
    embedding = model.weights[EMBEDDING].float()
    output[list(script[1:])] = embedding[list(script[:-1])] * 8 / embedding.shape[1]
    return model.changed(weights | {OUTPUT: output})


def _silent(chance: random.Random, vocab: int) -> Checkpoint:
    """A model whose one block adds nothing, so that the logits depend on the last token alone."""
    model = seeded(chance, layers=1, width=64, inner=128, heads=2, kv_heads=1, vocab=vocab)
    return model.without("o_proj", "down_proj").changed({"model.norm.weight": torch.ones(64)})
