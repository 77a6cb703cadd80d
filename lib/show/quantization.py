"""Drawings, figures and the two explorers for chapter 21, quantization."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.patches import Rectangle
from torch import Tensor

from lib.show.kit.drawing import HIDDEN, PLAIN, SCORE, STEP, WEIGHT, Box, Drawing, Role, signed
from lib.show.kit.figure import BLUE, MARKERS, PURPLE, RED, finish, new_figure
from lib.show.kit.html import Html
from lib.show.kit.widget import Widget, new_widget
from lib.support.errors import CourseError
from lib.text import Tokenizer

_RUN = 128  # So many inputs fit across the rounding explorer, or a plot.
_CANDIDATES = 4


def _levels(drawing: Drawing, y: float, places: list[float]) -> None:
    look = {"color": STEP.colour, "linewidth": 1}
    drawing.axes.hlines(y, min(places), max(places), **look)
    drawing.axes.vlines(places, y - 1.3, y + 1.3, **look)


def _rounding(weights: list[float]) -> Html:
    """`weights` are four, in ascending order, and the first is the furthest from zero."""
    scale, drawing = weights[0] / -8, Drawing(height=53)
    wholes = [round(weight / scale) for weight in weights]
    places = {level: 21 + 5.1 * (level + 8) for level in range(-8, 8)}
    _levels(drawing, 24, list(places.values()))
    for level, x in places.items():
        if level in wholes or level % 2 == 0:
            drawing.text(x, 29, signed(level), bold=level in wholes, faint=level not in wholes)
    for x, weight, whole in zip((26, 49, 68, 88), weights, wholes, strict=True):
        before = drawing.box(x, 5, signed(weight), WEIGHT, width=14)
        after = drawing.box(x, 48, signed(whole * scale), WEIGHT, width=14)
        drawing.arrow(before.bottom, (places[whole], 22.5))
        drawing.arrow((places[whole], 32), after.top)
    drawing.down(1, {5: "weight", 26.5: "stored\nas", 48: "read\nback as"}, align="left", bold=True)
    drawing.down(1, {15: f"÷ {scale:g},\nround", 38: f"× {scale:g}"}, align="left", faint=True)
    return drawing.finish(
        alt=f"A grid with levels from -8 to 7. The weights {weights} are divided by the scale, "
        f"{scale:g}, and go to their nearest levels, {wholes}. Multiplied by the scale again, they "
        f"come back as {[whole * scale for whole in wholes]}."
    )


def draw_rounding() -> Html:
    """Four made-up weights on their way to a grid of 16 levels, and back."""
    return _rounding([-1.0, -0.3, 0.05, 0.7])


def draw_outlier() -> Html:
    """The same weights, but with one of them eight times as large."""
    return _rounding([-8.0, -0.3, 0.05, 0.7])


def draw_groups() -> Html:
    """Which weights of a small matrix share a scale: all, each column, or each part of a column."""
    drawing = Drawing(height=70)
    drawing.text(50, 10, "the weights, [inputs, outputs]", faint=True)

    def matrix(x: float, name: str, tall: int, wide: int) -> None:
        def harmed(row: int, column: int) -> float:
            return 0.8 if (row // tall, column // wide) == (1 // tall, 2 // wide) else 0.12

        drawing.text(x, 3, name, bold=True)
        weights = drawing.grid(x, 31, 8, 6, WEIGHT, cell=4.2, shade=harmed)
        drawing.text(*weights.at(2.5 / 6, 1.5 / 8), "★")
        for row in range(0, 8, tall):
            for column in range(0, 6, wide):
                corner = weights.at(column / 6, row / 8)
                outline = Rectangle(corner, 4.2 * wide, 4.2 * tall, fill=False, lw=1.5, zorder=3)
                drawing.axes.add_patch(outline)
        scales = drawing.grid(x, 55 + 2.1 * (8 // tall), 8 // tall, 6 // wide, PLAIN, cell=4.2)
        drawing.arrow(weights, scales)
        count = 48 // (tall * wide)
        drawing.text(x, 67, f"{count} scale{'s' * (count > 1)}")

    matrix(16, "per-tensor", 8, 6)
    matrix(50, "per-channel", 8, 1)
    matrix(84, "per-group", 4, 1)
    return drawing.finish(
        alt="A matrix of 8 rows and 6 columns with one outlier, three times. With one scale for "
        "the tensor, all 48 weights share the outlier's scale. With 6 scales, one for each column, "
        "8 do. With 12 scales, one for each group of four in a column, 4 do."
    )


def draw_byte() -> Html:
    """Two whole numbers from -8 to 7, and the byte that holds them both."""
    drawing = Drawing(height=48)
    halves = [("second", -2, 24, 38, "high"), ("first", 0, 76, 62, "low")]
    for name, number, above, below, half in halves:
        drawing.text(above, 3, f"the {name}: {signed(number)} + 8 = {number + 8}")
        bits, role = [list(f"{number + 8:04b}")], WEIGHT if half == "high" else PLAIN
        apart = drawing.grid(above, 11, 1, 4, role, cell=6, texts=bits)
        packed = drawing.grid(below, 29, 1, 4, role, cell=6, texts=bits)
        drawing.arrow(apart.bottom, packed.top)
        drawing.text(below, 36, f"{half} half", faint=True)
    drawing.text(26, 20, "<< 4", align="right", mono=True)
    drawing.text(50, 44, "one byte: 16 × 6 + 8 = 104", bold=True)
    return drawing.finish(
        alt="With 8 added, 0 is 1000 and -2 is 0110 in binary. The first becomes the low half of a "
        "byte. The second is shifted four places and becomes its high half, which gives 104."
    )


def draw_same_text() -> Html:
    """Two models read one text, and their predictions are compared at every position."""
    drawing = Drawing(height=88)
    drawing.row(13, 5, ["prompt", "Quantum", "computing", "is", "…"])
    # Made-up probabilities: the two agree on the first and last tokens, and not on the second.
    published = [[0.9, 0.1, 0, 0, 0], [0, 0.1, 0.5, 0.4, 0], [0, 0, 0, 0.1, 0.9]]
    quantized = [[0.8, 0.2, 0, 0, 0], [0, 0.1, 0.2, 0.7, 0], [0, 0, 0.1, 0.1, 0.8]]
    compare = drawing.box(50, 68, "compare each row")

    def side(x: float, name: str, letter: str, shares: list[list[float]]) -> None:
        model = drawing.box(x, 24, f"{name} model", WEIGHT)
        drawing.arrow((50, 8.2), (50, 14), (x, 14), model)
        grid = drawing.grid(x, 47, 3, 5, SCORE, cell=5, shade=shares)
        drawing.arrow(model, grid, label="[seq, vocab]")
        drawing.text(x - 16, 47, letter, bold=True)
        drawing.arrow(grid, (x, 68), compare)

    side(22, "published", "p", published)
    side(74, "quantized", "q", quantized)
    drawing.arrow(compare, drawing.box(50, 83, "a KL divergence for each token"), label="[seq]")
    return drawing.finish(
        alt="One text goes into both the published and the quantized model. Each gives a grid of "
        "probabilities, with a row for every position. The two grids are compared row by row, "
        "which gives a KL divergence for each token."
    )


def draw_whole_product() -> Html:
    """One group's dot product, from two rows of whole numbers and their two scales."""
    inputs, weights, input_scale, weight_scale = [10, 127, -20, 4], [-8, 6, 0, -2], 0.1, 0.125
    products = [one * other for one, other in zip(inputs, weights, strict=True)]
    total, drawing = sum(products), Drawing(height=73)
    result = total * input_scale * weight_scale

    def row(y: float, name: str, numbers: Sequence[float], role: Role) -> Box:
        texts = [[signed(number) for number in numbers]]
        return drawing.grid(49, y, 1, 4, role, cell=(12, 6), texts=texts, left=name)

    floats = row(5, "activations", [number * input_scale for number in inputs], HIDDEN)
    drawing.arrow(floats, row(19, "rounded", inputs, HIDDEN), label=f"÷ {input_scale}")
    drawing.text(49, 25.5, "×")
    stored, multiplied = row(32, "weights", weights, WEIGHT), row(44, "products", products, PLAIN)
    drawing.arrow(stored, multiplied)
    added = drawing.box(49, 56, f"sum: {total}", PLAIN)
    scaled = drawing.box(49, 68, f"{total} × {input_scale} × {weight_scale} = {result:g}", HIDDEN)
    drawing.chain(multiplied, added, scaled)
    drawing.text(84, 12, "scales", faint=True)
    for y, scale, role in (19, input_scale, HIDDEN), (32, weight_scale, WEIGHT):
        drawing.arrow(drawing.box(84, y, str(scale), role, width=14), (97, y), heads=0)
    drawing.arrow((97, 19), (97, 68), scaled)
    return drawing.finish(
        alt=f"Four activations are rounded to {inputs}, with a scale of {input_scale}. They are "
        f"multiplied by the weights' whole numbers, {weights}, and the products add up to {total}. "
        f"Only that sum is multiplied by the two scales, which gives {result:g}."
    )


