"""What the off-policy kernels take and give."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from mcext._base.types import Counts, Flags, Floats, Indices


class Slots(NamedTuple):
    """Step k's state and action have slot `row[k] * stride + column[k]` of `size`.

    `row` is always the state. For a sparse log `stride` is 0 and `column` numbers the pairs seen.
    """

    row: Indices
    column: Indices
    stride: int
    size: int

    def of_steps(self) -> Counts:
        return self.row * np.int64(self.stride) + self.column


class Weighting(NamedTuple):
    """An estimator, as `mean(baseline) + sum_t gamma^t sum_i w[i][t] residual[i][t] / total[t]`.

    `w[i][t]` is the product of episode i's ratios `target / propensity` up to step t. It stays
    as it is after the episode has ended.

    Attributes:
        target: The target's probabilities: one a slot, one a step if `slots` is None, or None if
            every ratio is 1.
        unseen: The target's probability of actions that the log does not cover: one a state, or
            one a step if `slots` is None.
        residual: One value a step; by default the reward.
        baseline: One value an episode; by default 0.
        truncated: One flag an episode; None if none is set.
        group, groups: Each episode's group, and their number; None if each is its own.
        clip: The largest `w`.
        per_decision: If not, an episode has one term: its return, with its last weight.
        normalize: Whether `total[t]` is `sum_i w[i][t]`, or the number of episodes.
        by_survival: In place of that, `total[t]` is the weight of the episodes still running,
            over the product so far of the weighted shares that went on (as in Kaplan and Meier).
        for_gain: Whether the horizon counts a reward only as far as its weight differs from 1.
    """

    offsets: Counts
    reward: Floats
    propensity: Floats | None = None
    target: Floats | None = None
    slots: Slots | None = None
    unseen: Floats | None = None
    residual: Floats | None = None
    baseline: Floats | None = None
    truncated: Flags | None = None
    group: Indices | None = None
    groups: int = 0
    gamma: float = 1.0
    clip: float = math.inf
    per_decision: bool = True
    normalize: bool = True
    by_survival: bool = False
    for_gain: bool = False


class Powers(NamedTuple):
    """Sums over episodes, or over groups of what their episodes add up to.

    Attributes:
        influence_squares, influence_cubes: Of the influence. To first order the estimate's error
            is the sum of the influences over the number of episodes.
        gain_squares, gain_cubes: Of the influence on `value - mean_return`.
        return_squares, return_cubes, return_fourths: Of the logged return, less the mean.
        weight_squares: Of the weight at the horizon, over the mean. For the groups of an estimate
            that is not normalised, an episode has a weight of 1.
        departures, departure_squares: Of the weight's distance from 1 for each episode.
    """

    influence_squares: float
    influence_cubes: float
    gain_squares: float
    gain_cubes: float
    return_squares: float
    return_cubes: float
    return_fourths: float
    weight_squares: float
    departures: float
    departure_squares: float


class Figures(NamedTuple):
    """An estimate, and what its error bar and diagnostics come from.

    Attributes:
        mean_weight: At the horizon.
        largest_weight: Of any term.
        heaviest: The largest weight up to the horizon, over `mean_weight`.
        lightest: The smallest at the horizon, likewise.
        cut_weight: The sum over cut episodes of gamma^length * max(1, weight over the mean).
        unseen_decisions, unseen_episodes: The shares of the target's decisions before the horizon,
            and of its episodes, that take an action that the log does not cover.
        horizon: Where weights are judged: after the steps that hold all but 1% of the size of the
            discounted rewards, and all but what is small beside a standard error.
    """

    value: float
    episodes: Powers
    groups: Powers
    mean_return: float
    lowest_return: float
    highest_return: float
    mean_weight: float
    largest_weight: float
    heaviest: float
    lightest: float
    cut_weight: float
    unseen_decisions: float
    unseen_episodes: float
    horizon: int

    @classmethod
    def of(cls, fields: tuple[Any, ...]) -> Self:
        return cls(fields[0], Powers(*fields[1]), Powers(*fields[2]), *fields[3:])
