"""Learns the logging policy from the actions that it took."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base import checks
from mcext._base.blas import one_blas_thread
from mcext._base.types import Flags, Floats, Indices, Places
from mcext.rl.logs.episodes import Episodes
from mcext.rl.off_policy.folds import folds, held_back
from mcext.rl.off_policy.learned import design
from mcext.rl.off_policy.learned.action_values import (
    MOST_MARKED_ACTIONS,
    ScikitEstimator,
    check_estimator,
    seeded_clone,
)
from mcext.rl.off_policy.learned.default_values import FEWEST_HELD_ROWS, TREES, Basis, tree_threads
from mcext.rl.off_policy.learned.levels import Levels, naming_columns
from mcext.rl.off_policy.learned.policies import in_blocks

# The default models hold a table of their rows by actions, so they take only so many.
MOST_CELLS = 2**22
# A richer model must gain more log-likelihood than this, which chance seldom gives it.
CHANCE = 3.0
# Levels take at most this share of a probability away.
MOST_FALL = 0.9
# Nearly uniform propensities leave too few other rows to learn from.
MOST_EXPLORED = 0.9
LOGISTIC_STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


class LoggingModel:
    """The probability of each action, by the user's classifier or else the best of three models.

    Those are the actions' frequencies, a logistic regression and boosted trees. The one that
    gives held-back rows the highest likelihood is kept, and `Levels` are added to it. None is
    needed if the probabilities are `known` to be the same everywhere.

    Args:
        explored: The share of decisions that are known to be uniform. The model leaves those out,
            since it could follow an epsilon-greedy policy's sharp edges only by blurring them.
    """

    # A stored policy may lack these.
    _floor: Floats | float = 0.0
    _levels = Levels()

    def __init__(
        self,
        log: Episodes,
        inputs: Any,
        steps: Places,
        estimator: ScikitEstimator | None = None,
        known: Floats | None = None,
        explored: float = 0.0,
    ) -> None:
        action = log.action[steps]
        self.frequencies = np.bincount(action, minlength=log.n_actions) / len(steps)
        self._model: Any = None
        self._basis: Basis | None = None
        self._levels = Levels()
        if known is not None:
            self.frequencies = known
        if known is not None or np.count_nonzero(self.frequencies) == 1:
            return
        if estimator is None:
            steps = np.random.default_rng(0).permutation(steps)[: MOST_CELLS // log.n_actions]
        own = self._deliberate(log, steps, explored)
        if estimator is not None:
            fitted = steps[own]
            self._model = seeded_clone(estimator).fit(
                inputs.take(fitted, axis=0), log.action[fitted]
            )
            return
        held = held_back(log).repeat(log.lengths)[steps]
        with tree_threads(len(steps)), one_blas_thread():
            self._choose(inputs, steps[own], log.action[steps[own]], held[own])
        if log.n_actions <= MOST_MARKED_ACTIONS and (columns := naming_columns(inputs[steps])):
            for place, shares in enumerate(self._unshifted(inputs, steps).T):
                self._levels.fit(columns, (log.action[steps] == place) - shares, held, place)

    def table(self, inputs: Any, steps: Places) -> Floats:
        """A probability for each step and action."""
        table = self._unshifted(inputs, steps)
        if self._levels:
            table += np.maximum(
                self._levels.table(inputs[steps], table.shape[1]), -MOST_FALL * table
            )
            table /= table.sum(axis=1, keepdims=True)
        return table

    def _unshifted(self, inputs: Any, steps: Places) -> Floats:
        if self._model is None:
            return np.tile(self.frequencies, (len(steps), 1))
        rows, table = inputs.take(steps, axis=0), np.zeros((len(steps), len(self.frequencies)))
        rows = rows if self._basis is None else self._basis.linear(rows)
        with tree_threads(len(steps)):
            table[:, self._model.classes_] = self._model.predict_proba(rows)
        return np.asarray(self._floor + (1 - np.sum(self._floor)) * table)

    def _deliberate(self, log: Episodes, steps: Places, explored: float) -> Flags:
        """Sets the floor, and draws the steps that it does not account for."""
        if explored and log.propensity is not None:
            floor = explored * (self.frequencies > 0) / np.count_nonzero(self.frequencies)
            action, draws = log.action[steps], np.random.default_rng(0).random(len(steps))
            own: Flags = draws * log.propensity[steps] >= floor[action]
            if len(np.unique(action[own])) > 1:
                self._floor = floor
                return own
        return np.ones(len(steps), bool)

    def _choose(self, inputs: Any, steps: Places, action: Indices, held: Flags) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.linear_model import LogisticRegression

        held = held & np.isin(action, action[~held])
        if np.count_nonzero(held) < FEWEST_HELD_ROWS or len(set(action[~held])) < 2:
            return
        basis, matrix = Basis(inputs, steps), inputs[steps]
        linear = basis.linear(matrix)

        def likelihood(model: Any, rows: NDArray[Any]) -> float:
            places = np.searchsorted(model.classes_, action[held])
            shares = model.predict_proba(rows[held])[np.arange(len(places)), places]
            return float(np.log(shares + 1e-9).sum())

        best = np.log(np.bincount(action[~held])[action[held]] / np.count_nonzero(~held)).sum()
        logistic, scores = LogisticRegression(warm_start=True, max_iter=200), [-np.inf]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for strength in LOGISTIC_STRENGTHS:
                # Weights act as the parameter C does, which scikit-learn 1.10 deprecates.
                weights = np.full(len(action), strength)
                logistic.fit(linear[~held], action[~held], weights[~held])
                scores.append(likelihood(logistic, linear))
                if scores[-1] < scores[-2]:
                    break
            if max(scores) > best + CHANCE:
                best, strength = max(scores), LOGISTIC_STRENGTHS[int(np.argmax(scores)) - 1]
                self._model, self._basis = LogisticRegression(max_iter=200), basis
                self._model.fit(linear, action, np.full(len(action), strength))
        if len(self.frequencies) <= MOST_MARKED_ACTIONS:
            trees = HistGradientBoostingClassifier(
                early_stopping=True, l2_regularization=1.0, tol=1e-4, random_state=0, **TREES
            ).set_params(max_leaf_nodes=8)
            trees.fit(matrix[~held], action[~held], X_val=matrix[held], y_val=action[held])
            if likelihood(trees, matrix) > best + CHANCE:
                self._model, self._basis = trees, None


def fixed_probabilities(log: Episodes) -> Floats | None:
    """Each action's probability, if the logged propensities show that it never varies."""
    if log.propensity is None:
        return None
    shares = np.zeros(log.n_actions)
    shares[log.action] = log.propensity
    is_fixed = abs(shares.sum() - 1) < 0.01 and np.array_equal(shares[log.action], log.propensity)
    return shares / shares.sum() if is_fixed else None


