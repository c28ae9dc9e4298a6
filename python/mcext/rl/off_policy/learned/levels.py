"""What whole numbers add to a model if they are names and not sizes, as a store's or a day's is."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Flags, Floats, Places
from mcext.rl.off_policy.learned.action_values import shrunken_means
from mcext.rl.off_policy.learned.design import FEW_VALUES

# A column's values must have this many rows each, and help by this many standard errors.
RECURRING, EVIDENCE = 1.25, 2.5
GLANCE = 1000

# For some columns of a matrix: their values, and each row's place among them.
Named: TypeAlias = dict[int, tuple[NDArray[Any], Places]]


class Levels:
    """A sum of shrunken means by a column's value, each for one action or for all."""

    def __init__(self) -> None:
        self._terms: list[tuple[int, int | slice, NDArray[Any], Floats]] = []

    def __bool__(self) -> bool:
        return bool(self._terms)

    def fit(
        self,
        columns: Named,
        residual: Floats,
        held: Flags,
        action: int | slice = slice(None),
    ) -> Floats:
        """Adds the terms that help on the `held` rows, and returns what is left.

        A held-back row loses only what the others predicted for it.
        """
        fitted, tested = np.flatnonzero(~held), np.flatnonzero(held)
        for column, (values, place) in columns.items() if len(fitted) else ():
            trial = shrunken_means(place[fitted], residual[fitted], len(values))[place[tested]]
            gains = trial * (2 * residual[tested] - trial)
            if gains.sum() > EVIDENCE * np.sqrt(gains @ gains):
                means = shrunken_means(place, residual, len(values))
                self._terms.append((column, action, values, means))
                found = means[place]
                found[tested] = trial
                residual = residual - found
        return residual

    def table(self, matrix: NDArray[Any], n_actions: int) -> Floats:
        table = np.zeros((n_actions, len(matrix)))
        for column, action, values, means in self._terms:
            table[action] += _looked_up(values, means, matrix[:, column])
        return table.T

    def at(self, matrix: NDArray[Any], taken: NDArray[Any]) -> Floats:
        total = np.zeros(len(matrix))
        for column, action, values, means in self._terms:
            own = action if isinstance(action, slice) else taken == action
            total[own] += _looked_up(values, means, matrix[own, column])
        return total


def naming_columns(matrix: NDArray[Any]) -> Named:
    """Those of whole numbers, but for filled gaps, that are too many for trees to tell apart."""
    some = matrix[:: 1 + len(matrix) // GLANCE].astype(float)
    are_names = (np.ptp(some, axis=0) > FEW_VALUES) & (np.mean(some % 1 == 0, axis=0) > 0.5)
    named = {
        column: np.unique(matrix[:, column], return_inverse=True)
        for column in np.flatnonzero(are_names).tolist()
    }
    return {
        column: pair for column, pair in named.items() if len(pair[0]) * RECURRING < len(matrix)
    }


def _looked_up(values: NDArray[Any], means: Floats, wanted: NDArray[Any]) -> Floats:
    place: Places = np.minimum(np.searchsorted(values, wanted), len(values) - 1)
    return np.asarray(means[place] * (values[place] == wanted))
