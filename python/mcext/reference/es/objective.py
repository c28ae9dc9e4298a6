"""The loops that call an objective on each row of a population."""

import ctypes
import math
import time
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
) -> tuple[NDArray[np.float64], BaseException | None]:
    """The values of the first rows, until `seconds` are over or an exception, which is returned.

    An exception that is listed in `errors` gives NaN instead.
    """
    deadline = time.monotonic() + seconds
    values = []
    for point in points:
        try:
            values.append(to_float(function(point.copy())))
        except errors:
            values.append(math.nan)
        except BaseException as error:
            return np.array(values), error
        if time.monotonic() >= deadline:
            break
    return np.array(values), None


def call_compiled(
    address: int,
    data: int,
    count_first: bool,
    wide_count: bool,
    takes_data: bool,
    points: NDArray[np.float64],
    nanoseconds: float,
    threads: int,
) -> tuple[NDArray[np.float64], float]:
    """The C function at `address` on each row, and the nanoseconds that a call took."""
    started = time.perf_counter_ns()
    function = ctypes.CFUNCTYPE(ctypes.c_double)(address)
    count = (ctypes.c_int64 if wide_count else ctypes.c_int32)(points.shape[1])
    rest = [ctypes.c_void_p(data)] if takes_data else []
    values = []
    for point in points:
        x = np.ctypeslib.as_ctypes(point.copy())
        values.append(function(count, x, *rest) if count_first else function(x, count, *rest))
    return np.array(values), (time.perf_counter_ns() - started) / max(1, len(points))
