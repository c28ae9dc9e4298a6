"""Off-policy estimators (Precup, Sutton and Singh 2000; Thomas and Brunskill 2016).

`Weighting` gives the formula that they share. Weights are kept as logarithms, so that no product
of ratios overflows.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Counts, Flags, Floats
from mcext._kernels.weighting import Figures, Powers, Slots, Weighting
from mcext.reference.base import words

# floor(2^32 P(count <= k)) for a Poisson count with mean 1.
POISSON_LIMITS = np.floor(2**32 * np.cumsum([1 / math.e / math.factorial(k) for k in range(10)]))
NEGLIGIBLE_STAKE = 0.01


def returns(offsets: Counts, reward: Floats, gamma: float, threads: int) -> Floats:
    """G[t] = r[t] + gamma * G[t + 1], with G[T] = 0 (Sutton and Barto, eq. 3.9)."""
    result = np.empty(len(reward))
    for start, end in pairwise(offsets):
        tail = 0.0
        for step in reversed(range(start, end)):
            result[step] = tail = reward[step] + gamma * tail
    return result


def count_slots(slots: Slots, propensity: Floats, threads: int) -> tuple[Counts, Flags]:
    """How many steps fall in each slot, and whether one of them has propensity 1."""
    slot, certain = slots.of_steps(), np.zeros(slots.size, bool)
    certain[slot[np.flatnonzero(propensity >= 1)]] = True
    return np.bincount(slot, minlength=slots.size), certain


@np.errstate(all="ignore")
def estimate(weighting: Weighting, threads: int) -> Figures:
    """The estimate, with the sums behind its error bar and diagnostics."""
    log = _WeightedLog(weighting)
    influence, deviation = log.influence(), log.returns - log.returns.mean()
    mean_weight = np.logaddexp.reduce(log.judged) - np.log(log.count)
    weight = _share(log.judged, mean_weight)
    by_episode = by_group = _powers(influence, deviation, weight, weight - 1)
    if weighting.group is not None:
        size = weight if weighting.normalize else np.ones(log.count)
        parts = influence, deviation, size, weight - 1
        by_group = _powers(*(np.bincount(log.group, part, weighting.groups) for part in parts))
    cut = np.zeros(log.count, bool) if weighting.truncated is None else weighting.truncated
    return Figures(
        log.value(np.ones(log.count)),
        by_episode,
        by_group,
        float(log.returns.mean()),
        float(log.returns.min()),
        float(log.returns.max()),
        float(np.exp(mean_weight)),
        float(np.exp(log.weight.max(initial=-np.inf))),
        float(_share(log.weight[log.time < log.horizon].max(initial=-np.inf), mean_weight)),
        float(weight.min()),
        float((weighting.gamma ** np.diff(weighting.offsets) * np.maximum(weight, 1))[cut].sum()),
        *_unseen_shares(
            weighting, log.horizon if weighting.per_decision else len(weighting.reward)
        ),
        log.horizon,
    )


def _powers(
    influence: NDArray[Any], deviation: NDArray[Any], weight: NDArray[Any], surplus: NDArray[Any]
) -> Powers:
    gain, departure = influence - deviation, np.abs(surplus)
    terms = influence**2, influence**3, gain**2, gain**3, deviation**2, deviation**3, deviation**4
    return Powers(*(float(term.sum()) for term in (*terms, weight**2, departure, departure**2)))


@np.errstate(all="ignore")
def resample(
    weighting: Weighting,
    resamples: int,
    seed: int,
    threads: int,
    progress: Callable[[int], object] | None,
) -> Floats:
    """How far each Poisson resample moves the estimate, and the log's mean return."""
    log = _WeightedLog(weighting)
    draws = np.array([words(seed, group, 0, 0, resamples) for group in log.group.tolist()])
    once = np.ones(log.count)
    value, mean_return = log.value(once), log.returns.mean()
    needed = 1 if weighting.by_survival else log.horizon
    has_weight = log.totals(once)[:needed] > -np.inf
    shifts = np.full((resamples, 2), np.nan)
    for row, draw in enumerate(draws.T):
        copies = np.searchsorted(POISSON_LIMITS, draw).astype(np.float64)
        if np.all(log.totals(copies)[:needed][has_weight] > -np.inf):
            shifts[row, 0] = log.value(copies) - value
        shifts[row, 1] = copies @ log.returns / copies.sum() - mean_return
        if progress is not None:
            progress(row + 1)
    return shifts


