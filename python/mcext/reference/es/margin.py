"""Keeps an integer gene from freezing on one value (Hamano et al. 2022, "CMA-ES with Margin")."""

import math
from statistics import NormalDist

# At the end of a range only the mean is corrected, so the spread needs a floor above rounding.
SMALLEST_STD = 1e-3


def tail(distance: float) -> float:
    return math.erfc(distance / math.sqrt(2)) / 2


def distance_with_tail(probability: float) -> float:
    return -NormalDist().inv_cdf(probability)


def with_margin(
    mean: float, std: float, low: float, high: float, margin: float
) -> tuple[float, float]:
    """A mean and standard deviation near these whose samples round to another value with
    probability at least `margin`, half of it on each side where there are two.
    """
    value = min(max(math.floor(mean + 0.5), low), high)
    if low < value < high:
        return between(mean, std, value, margin)
    threshold = value + 0.5 if value == low else value - 0.5
    std = max(std, SMALLEST_STD)
    if tail(abs(mean - threshold) / std) >= margin:
        return mean, std
    return threshold + math.copysign(distance_with_tail(margin) * std, mean - threshold), std


def between(mean: float, std: float, value: float, margin: float) -> tuple[float, float]:
    least = margin / 2
    below, above = tail((mean - (value - 0.5)) / std), tail((value + 0.5 - mean) / std)
    if min(below, above) >= least:
        return mean, std
    # What one side gains is taken from all three outcomes, in proportion to what they can spare.
    inside = 1 - below - above
    below, above = max(below, least), max(above, least)
    kept = (1 - 3 * least) / (below + above + inside - 3 * least)
    down = distance_with_tail(min(0.5, least + kept * (below - least)))
    up = distance_with_tail(min(0.5, least + kept * (above - least)))
    return value - 0.5 + down / (down + up), 1 / (down + up)
