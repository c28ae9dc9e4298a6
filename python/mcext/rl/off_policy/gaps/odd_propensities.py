"""Which logged propensities do not fit the logging policy's own habits, and what those rows lack.

Where an action is barred, the others share out its probability. That shows, with no noise, if the
propensities otherwise keep to a few levels, or are epsilon-greedy with an epsilon that drifts.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Flags, Floats, Indices, Places

# A propensity is unusual if, over all actions, under this share of the contexts have it.
USUAL_SHARE, RECURRING = 0.25, 5
# Least propensities do not fit some rows if they leave too little for over this share of them.
CROWDED_SHARE = 0.2
# The levels are read from about this many rows. Those of one pattern differ by this factor.
SOME_ROWS, APART = 20_000, 1.1
# A drift is followed by the medians of this many rows. It is one if this share of rows keep to it.
DRIFT_ROWS, DRIFT_SHARE = 32, 0.8


class OddPropensities:
    """Flags have one value a step. Estimated propensities are never odd.

    Attributes:
        floors: Each action's least propensity, or infinity.
    """

    def __init__(self, action: Indices, propensity: Floats, n_actions: int, is_exact: bool) -> None:
        self._action, self._propensity, self._is_exact = action, propensity, is_exact
        self._stride = 1 + len(action) // SOME_ROWS
        self.floors = _least(action, propensity, n_actions)
        self._is_shown = self.floors < np.inf
        self._n_shown = int(np.count_nonzero(self._is_shown))

    @cached_property
    def is_crowded(self) -> Flags:
        """Whether the propensity leaves too little for the other actions' least."""
        if not self._is_exact:
            return np.zeros(len(self._action), bool)
        return np.asarray((self._excesses(slice(None)) > self._tolerance) | (self._propensity == 1))

    @cached_property
    def is_unusual(self) -> Flags:
        """Whether the propensity breaks a pattern that most steps keep."""
        if self._is_exact and self._levels is not None:
            return ~np.isin(self._propensity.round(7), self._levels)
        if self._is_exact and self._drift is not None:
            return self._drift[1]
        return np.zeros(len(self._action), bool)

    @cached_property
    def is_odd(self) -> Flags:
        return self.is_crowded | self.is_unusual

    @property
    def is_regular(self) -> bool:
        """Whether every step keeps one pattern. One of many actions moves a level only a little."""
        if (levels := self._levels) is None:
            return self._drift is not None and not self.is_odd.any()
        return bool((levels[1:] > APART * levels[:-1]).all()) and not self.is_odd.any()

    def room(self, steps: Places, other: int) -> Floats:
        """The most that an action that was not taken can have had, beside the others' least."""
        least = self._rules[other] if self._drift is None else self._drift[0][steps]
        return np.asarray(least + np.maximum(-self._excesses(steps), 0))

    def left_out(self, steps: Places, due: float = np.inf) -> Flags:
        """The actions that the odd ones among these steps lack.

        They must be crowded out, or else missing from all the steps though `due` takes were due.
        """
        n_actions, odd = len(self.floors), steps[self.is_odd[steps]]
        offered = np.bincount(self._action[steps], 1 / self._propensity[steps], n_actions)
        rows = self._action[odd], self._propensity[odd]
        least = _least(*rows, n_actions)
        absent = self._is_shown & (least == np.inf) & (offered < 0.5 * len(steps))
        is_missed = (offered == 0) & (len(steps) * np.minimum(self.floors, least.min()) > due)
        # An action that was taken only where it was favoured does not show its least.
        is_known = (least < np.inf) & self._fits(*rows, least)
        least = np.where(is_known | ~self._is_shown, least, self.floors.min())
        fits = self._fits(*rows, least)
        if self._drift is not None:
            fits = bool(self.is_crowded[odd].mean() <= CROWDED_SHARE)
        return np.asarray(absent & is_missed if fits else absent)

    def _excesses(self, steps: Places | slice) -> Floats:
        if self._drift is None:
            return _excess(self._action[steps], self._propensity[steps], self._rules)
        return self._propensity[steps] + (self._n_shown - 1) * self._drift[0][steps] - 1

    def _fits(self, action: Indices, propensity: Floats, least: Floats) -> bool:
        return bool(np.mean(_excess(action, propensity, least) > self._tolerance) <= CROWDED_SHARE)

    @cached_property
    def _rules(self) -> Floats:
        """Each action's least propensity, or 0 if that is not usual and so just the lowest seen."""
        propensity, floors = self._propensity, self.floors
        lowest = np.sort(propensity[propensity == floors[self._action]])
        first, last = np.searchsorted(lowest, [floors / 1.000001, floors * 1.000001])
        return np.where(_is_usual(floors, last - first, len(propensity)), floors, 0)

    @cached_property
    def _levels(self) -> Floats | None:
        """The usual propensities, if most steps have one."""
        some = self._propensity[:: self._stride].round(7)
        levels, counts = np.unique(some, return_counts=True)
        is_usual = _is_usual(levels, counts, len(some))
        return levels[is_usual] if 2 * counts[is_usual].sum() > len(some) else None

    @cached_property
    def _drift(self) -> tuple[Floats, Flags] | None:
        """If epsilon drifts along the log: each step's least propensity, and whether it strays."""
        propensity, steps = self._propensity, len(self._action)
        if self._levels is not None or self._n_shown < 2 or steps < 3 * DRIFT_ROWS:
            return None
        implied = np.minimum(propensity, (1 - propensity) / (self._n_shown - 1))
        medians = np.median(implied[: steps - steps % DRIFT_ROWS].reshape(-1, DRIFT_ROWS), axis=1)
        medians = np.pad(medians, (1, 2), "reflect", reflect_type="odd")
        near = np.array([medians[:-2], medians[1:-1], medians[2:]])
        low, high = (end.repeat(DRIFT_ROWS)[:steps] for end in (near.min(axis=0), near.max(axis=0)))
        slack = self._tolerance / (self._n_shown - 1)
        strays = (implied < low - slack) | (implied > high + slack)
        return (low, strays) if strays.mean() < 1 - DRIFT_SHARE else None

    @cached_property
    def _tolerance(self) -> float:
        """How far a row's probabilities may pass 1, as when a file has few decimals."""
        rounding = half_digit(self._propensity[:: self._stride]) * self._n_shown
        return max(float(self.floors.min()) / 20, rounding)


def half_digit(propensity: Floats) -> float:
    """How far rounding may have moved each, if they have only a few decimals."""
    fits = (d for d in range(2, 6) if np.allclose(propensity.round(d), propensity, 1e-6, 0))
    return 0.1 ** next(fits, np.inf) / 2


def _is_usual(level: Floats, times: NDArray[Any], steps: int) -> Flags:
    """A propensity p that was logged so many times was on offer at about times / p steps."""
    return np.asarray((times >= RECURRING) & (times > USUAL_SHARE * steps * level))


def _least(action: Indices, propensity: Floats, n_actions: int) -> Floats:
    least = np.full(n_actions, np.inf)
    np.minimum.at(least, action, propensity)
    return least


def _excess(action: Indices, propensity: Floats, least: Floats) -> Floats:
    """How far each propensity and the other actions' least ones add up to more than 1."""
    return np.asarray(propensity + (least.sum(where=least < np.inf) - 1 - least)[action])
