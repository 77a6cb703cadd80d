"""The project: start an engine of your own, check its milestones, and race it against `lib`."""

from typing import TYPE_CHECKING

from lib.support.lazy import on_first_use

if TYPE_CHECKING:
    from lib.project.checking import check
    from lib.project.racing import race
    from lib.project.starting import start

__all__ = ["check", "race", "start"]
__getattr__ = on_first_use(__name__, {"check": "checking", "race": "racing", "start": "starting"})
