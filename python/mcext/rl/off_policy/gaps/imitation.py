"""Tables of the logging policy over all actions, from its propensities of those that it took."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.types import Floats, Indices, Places
from mcext.rl.off_policy.learned.action_values import by_action
from mcext.rl.off_policy.learned.default_values import Basis

MOST_CENTRES, ROWS_A_CENTRE = 100, 6
LINEAR_PENALTY, KERNEL_PENALTY = 1e-5, 0.1
# From the middle round on, an error of OUTLYING times the median one counts half.
ROUNDS, OUTLYING = 8, 7.0
# A probability p follows its score at the rate 1 - p. A step allows for this much of that.
NEWTON = 0.85
# An exploring share that is spread over all actions is taken to lie this near the least propensity.
NEAR_LEAST = 0.97


def by_state(state: Indices, action: Indices, propensity: Floats, n_actions: int) -> Floats:
    """For each step, its state's median propensities. They need not add up to 1."""
    states, row = np.unique(state, return_inverse=True)
    pair = row * n_actions + action
    order = np.lexsort((propensity, pair))
    pairs, first, count = np.unique(pair[order], return_index=True, return_counts=True)
    table = np.zeros(len(states) * n_actions)
    table[pairs] = propensity[order[first + (count - 1) // 2]]
    return table.reshape(-1, n_actions)[row]


def by_features(
    matrix: NDArray[Any], action: Indices, propensity: Floats, fold: Places, n_actions: int
) -> Floats:
    """The best of a linear softmax, one with a floor, and a kernel's. No row sees its own fold.

    The last also follows a drift along the rows.
    """
    rows, tables = np.arange(len(action)), []
    matrix = np.column_stack([matrix, rows])
    scaling = Basis(matrix, rows, min(MOST_CENTRES, len(rows) // n_actions // ROWS_A_CENTRE))
    linear = scaling.linear(matrix)
    parts = np.ones((len(rows), 1)), linear, scaling.bumps(linear) @ scaling.whitening()
    penalties = np.repeat([1e-9, LINEAR_PENALTY, KERNEL_PENALTY], [part.shape[1] for part in parts])
    plain, least = np.hstack(parts[:2])[:, :-1], NEAR_LEAST * min(propensity.min(), 1 / n_actions)
    is_seen = fold != np.arange(fold.max() + 1)[:, None]
    for basis, floor in (plain, 0), (plain, least), (np.hstack(parts), 0):
        # Each action's rows then stand for all contexts. Near the floor they say little.
        weight = np.minimum(1 / (n_actions * propensity), 10) * (1 - floor / propensity) ** 2
        penalty, rest = np.diag(penalties[: basis.shape[1]]), 1 - n_actions * floor
        wanted = np.minimum((propensity - floor) / rest, 1)
        shares = _softmaxes(basis, penalty, action, wanted, weight * is_seen, n_actions)
        tables.append(floor + rest * shares[fold, :, rows])
    return min(tables, key=lambda table: np.median(np.abs(table[rows, action] / propensity - 1)))


def _softmaxes(
    basis: Floats, penalty: Floats, action: Indices, wanted: Floats, weight: Floats, n_actions: int
) -> Floats:
    """Fits the logarithms by ridge regressions, once for each row of `weight`.

    Returns:
        Probabilities, as (fits, actions, steps).
    """
    parts = [(own, basis[own]) for own in by_action(action, n_actions)]
    inverses = [
        np.linalg.inv((rows.T * weight[:, None, own]) @ rows + penalty) for own, rows in parts
    ]
    slopes = np.empty((len(weight), n_actions, basis.shape[1]))
    taken, aims = (slice(None), action, np.arange(len(action))), np.log(wanted)
    for done in range(ROUNDS):
        weighted = weight * aims
        for place, ((own, rows), inverse) in enumerate(zip(parts, inverses, strict=True)):
            slopes[:, place] = np.einsum("fij,fj->fi", inverse, weighted[:, own] @ rows)
        scores = (slopes.reshape(-1, basis.shape[1]) @ basis.T).reshape(*slopes.shape[:2], -1)
        shares = np.exp(np.clip(scores, -50, 50, out=scores))
        shares /= shares.sum(axis=1, keepdims=True)
        errors = np.log(wanted / shares[taken]) / (1 - NEWTON * np.maximum(wanted, shares[taken]))
        errors -= np.median(errors, axis=1, keepdims=True)
        if 2 * (done + 1) >= ROUNDS:
            errors /= 1 + (errors / (OUTLYING * np.median(np.abs(errors)) + 1e-4)) ** 2
        aims = scores[taken] + errors
    return np.asarray(shares)
