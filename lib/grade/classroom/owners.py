"""Work out from the paths whose each file is. Where they leave doubt, they claim no more."""

import dataclasses
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lib.grade.checker.catalog import Chapter
from lib.grade.classroom.names import COPY_NUMBER, composed, names_a_chapter, own_words
from lib.grade.classroom.platforms import Claim, Platforms, canvas
from lib.grade.classroom.submissions import ARCHIVE, absolute, is_work


def find_owners(
    given: Sequence[Path],
    notebooks: Mapping[Path, Chapter | None],
    others: Sequence[Path],
    own_words: Callable[[str], str] = own_words,
) -> dict[Path, list[Claim]]:
    """The owner of every notebook, and of each other file that seems to be a student's.

    A platform's form comes first, then the outermost folder that is named like a person and does
    not hold a class, and then the file's own name. `own_words` finds a person's name in a file's.
    """
    tree = _Tree(given, {absolute(path): chapter for path, chapter in notebooks.items()}, own_words)
    owners = {path: tree.owners(absolute(path)) for path in notebooks}
    _question_canvas(owners, notebooks, own_words)
    for path in others:
        claims = tree.owners(absolute(path), is_notebook=False)
        if is_work(path) or claims[0].source != "path" or tree.in_a_student_folder(absolute(path)):
            owners[path] = claims
    return owners


class _Tree:
    """The folders that hold the notebooks, each either a class's or one student's."""

    def __init__(
        self,
        given: Sequence[Path],
        notebooks: Mapping[Path, Chapter | None],
        own_words: Callable[[str], str],
    ) -> None:
        self._own_words = own_words
        self._given = {absolute(path if path.is_dir() else path.parent) for path in given}
        try:
            self._root = Path(os.path.commonpath(self._given))
        except ValueError:  # on different drives
            self._root = Path()
        self._notebooks = notebooks
        self._platform = functools.cache(Platforms().claims)
        self._below: dict[Path, list[Path]] = defaultdict(list)
        for file in notebooks:
            for folder in self._steps(file)[:-1]:
                self._below[folder].append(file)
        self._classes = set(filter(self._holds_a_class, self._below))
        self._students = {
            folder
            for folder in self._below.keys() - self._classes - {self._root}
            if self._is_named(folder)
        }
        self._with_students = {folder.parent for folder in self._students}
        self._spellings = Counter((each.parent, _folded(each.name)) for each in self._students)

    def owners(self, file: Path, is_notebook: bool = True) -> list[Claim]:
        if claims := self._from_platform(file):
            return claims
        unsure = None  # a folder of several names, among folders that are students'
        for step in self._steps(file):
            is_folder = step != file or os.path.isdir(step)  # noqa: PTH112
            if step in self._classes:
                beside_students = step.parent in self._with_students and step not in self._given
                unsure = step if beside_students and self._is_named(step) else unsure
            elif claim := canvas(step):
                return [claim]
            elif not is_folder:
                return [self._unsure(self._by_file(file, is_notebook), unsure)]
            elif step != self._root and self._is_named(step):
                twins = self._spellings[step.parent, _folded(step.name)] > 1  # JLi and Jli
                claim = Claim(composed(step.name), "path", step.parent, step.name * twins)
                return [self._unsure(claim, unsure)]
        return [self._unidentified(file)]

    def in_a_student_folder(self, path: Path) -> bool:
        """Whether it is, or is in, a named folder that was given or stands among students'."""
        return any(
            (step.parent in self._with_students or step in self._given)
            and step not in self._classes
            and self._is_named(step)
            and step.is_dir()
            for step in self._steps(path)
            if step != self._root
        )

    def _steps(self, file: Path) -> list[Path]:
        """The root, each folder on the way down, and the file."""
        steps = [*reversed(file.parents), file]
        return steps[steps.index(self._root) :] if self._root in steps else steps

    def _from_platform(self, file: Path) -> list[Claim]:
        return next(filter(None, map(self._platform, self._steps(file))), [])

    def _is_named(self, folder: Path) -> bool:
        if folder.name.isdecimal():  # a student's number, unless it is that of the chapter inside
            inside = (self._notebooks[file] for file in self._below.get(folder, []))
            return not any(chapter and chapter.number == folder.name for chapter in inside)
        return bool(self._own_words(folder.name))

    def _holds_a_class(self, folder: Path) -> bool:
        """Whether there is a sign of two people's work in a folder."""
        files = self._below[folder]
        if any(map(self._from_platform, files)):
            return True
        if len({claim.tag for claim in map(canvas, files) if claim}) > 1:
            return True
        own = _folded(self._own_words(folder.name))
        names = defaultdict(set)
        for file in files:
            steps = self._steps(file)
            between = steps[steps.index(folder) + 1 : -1]
            inner = [step.name for step in between if self._is_named(step)]
            name = _folded(inner[0] if inner else self._own_words(file.name))
            repeats_folder = len(own) > 1 and own in name and not inner and folder != self._root
            names[self._notebooks[file]].add("" if repeats_folder else name)
        if len(files) == len(self._notebooks):  # With nothing beside it, less is needed.
            everyone = set().union(*names.values()) - {""}
            return len(everyone) > 1 or any(len(found) > 1 for found in names.values())
        return any(len(found - {""}) > 1 for chapter, found in names.items() if chapter)

    def _by_file(self, file: Path, is_notebook: bool) -> Claim:
        stem = file.name if is_notebook else Path(ARCHIVE.sub(".zip", file.name)).stem
        if name := self._own_words(stem):
            # Two people's "Aufgabe.ipynb" or "alex.ipynb" differ only by the browser's "(1)".
            copy = None if names_a_chapter(stem) else COPY_NUMBER.search(stem)
            return Claim(name, "path", file.parent, copy[1] if copy else "")
        if self._is_one_learners:
            folder = next(iter(self._notebooks)).parent
            folder = folder.parent if folder.name in ("my-work", "exercises") else folder
            if self._own_words(folder.name):
                return Claim(composed(folder.name), "path", folder.parent)
        return self._unidentified(file)

    @functools.cached_property
    def _is_one_learners(self) -> bool:
        """Whether all that was given is one folder of nameless notebooks, no chapter twice."""
        files = self._notebooks
        nameless = not any(self._own_words(file.name) for file in files)
        together = len({file.parent for file in files}) == 1
        return nameless and together and len(set(files.values())) == len(files)

    def _unidentified(self, file: Path) -> Claim:
        below = [step.name for step in self._steps(file) if step != self._root]
        return Claim(
            f"unidentified ({'/'.join(below)})",
            "nobody",
            file.parent,
            file.name,
            aliases=tuple(name for name in below[:-1] if not name.isdecimal()),
            doubt="no name in its path: rename the file, or put it in its student's folder",
        )

    def _unsure(self, claim: Claim, folder: Path | None) -> Claim:
        if folder is None or claim.source == "nobody":
            return claim
        return dataclasses.replace(
            claim,
            name=f"{composed(folder.name)}/{claim.name}",
            aliases=(folder.name, claim.name),
            doubt=f"kept apart: the folder {folder.name} holds one chapter under several names",
        )


