"""Marks a target with its share on actions that were not on offer at some steps."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.blas import one_blas_thread
from mcext._base.types import Floats, Places
from mcext.rl.logs import features
from mcext.rl.logs.episodes import Episodes
from mcext.rl.models import labels
from mcext.rl.off_policy.fitting import Fitting
from mcext.rl.off_policy.gaps import barred, imitation
from mcext.rl.off_policy.gaps.shortfall import Shortfall
from mcext.rl.off_policy.learned import design
from mcext.rl.off_policy.learned.policies import in_blocks
from mcext.rl.off_policy.learned.propensities import fixed_probabilities
from mcext.rl.off_policy.pairs import Pairs
from mcext.rl.off_policy.targets import Target
from mcext.stats.reliability import MAX_WEIGHT_ERRORS, MIN_ESS, SUSPECT_ERRORS

# No search is made if the mean weight is as it should be and rules out a gap of this share,
# unless some propensity is too large for all actions to have been on offer.
SMALL_GAP = 0.01
CODED_ROWS = 20_000
# The logging policy is imitated on a sample of at most this size, if it has enough of each action.
MOST_ROWS, MOST_CELLS, ROWS_AN_ACTION, FOLDS = 20_000, 2**19, 20, 4
# So many steps show whether a state's propensities vary.
GLANCE = 1000


class Gaps:
    """The log is searched once, when the first target calls for it."""

    def __init__(self, log: Episodes, pairs: Pairs, fitting: Fitting) -> None:
        self._log, self._pairs, self._fitting = log, pairs, fitting

    def marked(self, target: Target) -> Target:
        """The target with its `barred` share."""
        log, search = self._log, self._search
        is_steady = search is None and not self._varies_in_states
        if is_steady or (of_steps := target.at(self._pairs)) is None:
            return target
        weight = of_steps / np.maximum(self._fitting.propensity, 1e-100)
        shortfall, error = _shortfall(weight)
        is_whole = shortfall <= min(SUSPECT_ERRORS * error, SMALL_GAP - MAX_WEIGHT_ERRORS * error)
        if is_whole and (search is None or (search.is_exact and not search.odd.is_crowded.any())):
            return target
        share, example = self._located(target, weight)
        rest, action = (0.0, None) if is_whole else self._scattered(target, weight)
        if rest > share.mean():
            perhaps = "" if action is None else f", perhaps {labels.quote(log.actions[action])}"
            example = f" (by the propensities, some rows lacked an action{perhaps})"
        if not (rest or share.any()):
            return target
        share += rest * (1 - share)
        return target._replace(barred=share, example=target.example or example)

    def _located(self, target: Target, weight: Floats) -> tuple[Floats, str]:
        """Its share at each step that the search knows to lack an action, and an example."""
        log, search = self._log, self._search
        share, named = np.zeros(log.steps), np.zeros(log.n_actions)
        if search is None or not search.finds_any:
            return share, ""
        for block in in_blocks(np.arange(log.steps), max(log.n_actions, self._coding.width)):
            # An edge may take in other rows, and an action that was taken was possible.
            is_barred = search.barred(block) & (np.arange(log.n_actions) != log.action[block, None])
            if (inside := is_barred.any(axis=1)).any():
                steps, is_barred = block[inside], is_barred[inside]
                if (table := self._table(target, steps)) is None:
                    shortfall, error = _shortfall(weight[steps])  # Only the weights there tell.
                    is_short = shortfall > MAX_WEIGHT_ERRORS * error + SMALL_GAP
                    table = is_short * shortfall / is_barred.sum(axis=1, keepdims=True)
                shares = table * is_barred
                share[steps] = shares.sum(axis=1)
                named += shares.sum(axis=0)
        return share, f" (some kinds of row never got {labels.quote(log.actions[named.argmax()])})"

    def _scattered(self, target: Target, weight: Floats) -> tuple[float, int | None]:
        """Its share on what the other steps lack."""
        if self._imitated is None:
            return 0.0, None
        log, (steps, shortfall) = self._log, self._imitated
        if (table := self._table(target, steps)) is None:
            usual = np.bincount(log.action, weight, log.n_actions) / max(weight.sum(), 1e-300)
            table = np.tile(usual, (len(steps), 1))
        with one_blas_thread():
            return shortfall.of(table, weight[steps])

    def _table(self, target: Target, steps: Places) -> Floats | None:
        """The target's probability of every action at these steps, if that is known."""
        log, pairs, choices = self._log, self._pairs, target.choices
        actions = np.arange(log.n_actions)
        if target.of_pairs is not None:
            keys = log.state[steps, None] * np.int64(log.n_actions) + actions
            pair = np.minimum(np.searchsorted(pairs.keys, keys), len(pairs.keys) - 1)
            return np.asarray(target.of_pairs[pair] * (pairs.keys[pair] == keys))
        if choices is None:
            return None
        if choices.chosen is not None:
            return np.asarray(actions == choices.chosen[steps, None], np.float64)
        return np.concatenate([part for _, part in choices.blocks(steps)])

    @cached_property
    def _search(self) -> barred.BarSearch | None:
        log, fitting = self._log, self._fitting
        is_exact = not fitting.learns_propensities
        if not (log.feature_names and fitting.has_propensities):
            return None
        if is_exact and fixed_probabilities(log) is not None:
            return None
        return barred.BarSearch(
            log, fitting.propensity, self._inputs, self._coding.width, is_exact=is_exact
        )

    @cached_property
    def _varies_in_states(self) -> bool:
        """Whether a log without features has several propensities for one pair."""
        log, steps = self._log, _spaced(self._log.steps, GLANCE)
        if log.feature_names or not self._fitting.has_logged_propensities:
            return False
        keys = log.state[steps] * np.int64(log.n_actions) + log.action[steps]
        order = np.argsort(keys)
        changes = np.abs(np.diff(self._fitting.propensity[steps[order]])) > 1e-6
        return bool(changes[np.diff(keys[order]) == 0].any())

    @cached_property
    @one_blas_thread()
    def _imitated(self) -> tuple[Places, Shortfall] | None:
        """A sample of the steps in which the search found no gap, if it shows a shortfall."""
        log, search, width = self._log, self._search, self._log.n_actions
        if not self._fitting.has_logged_propensities or (search and search.odd.is_regular):
            return None
        columns = self._coding.width if search else 0
        steps = _spaced(log.steps, min(MOST_ROWS, MOST_CELLS // max(width, columns)))
        if search is not None and search.finds_any:
            steps = steps[~search.barred(steps).any(axis=1)]
        # Of two actions, one that is alone has the propensity 1, which needs no search.
        if width < 3 or len(steps) < max(MIN_ESS, width * max(ROWS_AN_ACTION, columns)):
            return None
        group = np.arange(len(steps))
        if log.group is not None:
            episode = np.searchsorted(log.offsets, steps, "right") - 1
            group = np.unique(log.group[episode], return_inverse=True)[1]
        rows = log.action[steps], np.clip(self._fitting.propensity[steps], 1e-12, 1)
        if search is None:
            table = imitation.by_state(log.state[steps], *rows, width)
        else:
            table = imitation.by_features(self._inputs(steps), *rows, group % FOLDS, width)
            table *= search.odd.floors < np.inf
        table /= table.sum(axis=1, keepdims=True)
        shortfall = Shortfall(table, *rows, group)
        return (steps, shortfall) if shortfall.is_shown else None

    @cached_property
    def _context(self) -> features.Features:
        return design.context(self._log)

    @cached_property
    def _coding(self) -> design.Design:
        some = np.random.default_rng(0).integers(self._log.steps, size=CODED_ROWS)
        is_small = self._log.steps <= CODED_ROWS
        sample = self._context if is_small else features.take(self._context, some)
        return design.Design(None, sample, one_hot=True)

    def _inputs(self, steps: Places) -> NDArray[Any]:
        if (matrix := features.as_matrix(self._context)) is not None:
            return matrix.take(steps, axis=0)
        return np.asarray(self._coding.inputs(features.take(self._context, steps)))


def _spaced(steps: int, most: int) -> Places:
    count = min(steps, most)
    return np.arange(count) * steps // max(count, 1)


def _shortfall(weight: Floats) -> tuple[float, float]:
    """How far the mean weight is below 1, and its standard error."""
    mean = float(weight.mean())
    variance = float(np.einsum("i,i", weight, weight)) / len(weight) - mean * mean
    return 1 - mean, math.sqrt(max(variance, 0) / len(weight))
