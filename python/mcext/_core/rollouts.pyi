from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcext._core.prediction import Model
from mcext.reference.policy.trial import Trial

_Floats: TypeAlias = NDArray[np.float64]
_Counts: TypeAlias = NDArray[np.int64]
_Outcomes: TypeAlias = tuple[_Floats, _Counts, _Counts, _Floats, _Floats]

def play_classic(task: str, weights: _Floats, trial: Trial, threads: int) -> _Outcomes: ...
def step_classic(
    task: str, state: Sequence[float], action: float
) -> tuple[list[float], list[float], float, bool]: ...
def play_model(
    model: Model, starts: _Counts, weights: _Floats, trial: Trial, threads: int
) -> _Outcomes: ...
def play_simulator(
    reset: int,
    step: int,
    state_size: int,
    low: _Floats,
    high: _Floats,
    replay: Callable[[int, int], object],
    weights: _Floats,
    trial: Trial,
    threads: int,
) -> _Outcomes: ...
