"""The project's race: a learner's progress, a leaderboard, and a page to hold either."""

import math
from collections.abc import Sequence
from typing import Protocol

from matplotlib.ticker import MaxNLocator, PercentFormatter

from lib.show.kit.figure import BLUE, GREEN, GREY, ORANGE, PURPLE, finish, new_figure, text_label
from lib.show.kit.html import Html, escape, joined

_LONGEST_LABEL = 24
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 56rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
.loap-output { overflow-x: auto; margin: 1rem 0 }
p { margin: 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #ddd; vertical-align: top }
"""


class Figures(Protocol):
    """What is drawn of one engine's race."""

    goodput: float
    throughput: float
    ttft: float | None
    longest_pause: float | None


def plot_progress(races: Sequence[tuple[Figures, Figures]]) -> Html:
    """Each race is the learner's figures and then lib's, so a busy day does not bend the curves."""

    def ratios(name: str) -> list[float]:
        pairs = ((getattr(own, name), getattr(lib, name)) for own, lib in races)
        return [own / lib if own is not None and lib else math.nan for own, lib in pairs]

    figure, (rates, waits) = new_figure(1, 2, xlabel="race")
    numbers = range(1, len(races) + 1)
    rates.plot(numbers, ratios("goodput"), "o-", color=BLUE, label="goodput", clip_on=False)
    rates.plot(numbers, ratios("throughput"), "s--", color=ORANGE, label="throughput")
    waits.plot(numbers, ratios("ttft"), "^-", color=GREEN, label="median TTFT")
    waits.plot(numbers, ratios("longest_pause"), "D--", color=PURPLE, label="longest pause")
    for axes in (rates, waits):
        level = axes.axhline(1, color=GREY, linestyle=":")
        axes.set_xlim(0.5, len(races) + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    level.set_label("lib")
    rates.set(title="Speed: higher is better", ylabel="share of lib's")
    rates.set_ylim(0, 1.08 * rates.get_ylim()[1])
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    waits.set(title="Waits: lower is better", ylabel="multiple of lib's")
    waits.set_yscale("log", base=2)
    waits.set_ylim(min(0.5, waits.get_ylim()[0]), max(2, waits.get_ylim()[1]))
    waits.yaxis.set_major_formatter("{x:g}×")
    figure.legend(loc="outside lower center", ncols=5, columnspacing=1.2)
    shares = ", ".join(f"{share:.0%}" for share in ratios("goodput")[-10:])
    return finish(
        figure,
        alt="Your engine's speed and waits beside lib's, race by race. Its goodput as a share of "
        f"lib's, ending with the latest race: {shares}.",
    )


def plot_leaderboard(shares: Sequence[tuple[str, float]]) -> Html:
    """Each engine's name and its share of lib's goodput, the best first."""
    figure, axes = new_figure(height=1 + 0.3 * len(shares), xlabel="share of lib's goodput")
    bars = axes.barh(range(len(shares)), [share for _, share in shares], color=BLUE)
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    labels = (text_label(name) for name, _ in shares)
    short = [each[:_LONGEST_LABEL] + "…" * (len(each) > _LONGEST_LABEL) for each in labels]
    axes.set_yticks(range(len(shares)), short)
    axes.invert_yaxis()
    axes.axvline(1, color=GREY, linestyle=":", zorder=0)
    axes.set_xlim(0, 1.12 * max(1, shares[0][1]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    name, best = shares[0]
    return finish(figure, alt=f"Bar chart of goodput. {name} leads, with {best:.0%} of lib's.")


def page(title: str, parts: Sequence[Html]) -> str:
    """A whole web page, which needs no other file and may run no script."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>"
        f"<body><main><h1>{escape(title)}</h1>{joined(*parts).markup}</main></body></html>"
    )
