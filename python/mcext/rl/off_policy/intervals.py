"""Intervals, each as its two ends' distances from the estimate."""

import math
from typing import TypeAlias

import numpy as np

from mcext.estimate import normal_quantile
from mcext.rl.off_policy.settings import Settings
from mcext.rl.off_policy.weighting import Figures, Floats

Margins: TypeAlias = tuple[float, float]

SLACK = 1e-6


def standard_error(squares: float, count: int) -> float:
    """Of a mean, from the sum of its terms' squared deviations."""
    return math.sqrt(squares / count / (count - 1)) if count > 1 else math.nan


def normal(squares: float, cubes: float, count: int, confidence: float) -> Margins:
    """The normal interval, stretched towards the long tail of its terms.

    A sample that lacks its share of that tail has both a low mean and a low standard error. The
    stretch is the first term of the studentised mean's Edgeworth expansion.
    """
    stderr, z = standard_error(squares, count), normal_quantile(confidence)
    stretch = (2 * z**2 + 1) / 6 * cubes / squares / count if squares > 0 else 0.0
    stretch = stretch if math.isfinite(stretch) else 0.0
    return -z * stderr + min(stretch, 0), z * stderr + max(stretch, 0)


def percentile(shifts: Floats, confidence: float) -> Margins:
    """From the resamples that have an estimate."""
    shifts = shifts[np.isfinite(shifts)]
    if not len(shifts):
        return math.nan, math.nan
    low, high = np.quantile(shifts, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def bound(settings: Settings, width: float, stderr: float, count: int) -> Margins:
    """Holds at any sample size, for a mean of terms that lie in a range of this width."""
    risk = 1 - settings.confidence
    if settings.interval == "hoeffding":  # Hoeffding 1963, theorem 2, on both sides
        margin = width * math.sqrt(math.log(2 / risk) / (2 * count))
    elif count > 1:  # Maurer and Pontil 2009, theorem 4, on both sides
        level = math.log(4 / risk)
        margin = stderr * math.sqrt(2 * level) + 7 * width * level / (3 * (count - 1))
    else:
        margin = math.inf
    return -margin, margin


def term_widths(settings: Settings, *, per_decision: bool) -> tuple[float, float]:
    """The widths of the ranges of w G and of (w - 1) G, as far as the stated limits tell."""
    low, high = settings.return_range
    weight = settings.max_weight or 1.0
    if weight == 1:  # Weights have mean 1, so they are all 1.
        return high - low, 0.0
    low, high = min(low, 0), max(high, 0)
    if per_decision:
        return weight * (high - low), weight * (high - low)
    ends = [-low, -high, (weight - 1) * low, (weight - 1) * high]
    return weight * (high - low), max(ends) - min(ends)


def check_limits(settings: Settings, figures: Figures, extremes: dict[str, float]) -> None:
    """Refuses stated limits that the log itself breaks. `extremes` are further sums to check."""
    low, high = settings.return_range
    slack = SLACK * max(abs(low), abs(high))
    for value in (figures.lowest_return, figures.highest_return):
        if not low - slack <= value <= high + slack:
            raise ValueError(f"return_range is {low, high}, but an episode's return is {value:g}")
    for what, value in extremes.items():
        if not min(low, 0) - slack <= value <= max(high, 0) + slack:
            raise ValueError(
                f'return_range is {low, high}, but "pdis" needs it to hold the sum of an '
                f"episode's {what} rewards, which reaches {value:g}"
            )
    if settings.max_weight and figures.largest_weight > settings.max_weight * (1 + SLACK):
        raise ValueError(
            f"max_weight is {settings.max_weight:g}, "
            f"but the log has a weight of {figures.largest_weight:g}"
        )
