"""Where a learner's own files are, seen from the folder that their notebook runs in."""

from pathlib import Path

MY_WORK = "my-work"
COLAB_DRIVE = "drive/MyDrive/Colab Notebooks"  # Where Colab saves copies, once Drive is mounted.


def course_folder() -> Path:
    """The nearest folder that holds `my-work/` or the course. On Colab, the current one."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if is_the_course(folder) or (folder / MY_WORK).is_dir():
            return folder
    return here


def is_the_course(folder: Path) -> bool:
    return (folder / "run.py").is_file() and (folder / "exercises").is_dir()
