"""The gradebook's columns of marks: one for each chapter, and one for the project."""

from typing import Any

from lib.grade.checker.catalog import Chapter, chapters

MILESTONE_POINTS = 10


class _Project(Chapter):
    """In the gradebook it is one more chapter, with no exercises. `lib.project` marks it."""

    @property
    def possible(self) -> int:
        return 9 * MILESTONE_POINTS

    def _load(self, file: str, attribute: str) -> list[Any]:
        return []


PROJECT = _Project("engine", "project")  # A teacher may well have a column called just "project".


def columns() -> dict[str, Chapter]:
    """By heading."""
    return {each.name: each for each in (*chapters(), PROJECT)}
