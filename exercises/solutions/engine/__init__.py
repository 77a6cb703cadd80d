"""An inference engine. The checks use these four names, and `python -m engine serve`."""

from .engine import Engine
from .model import Model
from .settings import Options, Settings

__all__ = ["Engine", "Model", "Options", "Settings"]
