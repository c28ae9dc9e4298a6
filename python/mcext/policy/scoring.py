"""A policy's mean return, with an interval."""

import math
from dataclasses import replace

import numpy as np

from mcext.estimate import Estimate
from mcext.reference.policy.playing import Floats
from mcext.rl import reliability


def mean_return(returns: Floats, seen: tuple[float, float], doubts: list[str]) -> Estimate:
    """`seen` is the range of the returns of all policies so far.

    A good policy often earns the same return nearly every time. Its few failures, or none, then
    say little about the spread, so the interval also allows for the share of episodes that could
    have been missed (3 / count at 95%) lying at either end of `seen`.
    """
    count = len(returns)
    if not np.isfinite(returns).all():
        return Estimate.normal(math.nan, math.nan, count, doubts=["some returns are not finite"])
    value = float(returns.mean()) if np.ptp(returns) else float(returns[0])
    size = float(np.abs(returns - value).max()) or 1.0
    squares = ((returns - value) / size) ** 2
    stderr = size * math.sqrt(squares.sum() / (count - 1) / count)
    events = reliability.effective_events(squares.sum(), squares @ squares)
    if events >= reliability.MIN_EVENTS or seen[0] == seen[1]:
        doubts = doubts + reliability.doubts(count, events=events)
        return Estimate.normal(value, stderr, count, doubts=doubts)
    estimate = Estimate.normal(value, stderr, count, doubts=doubts + reliability.doubts(count))
    low, high = (
        edge + 3 / count * (end - value) for edge, end in zip(estimate.interval, seen, strict=True)
    )
    return replace(estimate, interval=(low, high))
