"""Which folder a learner means, wherever their notebook or terminal happens to be."""

import os
from pathlib import Path

from lib.support.folders import MY_WORK, course_folder


def project_folder(folder: str | os.PathLike[str] | None = None) -> Path:
    """By default `my-work/engine`, or else the project in `my-work/` that we are inside.

    A relative path starts here, unless it begins with `my-work` or exists only in the course.
    """
    course, here = course_folder(), Path.cwd()
    if folder is None:
        around = (each for each in (here, *here.parents) if course / MY_WORK in each.parents)
        return next(filter(is_project, around), course / MY_WORK / "engine")
    path = Path(folder).expanduser()
    from_course = path.parts[:1] == (MY_WORK,) or (not path.exists() and is_project(course / path))
    return Path(os.path.normpath((course if from_course else here) / path))


def is_project(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in ("__init__.py", "__main__.py"))  # noqa: PTH113
