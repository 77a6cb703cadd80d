import torch

from tests.grade.chapters.proof import Edit, prove


def test_sizes():
    prove(
        "21.sizes",
        right=[{"a": 5.0, "b": 7.5, "c": 3e4}],
        wrong=[
            ("no_scales", {"a": 4, "b": 6, "c": 40_000}),
            ("no_offsets", {"a": 4.5, "b": 6.75, "c": 35_000}),
            ("bits", {"a": 5, "b": 60, "c": 0}),
            ("whole_card", {"a": 5, "b": 7.5, "c": 80_000}),
        ],
    )


def by_searching_the_levels(weight, bits, group):
    result, half = weight.clone(), 2 ** (bits - 1)
    for column in result.T:
        for run in column.split(group):
            levels = torch.arange(-half, half) * max(run.tolist(), key=abs) / -half
            run.copy_(levels[(run[:, None] - levels).abs().argmin(dim=1)])
    return result


def test_quantize():
    prove(
        "21.quantize",
        right=[by_searching_the_levels],
        wrong=[
            ("whole_numbers", Edit("(whole * scales)", "whole")),
            ("truncated", Edit("steps.round()", "steps.int()")),
            ("sign_lost", Edit("furthest / lowest", "furthest.abs() / -lowest")),
            ("no_clamp", Edit(".clamp(lowest, -lowest - 1)", "")),
            ("whole_column", Edit("(-1, group, ", "(1, -1, ")),
            ("along_rows", Edit("group, weight.shape[1])", "group)")),
            ("zero_scale", Edit("torch.where(scales == 0, 1, scales)", "scales")),
        ],
    )


def by_shifting(packed):
    signed = packed.view(torch.int8)
    return torch.stack([signed << 4 >> 4, signed >> 4]).T.flatten()


def test_unpack():
    signs = "torch.where(patterns >= 8, patterns - 16, patterns)"
    prove(
        "21.unpack",
        right=[by_shifting],
        wrong=[
            ("both_bugs", Edit("### BEGIN SOLUTION", "return broken_unpack(packed)")),
            ("not_in_turn", Edit("dim=1", "dim=0")),
            ("no_sign", Edit(signs, "patterns")),
            ("offset", Edit(signs, "patterns - 8")),
            ("eight", Edit(">= 8", "> 8")),
            ("high_first", Edit("packed & 15, packed >> 4", "packed >> 4, packed & 15")),
        ],
    )


def with_the_long_end(keys):
    scales = keys.gather(1, keys.abs().argmax(dim=1, keepdim=True)) / -8
    return (keys / scales).round().clamp(-8, 7), scales.bfloat16()


def test_keys():
    prove(
        "21.keys",
        right=[with_the_long_end],
        wrong=[
            ("across_channels", Edit("dim=1", "dim=2")),
            ("across_channels", Edit("dim=1", "dim=(0, 1, 2)")),
            ("across_heads", Edit("dim=1", "dim=(0, 1)")),
            ("own_scales", Edit(".amax(dim=1, keepdim=True)", "")),
            ("out_of_range", Edit("/ 7", "/ 8")),
        ],
    )
