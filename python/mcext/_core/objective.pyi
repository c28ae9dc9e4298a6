from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def call_each(
    function: Callable[[NDArray[np.float64]], Any],
    to_float: Callable[[Any], float],
    errors: tuple[type[BaseException], ...],
    points: NDArray[np.float64],
    seconds: float,
) -> tuple[NDArray[np.float64], BaseException | None]: ...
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
