"""Improves a policy over features: the logging policy, tilted as far as other folds bear out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mcext._base.types import Floats, Places
from mcext.rl.logs.episodes import Episodes
from mcext.rl.off_policy.folds import FOLDS, folds, held_back
from mcext.rl.off_policy.gaps.barred import Bars, BarSearch
from mcext.rl.off_policy.improving.held_out import HeldOut, sample
from mcext.rl.off_policy.improving.learned_policy import LearnedPolicy, TiltedPolicy, inputs_of
from mcext.rl.off_policy.learned import design
from mcext.rl.off_policy.learned.action_values import (
    ScikitEstimator,
    TrainingRows,
    by_action,
    check_estimator,
)
from mcext.rl.off_policy.learned.policies import BLOCK_CELLS, KEPT_CELLS, in_blocks
from mcext.rl.off_policy.learned.propensities import (
    LoggingModel,
    explored_share,
    fixed_probabilities,
    floored,
)
from mcext.rl.off_policy.learned.rewards import LearnedModel, fitter, retrace
from mcext.rl.off_policy.predictions import Predictions

# The temperatures that are tried, in units of how much Q differs between a row's actions.
TEMPERATURES = np.array([0, 1 / 16, 1 / 4, 1 / 2, 1, 2])
# The logging policy is left only for a gain of this many standard errors. The temperature is
# then the one whose gain is highest, less this many.
EVIDENCE, CAUTION = 1.64, 0.5
# An action counts as taken where its probability is this share of that quantile of its
# propensities, and nowhere if it has too few rows.
FLOOR, LOW_QUANTILE, FEWEST_ROWS = 0.3, 0.05, 10
ROUNDING = 0.01
# The spread of the log ratio from which rows are reweighted, and the most that one then counts.
UNEXPLAINED, MOST_RATIO = 0.35, 20
# Of policy iteration, after the first, where episodes have several steps.
ROUNDS = 3


def improved(
    log: Episodes,
    gamma: float,
    reward_model: ScikitEstimator | None,
    propensity_model: ScikitEstimator | None,
    max_change: float,
) -> tuple[LearnedPolicy, HeldOut]:
    """The mean of the folds' policies."""
    search = _FoldSearch(log, gamma, reward_model, propensity_model)
    members = search.fitted(max_change)
    search.choose_temperatures(members)
    of_steps, predicted = np.empty(log.steps), Predictions(*np.empty((2, log.steps)))
    # The policy does not know the time, but a model that values it over several steps should.
    timed = LearnedModel(log, gamma, reward_model) if log.steps > len(log) else None
    for fold, member in enumerate(members):
        own = np.flatnonzero(search.fold == fold)
        if timed is not None:
            choices = search.iterated(member, fold)
            of_steps[own] = choices.of_steps[own]
            predicted.q[own], predicted.v[own] = timed.predict_fold(choices, fold)
            continue
        for steps, taken, logged, q in search.tables(member, own):
            shares = member.tilted(logged, q)
            of_steps[steps], predicted.q[steps] = shares[taken], q[taken]
            predicted.v[steps] = np.einsum("ij,ij->i", shares, q)
    sampled = np.arange(log.steps)[sample(log)]
    of_sample = [
        np.concatenate([m.tilted(*both)[taken] for _, taken, *both in search.tables(m, sampled)])
        for m in members
    ]
    policy = LearnedPolicy(log.actions, search.designs, members)
    return policy, HeldOut(of_steps, search.propensity, predicted, np.array(of_sample))


