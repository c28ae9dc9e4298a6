"""Finds regions of the features in which the logging policy never takes some action.

Two things give such a region away: odd propensities, which show even where the action would have
been rare, and failing that, the action missing from more rows than chance and a search can explain.
Odd rows that no region holds, as when an item was out of stock, are known one by one.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcext._base.blas import one_blas_thread
from mcext._base.types import Flags, Floats, Places
from mcext.rl.logs.episodes import Episodes
from mcext.rl.off_policy.gaps.odd_propensities import RECURRING, OddPropensities
from mcext.rl.off_policy.gaps.regions import Region, RegionSearch, Signal, contains
from mcext.rl.off_policy.learned.default_values import Basis
from mcext.rl.off_policy.learned.policies import in_blocks

# Regions, each with the actions that are barred in it.
Bars: TypeAlias = list[tuple[Region, Flags]]

# A search sees a sample of at most this size. What it finds is tested on all rows.
MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 20_000, 5000, 2**19
# Searching stops at this many regions, or once this many searches have found none.
MOST_REGIONS, MOST_FAILURES = 64, 4
# A region's log-likelihood ratio must pass its cost by this much. One that the propensities
# outlined needs only this many takes to have been due.
EVIDENCE = 7.0
# An edge moves past a take only for this many that were due. In all, a region may have this share
# of the takes that were due, and of the weight.
TAKE, LEAK = 4.0, 0.03
# An action's chance is a regression on the features, lowered to this quantile of its errors.
LOW_QUANTILE = 0.25
# Groups that keep their action for less than this share of their steps are taken not to.
STICKY = 0.05


def table(bars: Bars, matrix: NDArray[Any]) -> Flags:
    """For each row and action, whether it is barred."""
    barred = np.zeros((len(matrix), len(bars[0][1])), bool)
    for region, actions in bars:
        barred[contains(region, matrix)] |= actions
    return barred


class BarSearch:
    """Searches one log.

    Args:
        inputs: From some steps to their rows of a matrix that has `width` columns.
        is_exact: Whether the propensities were logged, and not estimated.
    """

    def __init__(
        self,
        log: Episodes,
        propensity: Floats,
        inputs: Callable[[Places], NDArray[Any]],
        width: int,
        *,
        is_exact: bool,
    ) -> None:
        self._inputs, self._width, self.is_exact = inputs, width, is_exact
        self._log = log
        self._action, self._propensity = log.action, np.clip(propensity, 1e-12, 1)
        self.odd = OddPropensities(log.action, self._propensity, log.n_actions, is_exact)
        self._floors, self._is_shown = self.odd.floors, self.odd.floors < np.inf

    @cached_property
    @one_blas_thread()
    def bars(self) -> Bars:
        bars: Bars = []
        if np.count_nonzero(self._is_shown) > 1:
            bars += self._by_propensities()
            self._by_absence(bars)
        return bars

    @property
    def finds_any(self) -> bool:
        return bool(self.bars or self._strays[1].any())

    def barred(self, steps: Places) -> Flags:
        """For each of these steps and each action, whether it was not on offer."""
        is_stray, actions = self._strays
        found = is_stray[steps, None] & actions
        return found | table(self.bars, self._inputs(steps)) if self.bars else found

    @cached_property
    def _strays(self) -> tuple[Flags, Flags]:
        """The steps of odd propensities outside all regions, and the actions that they lack."""
        is_stray = self.odd.is_odd.copy()
        for block in in_blocks(np.flatnonzero(is_stray), self._width) if self.bars else ():
            is_stray[block] = ~table(self.bars, self._inputs(block)).any(axis=1)
        if np.count_nonzero(is_stray & self.odd.is_crowded) < RECURRING:
            return is_stray, np.zeros(len(self._floors), bool)
        return is_stray, self.odd.left_out(np.flatnonzero(is_stray))

    @cached_property
    def _sample(self) -> tuple[Places, Floats]:
        """Steps, and how many each stands for. Rare actions and odd rows tell most."""
        steps, most = len(self._action), min(max(MOST_CELLS // self._width, FEWEST_ROWS), MOST_ROWS)
        if steps <= most:
            return np.arange(steps), np.ones(steps)
        rare = np.minimum(1 / self._propensity, 20 * len(self._floors))
        chance = most / 2 * (1 / steps + rare / rare.sum())
        chance += self.odd.is_odd * (most / 8 / max(int(self.odd.is_odd.sum()), 1))
        kept = np.flatnonzero(np.random.default_rng(0).random(steps) < chance)
        return kept, 1 / np.minimum(chance[kept], 1)

    @cached_property
    def _draws(self) -> Floats:
        """How much of a draw of its own each step's action is: less, if a group keeps its first."""
        log = self._log
        if log.group is None or log.n_groups == log.steps:
            return np.ones(log.steps)
        group = log.group.repeat(log.lengths)
        order = np.argsort(group, kind="stable")
        is_paired, repeats = np.diff(group[order]) == 0, np.diff(self._action[order]) == 0
        weight = np.minimum(1 / self._propensity[order[1:]], 20 * log.n_actions)[is_paired]
        # The mean weight of a repeat is 1 if each action is drawn afresh.
        kept = (weight @ repeats[is_paired] - len(weight)) / max(weight.sum() - len(weight), 1)
        return np.asarray(1 / (1 + kept * (kept > STICKY) * (np.bincount(group)[group] - 1)))

    @cached_property
    def _matrix(self) -> NDArray[Any]:
        return self._inputs(self._sample[0])

    @cached_property
    def _regions(self) -> RegionSearch:
        return RegionSearch(self._matrix)

    def _steps_in(self, region: Region) -> Places:
        blocks = in_blocks(np.arange(len(self._action)), self._width)
        return np.concatenate([block[contains(region, self._inputs(block))] for block in blocks])

    def _by_propensities(self) -> Iterator[tuple[Region, Flags]]:
        steps, size = self._sample
        is_odd, size, failures = self.odd.is_odd[steps], size.copy(), 0
        for _ in range(MOST_REGIONS):
            share = float(size @ is_odd / max(size.sum(), 1))
            if not 0 < share < 1 or failures == MOST_FAILURES:
                return
            weight = size / size[is_odd & (size > 0)].min()
            inner = 0.7 + 0.3 * share  # The share of odd rows that a region is taken to have.
            gain = weight * np.where(is_odd, np.log(inner / share), np.log(0.3))
            region = self._regions.best(Signal(weight * is_odd, weight * share, True, gain))
            inside = contains(region, self._matrix)
            if not region or gain @ inside < self._regions.cost(region) + EVIDENCE:
                return
            size[inside] = 0
            if (barred := self.odd.left_out(self._steps_in(region), EVIDENCE)).any():
                yield region, barred
            else:
                failures += 1

    def _by_absence(self, bars: Bars) -> None:
        """Adds to `bars`. The actions whose weights fall shortest of 1 are searched first."""
        action, n_actions, steps = self._action, len(self._floors), len(self._action)
        weight = np.minimum(1 / self._propensity, 20 * n_actions)
        totals, squares = (np.bincount(action, w, n_actions) for w in (weight, weight * weight))
        shortfall = (steps - totals) / np.sqrt(np.maximum(squares, 1))
        common = np.flatnonzero(np.bincount(action) > 4 * EVIDENCE)
        failures = 0
        for suspect in common[np.argsort(-shortfall[common], kind="stable")].tolist():
            known = len(bars)
            while len(bars) < MOST_REGIONS and (found := self._empty_region(suspect, bars)):
                bars.append(found)
            was_explained = any(actions[suspect] for _, actions in bars[:known])
            if (failures := failures + (len(bars) == known and not was_explained)) == MOST_FAILURES:
                return

    def _empty_region(self, suspect: int, bars: Bars) -> tuple[Region, Flags] | None:
        steps, size = self._sample
        is_taken, propensity = self._action[steps] == suspect, self._propensity[steps]
        if np.count_nonzero(is_taken) < 2 * EVIDENCE:
            return None
        chance = self._chance(is_taken)
        if bars:
            chance *= ~table(bars, self._matrix)[:, suspect]
        scale, size = size[is_taken].min(), size * self._draws[steps]
        # A take at a higher propensity counts for less, so that the counts agree on average.
        observed = is_taken * np.minimum(chance / propensity, 3) * size / scale
        expected = chance * size * (observed.sum() / max(chance @ size, 1e-300))
        if self.is_exact:
            chance = np.minimum(chance, self.odd.room(steps, suspect))
        due = -np.log1p(-chance) * size
        gain = np.where(is_taken, -TAKE * size, due) / scale
        region = self._regions.best(Signal(observed, expected, False, gain))
        inside, needed = contains(region, self._matrix), self._regions.cost(region) + EVIDENCE
        if not region or gain @ inside < needed - 2:
            return None
        within = self._steps_in(region)
        counts = np.bincount(self._action[within], self._draws[within], len(self._floors))
        weight = (self._action[within] == suspect) @ (1 / self._propensity[within])
        # The regression may be wrong, but a rule also has a sharp edge: as many rows just outside
        # take the action. By chance, each of those takes is as likely to fall inside.
        around = self._regions.around(region, int(inside.sum()))
        rate = size[around] @ is_taken[around] / max(size[around].sum(), 1)
        total = min(due @ inside, np.log(2) * rate * (size @ inside))
        takes = counts[suspect]
        if takes > LEAK * total or weight > 3 * LEAK * len(within) or total - TAKE * takes < needed:
            return None
        barred = self._is_shown & (counts == 0) & (counts.sum() * self._floors > 2 * EVIDENCE)
        barred[suspect] = True
        return region, barred

    def _chance(self, is_taken: Flags) -> Floats:
        """For each row of the sample, a low guess at the action's probability if it is on offer."""
        propensity, basis = self._propensity[self._sample[0]], self._basis
        own = np.minimum(propensity[is_taken], 0.99)
        odds, weight = np.log(own / (1 - own)), self._sample[1][is_taken] / np.maximum(own, 0.02)
        rows = basis[is_taken]
        weighted = rows.T * (weight / weight.mean())
        slopes = np.linalg.solve(weighted @ rows + 1e-2 * np.eye(basis.shape[1]), weighted @ odds)
        errors = odds - rows @ slopes
        order = np.argsort(errors)
        low = errors[order[np.searchsorted(weight[order].cumsum(), LOW_QUANTILE * weight.sum())]]
        chance = 1 / (1 + np.exp(-np.clip(basis @ slopes + low, -30, 2)))
        is_rule = np.count_nonzero(own < 1.000001 * own.min()) >= RECURRING
        return np.asarray(np.maximum(chance, min(own.min(), 0.9) * is_rule))

    @cached_property
    def _basis(self) -> Floats:
        matrix = self._matrix
        linear = Basis(matrix, np.arange(len(matrix))).linear(matrix)
        return np.column_stack([linear, np.ones(len(matrix))])
