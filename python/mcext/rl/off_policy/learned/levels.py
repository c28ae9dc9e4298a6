"""What whole numbers add to a model if they are names and not sizes, as a store's or a day's is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Flags, Floats, Places
from mcext.rl.off_policy.learned.action_values import shrunken_means
from mcext.rl.off_policy.learned.design import FEW_VALUES

# A column's values must have this many rows each, and help by this many standard errors.
RECURRING, EVIDENCE = 1.25, 2.5
GLANCE = 1000


class Levels:
    """A sum of shrunken means by a column's value, each for one action or for all."""

    def __init__(self) -> None:
        self._terms: list[tuple[int, int | slice, NDArray[Any], Floats]] = []

    def __bool__(self) -> bool:
        return bool(self._terms)

    def fit(
        self,
        columns: dict[int, NDArray[Any]],
        residual: Floats,
        held: Flags,
        action: int | slice = slice(None),
    ) -> Floats:
        """Adds the terms that help on the `held` rows, and returns what is left.

        A held-back row loses only what the others predicted for it.
        """
        for column, entries in columns.items():
            values, place = np.unique(entries, return_inverse=True)
            if len(values) * RECURRING < len(place) and not held.all():
                trial = shrunken_means(place[~held], residual[~held], len(values))[place]
                gains = (trial * (2 * residual - trial))[held]
                if gains.sum() > EVIDENCE * np.sqrt(gains @ gains):
                    means = shrunken_means(place, residual, len(values))
                    self._terms.append((column, action, values, means))
                    residual = residual - np.where(held, trial, means[place])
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


def naming_columns(matrix: NDArray[Any]) -> dict[int, NDArray[Any]]:
    """Those of whole numbers, but for filled gaps, that are too many for trees to tell apart."""
    some = matrix[:: 1 + len(matrix) // GLANCE].astype(float)
    are_names = (np.ptp(some, axis=0) > FEW_VALUES) & (np.mean(some % 1 == 0, axis=0) > 0.5)
    return {column: matrix[:, column] for column in np.flatnonzero(are_names).tolist()}


def _looked_up(values: NDArray[Any], means: Floats, wanted: NDArray[Any]) -> Floats:
    place: Places = np.minimum(np.searchsorted(values, wanted), len(values) - 1)
    return np.asarray(means[place] * (values[place] == wanted))
