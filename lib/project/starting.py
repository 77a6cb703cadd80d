"""`project start`: copy the skeleton, and bring in the learner's answers. Nothing is replaced."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lib.grade.capstone import saved_notebooks
from lib.project.answers import Answers
from lib.project.folders import project_folder
from lib.show.kit.feedback import printable
from lib.support.errors import CourseError
from lib.support.files import write_whole, writing

SKELETON = Path(__file__).with_name("skeleton")
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Started:
    """What `start` did. It displays as a few lines."""

    folder: Path
    added: list[str]  # the skeleton's files that were missing
    answers: Answers | None  # None if answers.py was there already

    def __repr__(self) -> str:
        return printable("\n".join(self._lines()))

    def _lines(self) -> Iterator[str]:
        if len(self.added) == len(_skeleton()):
            yield f"Your engine is in {self.folder}. Begin with model.py."
        elif self.added:
            yield f"Added {', '.join(self.added)} to {self.folder}, and changed no other file."
        else:
            yield f"{self.folder} has all of the skeleton's files. None was changed."
        if self.answers is None:
            yield "answers.py was kept. For a new one, rename or delete it and start again."
            return
        if self.answers.taken:
            yield f"answers.py has your {', '.join(self.answers.taken)}."
        else:
            yield (
                "Found no finished exercise, so there is no answers.py. You can do without it, or "
                "start again when you have saved some. If your notebooks are elsewhere, name "
                "them with --answers (answers= in Python)."
            )
        yield from (f"Left out {name}: {why}" for name, why in self.answers.left_out.items())


def start(folder: PathLike | None = None, answers: PathLike | Sequence[PathLike] = ()) -> Started:
    """Copy the skeleton of an engine to `folder`, by default `my-work/engine`.

    It only adds the files that are missing. Your finished answers go into `answers.py`, from the
    notebooks or folders in `answers`, or else from those that `load_stages` reads.
    """
    folder = project_folder(folder)
    notebooks = _notebooks([answers] if isinstance(answers, str | os.PathLike) else answers)
    with writing(folder):
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    missing = [path for path in _skeleton() if path.name not in names]
    others = {name for name in names if not name.startswith((".", "README", "LICENSE"))}
    if missing == _skeleton() and others - {"answers.py", "__pycache__", "races"}:
        raise CourseError(
            f"{folder} holds other files, such as {min(others)}. An engine needs a folder of its "
            f"own, such as {folder / 'engine'}."
        )
    for path in missing:
        write_whole(folder / path.name, path.read_bytes())
    found = None if "answers.py" in names else Answers(notebooks)
    if found and found.taken:
        write_whole(folder / "answers.py", found.as_module().encode())
    return Started(folder, [path.name for path in missing], found)


def _skeleton() -> list[Path]:
    return sorted(path for path in SKELETON.iterdir() if path.is_file())


def _notebooks(places: Sequence[PathLike]) -> list[Path]:
    found = [] if places else list(saved_notebooks(None))
    for place in (Path(place).expanduser() for place in places):
        if not place.exists():
            raise CourseError(
                f"{place} does not exist. Name your exercise notebooks, or their folder; on "
                "Colab, upload them or mount your Drive first."
            )
        found += saved_notebooks(place) if place.is_dir() else [place]
    return found