def explored_share(log: Episodes) -> float:
    """The least propensity times the number of actions, if all rows may have had all of those."""
    if log.propensity is None:
        return 0.0
    least = float(log.propensity.min())
    share, chances = least * len(np.unique(log.action)), least / log.propensity
    is_borne_out = chances.mean() > share - 3 * chances.std() / np.sqrt(log.steps)
    return share if is_borne_out and share < MOST_EXPLORED else 0.0


def learned_propensities(log: Episodes, estimator: ScikitEstimator | None = None) -> Floats:
    """Each logged action's probability, by a model of the other folds."""
    checks.optional_module("sklearn", "learn")
    check_estimator("propensity_model", estimator, "predict_proba")
    inputs = design.inputs_for(estimator, design.context(log))
    of_steps = folds(log).repeat(log.lengths)
    propensity = (np.bincount(log.action) / log.steps)[log.action]
    for own in (of_steps == fold for fold in np.unique(of_steps)):
        if not own.all():
            model = LoggingModel(log, inputs, np.flatnonzero(~own), estimator)
            for block in in_blocks(np.flatnonzero(own), log.n_actions):
                table = model.table(inputs, block)
                propensity[block] = table[np.arange(len(block)), log.action[block]]
    return floored(log, propensity, np.arange(log.steps))


def floored(log: Episodes, propensity: Floats, steps: Places) -> Floats:
    """An action that was taken was possible, whatever a model says."""
    frequency = (np.bincount(log.action) / log.steps)[log.action[steps]]
    floor = np.maximum(frequency / np.sqrt(log.steps), 1 / log.steps)
    return np.asarray(np.maximum(propensity, floor))