class _WeightedLog:
    """The estimate's terms, each with its episode, time, log weight and discounted residual."""

    def __init__(self, weighting: Weighting) -> None:
        self.normalize, self.by_survival = weighting.normalize, weighting.by_survival
        self.length = np.diff(weighting.offsets)
        self.count = len(self.length)
        self.group = np.arange(self.count) if weighting.group is None else weighting.group
        self.baseline = np.zeros(self.count) if weighting.baseline is None else weighting.baseline
        self.episode = np.repeat(np.arange(self.count), self.length)
        self.time = np.arange(len(self.episode)) - weighting.offsets[self.episode]
        discount = weighting.gamma**self.time
        residual = weighting.reward if weighting.residual is None else weighting.residual
        self.residual: NDArray[Any] = discount * residual
        self.returns: NDArray[Any] = np.bincount(
            self.episode, discount * weighting.reward, self.count
        )

        paths = _log_weights(weighting)
        for path in paths:
            path[1:] = np.minimum(path[1:], np.log(weighting.clip))
        self.weight = np.concatenate([path[1:] for path in paths])
        self.last = np.array([path[-1] for path in paths])
        stake = np.abs(discount * weighting.reward)
        if not weighting.per_decision:
            self.episode, self.length = np.arange(self.count), np.ones(self.count, np.int64)
            self.time, self.weight, self.residual = self.length - 1, self.last, self.returns
            stake = np.abs(self.returns)
        if weighting.for_gain:
            stake = stake * np.minimum(np.abs(np.expm1(self.weight)), 1)
        self.horizon = self._horizon(stake)
        judged = [path[: self.horizon + 1][-1] for path in paths]
        self.judged = np.array(judged) if weighting.per_decision else self.last

    def _horizon(self, stake: Floats) -> int:
        """The number of times after which the rest of the stakes is negligible."""
        rest = np.cumsum(np.bincount(self.time, stake)[::-1])
        root, spread = math.sqrt(self.count), np.ptp(self.returns) / 2
        negligible = min(rest[-1] * NEGLIGIBLE_STAKE, rest[-1] / root, spread * root)
        return max(int(np.sum(rest >= negligible)), 1)

    def _running_and_ended(self, copies: Floats) -> tuple[Floats, Floats]:
        """The log weight of the episodes with a term at each time, and of those with that many."""
        times = self.length.max()
        running, ended = np.full(times, -np.inf), np.full(times + 1, -np.inf)
        np.logaddexp.at(running, self.time, self.weight + np.log(copies)[self.episode])
        np.logaddexp.at(ended, self.length, self.last + np.log(copies))
        return running, ended

    def _going_on(self, copies: Floats) -> Floats:
        """The weighted share of episodes that have a term at time t, of those that had the last."""
        running, ended = self._running_and_ended(copies)
        before = np.concatenate([[np.log(copies.sum())], running])
        return np.where(before > -np.inf, np.maximum(1 - _share(ended, before), 0), 0.0)

    def totals(self, copies: Floats) -> Floats:
        """log total[t], when episode i occurs `copies[i]` times."""
        if not self.normalize:
            return np.full(self.length.max(), np.log(copies.sum()))
        running, ended = self._running_and_ended(copies)
        if self.by_survival:
            survival = np.cumsum(np.log(self._going_on(copies)))[:-1]
            return np.where(running > -np.inf, running - survival, -np.inf)
        totals: Floats = np.logaddexp(running, np.logaddexp.accumulate(ended)[:-1])
        return totals

    def terms(self, copies: Floats) -> Floats:
        """copies[i] w[i][t] residual[i][t] / total[t]"""
        weight = self.weight + np.log(copies)[self.episode]
        return _times(_share(weight, self.totals(copies)[self.time]), self.residual)

    def value(self, copies: Floats) -> float:
        return float(copies @ self.baseline / copies.sum() + self.terms(copies).sum())

    def influence(self) -> Floats:
        """The derivative of the value by each episode's copies, times the number of episodes."""
        once = np.ones(self.count)
        if not self.normalize:
            own = np.bincount(self.episode, self.terms(once), self.count)
            return self.baseline + self.count * own - self.value(once)
        if self.by_survival:
            return self._influence_by_survival()
        totals, means = self.totals(once), np.bincount(self.time, self.terms(once))
        running = _share(self.weight, totals[self.time]) * (self.residual - means[self.time])
        ended = [
            _share(last, totals[length:]) @ means[length:]
            for last, length in zip(self.last, self.length, strict=True)
        ]
        own = np.bincount(self.episode, running, self.count) - np.array(ended)
        influence: Floats = self.baseline - self.baseline.mean() + self.count * own
        return influence

    def _influence_by_survival(self) -> Floats:
        """The weighted sum of r[t] + V[t + 1] - V[t], where V is a running episode's value."""
        once = np.ones(self.count)
        running, going_on = self._running_and_ended(once)[0], self._going_on(once)
        means = np.bincount(self.time, _share(self.weight, running[self.time]) * self.residual)
        value = np.zeros(len(means) + 1)
        for t in reversed(range(len(means))):
            value[t] = means[t] + going_on[t + 1] * value[t + 1]
        goes_on = self.time + 1 < self.length[self.episode]
        error = self.residual + goes_on * value[self.time + 1] - value[self.time]
        share = _share(self.weight, self.totals(once)[self.time])
        own = self.count * np.bincount(self.episode, share * error, self.count)
        influence: Floats = self.baseline + (self.length > 0) * value[0] + own - self.value(once)
        return influence


