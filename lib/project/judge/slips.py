"""Mistakes that the reference can make on purpose, each with what we tell whoever made it.

When the reference with a slip gives the learner's numbers, we know what their code does.
"""

from enum import Enum


class Slip(Enum):
    """In the forward pass."""

    NO_FINAL_NORM = "The final norm is missing. It comes after the last block, before the output."
    NORM_UNWEIGHTED = "The norm does not multiply by its learned weight."
    NORM_CENTRED = "The norm subtracts the mean, as LayerNorm does. An RMS norm only rescales."
    NORM_SUMS = "The norm divides by the vector's length. It needs the mean of the squares."
    FIXED_EPSILON = "The norm's epsilon is fixed, or left out. Take it from the config."
    EPSILON_OUTSIDE = "The norm adds epsilon after the square root. It belongs under the root."
    ALWAYS_TIED = (
        "The embedding is used as the output weight, but this checkpoint has a `lm_head.weight` "
        "of its own."
    )
    PROBABILITIES = "These are probabilities. The logits are the scores before the softmax."
    LOG_PROBABILITIES = "These are log-probabilities. The logits are the scores before the softmax."
    NO_ATTENTION_RESIDUAL = "Attention's output replaces the residual stream. It should be added."
    NO_MLP_RESIDUAL = "The MLP's output replaces the residual stream. It should be added to it."
    NORMED_RESIDUAL = (
        "The norm overwrites the residual stream. Attention and the MLP read a normed copy, and "
        "their output is added to the stream as it was before the norm."
    )
    SIDE_BY_SIDE = "The MLP reads the block's input. It should read what attention has added, too."
    NORMS_SWAPPED = (
        "A block's two norms are swapped. `input_layernorm` comes before attention, and "
        "`post_attention_layernorm` before the MLP."
    )
    ONE_NORM = "The MLP uses attention's norm. It has its own, `post_attention_layernorm`."
    GATE_SWAPPED = "The MLP's gate and up matrices are swapped. SiLU goes on `gate_proj`'s output."
    GELU = "The MLP's activation is GELU. This family uses SiLU."
    RELU = "The MLP's activation is ReLU. This family uses SiLU."
    SIGMOID = "The MLP's gate goes through a sigmoid. SiLU is the sigmoid times its input."
    OUTPUT_TRANSPOSED = (
        "`o_proj` is used the wrong way round. The file holds every matrix as [outputs, inputs], "
        "and a square one raises no error."
    )
    QUERY_TRANSPOSED = (
        "`q_proj` is used the wrong way round. The file holds every matrix as [outputs, inputs], "
        "and a square one raises no error."
    )
    GROUPS_TILED = (
        "Query heads are matched with the wrong key-value heads. Neighbours share one: with six "
        "and two, the order is 0 0 0 1 1 1, and yours is 0 1 0 1 0 1."
    )
    SPLIT_BY_RESHAPE = (
        "Heads are split by a reshape straight to [heads, tokens, head_size], which mixes tokens "
        "up. Split each token's vector into heads first, and then swap the two axes."
    )
    JOINED_BY_RESHAPE = (
        "Heads are joined by a reshape of [heads, tokens, head_size], which mixes tokens up. Swap "
        "the two axes back first."
    )
    NO_MASK = "The causal mask is missing, so each token sees the tokens after it."
    MASK_FLIPPED = "The mask is the wrong way round: a token sees later tokens, not earlier ones."
    MASK_HIDES_SELF = "The mask hides each token from itself. A query sees its own key too."
    MASK_ONE_AHEAD = "The mask is off by one, so each token sees the next one."
    MASK_ZERO = "The mask sets hidden scores to 0, which still gets weight. Use minus infinity."
    MASK_LATE = "The mask comes after the softmax, so a row's weights no longer add up to 1."
    SOFTMAX_AXIS = "The softmax runs over the queries. It should run over the keys, the last axis."
    UNSCALED = "The attention scores are not scaled. Divide by the square root of the head size."
    SCALED_BY_WIDTH = "The scores are scaled by the model's width. Use the head size."
    SCALED_NO_ROOT = "The scores are divided by the head size. Divide by its square root."
    NO_ROPE = "RoPE is not applied, or every token is given the same position."
    ROPE_NEIGHBOURS = (
        "RoPE's pairing is of neighbours, (0, 1), (2, 3) and so on. These weights pair number i "
        "with number i + head_size / 2."
    )
    ROPE_BACKWARDS = "RoPE turns the wrong way: the two signs of the sine are swapped."
    ROPE_QUERIES_ONLY = "RoPE turns the queries but not the keys. It has to turn both."
    ROPE_VALUES = "RoPE turns the values too. It is only for queries and keys."
    ROPE_BASE_USUAL = "RoPE's base is fixed at 10,000. Take `rope_theta` from the config."
    ROPE_BASE_SMOL = "RoPE's base is fixed at 100,000. Take `rope_theta` from the config."
    ROPE_EXPONENT = (
        "RoPE's frequencies fall too slowly. The exponent of pair i is 2i / head_size, and yours "
        "is i / head_size."
    )
    FIRST_LAYER_AGAIN = "Every block uses the weights of layer 0."
    LAST_LAYER_AGAIN = "Every block uses the weights of the last layer."
    LAST_LAYER_SKIPPED = "The last layer is left out."
    LAYERS_AS_TEXT = "The layers are sorted as text, so that layer 10 runs before layer 2."
    NO_HEAD_NORMS = "The norms on each head's query and key, `q_norm` and `k_norm`, are not used."
    HEAD_NORMS_LATE = "The heads' norms come after RoPE. They belong before it."
    ONE_HEAD_NORM = "The keys are normed with `q_norm`'s weight. They have their own, `k_norm`."
    HEAD_SIZE_ASSUMED = "The scores are scaled by width / heads. Here the head size is `head_dim`."


class CacheSlip(Enum):
    """In a pass that continues from cached keys and values."""

    POSITIONS_RESTART = (
        "Positions start again from 0 in each pass. A new token's position is the number of "
        "tokens before it, cached ones included."
    )
    POSITION_AHEAD = "After the first pass, RoPE's positions are one too high."
    POSITION_BEHIND = "After the first pass, RoPE's positions are one too low."
    POSITION_STUCK = "The position does not move on: each new token gets that of the one before."
    MASK_NO_OFFSET = (
        "The mask has no offset. It takes the pass's first query for token 0, and so hides most of "
        "the cache from it. PyTorch's `is_causal=True` does that too."
    )
    LATER_PASS_UNMASKED = (
        "A pass that follows cached tokens has no mask. One new token needs none, but several "
        "must not see ahead among themselves."
    )
    CACHE_UNREAD = (
        "New tokens attend only to those of the same pass. The earlier ones are neither read from "
        "a cache nor passed in again."
    )
    OWN_KEY_UNREAD = "A new token attends to the cache, but not to its own key and value."
    CACHE_NOT_EXTENDED = (
        "Only the first pass's keys and values are kept. Those of later passes are not stored, or "
        "overwrite each other."
    )
    CACHE_REPLACED = "Each pass's keys and values replace the cache. They should be added to it."
    KEYS_UNTURNED = "Keys go into the cache before RoPE, and are not turned when they are read."
    KEYS_TURNED_AGAIN = "Cached keys go through RoPE again. They were turned before being stored."
    ONE_CACHE = "All the layers share one cache, and append to it in turn. Each needs its own."
    ONE_BUFFER = "All the layers share one cache, and overwrite each other. Each needs its own."
    TOKEN_TWICE = "The prompt's last token goes through the model twice, and is cached twice."


AnySlip = Slip | CacheSlip | None
