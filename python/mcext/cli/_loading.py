"""Finds what a command line names as MODULE:NAME or FILE.py:NAME."""

import re
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any


def load_named(name: str) -> Any:
    """Imports by name, from a folder on the path, so that worker processes can do the same."""
    source, _, attribute = name.rpartition(":")
    if not source or not attribute or re.fullmatch(r"\..*(?<!\.py)", source):
        raise ValueError(f"expected MODULE:NAME or FILE.py:NAME, not {name!r}")
    file = Path(source).resolve(strict=True) if source.endswith(".py") else None
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    module = import_module(file.stem if file else source)
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise ImportError(f"rename {source}: another module is already called {file.stem}")
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        raise ImportError(f"{source} has no {attribute!r}") from None
