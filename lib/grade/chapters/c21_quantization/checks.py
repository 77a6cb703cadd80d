"""Checks for the exercises of chapter 21, on quantization."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lib.grade.checker.cases import Case, Mistake, slips, wrong_answers
from lib.grade.checker.exercise import Exercise, Prediction


def _sizes() -> dict[str, float]:
    bits = 4 + 16 / 32 + 16 / 32
    weights = 12e9 * bits / 8
    return {"a": bits, "b": weights / 1e9, "c": int((12e9 - weights) // 150_000)}


def _fake_quantize(weight: Tensor, bits: int, group: int, *, slip: str = "") -> Tensor:
    if slip == "along_rows":
        return _fake_quantize(weight.reshape(-1, 1), bits, group).reshape(weight.shape)
    size = len(weight) if slip == "whole_column" else group
    groups, lowest = weight.reshape(-1, size, weight.shape[1]), -(2 ** (bits - 1))
    furthest = groups.gather(1, groups.abs().argmax(dim=1, keepdim=True))
    scales = (-furthest.abs() if slip == "sign_lost" else furthest) / lowest
    steps = groups / (scales if slip == "zero_scale" else torch.where(scales == 0, 1, scales))
    whole = steps.trunc() if slip == "truncated" else steps.round()
    if slip != "no_clamp":
        whole = whole.clamp(lowest, -lowest - 1)
    return (whole if slip == "whole_numbers" else whole * scales).reshape(weight.shape)


def _quantize_cases() -> Iterator[Case]:
    def column(*weights: float) -> Tensor:
        return torch.tensor(weights)[:, None]

    yield Case("the chapter's example", column(-1.0, 0.7, 0.05, -0.3), 4, 4)
    yield Case("the furthest weight is positive", column(2.0, 0.6, -0.3, 1.1), 4, 4)
    yield Case("a weight far out on the short side", column(-1.0, 0.98, 0.3, 0.1), 4, 4)
    yield Case("two groups", column(-8.0, 0.7, -0.4, 0.13), 4, 2)
    yield Case("two columns", torch.tensor([[-8.0, -0.4], [0.7, 0.13]]), 4, 2)
    yield Case("a group of zeros", column(0.0, 0.0, -1.0, 0.3), 4, 2)
    for bits, group in [(2, 4), (3, 8), (4, 16), (8, 4)]:
        # Each weight lies near a level, and one in each group on the last, so that nothing ties.
        half, shape = 2 ** (bits - 1), (16 // group, group, 3)
        levels = torch.randint(1 - half, half, shape) + 0.8 * (torch.rand(shape) - 0.5)
        levels[:, int(torch.randint(group, ()))] = -half
        scales = (0.5 + torch.rand(shape[0], 1, 3)) * torch.randn(shape[0], 1, 3).sign() / half
        yield Case("a random matrix", (levels * scales).reshape(16, 3), bits, group)


def _has_nan(case: Case, result: Any) -> bool:
    return bool(result.isnan().any() and (case.arguments[0] == 0).any())


def _unpack(packed: Tensor, *, slip: str = "") -> Tensor:
    halves = [packed & 15, packed >> 4]
    halves = halves[::-1] if slip == "high_first" else halves
    in_turn = slip not in ("not_in_turn", "both_bugs")
    numbers = torch.stack(halves, dim=int(in_turn)).flatten().to(torch.int8)
    if slip in ("no_sign", "both_bugs"):
        return numbers
    if slip == "offset":
        return numbers - 8
    return torch.where(numbers > (8 if slip == "eight" else 7), numbers - 16, numbers)


def _unpack_cases() -> Iterator[Case]:
    def packed(*numbers: int) -> Tensor:
        return torch.tensor(numbers, dtype=torch.uint8)

    yield Case("the numbers 1, -2, 3 and -4", packed(0xE1, 0xC3))
    yield Case("both ends of the range", packed(0x78, 0x0F))
    yield Case("every byte", packed(*range(256)))
    for count in (3, 8):
        yield Case("random bytes", torch.randint(256, (count,), dtype=torch.uint8))


_NUMBERS_A_SCALE = 16
_MOST_ERROR = 0.25


def _keys_cases() -> Iterator[Case]:
    for heads, tokens, head_size in [(1, 32, 16), (2, 64, 32), (3, 45, 16)]:
        keys = torch.randn(heads, tokens, head_size)
        for head in range(heads):
            keys[head, :, [head + 1, 2 * head + 7]] *= 40
        yield Case(f"keys of shape {list(keys.shape)}, with two loud channels in each head", keys)


def _judge_keys(case: Case, result: Any) -> str | None:
    (keys,) = case.arguments
    pair = isinstance(result, tuple | list) and len(result) == 2
    if not pair or not all(isinstance(part, Tensor) for part in result):
        return "Return two tensors, `whole, scales`."
    whole, scales = (part.float() for part in result)
    if whole.shape != keys.shape:
        return f"`whole` has the shape {list(whole.shape)}, and should have that of `keys`."
    if not torch.equal(whole, whole.round().clamp(-8, 7)):
        return "`whole` must hold only whole numbers from -8 to 7."
    sizes = zip(scales.shape, keys.shape, strict=False)
    if scales.ndim != 3 or any(size not in (1, full) for size, full in sizes):
        return "`scales` needs three axes, each of size 1 or as long as that axis of `keys`."
    if scales.numel() * _NUMBERS_A_SCALE > keys.numel():
        return f"There are {scales.numel()} scales, more than one for {_NUMBERS_A_SCALE} numbers."
    worst = float(((whole * scales - keys).norm(dim=1) / keys.norm(dim=1)).max())
    if not worst <= _MOST_ERROR:
        return (
            f"One channel comes back with an error of {worst:.0%}. The limit is {_MOST_ERROR:.0%}."
        )
    return None


def _shared_along(result: Any) -> list[int]:
    """The axes along which the numbers share a scale."""
    whole, scales = result
    return [axis for axis in range(3) if scales.shape[axis] < whole.shape[axis]]


EXERCISES = [
    Prediction(
        "21.sizes",
        "Will it fit?",
        signature="sizes",
        expected=_sizes,
        mistakes=wrong_answers(
            {
                "no_scales": {"a": 4.0, "b": 6.0, "c": 40_000},
                "no_offsets": {"a": 4.5, "b": 6.75, "c": 35_000},
                "bits": {"b": 60.0},
                "whole_card": {"c": 80_000},
            },
            no_scales="You counted only the whole numbers. Each group's scale and offset take room "
            "too.",
            no_offsets="You counted one 16-bit number for each group. This format stores two.",
            bits="In (b), those are bits. A byte holds eight.",
            whole_card="In (c), the cache gets only the memory that the weights leave free.",
        ),
    ),
    Exercise(
        "21.quantize",
        "Write the quantizer",
        kind="stage",
        points=4,
        signature="fake_quantize(weight, bits, group)",
        cases=_quantize_cases,
        reference=_fake_quantize,
        mistakes=[
            *slips(
                _fake_quantize,
                whole_numbers="Those are the whole numbers. Multiply them by their scales, to get "
                "the weights that they stand for.",
                truncated="The fractions are cut off, which moves every weight towards zero. "
                "Round to the nearest level before any change of type.",
                sign_lost="The scale is always positive, so a positive furthest weight meets the "
                "short end of the grid. Keep that weight's sign when you work out the scale.",
                no_clamp="A weight on the short side was rounded to a level that does not exist. "
                "Four bits hold -8 to 7, so clamp the whole numbers.",
                whole_column="A whole column shares one scale. Each run of `group` weights in it "
                "needs its own.",
                along_rows="Your groups run along the rows. A group is `group` consecutive "
                "inputs of one column, so keep the columns as an axis of their own.",
            ),
            Mistake(
                "zero_scale",
                "A group of zeros has a scale of 0, and 0 ÷ 0 is not a number. Divide that group "
                "by something else.",
                when=_has_nan,
            ),
        ],
    ),
    Exercise(
        "21.unpack",
        "Repair an unpacker",
        kind="debug",
        signature="unpack_signed(packed)",
        cases=_unpack_cases,
        reference=_unpack,
        mistakes=slips(
            _unpack,
            both_bugs="Both bugs are still there. Start with the order: the two numbers of the "
            "first byte must come out first.",
            not_in_turn="The values are right, but all the low halves come before all the high "
            "ones. The two halves of each byte belong next to each other.",
            no_sign="The order is right, but nothing comes out negative. The patterns 8 to 15 "
            "stand for -8 to -1.",
            offset="Taking 8 off undoes the chapter's packing, but this format added nothing. "
            "The patterns 0 to 7 stand for themselves.",
            eight="The pattern 8 comes out as 8, which four bits cannot hold. It is the first of "
            "the negative numbers.",
            high_first="Each pair is the wrong way round. The low half holds the first number.",
        ),
    ),
    Exercise(
        "21.keys",
        "Quantize a KV cache",
        kind="extend",
        points=4,
        signature="quantize_keys(keys)",
        cases=_keys_cases,
        judge=_judge_keys,
        mistakes=[
            Mistake(
                "across_channels",
                "Loud and quiet channels share a scale, so the quiet ones are rounded to zero. "
                "Along which axis are the numbers all of about one size?",
                when=lambda case, result: 2 in _shared_along(result),
            ),
            Mistake(
                "across_heads",
                "The heads share their scales, but a channel that is loud in one head is quiet in "
                "another.",
                when=lambda case, result: 0 in _shared_along(result),
            ),
            Mistake(
                "own_scales",
                "Every number has a scale of its own, which takes more room than the keys did. "
                "Some numbers have to share.",
                when=lambda case, result: not _shared_along(result),
            ),
            Mistake(
                "out_of_range",
                "Some of the whole numbers do not fit in four bits. Check the scale, and clamp.",
                when=lambda case, result: bool(result[0].max() > 7 or result[0].min() < -8),
            ),
        ],
    ),
]
