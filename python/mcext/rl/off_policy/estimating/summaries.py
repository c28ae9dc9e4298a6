"""The kernel's figures as summaries: of the target's value, and of its gain over the log."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from mcext._base.types import Floats
from mcext._kernels.weighting import Figures, Weighting
from mcext.stats import reliability
from mcext.stats.intervals import NO_LIMITS, Limits, Missed
from mcext.stats.reliability import Cuts, Note, Unlogged
from mcext.stats.spread import Spread, Weights
from mcext.stats.summary import Groups, Summary

# Weights that differ from 1 by less than this, in the mean square, differ by rounding.
SAME_POLICY = 1e-12
# Errors of this many times the largest return are worse than no model.
WILD = 10


def of_value(
    weighting: Weighting, figures: Figures, errors: Spread | None, limits: Limits | None
) -> Summary:
    """`errors` are a model's, summed over each episode. `limits` are those that the user gave."""
    count, sums, by_group = len(weighting.offsets) - 1, figures.episodes, figures.groups
    powers = sums.return_squares, sums.return_cubes, sums.return_fourths
    extremes = figures.lowest_return, figures.highest_return
    outcomes = Spread.from_sums(count, figures.mean_return, *powers, *extremes)
    weights, groups = weights_of(weighting, figures), None
    if weighting.group is not None:
        events = _effective(by_group.return_squares, by_group.return_fourths)
        groups = Groups(weighting.groups, _effective(count, by_group.weight_squares), events)
    value = figures.value if weights.ess > 0 or not weighting.normalize else math.nan
    cuts = Cuts()
    if weighting.truncated is not None:
        reward = reliability.largest_reward(weighting.reward, weighting.gamma)
        cuts = Cuts(int(np.count_nonzero(weighting.truncated)), figures.cut_weight, reward=reward)
    counted_as = value if weighting.normalize or errors is not None else 0.0
    unlogged = Unlogged(figures.unseen_decisions, figures.unseen_episodes, counted_as)
    summary = Summary(value, 0.0, 0.0, outcomes, weights, groups, cuts, unlogged)
    summary.limits = summary.known_limits(limits or NO_LIMITS)
    if errors is not None:
        # A model that rests on a few heavy episodes may err as far the other way.
        signs = (1, -1) if reliability.has_open_tail(count, weights) else (1,)
        reach = weights.largest / (count + weights.largest)
        summary.missed = Summary.of_mean(outcomes).unlucky() + [
            Missed(sign * reach * (error - errors.mean), most)
            for error, most in summary.with_weight(weights.largest, errors)
            for sign in signs
        ]
    return _with_errors(summary, by_group.influence_squares, by_group.influence_cubes)


def weights_of(weighting: Weighting, figures: Figures) -> Weights:
    ess = _effective(len(weighting.offsets) - 1, figures.episodes.weight_squares)
    compounded = len(weighting.reward) >= len(weighting.offsets)
    alone, together = figures.episodes.departure_squares, figures.groups.departure_squares
    clustering = together / alone if together > alone > 0 else 1.0
    mean, largest = figures.mean_weight, figures.heaviest
    return Weights(ess, mean, largest, weighting.normalize, compounded, clustering)


def of_gain(
    value: Summary, figures: Figures, errors: Spread | None, segment: Spread | None = None
) -> Summary:
    """The value less the mean return. One more episode moves both, by its weight and by 1.

    `segment` has the errors, or else the returns, of just the episodes that carry the gain.
    """
    outcomes, missed = value.outcomes, []
    spreads = [errors or outcomes] + ([segment] if segment else [])
    for weight, spread in product((figures.lightest, figures.heaviest), spreads):
        for end, most in value.with_weight(weight, spread):
            if errors is None:
                shift = value.moved(weight, end) - (end - outcomes.mean) / (outcomes.size + 1)
            else:
                shift = (weight - 1) * (end - errors.mean) / (outcomes.size + weight)
            missed.append(Missed(shift, most))
    low, high = value.limits or NO_LIMITS
    # What follows a cut is missing from both, and so cancels as far as the weights are 1.
    departure = min(math.sqrt(figures.episodes.departure_squares / outcomes.size), 1)
    gain = replace(
        value,
        value=value.value - outcomes.mean,
        missed=missed,
        limits=(low - high, high - low) if low < high else NO_LIMITS,
        cuts=value.cuts._replace(
            weight=value.cuts.weight * departure * (departure**2 > SAME_POLICY)
        ),
    )
    return _with_errors(gain, figures.groups.gain_squares, figures.groups.gain_cubes)


def of_skipped(value: Summary, errors: Spread | None, weight: float) -> list[Missed]:
    """A weight that the log lacks as one more episode, which moves the value and gain alike."""
    spread, share = errors or value.outcomes, weight / (value.outcomes.size + weight)
    return [Missed(share * (end - spread.mean), 1) for end in spread.ends]


def model_notes(errors: Spread, figures: Figures, reward: Floats) -> Iterator[Note]:
    """A model that has diverged leaves an interval that holds, and says nothing."""
    size = max(figures.highest_return, -figures.lowest_return)
    if errors.deviation > WILD * size and errors.deviation > WILD * np.abs(reward).max() > 0:
        yield Note(
            f"the model's errors of about {errors.deviation:.2g} dwarf the returns, so it has not "
            "fitted them: scale its features, or give another"
        )


def gain_notes(figures: Figures, count: int) -> Iterator[Note]:
    if (few := differing(figures, count)) < reliability.MIN_COUNT <= count:
        yield Note(f"the difference rests on only about {few:.0f} episodes")


def differing(figures: Figures, count: int) -> float:
    """How many episodes tell the policies apart. If none do, all show that they are the same."""
    sums = figures.episodes
    is_same = not sums.departure_squares > SAME_POLICY * count
    return count if is_same else _effective(sums.departures, sums.departure_squares)


def _effective(total: float, squares: float) -> float:
    return total / squares * total if squares > 0 else 0.0


def _with_errors(summary: Summary, squares: float, cubes: float) -> Summary:
    """From the influences. Their squares lack one of the effective degrees of freedom."""
    count, freedom = summary.outcomes.size, summary.freedom
    known = freedom > 1e-9 and not math.isnan(summary.value)
    summary.stderr = math.sqrt(squares * (1 + 1 / freedom)) / count if known else math.nan
    summary.skew = cubes / squares / count if squares > 0 else 0.0
    return summary