def _share(log_part: Floats | float, log_whole: Floats | float) -> Floats:
    return np.where(log_whole > -np.inf, np.exp(log_part - log_whole), 0.0)


def _times(weight: Floats, value: Floats) -> Floats:
    """A product in which 0 outweighs a weight that is too large for a float."""
    return np.where(value == 0, 0.0, weight * value)


def _log_weights(weighting: Weighting) -> list[Floats]:
    """For each episode, the logarithm of its weight before each step and after the last."""
    ratio = np.ones(len(weighting.reward))
    if weighting.target is not None and weighting.propensity is not None:
        slots = slice(None) if weighting.slots is None else weighting.slots.of_steps()
        ratio = weighting.target[slots] / weighting.propensity
    return [np.cumsum([0.0, *np.log(ratio[a:b])]) for a, b in pairwise(weighting.offsets)]


def _unseen_shares(weighting: Weighting, horizon: int) -> tuple[float, float]:
    """The sum of `unseen` by the weight that each step is reached at: a decision, an episode."""
    if weighting.unseen is None:
        return 0.0, 0.0
    unseen = weighting.unseen[slice(None) if weighting.slots is None else weighting.slots.row]
    reached = [path[:-1] for path in _log_weights(weighting)]
    for path in reached:
        path[horizon:] = -np.inf
    weight = np.concatenate(reached)
    of_decisions = _share(weight, np.logaddexp.reduce(weight)) @ unseen
    return float(of_decisions), float(_times(np.exp(weight), unseen).sum() / len(reached))


if TYPE_CHECKING:
    from mcext._kernels.evaluation import EvaluationKernels
    from mcext.reference.rl.off_policy import evaluation as twin

    _: EvaluationKernels = twin
