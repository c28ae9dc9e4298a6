"""The coordinates that a search runs in: the user's, but for the logarithm of log-scaled ones."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcext import _checks
from mcext.es.bounds import (
    LARGEST_STEP,
    SMALLEST_STEP,
    Bounds,
    Floats,
    Space,
    per_coordinate,
    read_space,
)

_LARGEST_LOG = 690.0  # exp() of it, or of its negative, is a normal number.
_LOG_STEP = 2.0  # A factor of 7.
_TINY = 1e-3  # A strategy makes up for less by itself.


class Coordinates:
    """`user` is the space as given and `search` its image, with a default step if none is given."""

    def __init__(
        self,
        x0: ArrayLike,
        sigma0: ArrayLike | None,
        bounds: Bounds,
        integrality: ArrayLike | None,
        log_scale: ArrayLike | None,
    ) -> None:
        self.user = user = read_space(x0, 1.0 if sigma0 is None else sigma0, bounds, integrality)
        flags = _checks.float_array("log_scale", False if log_scale is None else log_scale)
        _checks.everywhere("log_scale", flags, (flags == 0) | (flags == 1), "True or False")
        self.logged = per_coordinate("log_scale", flags, user.x0.size).astype(np.bool_)
        _checks.everywhere("x0", user.x0, (user.x0 > 0) | ~self.logged, "positive on a log scale")
        self._plain = not (self.logged | user.integer).any()
        start, low, high = map(self._to_search, (user.x0, user.low, user.high))
        steps = self._default_steps(low, high) if sigma0 is None else user.sigma0
        self.search = Space(start, steps, low, high, user.integer & ~self.logged)
        self.doubtful = np.flatnonzero(is_tiny(steps, low, high) if sigma0 is None else [])
        """The coordinates whose default step may be too small to have any effect."""

    def to_user(self, points: Floats) -> Floats:
        """Points as the objective sees them: perhaps the same array."""
        if self._plain:
            return points
        points = points.copy()
        logs = np.clip(points[..., self.logged], -_LARGEST_LOG, _LARGEST_LOG)
        points[..., self.logged] = np.exp(np.ascontiguousarray(logs))
        return self.user.nearest(points)

    def _to_search(self, vector: Floats) -> Floats:
        if not self.logged.any():
            return vector
        with np.errstate(divide="ignore"):
            return np.where(self.logged, np.log(np.maximum(vector, 0)), vector)

    def _default_steps(self, low: Floats, high: Floats) -> Floats:
        """The size of each coordinate of x0, which says more about its scale than wide bounds."""
        size = np.where(self.logged, _LOG_STEP, abs(self.user.x0))
        steps = np.where(size > 0, np.minimum(size, high / 4 - low / 4), neutral_steps(low, high))
        steps = np.where(self.user.integer & ~self.logged, np.maximum(steps, 0.5), steps)
        return np.clip(steps, SMALLEST_STEP, LARGEST_STEP)


def neutral_steps(low: Floats, high: Floats) -> Floats:
    """The steps when x0 says nothing: a quarter of the range, or 1 if that is infinite."""
    quarter = high / 4 - low / 4
    return np.where(quarter < LARGEST_STEP, quarter, 1.0)


def is_tiny(steps: Floats, low: Floats, high: Floats) -> NDArray[np.bool_]:
    """Which steps are far below both 1 and the range."""
    return steps < _TINY * np.minimum(neutral_steps(low, high), 1.0)
