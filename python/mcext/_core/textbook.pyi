from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def sample_book(
    action_offsets: NDArray[np.int64],
    action_sums: NDArray[np.float64],
    outcome_offsets: NDArray[np.int64],
    outcome_sums: NDArray[np.float64],
    next_state: NDArray[np.int64],
    steps: tuple[Any, ...],
    starts: NDArray[np.int64],
    bit_generator: np.random.BitGenerator,
    max_steps: int,
    episodes: int,
) -> list[list[Any]]: ...
def average_book(
    episodes: Iterable[Iterable[Any]], values: Any, counts: Any, gamma: float
) -> dict[Any, tuple[float, float]]: ...
def weighted_moments(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[float, float, float, float, float, float]: ...
