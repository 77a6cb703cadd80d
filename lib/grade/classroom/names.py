"""Tell the part of a file's or folder's name that may be a person's from the rest."""

import functools
import re
import unicodedata

from lib.grade.checker.catalog import chapters
from lib.grade.classroom.submissions import NOTEBOOK

COPY_NUMBER = re.compile(r"\((\d)\)")  # as a browser adds to a second file of the same name
# Numbers have two digits at most here, since hw2345 is somebody's username.
_ADDED = re.compile(
    r"(?<![^\W_])(copy[ _]of|copy\d?|final|draft|v\d\d?|exercises?|my-work|submitted|submissions?"
    r"|(attempt|week|hw|homework|chapter|lab|assignment)([ _-]?\d\d?)?)(?![^\W_])",
    re.IGNORECASE,
)
_EVERYDAY = re.compile(
    r"(|[a-z]|untitled|notebooks?|solutions?|answers?|work|code|main|test|copy|backup|old|new"
    r"|fixed|done|try|first|second|last|version|late|resit|resubmi\w+|my|of|and|the|ch|ex|ps|pset"
    r"|problem|set|task|unit|part|class|course|section|students|downloads?|files|data|export"
    r"|attempt|week|hw|homework|chapter|labs?|assignments?|exercises?|submitted|submissions?|final"
    r"|draft|(mon|tues|wednes|thurs|fri)day)\d?\d?"
)


def composed(text: str) -> str:
    """One spelling of an accent: macOS stores "ë" as two characters, and the others as one."""
    return unicodedata.normalize("NFC", text)


def words(text: str) -> list[str]:
    """The words of a name, in lower case. A vowel sign is part of its word."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()


@functools.cache
def _chapter_names() -> re.Pattern[str]:
    names = (f"0?{int(each.number)}_{each.topic}".replace("_", "[ _.-]*") for each in chapters())
    return re.compile(rf"(?<!\d)({'|'.join(names)})", re.IGNORECASE)


@functools.cache
def _topics() -> set[str]:
    return {word for chapter in chapters() for word in chapter.topic.split("_")}


def names_a_chapter(name: str) -> bool:
    return bool(_chapter_names().search(name))


def is_everyday(word: str) -> bool:
    """Whether any student might have put this word in a file's name."""
    return word in _topics() or bool(_EVERYDAY.fullmatch(word))


@functools.cache
def own_words(name: str) -> str:
    """What is left of a name without the chapter and words such as "copy". It may be nothing."""
    name = _chapter_names().sub("", NOTEBOOK.sub("", composed(name)))
    name = _ADDED.sub("", COPY_NUMBER.sub("", name))
    name = re.sub(r"([ _-])[ _-]+", r"\1", name).strip(" _-.")
    # Symbols are kept, since a name such as "=1+1" is odd but is nobody else's.
    return "" if all(map(is_everyday, re.split(r"[ _.()-]+", name.casefold()))) else name