def _folded(name: str) -> str:
    return composed(name).casefold()


def _question_canvas(
    owners: dict[Path, list[Claim]],
    notebooks: Mapping[Path, Chapter | None],
    own_words: Callable[[str], str],
) -> None:
    """cs_229_1001_ada and cs_229_1002_bo have Canvas's form, but are not one student "cs"."""
    uploads = defaultdict(list)
    for path, (claim, *_) in owners.items():
        if claim.source == "Canvas" and claim.ids and canvas(path):
            uploads[claim.place, claim.name, claim.tag].append(path)
    names_in = Counter(place for place, _ in {key[:2] for key in uploads})
    for (place, name, _), paths in uploads.items():
        claims = [owners[path][0] for path in paths]
        alone = names_in[place] == 1 and not any(claim.late for claim in claims)
        called = defaultdict(set)
        for path, claim in zip(paths, claims, strict=True):
            called[None if alone else notebooks[path]].add(_folded(own_words(claim.original)))
        # Canvas would have numbered a second upload of the same name.
        repeated = alone and len({claim.original for claim in claims}) < len(claims)
        if repeated or any(len(found - {""}) > 1 for found in called.values()):
            doubt = f"kept apart: this may be Canvas's name for {name}, or somebody's own"
            for path, claim in zip(paths, claims, strict=True):
                own = own_words(path.name)
                owners[path] = [Claim(own, "path", place, ids=claim.ids, doubt=doubt)]
