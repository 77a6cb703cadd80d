"""The forward pass that a learner's is compared with. Given a slip, it makes that mistake."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from lib.project.judge.checkpoints import EMBEDDING, OUTPUT, Checkpoint
from lib.project.judge.slips import AnySlip, CacheSlip, Slip


def logits(
    model: Checkpoint, token_ids: Sequence[int], slip: AnySlip = None, cuts: Sequence[int] = ()
) -> Tensor:
    """[tokens, vocab]. A new pass starts at each of `cuts`, which matters only to a `CacheSlip`."""
    reference = _Reference(model, slip)
    passes = []
    for start, end in pairwise([0, *cuts, len(token_ids)]):
        passes.append(reference.forward(token_ids[start:end], start))
        if slip is CacheSlip.TOKEN_TWICE and start == 0:
            passes[0][-1] = reference.forward(token_ids[end - 1 : end], end)[0]
    return torch.cat(passes)


class _Reference:
    def __init__(self, model: Checkpoint, slip: AnySlip) -> None:
        self.model, self.config, self.slip = model, model.config, slip
        self.cache: dict[int, tuple[Tensor, Tensor]] = {}  # by layer: [kv_heads, tokens, head_size]
        self.first_pass = 0  # How many tokens it had.

    def forward(self, token_ids: Sequence[int], start: int) -> Tensor:
        slip, weights = self.slip, self.model.weights
        positions = torch.arange(len(token_ids)) + self.first_position(start)
        self.first_pass = self.first_pass or len(token_ids)
        hidden = weights[EMBEDDING][list(token_ids)].float()  # [tokens, width]
        for layer, source in enumerate(self.layer_order()):
            hidden = self.block(hidden, positions, layer, f"model.layers.{source}.")
        if slip is not Slip.NO_FINAL_NORM:
            hidden = self.norm(hidden, "model.norm")
        tied = slip is Slip.ALWAYS_TIED or OUTPUT not in weights
        scores = hidden @ weights[EMBEDDING if tied else OUTPUT].float().T
        if slip is Slip.PROBABILITIES:
            return scores.softmax(-1)
        return scores.log_softmax(-1) if slip is Slip.LOG_PROBABILITIES else scores

    def first_position(self, start: int) -> int:
        wrong: dict[AnySlip, int] = {
            CacheSlip.POSITIONS_RESTART: 0,
            CacheSlip.POSITION_AHEAD: start + 1,
            CacheSlip.POSITION_BEHIND: start - 1,
            CacheSlip.POSITION_STUCK: self.first_pass,
            CacheSlip.TOKEN_TWICE: self.cache[0][0].shape[1] if self.cache else 0,
        }
        return wrong.get(self.slip, start) if start else 0

    def layer_order(self) -> list[int]:
        layers = list(range(self.config["num_hidden_layers"]))
        wrong: dict[AnySlip, list[int]] = {
            Slip.FIRST_LAYER_AGAIN: layers[:1] * len(layers),
            Slip.LAST_LAYER_AGAIN: layers[-1:] * len(layers),
            Slip.LAST_LAYER_SKIPPED: layers[:-1],
            Slip.LAYERS_AS_TEXT: sorted(layers, key=str),
        }
        return wrong.get(self.slip, layers)

    def block(self, hidden: Tensor, positions: Tensor, layer: int, name: str) -> Tensor:
        slip, entering = self.slip, hidden
        first, second = name + "input_layernorm", name + "post_attention_layernorm"
        if slip is Slip.NORMS_SWAPPED:
            first, second = second, first
        normed = self.norm(hidden, first)
        kept = normed if slip is Slip.NORMED_RESIDUAL else hidden
        added = self.attention(normed, positions, layer, name + "self_attn.")
        hidden = added if slip is Slip.NO_ATTENTION_RESIDUAL else kept + added
        read = entering if slip is Slip.SIDE_BY_SIDE else hidden
        normed = self.norm(read, first if slip is Slip.ONE_NORM else second)
        kept = normed if slip is Slip.NORMED_RESIDUAL else hidden
        added = self.mlp(normed, name + "mlp.")
        return added if slip is Slip.NO_MLP_RESIDUAL else kept + added

    def weight(self, name: str) -> Tensor:
        weight = self.model.weights[f"{name}.weight"].float()
        turned: dict[AnySlip, str] = {
            Slip.OUTPUT_TRANSPOSED: "o_proj",
            Slip.QUERY_TRANSPOSED: "q_proj",
        }
        if name.split(".")[-1] == turned.get(self.slip) and len(set(weight.shape)) == 1:
            return weight.T
        return weight

    def norm(self, hidden: Tensor, name: str) -> Tensor:
        slip = self.slip
        epsilon = 1e-5 if slip is Slip.FIXED_EPSILON else self.config["rms_norm_eps"]
        if slip is Slip.NORM_CENTRED:
            hidden = hidden - hidden.mean(-1, keepdim=True)
        square = hidden.square().mean(-1, keepdim=True)
        if slip is Slip.NORM_SUMS:
            square = square * hidden.shape[-1]
        size = square**0.5 + epsilon if slip is Slip.EPSILON_OUTSIDE else (square + epsilon) ** 0.5
        return hidden / size * (1 if slip is Slip.NORM_UNWEIGHTED else self.weight(name))

    def mlp(self, hidden: Tensor, name: str) -> Tensor:
        gate, up = (hidden @ self.weight(name + part).T for part in ("gate_proj", "up_proj"))
        if self.slip is Slip.GATE_SWAPPED:
            gate, up = up, gate
        wrong: dict[AnySlip, str] = {Slip.GELU: "gelu", Slip.RELU: "relu", Slip.SIGMOID: "sigmoid"}
        activation = getattr(functional, wrong.get(self.slip, "silu"))
        return (activation(gate) * up) @ self.weight(name + "down_proj").T

    def attention(self, hidden: Tensor, positions: Tensor, layer: int, name: str) -> Tensor:
        slip, size, tokens = self.slip, self.model.head_size, len(hidden)
        query, key, value = (hidden @ self.weight(f"{name}{part}_proj").T for part in "qkv")
        query, key, value = (  # [heads or kv_heads, tokens, head_size]
            each.view(-1, tokens, size)
            if slip is Slip.SPLIT_BY_RESHAPE
            else each.view(tokens, -1, size).transpose(0, 1)
            for each in (query, key, value)
        )
        if slip not in (Slip.NO_HEAD_NORMS, Slip.HEAD_NORMS_LATE):
            query, key = self.head_norms(query, key, name)
        query, unturned = self.rope(query, positions), key
        if slip is not Slip.ROPE_QUERIES_ONLY:
            key = self.rope(key, positions)
        if slip is Slip.ROPE_VALUES:
            value = self.rope(value, positions)
        if slip is Slip.HEAD_NORMS_LATE:
            query, key = self.head_norms(query, key, name)
        key, value = self.with_cached(layer, key, value, unturned)

        heads, kv_heads = torch.arange(len(query)), len(key)
        shared = heads % kv_heads if slip is Slip.GROUPS_TILED else heads * kv_heads // len(query)
        divisors: dict[AnySlip, float] = {
            Slip.UNSCALED: 1,
            Slip.SCALED_BY_WIDTH: hidden.shape[1] ** 0.5,
            Slip.SCALED_NO_ROOT: size,
            Slip.HEAD_SIZE_ASSUMED: (hidden.shape[1] / len(query)) ** 0.5,
        }
        scores = query @ key[shared].mT / divisors.get(slip, size**0.5)  # [heads, queries, keys]
        mixed = self.shares(scores) @ value[shared]
        if slip is not Slip.JOINED_BY_RESHAPE:
            mixed = mixed.transpose(0, 1)
        return mixed.reshape(tokens, -1) @ self.weight(name + "o_proj").T

    def head_norms(self, query: Tensor, key: Tensor, name: str) -> tuple[Tensor, Tensor]:
        if self.config["model_type"] != "qwen3":
            return query, key
        for_keys = "q_norm" if self.slip is Slip.ONE_HEAD_NORM else "k_norm"
        return self.norm(query, name + "q_norm"), self.norm(key, name + for_keys)

    def rope(self, vectors: Tensor, positions: Tensor) -> Tensor:
        slip, half = self.slip, vectors.shape[-1] // 2
        bases: dict[AnySlip, float] = {Slip.ROPE_BASE_USUAL: 1e4, Slip.ROPE_BASE_SMOL: 1e5}
        factors: dict[AnySlip, int] = {Slip.NO_ROPE: 0, Slip.ROPE_BACKWARDS: -1}
        exponents = torch.arange(half) / (2 * half if slip is Slip.ROPE_EXPONENT else half)
        frequencies = bases.get(slip, self.config["rope_theta"]) ** -exponents
        angles = positions[:, None] * frequencies * factors.get(slip, 1)  # [tokens, half]
        neighbours = slip is Slip.ROPE_NEIGHBOURS
        x, y = (vectors[..., ::2], vectors[..., 1::2]) if neighbours else vectors.chunk(2, -1)
        turned = x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos()
        return torch.stack(turned, -1 if neighbours else -2).flatten(-2)

    def with_cached(
        self, layer: int, key: Tensor, value: Tensor, unturned: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Store the new keys and values, and return all that the new tokens attend to."""
        slip = self.slip
        layer = 0 if slip is CacheSlip.ONE_CACHE else layer
        old_key, old_value = self.cache.get(layer, (key[:, :0], value[:, :0]))
        stored = unturned if slip is CacheSlip.KEYS_UNTURNED else key
        if slip is CacheSlip.CACHE_REPLACED:
            self.cache[layer] = key, value
        elif slip is not CacheSlip.CACHE_NOT_EXTENDED or layer not in self.cache:
            self.cache[layer] = torch.cat([old_key, stored], 1), torch.cat([old_value, value], 1)
        if slip is CacheSlip.ONE_BUFFER and old_key.shape[1]:
            last = self.cache[self.config["num_hidden_layers"] - 1]
            old_key, old_value = (each[:, : old_key.shape[1]] for each in last)
        if slip is CacheSlip.KEYS_TURNED_AGAIN:
            old_key = self.rope(old_key, torch.arange(old_key.shape[1]))
        return torch.cat([old_key, key], 1), torch.cat([old_value, value], 1)

    def shares(self, scores: Tensor) -> Tensor:
        """The mask and the softmax. scores: [heads, queries, keys]"""
        slip, (queries, keys) = self.slip, scores.shape[1:]
        cached = keys - queries
        key, query = torch.arange(keys), torch.arange(cached, keys)[:, None]
        wrong: dict[AnySlip, Tensor] = {
            Slip.NO_MASK: key >= 0,
            Slip.MASK_FLIPPED: key >= query,
            Slip.MASK_HIDES_SELF: key < query,
            Slip.MASK_ONE_AHEAD: key <= query + 1,
            CacheSlip.MASK_NO_OFFSET: key <= query - cached,
            CacheSlip.LATER_PASS_UNMASKED: key <= (keys if cached else query),
            CacheSlip.CACHE_UNREAD: (key <= query) & (key >= cached),
            CacheSlip.OWN_KEY_UNREAD: key < cached if cached else key <= query,
        }
        visible = wrong.get(slip, key <= query)
        if slip is Slip.MASK_LATE:
            return scores.softmax(-1) * visible
        scores = scores.masked_fill(~visible, 0 if slip is Slip.MASK_ZERO else -torch.inf)
        return scores.softmax(-2 if slip is Slip.SOFTMAX_AXIS else -1)
