"""Splits a log for cross-fitting. A group's episodes stay together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Flags, Floats
from mcext.rl.logs.episodes import Episodes

FOLDS = 5

# Steps of an irrational size deal groups evenly, and follow no period that the log may have.
GOLDEN_RATIO = (5**0.5 - 1) / 2
SILVER_RATIO = 2**0.5 - 1


def folds(log: Episodes, count: int = FOLDS) -> NDArray[np.intp]:
    """Each episode's fold."""
    return (_dealt(log, GOLDEN_RATIO) * count).astype(np.intp)


def held_back(log: Episodes) -> Flags:
    """A fifth of each fold's episodes, on which a model that is fitted to it tunes itself."""
    return _dealt(log, SILVER_RATIO) >= 0.8


def _dealt(log: Episodes, step: float) -> Floats:
    return dealt(np.arange(len(log)) if log.group is None else log.group, step)


def dealt(numbers: NDArray[np.integer[Any]], step: float) -> Floats:
    """The fraction of each times `step`."""
    multiples = numbers * step
    return np.asarray(multiples - np.floor(multiples))
