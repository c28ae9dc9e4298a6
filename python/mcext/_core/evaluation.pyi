from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mcext._weighting import Slots, Weighting

def estimate(weighting: Weighting, threads: int) -> dict[str, float]: ...
def resample(
    weighting: Weighting,
    resamples: int,
    seed: int,
    threads: int,
    progress: Callable[[int], object] | None,
) -> NDArray[np.float64]: ...
def returns(
    offsets: NDArray[np.int64], reward: NDArray[np.float64], gamma: float, threads: int
) -> NDArray[np.float64]: ...
def count_slots(
    slots: Slots, propensity: NDArray[np.float64], threads: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]: ...
