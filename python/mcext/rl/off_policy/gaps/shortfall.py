"""How much of a target was not on offer, in rows that cannot be told from the others.

Any policy's mean weight falls short of 1 by its share on actions that were not on offer. A target's
weights are too uneven to show a few percent. Those of a policy that imitates the logging one are
nearly constant, and show it plainly. A poor imitation only shows less: it raises no false alarm.
"""

import math

import numpy as np

from mcext._base.types import Flags, Floats, Indices, Places
from mcext.rl.off_policy.gaps.odd_propensities import half_digit
from mcext.stats.reliability import MAX_WEIGHT_ERRORS
from mcext.stats.spread import Spread
from mcext.stats.summary import Summary

CONFIDENCE = 0.99
# An imitation whose weights deviate by more than this tells little more than the target's do.
MOST_DEVIATION = 0.4
# A row stands out by this many median deviations.
OUTLYING = 5.0
# An action is scarce among them by this many standard errors, and missing under this share.
SCARCE, MISSING = 2.5, 0.25
# A probability is divided by only down to this share of its mean.
LEAST_SHARE = 0.1
SMALLEST_GAP = 0.002


class Shortfall:
    """Works on a sample of steps.

    Args:
        imitation: A row of probabilities for each, which owes nothing to its action.
        group: Of each, numbered from 0.
    """

    def __init__(self, imitation: Floats, action: Indices, propensity: Floats, group: Places):
        self._table, self._action, self._propensity = imitation, action, propensity
        self._lost = 1 - self._weights(imitation)
        beyond_rounding = self._lost - imitation.shape[1] * half_digit(propensity)
        sums = np.asarray(np.bincount(group, beyond_rounding), np.float64)
        found = Summary.of_mean(Spread.of(sums)).estimate(CONFIDENCE)
        self.is_shown = bool(found.interval[0] > 0 and self._lost.std() < MOST_DEVIATION)

    def of(self, target: Floats, weight: Floats) -> tuple[float, int | None]:
        """The largest share of `target` that the log bears out, and the action if it is just one.

        Each guess at which actions were barred says how far other policies' weights must fall
        short, and is dropped if they do not. `weight` is the target's.
        """
        guesses = self._guesses()
        mass, lost = self._table @ guesses, self._lost[:, None]
        floored = np.maximum(mass, LEAST_SHARE * mass.mean(axis=0) + 1e-300)
        is_barred = lost * (mass > 0) / floored  # On average, 1 if the row lacks them and else 0.
        within = self._table * (target > 0)
        within /= np.maximum(within.sum(axis=1, keepdims=True), 1e-300)
        shares = is_barred * (target @ guesses)
        holds = _agree(is_barred, guesses[self._action] * (1 - lost) / np.maximum(mass, 1e-100))
        holds &= _agree(shares, weight[:, None])
        holds &= _agree(is_barred * (within @ guesses), self._weights(within)[:, None])
        share = shares.mean(axis=0)
        share *= holds & (share > np.maximum(2 * _error(shares), SMALLEST_GAP))
        barred = np.flatnonzero(guesses[:, share.argmax()])
        return min(float(share.max()), 1), int(barred[0]) if len(barred) == 1 else None

    def _guesses(self) -> Flags:
        """Columns of actions. A row that stands out lacks another action than the one it took."""
        width, lost = self._table.shape[1], self._lost - np.median(self._lost)
        noise = OUTLYING * np.median(np.abs(lost)) + 1e-3
        high = lost * (lost > noise)
        due, takes = high @ self._table, np.bincount(self._action, high, width)
        is_scarce = takes < due - SCARCE * np.sqrt(high**2 @ self._table)
        is_missing = takes < MISSING * due
        if (is_scarce & is_missing).any():
            return np.asarray((is_scarce & is_missing)[:, None])
        others = np.eye(width, dtype=bool)
        if noise < 0.25 / width:  # Nearly every row that lacks an action then stands out.
            others = np.column_stack([is_scarce, others[:, is_missing]])
        return np.column_stack([np.ones(width, bool), others])

    def _weights(self, policy: Floats) -> Floats:
        return np.asarray(policy[np.arange(len(policy)), self._action] / self._propensity)


def _agree(shares: Floats, weights: Floats) -> Flags:
    """For each column, whether the weights may fall short of 1 by the mean of these shares."""
    surplus = shares + weights - 1
    return np.asarray(surplus.mean(axis=0) <= MAX_WEIGHT_ERRORS * _error(surplus) + SMALLEST_GAP)


def _error(columns: Floats) -> Floats:
    return np.asarray(columns.std(axis=0) / math.sqrt(len(columns)))