def draw_block() -> Html:
    """What each bit of the 144 bytes in one of llama.cpp's Q4_K blocks holds."""
    # For each run of bytes, its fields from the highest bit to the lowest, with their bits.
    layout = {
        "0–1": {"the unit of the scales: a float16": 8},
        "2–3": {"the unit of the offsets: a float16": 8},
        "4–7": {"scales\n4–7, top": 2, "scales 0–3": 6},
        "8–11": {"offsets\n4–7, top": 2, "offsets 0–3": 6},
        "12–15": {"offsets 4–7,\nthe rest": 4, "scales 4–7,\nthe rest": 4},
    }
    for run in range(4):
        halves = {f"group {2 * run + 1}": 4, f"group {2 * run}": 4}
        layout[f"{16 + 32 * run}–{47 + 32 * run}"] = halves
    drawing, y = Drawing(height=94), 12.0
    drawing.text(18, 8, "bytes", align="right", bold=True)
    drawing.text(59, 3, "the bits of each byte", bold=True)
    drawing.across(8, {20 + 9.75 * (7.5 - bit): str(bit) for bit in range(8)}, faint=True)
    for at, (name, fields) in enumerate(layout.items()):
        height, role = 10 if 2 <= at < 5 else 7, PLAIN if at < 5 else WEIGHT
        widths, middle = [9.75 * bits for bits in fields.values()], y + height / 2
        drawing.text(18, middle, name, align="right")
        drawing.row(20, middle, list(fields), role, width=widths, height=height, gap=0)
        y += height + (2 if at in (1, 4) else 0)
    drawing.text(59, 91.5, "a group is 32 whole numbers, 0 to 15", faint=True)
    return drawing.finish(
        alt="The 144 bytes of a block. Bytes 0 to 3 are two floats, the units of the scales and of "
        "the offsets. Bytes 4 to 7 hold scales 0 to 3 in their low six bits, and the top two bits "
        "of scales 4 to 7. Bytes 8 to 11 do the same for the offsets. Bytes 12 to 15 hold the "
        "other four bits of scales and offsets 4 to 7. Then come four runs of 32 bytes, each with "
        "one group's whole numbers in its low halves and the next group's in its high halves."
    )