class _FoldSearch:
    def __init__(
        self,
        log: Episodes,
        gamma: float,
        reward_model: ScikitEstimator | None,
        propensity_model: ScikitEstimator | None,
    ) -> None:
        self.log, self._gamma = log, gamma
        self._fitters = [fitter(reward_model, log) for _ in range(FOLDS)]
        check_estimator("propensity_model", propensity_model, "predict_proba")
        self._propensity_model = propensity_model
        features = design.context(log, timed=False)
        designs = [design.Design(model, features) for model in (propensity_model, reward_model)]
        designs.append(design.Design(None, features, one_hot=True))
        self.designs = [next(d for d in designs if vars(d) == vars(each)) for each in designs]
        self._inputs = inputs_of(self.designs, features)
        self.fold, self._held = folds(log).repeat(log.lengths), held_back(log).repeat(log.lengths)
        self._drawn: dict[int, Places] = {}
        self._returns = log.returns(gamma)
        self.propensity = np.empty(log.steps) if log.propensity is None else log.propensity

    def fitted(self, max_change: float) -> list[TiltedPolicy]:
        """A policy without each fold. The bars owe nothing to the rewards, and serve them all."""
        log, known, models = self.log, fixed_probabilities(self.log), []
        imitate, explored = partial(LoggingModel, log, self._inputs[0]), explored_share(log)
        for fold in range(FOLDS):
            self._drawn[fold], own = (
                np.flatnonzero(f) for f in (self.fold != fold, self.fold == fold)
            )
            models.append(imitate(self._drawn[fold], self._propensity_model, known, explored))
            if log.propensity is None and len(own):
                self.propensity[own] = self._modelled(TiltedPolicy(models[-1], [], 0), own)
        bars = self._bars() if known is None else []
        members = [TiltedPolicy(model, bars, max_change) for model in models]
        for fold, member in enumerate(members):
            steps = self._drawn[fold]
            if known is None and log.propensity is not None:
                ratio = self._modelled(member, steps) / log.propensity[steps]
                self._drawn[fold] = _balanced(steps, ratio)
            member.values = self._values(fold, self._returns)
            member.floors = self._floors(member, steps)
        return members

    def _bars(self) -> Bars:
        matrix, is_exact = self._inputs[2], self.log.propensity is not None
        rows = partial(matrix.take, axis=0)
        return BarSearch(self.log, self.propensity, rows, matrix.shape[1], is_exact=is_exact).bars

    def tables(self, member: TiltedPolicy, steps: Places) -> Iterator[tuple[Any, ...]]:
        """By block: the steps, their actions' places, the logging policy and Q."""
        for block in in_blocks(steps, self.log.n_actions):
            taken = np.arange(len(block)), self.log.action[block]
            yield block, taken, *member.tables(self._inputs, block)

    def choose_temperatures(self, members: list[TiltedPolicy]) -> None:
        """Each fold's is chosen on the others, by the doubly robust gain of one step's change."""
        log = self.log
        gains, weights = np.empty((2, len(TEMPERATURES), log.steps))
        scales = [self._try(member, fold, gains, weights) for fold, member in enumerate(members)]
        gains *= self._gamma ** (np.arange(log.steps) - log.offsets[:-1].repeat(log.lengths))
        group = (np.arange(len(log)) if log.group is None else log.group).repeat(log.lengths)
        gains = np.array([np.bincount(group, row) for row in gains], np.float64)
        surplus = np.array([np.bincount(group, row - 1) for row in weights], np.float64)
        fold_of_groups = np.empty(log.n_groups, np.intp)
        fold_of_groups[group] = self.fold
        for fold, member in enumerate(members):
            gain, error = _mean_and_error(gains[:, fold_of_groups != fold])
            # Weights that fall short of 1 show actions that the log does not cover.
            shortfall, its_error = _mean_and_error(-surplus[:, fold_of_groups != fold])
            covered = shortfall <= 3 * its_error + 1e-9
            if scales[fold] and (covered & (gain > EVIDENCE * error)).any():
                best = np.argmax(np.where(covered, gain - CAUTION * error, -np.inf))
                member.temperature = float(scales[fold] * TEMPERATURES[best])

    def iterated(self, member: TiltedPolicy, without: int) -> "_MemberChoices":
        """Makes Q that of the tilted policy, not of the logged one, and so tilts it again."""
        steps, choices = np.flatnonzero(self.fold != without), _MemberChoices(self, member)
        rounds = min(ROUNDS, self.log.lengths.max() - 1) if member.temperature < np.inf else 0
        for _ in range(rounds):
            returns = retrace(member.values, self._inputs[1], self.log, self._gamma, choices, steps)
            member.values = self._values(without, returns)
            choices = _MemberChoices(self, member)
        return choices

    def _modelled(self, member: TiltedPolicy, steps: Places) -> Floats:
        """The model's probability of each logged action."""
        shares = [
            member.logged(self._inputs, block)[np.arange(len(block)), self.log.action[block]]
            for block in in_blocks(steps, self.log.n_actions)
        ]
        return floored(self.log, np.concatenate(shares), steps)

    def _floors(self, member: TiltedPolicy, steps: Places) -> Floats:
        """A model leaks some probability to where an action is never taken. These cut that off.

        The mean of 1 / propensity over all rows, with 0 for other actions, is the share of
        contexts in which an action can be taken. The rest are those where the model is lowest.
        """
        log, floors = self.log, np.full(self.log.n_actions, np.inf)
        propensity = np.empty(log.steps) if log.propensity is None else log.propensity
        if log.propensity is None:
            propensity[steps] = self._modelled(member, steps)
        sampled = steps[:: 1 + len(steps) * log.n_actions // BLOCK_CELLS]
        table = member.logged(self._inputs, sampled)
        for action, own in enumerate(by_action(log.action[steps], log.n_actions)):
            if len(own) < FEWEST_ROWS:
                continue
            taken = propensity[steps[own]]
            floors[action] = FLOOR * np.quantile(taken, LOW_QUANTILE)
            barred = 1 - np.sum(1 / taken) / len(steps)
            error = np.sqrt(np.sum((1 - taken) / taken**2)) / len(steps)
            if barred > 3 * error + ROUNDING:
                edge = np.quantile(table[:, action], min(barred + 2 * error, 1))
                floors[action] = max(floors[action], edge)
        return floors

    def _values(self, without: int, returns: Floats) -> Any:
        steps = self._drawn[without]
        rows = TrainingRows(steps, self.log.action[steps], returns[steps], self._held[steps])
        return self._fitters[without](self._inputs[1], rows)

    def _try(self, member: TiltedPolicy, fold: int, gains: Floats, weights: Floats) -> float:
        """Fills in the fold's steps for each temperature, and returns the temperatures' unit."""
        scale = None
        for steps, taken, logged, q in self.tables(member, np.flatnonzero(self.fold == fold)):
            if scale is None:
                scale = float(np.sqrt((q - q[:, :1]).var(axis=1).mean()))
            residual = self._returns[steps] - q[taken]
            for row, temperature in enumerate(scale * TEMPERATURES):
                shares = member.tilted(logged, q, temperature)
                weights[row, steps] = shares[taken] / self.propensity[steps]
                # Over the model of the logging policy, which is what would be returned instead.
                change = shares - logged
                gains[row, steps] = np.einsum("ij,ij->i", change, q)
                gains[row, steps] += change[taken] / self.propensity[steps] * residual
        return scale or 0.0


class _MemberChoices:
    """One fold's policy at every step of the log."""

    chosen = None

    def __init__(self, search: _FoldSearch, member: TiltedPolicy) -> None:
        log, self._search, self._member = search.log, search, member
        self._kept: Floats | None = None
        self.of_steps, tables = np.empty(log.steps), []
        for steps, table in self.blocks(np.arange(log.steps)):
            self.of_steps[steps] = table[np.arange(len(steps)), log.action[steps]]
            tables += [table] if log.steps * log.n_actions <= KEPT_CELLS else []
        self._kept = np.concatenate(tables) if tables else None

    def blocks(self, steps: Places) -> Iterator[tuple[Places, Floats]]:
        if self._kept is not None:
            yield steps, self._kept[steps]
            return
        for block, _, logged, q in self._search.tables(self._member, steps):
            yield block, self._member.tilted(logged, q)


def _balanced(steps: Places, ratio: Floats) -> Places:
    """Propensities that the features do not explain, as in a staged rollout, may follow what also
    moves the rewards. Rows are then repeated by `ratio`, the model's probability over theirs.
    """
    if np.log(ratio).std() < UNEXPLAINED:
        return steps
    copies = np.diff(np.floor(np.cumsum(2 * np.minimum(ratio, MOST_RATIO))), prepend=0)
    return steps.repeat(copies.astype(np.intp))


def _mean_and_error(rows: Floats) -> tuple[Floats, Floats]:
    return rows.mean(axis=1), rows.std(axis=1) / np.sqrt(max(rows.shape[1] - 1, 1))
