"""Which GGUF file a name means: a path, "owner/repo:Q4_K_M", or a place that holds nothing else."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from lib.support.download import _explain, download
from lib.support.errors import CourseError
from lib.support.gguf.parts import part_names

TAGGED = re.compile(r"([\w.-]+/[\w.-]+):([\w.-]+)")
# Not Q5_K_M, since a small model's holds Q5_1.
FORMAT_ADVICE = "Choose a file in Q4_K_M, Q4_0, Q5_0, Q6_K, Q8_0, F16, BF16 or F32."

# What is published beside a model, and llama.cpp passes over.
_BESIDE = re.compile(r"imatrix|mmproj|mtp-|dflash-|eagle3-|dspark-")
_OTHER_FORMAT = re.compile(r"[-./](IQ\d\w+|TQ\d_0|Q[123]_\w+|Q[45]_1|(MX|NV)FP4\w*)[-.]", re.I)


def is_gguf(path: Path) -> bool:
    """By its name, or by its first bytes, since Ollama's files have no ending."""
    if path.suffix.lower() == ".gguf":
        return True
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"GGUF"
    return False


def at_path(path: Path) -> list[Path]:
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        raise CourseError(
            f"There is no file {str(path)!r}. Check the path. A GGUF file on the hub is named "
            "like owner/repo:Q4_K_M."
        )
    return [path.with_name(name) for name in part_names(path.name)]


def in_folder(folder: Path) -> list[Path]:
    """The folder's one model, if it has GGUF files and no safetensors or tokenizer.json."""
    choices = _models(names := [path.name for path in folder.glob("*")])
    if not choices or _has_originals(names):
        return []
    if len(choices) > 1:
        raise CourseError(
            f"{str(folder)!r} holds several models. Give the path of one: {', '.join(choices)}."
        )
    return at_path(folder / choices[0])


def in_repository(repository: str) -> list[Path]:
    """The same, on the hub."""
    try:
        names = _listed(repository)
    except CourseError:  # If it has other files, fetching those will say what is wrong.
        names = _cached(repository)
    choices = _models(names)
    if not choices or _has_originals(names):
        return []
    if len(choices) > 1:
        raise CourseError(f"{repository!r} holds several models. {_offer(repository, choices)}")
    return _fetch(repository, choices[0])


def tagged(repository: str, tag: str) -> list[Path]:
    """As in llama.cpp, the first file that has the tag as a whole word, in capitals or not."""
    has_tag = re.compile(rf"(^|[-./]){re.escape(tag)}[.-]", re.IGNORECASE).search
    # Asking the cache first is what lets a model load offline.
    chosen = next(filter(has_tag, _models(_cached(repository))), None)
    if chosen is None:
        choices = _models(_listed(repository))
        if (chosen := next(filter(has_tag, choices), None)) is None:
            offer = _offer(repository, choices) if choices else f"Leave out ':{tag}'."
            raise CourseError(f"{repository!r} has no GGUF file for {tag!r}. {offer}")
    return _fetch(repository, chosen)


def _models(names: Iterable[str]) -> list[str]:
    """The first part of each."""
    files = (name for name in names if name.lower().endswith(".gguf"))
    return sorted({part_names(name)[0] for name in files if not _BESIDE.search(Path(name).name)})


def _has_originals(names: list[str]) -> bool:
    return any(name.endswith(".safetensors") or name == "tokenizer.json" for name in names)


def _offer(repository: str, choices: list[str]) -> str:
    stems = [re.sub(r"(-\d{5}-of-\d{5})?\.\w+$", "", Path(name).name) for name in choices]
    tags = [re.split(r"[-.]", stem)[-1] for stem in stems]
    tags = tags if len(set(tags)) == len(tags) else stems
    return f"Name one like {repository}:{tags[0]}. It has {', '.join(tags)}."


def _listed(repository: str, token: bool | None = None) -> list[str]:
    try:
        return huggingface_hub.HfApi().list_repo_files(repository, token=token)
    except Exception as error:  # The hub's client raises many kinds, by version and transport.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403) and token is None and huggingface_hub.get_token():
            with suppress(CourseError):  # An expired token shuts its owner out of public models.
                return _listed(repository, token=False)
        reason = _explain(error, status)
        raise CourseError(f"Could not list the files of {repository!r}. {reason}") from error


def _cached(repository: str) -> list[str]:
    try:
        home = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"))
        snapshot = home / "snapshots" / (home / "refs" / "main").read_text(encoding="ascii")
    except (OSError, ValueError):
        return []
    files = filter(Path.is_file, snapshot.rglob("*"))
    return [path.relative_to(snapshot).as_posix() for path in files]


def _fetch(repository: str, first: str) -> list[Path]:
    paths = []
    for name in part_names(first):
        path = huggingface_hub.try_to_load_from_cache(repository, name)
        if not isinstance(path, str) and (other := _OTHER_FORMAT.search(f"/{Path(name).name}")):
            raise CourseError(  # Its header would say so too, but only after a long download.
                f"{name} of {repository!r} is in the number format {other[1]}, which the course "
                f"does not implement. {FORMAT_ADVICE}"
            )
        found = Path(path) if isinstance(path, str) else download(repository, name, None)
        if found is None:
            raise CourseError(f"{repository!r} lacks {name}. Choose another of its models.")
        paths.append(found)
    return paths
