"""The search for each group's scale and offset, which in PyTorch would take minutes for a 3B."""

import numpy
from numba import prange

from lib.model.kernels.compiling import Array, kernel, part
from lib.model.kernels.vectors import LANES, largest, load
from lib.model.rounded import GROUP

single = numpy.float32


@kernel(parallel=True, reorder=True)
def fit(groups: Array, importance: Array, top: int) -> tuple[Array, Array, Array]:
    """Round weights to whole numbers from 0 to `top`, with the least error where it is important.

    Args:
        groups: [columns, groups, GROUP]
        importance: [groups, GROUP]
        top: the highest whole number.

    Returns:
        The numbers, like `groups`; each group's scale and offset in int8, [columns, groups, 2];
        and the units in which those count, [columns, 1, 2].
    """
    columns, count = groups.shape[:2]
    numbers = numpy.empty(groups.shape, numpy.uint8)
    scales, units = (
        numpy.empty((columns, count, 2), numpy.int8),
        numpy.empty((columns, 1, 2), single),
    )
    for column in prange(columns):
        best, scale_unit, offset_unit = (
            numpy.empty((count, 2), single),
            single(1e-30),
            single(1e-30),
        )
        for group in range(count):
            best[group, 0], best[group, 1] = _best(groups[column, group], importance[group], top)
            scale_unit = max(scale_unit, abs(best[group, 0]) / single(127))
            offset_unit = max(offset_unit, abs(best[group, 1]) / single(127))
        units[column, 0, 0], units[column, 0, 1] = scale_unit, offset_unit
        for group in range(count):  # The scales are rounded too, so the numbers are chosen last.
            scale = max(single(1), numpy.rint(best[group, 0] / scale_unit))
            offset = numpy.rint(best[group, 1] / offset_unit)
            scales[column, group, 0], scales[column, group, 1] = scale, offset
            stretch = single(1) / (scale * scale_unit)
            start = offset * offset_unit * stretch
            for row in range(GROUP):
                number = _nearest(groups[column, group, row] * stretch + start, top)
                numbers[column, group, row] = numpy.int32(number)
    return numbers, scales, units


@part
def _best(weights: Array, importance: Array, top: int) -> tuple[Array, Array]:
    """The best scale and offset of four tries."""
    least = most = weights[0]
    for row in range(0, GROUP, LANES):
        vector = load(weights, (row,))
        least, most = min(least, -largest(0 - vector)), max(most, largest(vector))
    span = most - least + single(1e-30)
    best_gain, best_scale, best_offset = single(0), span / single(top), -least
    for attempt in range(4):
        # Let the group overhang the range by half a step at either end, so that steps are finer.
        below, above = single(attempt % 2 / 2), single(attempt // 2 / 2)
        stretch = (single(top) + below + above) / span
        start = -least * stretch - below
        # With the numbers fixed, least squares gives the line `weight = scale * number - offset`.
        total = sum_weights = sum_numbers = sum_squares = sum_products = single(0)
        for row in range(GROUP):
            share, number = importance[row], _nearest(weights[row] * stretch + start, top)
            total += share
            sum_weights += share * weights[row]
            sum_numbers += share * number
            sum_squares += share * number * number
            sum_products += share * number * weights[row]
        together = sum_products * total - sum_numbers * sum_weights
        spread = sum_squares * total - sum_numbers * sum_numbers
        scale = together / spread
        # `scale * together` grows as the error shrinks. With no spread it is only rounding noise.
        if spread > single(1e-6) * sum_squares * total and scale * together > best_gain:
            best_gain, best_scale = scale * together, scale
            best_offset = (scale * sum_numbers - sum_weights) / total
    return best_scale, best_offset


@part
def _nearest(value: Array, top: int) -> Array:
    number = numpy.rint(value)
    number = number if number > single(0) else single(0)
    return number if number < single(top) else single(top)
