"""One model's header, from a whole GGUF file or from the parts that llama-gguf-split makes."""

import re
from pathlib import Path

from lib.support.errors import CourseError
from lib.support.gguf.header import Header, damaged, read_header

_PART = re.compile(r"-\d{5}-of-(?!00000)(\d{5})(\.gguf)$", re.IGNORECASE)
_NOT_MODELS = {
    "adapter": "a LoRA adapter. Merge it into its model with llama-export-lora, and load that.",
    "mmproj": "an mmproj file, which holds only a model's image encoder. Give the model's file.",
    "imatrix": "an importance matrix, which is for rounding a model. Give the model's file.",
}


def part_names(filename: str) -> list[str]:
    """Every part of the model to which this file belongs, in order."""
    if not (part := _PART.search(filename)):
        return [filename]
    stem, count, ending = filename[: part.start()], part[1], part[2]
    return [f"{stem}-{number:05}-of-{count}{ending}" for number in range(1, int(count) + 1)]


def read_parts(paths: list[Path]) -> Header:
    if missing := [path.name for path in paths if not path.is_file()]:
        raise CourseError(
            f"This model is split into {len(paths)} parts, and {paths[0].parent} lacks "
            f"{len(missing)} of them: {', '.join(missing[:3])}. Put them all in one folder."
        )
    values, tensors = read_header(paths[0])
    # Older files of an image encoder have no type.
    kind = "mmproj" if values.get("general.architecture") == "clip" else values.get("general.type")
    if what := _NOT_MODELS.get(str(kind)):
        raise CourseError(f"{str(paths[0])!r} is {what}")
    for number, path in enumerate(paths):
        part = read_header(path) if number else Header(values, {})
        said = part.values.get("split.no", 0), part.values.get("split.count") or 1
        if said != (number, len(paths)):
            raise CourseError(
                f"{str(path)!r} is one part of a model that is split into {said[1]!r:.20} parts, "
                "but its name does not say which. Put them all in one folder, under their first "
                "names, which end like -00001-of-00003.gguf."
            )
        tensors |= part.tensors
    if values.get("split.tensors.count", len(tensors)) != len(tensors):
        raise damaged(paths[0], "split into parts that do not belong together")
    return Header(values, tensors)
