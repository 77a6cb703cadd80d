"""The forward pass of a Llama or Qwen3 model, over any mix of requests."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from .batch import Batch, Chunk
from .cache import Pool
from .checkpoint import Config, read_config, read_weights
from .kernels import QuantizedMatrix

Matrix = Callable[[Tensor], Tensor]  # From [tokens, inputs] to [tokens, outputs].


def as_matrix(weight: Tensor, quantize: bool) -> Matrix:
    return QuantizedMatrix(weight) if quantize else partial(linear, weight=weight)


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    return torch.rms_norm(hidden, weight.shape, weight, epsilon)


class Block:
    def __init__(self, config: Config, take: Callable[[str], Tensor], quantize: bool) -> None:
        def paired(name: str) -> Tensor:
            """RoPE pairs a head's two halves. Side by side, each pair is one complex number."""
            halves = take(name).unflatten(0, (-1, 2, config.head_size // 2))
            return halves.transpose(1, 2).flatten(0, 2)

        def matrix(*parts: Tensor) -> Matrix:
            """Matrices that have the same input are joined, so that one product does for all."""
            return as_matrix(torch.cat(parts), quantize)

        self.config = config
        self.first_norm = take("input_layernorm")
        query, key = paired("self_attn.q_proj"), paired("self_attn.k_proj")
        self.query_key_value = matrix(query, key, take("self_attn.v_proj"))
        self.attention_out = matrix(take("self_attn.o_proj"))
        self.second_norm = take("post_attention_layernorm")
        self.gate_and_up = matrix(take("mlp.gate_proj"), take("mlp.up_proj"))
        self.down = matrix(take("mlp.down_proj"))
        if config.family == "qwen3":
            self.query_norm, self.key_norm = paired("self_attn.q_norm"), paired("self_attn.k_norm")

    def __call__(self, hidden: Tensor, batch: Batch, turns: Tensor, memory: Tensor) -> Tensor:
        """hidden: [tokens, width]; turns: [tokens, 1, pairs]; memory: this layer's, of the pool."""
        config, epsilon = self.config, self.config.epsilon
        heads = self.query_key_value(rms_norm(hidden, self.first_norm, epsilon))
        heads = heads.view(len(hidden), -1, config.head_size)  # Queries, keys and then values.
        first_key, first_value = config.heads, config.heads + config.kv_heads
        if config.family == "qwen3":
            query, key = heads[:, :first_key], heads[:, first_key:first_value]
            query[:] = rms_norm(query, self.query_norm, epsilon)
            key[:] = rms_norm(key, self.key_norm, epsilon)
        heads.view(torch.complex64)[:, :first_value].mul_(turns)  # RoPE
        memory.index_copy_(1, batch.new_slots, heads[:, first_key:].transpose(0, 1))
        mixed = batch.attend(heads[:, :first_key].contiguous(), memory)
        hidden = hidden + self.attention_out(mixed.flatten(1))

        gate, up = self.gate_and_up(rms_norm(hidden, self.second_norm, epsilon)).chunk(2, dim=1)
        return hidden + self.down(silu(gate) * up)


class Model:
    def __init__(self, folder: Path, quantize: bool = False) -> None:
        self.config = config = read_config(folder)
        weights = read_weights(folder)

        def take(layer: int, name: str) -> Tensor:
            return weights.pop(f"model.layers.{layer}.{name}.weight")

        self.embedding = weights["model.embed_tokens.weight"]  # [vocab_size, width]
        self.blocks = [Block(config, partial(take, n), quantize) for n in range(config.layers)]
        self.final_norm = weights["model.norm.weight"]
        self.output = as_matrix(weights["lm_head.weight"], quantize)
        if quantize:
            self.embedding = self.embedding.bfloat16()  # As it was published, so nothing is lost.
        pairs = torch.arange(0, config.head_size, 2) / config.head_size
        self.frequencies = config.rope_base**-pairs

    @torch.inference_mode()
    def forward(self, chunks: list[Chunk], pool: Pool) -> Tensor:
        """Store the chunks' keys and values. Returns the logits that they want, [rows, vocab]."""
        batch = Batch(chunks)
        angles = batch.positions[:, None, None] * self.frequencies  # [tokens, 1, pairs]
        turns = torch.complex(angles.cos(), angles.sin())  # To multiply by one is to turn.
        hidden = self.embedding[batch.token_ids].float()
        for block, memory in zip(self.blocks, pool.memory, strict=True):
            hidden = block(hidden, batch, turns, memory)
        return self.output(rms_norm(hidden[batch.wanted], self.final_norm, self.config.epsilon))

    def logits(self, token_ids: list[int]) -> Tensor:
        """A score for every token that could follow each of these, [tokens, vocab_size]."""
        pool = Pool(self.config, pages=1, page_size=len(token_ids))
        return self.forward([Chunk(token_ids, 0, pool.slots([0]), wanted=len(token_ids))], pool)
