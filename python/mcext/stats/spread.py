"""How a sample's outcomes and its importance weights are spread."""

import math
from typing import NamedTuple, Self

import numpy as np

from mcext._base.types import Floats

MOST_TAIL = 2000


class Spread(NamedTuple):
    """The outcomes of a sample, without weights. `kurtosis` is 0 if they are all the same."""

    size: int
    mean: float
    deviation: float
    skewness: float
    kurtosis: float
    lowest: float = -math.inf
    highest: float = math.inf

    @classmethod
    def of(cls, values: Floats) -> Self:
        lowest, highest = float(values.min()), float(values.max())
        mean, unit = min(max(float(values.mean()), lowest), highest), highest - lowest or 1.0
        centred = (values - mean) / unit
        squares = centred * centred
        # Not by BLAS, whose threads would go on spinning.
        cubes, fourths = (float(np.einsum("i,i", squares, each)) for each in (centred, squares))
        sums = float(squares.sum()), cubes, fourths
        return cls.from_sums(len(values), mean, *sums, lowest, highest, unit)

    @classmethod
    def from_sums(
        cls,
        size: int,
        mean: float,
        squares: float,
        cubes: float,
        fourths: float,
        lowest: float = -math.inf,
        highest: float = math.inf,
        unit: float = 1.0,
    ) -> Self:
        """From the sums of the powers of (outcome - mean) / unit."""
        by_rounding = highest - lowest <= 1e-13 * abs(highest) < math.inf
        if squares <= 0 or fourths <= 0 or by_rounding:
            return cls(size, mean, 0.0, 0.0, 0.0, lowest, highest)
        deviation = math.sqrt(squares) / math.sqrt(size)
        skewness, kurtosis = cubes / squares / deviation, fourths / squares / squares * size
        return cls(size, mean, deviation * unit, skewness, kurtosis, lowest, highest)

    @property
    def events(self) -> float:
        """How many outcomes carry the variance: about k, if k differ from all the others."""
        return self.size / self.kurtosis if self.kurtosis else 0.0

    @property
    def ends(self) -> tuple[float, float]:
        """A low and a high outcome, of the size of those that carry the variance.

        They are the outer points of the three-point distribution with the same four moments.
        So they are the two outcomes if there are just two, and unlike the extremes of a sample
        they do not grow with its size.
        """
        skewness = self.skewness
        gap = math.sqrt(max(4 * self.kurtosis - 3 * skewness * skewness, 0))
        low, high = (self.mean + self.deviation * (skewness + side) / 2 for side in (-gap, gap))
        return low, high

    def chance_of(self, end: float) -> float:
        """The probability of one of the `ends` in that distribution."""
        low, high = self.ends
        span = abs(end - self.mean) * (high - low)
        return min(self.deviation / span * self.deviation, 1) if span > 0 else 0.0

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest outcome, or the `ends` if those were not kept."""
        is_kept = math.isfinite(self.highest - self.lowest)
        return (self.lowest, self.highest) if is_kept else self.ends

    @property
    def conceivable(self) -> tuple[float, float]:
        """What something that was never tried might give: 0, or as far off on the other side."""
        low, high = self.extremes
        if low > 0 or high < 0:
            return (0, high + self.mean) if low > 0 else (low + self.mean, 0)
        return low, high


class Tail:
    """The largest distances of a stream of outcomes from their centre.

    Attributes:
        count: Of the distances that are not 0.
    """

    def __init__(self, outcomes: int) -> None:
        self.count, self._kept = 0, min(math.isqrt(outcomes), MOST_TAIL) + 1
        self._largest: Floats = np.empty(0)

    def add(self, distances: Floats) -> None:
        self.count += int(np.count_nonzero(distances > 0))
        least = self._largest[0] if len(self._largest) == self._kept else 0.0
        joined = np.concatenate([self._largest, distances[distances > least]])
        if len(joined) > self._kept:
            joined = np.partition(joined, -self._kept)[-self._kept :]
        self._largest = np.sort(joined)

    @property
    def size(self) -> int:
        """How many outcomes are far enough out to show its shape."""
        return min(math.isqrt(self.count), len(self._largest) - 1)

    def shape(self, largest: int) -> float:
        """Hill's estimate of k, from so many, where the chance to exceed x falls as x^(-1/k)."""
        logs = np.log(np.minimum(self._largest[-largest - 1 :], np.finfo(float).max))
        return float(logs[1:].mean() - logs[0])


class Weights(NamedTuple):
    """Importance weights, whose expectation is 1.

    Attributes:
        ess: The effective sample size, (sum w)^2 / sum w^2.
        largest: Over their mean.
        normalized: Whether the estimate divides by their sum, and not by their number.
        compounded: Whether they are products over several decisions.
        clustering: How many times larger groups make the variance of their mean.
    """

    ess: float
    mean: float
    largest: float
    normalized: bool = True
    compounded: bool = False
    clustering: float = 1.0

    def mean_stderr(self, count: int) -> float:
        variance = max(count / self.ess - 1, 0) * self.clustering
        return self.mean * math.sqrt(variance / max(count - 1, 1))
