"""What a race found, as tables for a terminal, a notebook or a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lib.project.racing.scoring import PATIENCE, PAUSE_DEADLINE, Score, first_token_deadline
from lib.show.kit.html import Html, as_html, block, joined, table, visible

_OUTCOMES = {
    "on time": "",
    "late first token": "it waited for a seat, for pages, or for prompts to be read",
    "long pause": "a slow step, such as one that read a long prompt, held up its stream",
    "out of time": "it had not ended at the race's time limit",
    "failed": "the server refused it, or its stream broke",
    "empty": "it had no text",
    "cut short": "it had fewer tokens than max_tokens, in spite of ignore_eos",
    "wrong": "its text is not what the model writes for that prompt at temperature 0",
}
_FIGURES = ["goodput", "share of lib's", "throughput", "median TTFT", "longest pause"]
_FIGURES += ["cached tokens", "race's time"]


@dataclass(repr=False)
class Race:
    """What `race` measured. It displays itself.

    Attributes:
        lib: `lib`'s `goodput` and `throughput` in tokens a second; its `ttft`, `longest_pause`
            and `seconds`; its `cached_tokens`; and its `outcomes`, which count the replies.
        scores: the same for each engine that raced, by name, the best first.
        failures: by name, why an engine could not race, or why some of its requests failed.
        beat: the seconds that `lib` took over one short request. Deadlines are multiples of it.
        page: the web page that was written.
    """

    lib: Score
    scores: dict[str, Score]
    failures: dict[str, str]
    beat: float
    page: Path | None = None
    figure: Html | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def share(self) -> float:
        """The best engine's goodput, as a share of `lib`'s."""
        return max(map(self.share_of, self.scores.values()), default=0.0)

    def share_of(self, score: Score) -> float:
        return score.goodput / self.lib.goodput

    def _figures(self, score: Score) -> list[str]:
        waits = (
            "-" if wait is None else f"{wait:.2f} s" for wait in (score.ttft, score.longest_pause)
        )
        rates = f"{score.goodput:.1f}", f"{self.share_of(score):.1%}", f"{score.throughput:.1f}"
        return [*rates, *waits, f"{score.cached_tokens:,}", f"{score.seconds:.1f} s"]

    def parts(self) -> list[Html]:
        named = [*self.scores.items(), ("lib (int8)", self.lib)]
        seen = [each for each in _OUTCOMES if any(each in score.outcomes for _, score in named)]
        figures = [["server", *_FIGURES], *([name, *self._figures(score)] for name, score in named)]
        replies = [["replies", *seen]]
        replies += ([name, *(str(score.outcomes.get(n, 0)) for n in seen)] for name, score in named)
        rules = (
            "Goodput and throughput are in tokens a second. Throughput counts the right replies, "
            "and goodput those that were also on time: the first token within "
            f"{first_token_deadline(0) * self.beat:.2f} s and as long again for each 256 tokens "
            f"of the prompt, and no pause over {PAUSE_DEADLINE * self.beat:.2f} s. Goodput is the "
            f"mean of {len(PATIENCE)} counts, each with twice the deadlines of the last."
        )
        reasons = (f"{each.capitalize()}: {_OUTCOMES[each]}." for each in seen if _OUTCOMES[each])
        failures = (
            f"{plain(name)} {'had requests fail' if name in self.scores else 'did not race'}. {why}"
            for name, why in self.failures.items()
        )
        return [
            _table(figures),
            _table(replies),
            *([Html(self.figure.markup, "")] if self.figure else []),  # Not for a terminal.
            *map(_paragraph, [*failures, rules, "\n".join(reasons), *self.notes]),
            *([_paragraph(f"See it drawn in {self.page}")] if self.page else []),
        ]

    def _repr_html_(self) -> str:
        return joined(*self.parts()).markup

    def __repr__(self) -> str:
        return "\n\n".join(part.text for part in self.parts() if part.text)


def plain(line: str) -> str:
    """Names and messages are a stranger's, and a terminal must not obey what is in them."""
    return visible(line).replace("␣", " ")


def _paragraph(text: str) -> Html:
    text = "\n".join(map(plain, text.split("\n")))
    return block(f"<p>{as_html(text)}</p>", text)


def _table(rows: Sequence[Sequence[str]]) -> Html:
    header, *body = rows = [[plain(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows)
    return Html(table(header, body).markup, "\n".join(lines))