def draw_rulers() -> Html:
    """Where the levels of a 4-bit whole number and of a 4-bit float lie."""
    drawing = Drawing(height=44)
    sizes = [0.5, 1, 1.5, 2, 3, 4, 6]
    grids: list[tuple[float, str, list[float], list[float]]] = [
        (11, "INT4: evenly spaced", [*range(-8, 8)], [-8, -4, 0, 4, 7]),
        (34, "FP4: closer near zero", [0, *sizes, *(-size for size in sizes)], [*range(-6, 7)]),
    ]
    for y, title, levels, labelled in grids:
        unit = 46 / -min(levels)
        drawing.text(2, y - 7, title, align="left", bold=True)
        _levels(drawing, y, [50 + unit * level for level in levels])
        for level in sorted(set(levels) & set(labelled)):
            drawing.text(50 + unit * level, y + 5, signed(level), faint=True)
    return drawing.finish(
        alt="Two grids of the same length. INT4 has 16 evenly spaced levels, from -8 to 7. FP4 has "
        "levels at 0, and at 0.5, 1, 1.5, 2, 3, 4 and 6 on either side of it."
    )


def plot_matrix(weight: Tensor) -> Html:
    """How the numbers of a matrix [inputs, outputs] are spread, and where the largest lie."""
    weight = weight.float().cpu()
    largest = float(weight.abs().max())
    figure, (spread, columns) = new_figure(1, 2, height=2.9)
    spread.hist(weight.flatten().numpy(), 101, range=(-largest, largest), log=True, color=BLUE)
    spread.set(
        title="all the weights", xlabel="value", ylabel="how many (log scale)", ylim=(0.5, None)
    )
    peaks = weight.abs().amax(dim=0)
    columns.plot(peaks, ".", color=BLUE, markersize=3)
    columns.set(title="the largest in each column", xlabel="column", ylabel="distance from zero")
    columns.set_ylim(bottom=0)
    return finish(
        figure,
        alt=f"A histogram with a tall peak at zero and thin tails that reach {largest:.2f}. Beside "
        f"it, each column's largest weight: half of them are under {peaks.median():.2f}.",
    )


