from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Numbers: TypeAlias = NDArray[np.float64]
_Flags: TypeAlias = NDArray[np.bool_]
_Indices: TypeAlias = NDArray[np.int32]
_Offsets: TypeAlias = NDArray[np.int64]
_Progress: TypeAlias = Callable[[int], object] | None

class Model:
    def __init__(
        self,
        states: int,
        actions: int,
        offsets: _Offsets,
        next_state: _Indices,
        probability: _Numbers,
        reward: _Numbers,
        terminated: _Flags,
    ) -> None: ...
    def rescaled(self, policy: _Numbers, tolerance: float) -> _Numbers | None: ...
    def steps_from(self, allowed: _Flags, sources: _Flags) -> _Indices: ...
    def steps_to(self, allowed: _Flags, goals: _Flags) -> _Indices: ...
    def without_dead_ends(self, allowed: _Flags) -> _Flags: ...

class Estimator:
    def __init__(
        self,
        gamma: float,
        by_pair: bool,
        first_visit: bool,
        ordinary: bool,
        per_decision: bool,
        counted: int,
    ) -> None: ...

class Chain:
    def __init__(
        self,
        model: Model,
        policy: _Numbers,
        start: _Numbers,
        exploring: bool,
        step_limit: int,
        threads: int,
    ) -> None: ...
    def count_steps(self, seed: int, horizon: int, episodes: int) -> int: ...
    def sample(
        self,
        seed: int,
        horizon: int,
        bounds: _Offsets,
        policy: _Numbers,
        threads: int,
        progress: _Progress,
    ) -> tuple[_Offsets, _Indices, _Indices, _Numbers, _Numbers, _Flags, _Indices]: ...
    def tally(
        self,
        seed: int,
        horizon: int,
        bounds: _Offsets,
        ratios: _Numbers,
        estimator: Estimator,
        sums: _Numbers,
        threads: int,
        progress: _Progress,
    ) -> None: ...

def tally_log(
    states: int,
    actions: int,
    offsets: _Offsets,
    state: _Indices,
    action: _Indices,
    reward: _Numbers,
    propensity: _Numbers,
    truncated: _Flags,
    bounds: _Offsets,
    target: _Numbers,
    estimator: Estimator,
    sums: _Numbers,
    threads: int,
    progress: _Progress,
) -> None: ...
def improve(
    model: Model,
    allowed: _Flags,
    reward: _Numbers,
    gamma: float,
    relative: float,
    floor: float,
    actions: NDArray[np.int64],
    values: _Numbers,
) -> bool: ...
def count_pairs(states: int, actions: int, state: _Indices, action: _Indices) -> _Offsets: ...
def merge(sums: _Numbers, other: _Numbers) -> None: ...
def mean_and_stderr(sums: _Numbers) -> tuple[_Numbers, _Numbers]: ...
