from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcext._core.covariance import Strategy

_Part: TypeAlias = tuple[NDArray[np.float64], BaseException | None]
_Eventful: TypeAlias = tuple[NDArray[np.float64], _Part, bool]

def call_each(
    function: Callable[[NDArray[np.float64]], Any],
    to_float: Callable[[Any], float],
    errors: tuple[type[BaseException], ...],
    points: NDArray[np.float64],
    seconds: float,
) -> _Part: ...
def call_compiled(
    address: int,
    data: int,
    count_first: bool,
    wide_count: bool,
    takes_data: bool,
    points: NDArray[np.float64],
    nanoseconds: float,
    threads: int,
) -> tuple[NDArray[np.float64], float]: ...
def cruise(
    strategy: Strategy,
    evaluate: Callable[[NDArray[np.float64]], Any],
    to_values: Callable[[Any, int], NDArray[np.float64]] | None,
    row: tuple[int, int, int, float, float],
    generations: int,
    seconds: float,
    target: float,
) -> tuple[NDArray[np.float64], float, NDArray[np.float64], _Eventful | None]: ...