def plot_activations(importance: Tensor, hidden: Tensor) -> Html:
    """The `importance` of some inputs, [inputs], over their sizes in a text, [tokens, inputs]."""
    relative = (importance / importance.median()).float().cpu()
    first = int(relative.argmax()) // _RUN * _RUN
    shown, sizes = relative[first : first + _RUN], hidden[:, first : first + _RUN].abs().cpu()
    figure, (above, below) = new_figure(2, 1, height=4.4, sharex=True)
    above.bar(range(first, first + len(shown)), shown, color=PURPLE)
    above.set(title="importance, from the calibration data", ylabel="times the median")
    edges = first - 0.5, first + len(shown) - 0.5, len(sizes), 0
    strongest = float(sizes.quantile(0.99))  # Or a single token would make the rest look blank.
    below.imshow(
        sizes, cmap="RdPu", vmax=strongest, aspect="auto", extent=edges, interpolation="nearest"
    )
    below.set(title="the size of each activation, in another text", ylabel="token")
    below.set_xlabel(f"input ({len(shown)} of the {len(relative):,})")
    return finish(
        figure,
        alt=f"A bar for the importance of each of {len(shown)} inputs. Most are low, and the "
        f"highest is {shown.max():.0f} times the median. Below, the activations of another text "
        "have vertical stripes under the high bars.",
    )


def plot_row_errors(errors: Mapping[str, Tensor], first: int) -> Html:
    """The typical error in each row of `errors`, [inputs, outputs], counted from input `first`."""
    figure, axes = new_figure(height=2.8, xlabel="input", ylabel="typical error of its weights")
    described = []
    for (name, error), marker in zip(errors.items(), MARKERS, strict=False):
        typical = error.square().mean(dim=1).sqrt().cpu()
        axes.plot(range(first, first + len(typical)), typical, marker, label=name)
        described.append(
            f"{name}, the median is {typical.median():.4f} and the least is {typical.min():.4f}, "
            f"at input {first + int(typical.argmin())}"
        )
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower left")
    return finish(figure, alt=f"The typical error of each input's weights: {'; '.join(described)}.")


def plot_divergence(results: Mapping[tuple[int, int | str], tuple[float, float]]) -> Html:
    """`results` maps (bits, group) to (megabytes, mean KL divergence)."""
    figure, axes = new_figure(height=3.3, ylabel="KL divergence (nats, log scale)")
    line = sorted(point for (_, group), point in results.items() if isinstance(group, int))
    axes.plot(*zip(*line, strict=True), "o-", color=BLUE)
    for (bits, group), point in results.items():
        label = f"{bits} bits"
        if isinstance(group, str):
            axes.plot(*point, "s", color=RED)
            label += f", one scale for each {group}"
        axes.annotate(label, point, xytext=(6, 3), textcoords="offset points", size=9)
    axes.set(yscale="log", xlabel="size of the layers' matrices (MB)")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.margins(0.1)
    axes.grid(axis="y")
    (small, worst), (large, best) = line[0], line[-1]
    return finish(
        figure,
        alt=f"KL divergence against size. With small groups it falls steadily on a log scale, "
        f"from {worst:.1f} at {small:.0f} MB to {best:.4f} at {large:.0f} MB.",
    )


def rounding_explorer(weight: Tensor) -> Widget:
    """Rounds the 128 weights of a matrix's column among which its largest lies."""
    if weight.ndim != 2 or len(weight) % _RUN:
        raise CourseError(f"Give a matrix whose number of rows is a multiple of {_RUN}.")
    row, column = divmod(int(weight.abs().argmax()), weight.shape[1])
    first = row - row % _RUN
    weights = weight[first : first + _RUN, column].float().cpu()
    data = {"view": "rounding", "weights": weights, "first": first, "column": column}
    title = "Real weights as the bits and the group change"
    return new_widget("quantization", title, data, bits=4, group=_RUN, stretch=1)


def reply_explorer(tokenizer: Tokenizer, exact: Tensor, versions: Mapping[str, Tensor]) -> Widget:
    """A greedy reply, and what each version of the model would have chosen at every token of it.

    `exact` and each of `versions` are logprobs, [tokens, vocab].
    """
    if not versions or any(rounded.shape != exact.shape for rounded in versions.values()):
        raise CourseError("Give one version or more, each with the shape of `exact`.")

    def step(before: Tensor, after: Tensor) -> dict[str, Any]:
        best, choice = int(before.argmax()), int(after.argmax())
        ids = dict.fromkeys([best, *before.topk(_CANDIDATES).indices.tolist(), choice])
        return {
            "changed": choice != best,
            "choice": tokenizer.decode([choice]),
            "divergence": round(float((before.exp() * (before - after)).sum()), 4),
            "candidates": [
                [tokenizer.decode([id]), *(round(float(p[id].exp()), 3) for p in (before, after))]
                for id in ids
            ],
        }

    data = {
        "view": "reply",
        "tokens": [tokenizer.decode([id]) for id in exact.argmax(dim=-1).tolist()],
        "versions": [
            {"name": name, "steps": list(map(step, exact, rounded))}
            for name, rounded in versions.items()
        ],
    }
    changed = next(iter(versions.values())).argmax(dim=-1) != exact.argmax(dim=-1)
    title = "Where a quantized model would choose another token"
    return new_widget("quantization", title, data, version=0, position=int(changed.int().argmax()))
