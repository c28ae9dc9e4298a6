from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mcext._core.prediction import Model

class ActionValues:
    def __init__(self, available: NDArray[np.bool_], epsilon: float) -> None: ...
    def pairs(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    def greedy(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...

class Dynamics:
    def __init__(self, model: Model, table: ActionValues, threads: int) -> None: ...

class TextbookControl:
    def __init__(
        self,
        table: ActionValues,
        start: NDArray[np.float64],
        behavior: NDArray[np.float64],
        seed: int,
        gamma: float,
        max_steps: int,
        exploring_starts: bool,
        off_policy: bool,
        bootstrap: bool,
    ) -> None: ...
    def learn_from_model(
        self, dynamics: Dynamics, first: int, count: int, batch: int, threads: int
    ) -> tuple[int, int, float]: ...
    def learn_by_stepping(
        self,
        reset: Callable[[], int],
        step: Callable[[int], tuple[int, float, bool, bool]],
        first: int,
        count: int,
        batch: int,
    ) -> tuple[int, int, float]: ...

def learn_from_rollouts(
    dynamics: Dynamics,
    table: ActionValues,
    sampled: NDArray[np.bool_],
    seed: int,
    first: int,
    count: int,
    lookahead: int,
    gamma: float,
    step_size: float,
    threads: int,
) -> int: ...
