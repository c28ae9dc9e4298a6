"""The default model of action values: ridge regressions, `Levels`, and boosted trees.

The smooth part learns from few rows, and the trees find thresholds in many. Each stage is fitted
to the residuals of those before it, and is left out unless it helps on held-back rows.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base import checks
from mcext._base.blas import one_blas_thread
from mcext._base.types import Flags, Floats, Indices, Places
from mcext.rl.off_policy.learned.action_values import (
    MOST_MARKED_ACTIONS,
    ActionValues,
    TrainingRows,
    by_action,
    shrunken_means,
)
from mcext.rl.off_policy.learned.levels import Levels, Named, naming_columns
from mcext.rl.off_policy.learned.policies import in_blocks

# Relative to a basis whose rows have a mean square length of 1.
PENALTIES = 10.0 ** np.arange(-3, 4.1, 0.5)
# Fewer are used where a table of rows by centres would have more cells than this.
MOST_CENTRES, MOST_CELLS = 300, 2**25
# Features are scaled by the range between these quantiles, and cut off this many ranges away.
QUANTILES, REACH = (0.01, 0.99), 2.0
SAMPLED_ROWS = 5000
FEWEST_HELD_ROWS = 10
# Where trees leave less than this share of the error, they are also tried alone.
TREES_MATTER = 0.9
TREES = {"max_iter": 300, "learning_rate": 0.15, "max_leaf_nodes": 15, "n_iter_no_change": 5}
# The trees' threads meet thousands of times in a fit, which is slow beside a busy process.
THREADED_ROWS = 100_000


def tree_threads(rows: int) -> AbstractContextManager[Any]:
    """A block in which scikit-learn's boosted trees keep to one thread, unless rows are many."""
    limit: AbstractContextManager[Any] = _openmp().limit(limits=1 if rows < THREADED_ROWS else None)
    return limit


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    checks.optional_module("sklearn.ensemble", "learn")
    return ThreadpoolController().select(user_api="openmp")


def whitening_of(covariance: Floats, least: float) -> Floats:
    """The map to uncorrelated columns of variance 1. It drops directions with `least` or less."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors[:, values > least] / np.sqrt(values[values > least]))


class Basis:
    """Scaled features, and Gaussian bumps around some rows (Nystrom's kernel approximation)."""

    def __init__(self, inputs: NDArray[Any], steps: Places, centres: int = 0) -> None:
        sample = inputs[np.random.default_rng(0).permutation(steps)[:SAMPLED_ROWS]].astype(float)
        low, high = np.quantile(sample, QUANTILES, axis=0)
        # A rare category has no such range. Its rows then stand out as much as a common one's.
        spread = np.where(high > low, high - low, np.ptp(sample, axis=0))
        self._middle, self._spread = np.median(sample, axis=0), np.where(spread > 0, spread, np.inf)
        self._mean, self._length = np.zeros(len(spread)), 1.0
        scaled = self.linear(sample)
        self._mean, self._length = (
            scaled.mean(axis=0),
            float(scaled.var(axis=0).sum()) ** 0.5 or 1.0,
        )
        self._centres = self.linear(sample[:centres])

    def linear(self, rows: NDArray[Any]) -> Floats:
        scaled = np.clip((rows - self._middle) / self._spread, -REACH, REACH)
        return np.asarray((scaled - self._mean) / self._length)

    def bumps(self, linear: Floats) -> Floats:
        """exp(-|row - centre|^2), with the squares folded into one product."""
        rows = np.column_stack([2 * linear, -(linear**2).sum(axis=1), np.ones(len(linear))])
        centres = self._centres
        exponent = rows @ np.vstack([centres.T, np.ones(len(centres)), -(centres**2).sum(axis=1)])
        return np.asarray(np.exp(exponent, out=exponent))

    def whitening(self) -> Floats:
        """Turns the bumps into a basis in which a ridge is the kernel's own penalty."""
        return whitening_of(self.bumps(self._centres), 1e-6)


class DefaultValues(ActionValues):
    """Q(x, a) from a matrix of numbers."""

    _levels = Levels()  # A stored policy may lack them.

    @one_blas_thread()
    def __init__(self, n_actions: int, inputs: NDArray[Any], rows: TrainingRows) -> None:
        self.n_actions, self._marks = n_actions, n_actions <= MOST_MARKED_ACTIONS
        count, held = len(rows.steps), np.count_nonzero(rows.held)
        centres = min(MOST_CENTRES, count // 4, MOST_CELLS // count, 10_000 // n_actions)
        self._basis = Basis(inputs, rows.steps, max(centres, 1))
        self._offsets = np.full(n_actions, rows.target.mean())
        residual = rows.target - rows.target.mean()
        matrix = inputs[rows.steps]
        bases = self._bases(matrix)
        self._weights = [np.zeros((basis.shape[1], n_actions)) for basis in bases]
        self._trees, self._levels = None, Levels()
        offsets = shrunken_means(rows.action, residual, n_actions)
        self._offsets += offsets
        residual -= offsets[rows.action]
        if min(held, count - held) < FEWEST_HELD_ROWS:
            return
        whitening, middle = self._basis.whitening(), bases[1].mean(axis=0)
        bases[1] -= middle
        bases[1] = bases[1] @ whitening
        for place, basis in enumerate(bases):
            stages = [np.arange(count)], by_action(rows.action, n_actions)
            shared, own = (_ridge(basis, residual, rows.held, parts) for parts in stages)
            self._weights[place] = shared + own
        self._weights[1] = whitening @ self._weights[1]
        self._offsets -= middle @ self._weights[1]
        marked = self._marked(matrix, rows.action)
        smooth = np.mean(residual[rows.held] ** 2)
        residual = self._fit_levels(naming_columns(matrix), residual, rows)
        self._error = float(np.mean(residual[rows.held] ** 2))
        both = self._fit_trees(marked, residual, rows.held)
        if both < TREES_MATTER * smooth and self._fit_trees(marked, rows.target, rows.held) < both:
            for part in (self._offsets, *self._weights):
                part[:] = 0
            self._levels = Levels()

    def at(self, inputs: Any, steps: Places, action: Indices) -> Floats:
        values: Floats = self._offsets[action]
        for block in in_blocks(np.arange(len(steps)), inputs.shape[1] + MOST_CENTRES):
            matrix, taken = inputs[steps[block]], action[block]
            for basis, weights in zip(self._bases(matrix), self._weights, strict=True):
                if self._marks:
                    values[block] += (basis @ weights)[np.arange(len(block)), taken]
                else:
                    values[block] += np.einsum("ij,ij->i", basis, weights.T[taken])
            values[block] += self._levels.at(matrix, taken) + self._from_trees(matrix, taken)
        return values

    def table(self, inputs: Any, steps: Places) -> Floats:
        table = np.tile(self._offsets, (len(steps), 1))
        for block in in_blocks(np.arange(len(steps)), inputs.shape[1] + MOST_CENTRES):
            matrix = inputs[steps[block]]
            table[block] += sum(map(np.matmul, self._bases(matrix), self._weights))
            actions = range(self.n_actions if self._marks else 1)
            each = [self._from_trees(matrix, np.full(len(block), a, np.int32)) for a in actions]
            table[block] += np.transpose(each) + self._levels.table(matrix, self.n_actions)
        return table

    def _bases(self, matrix: NDArray[Any]) -> list[Floats]:
        linear = self._basis.linear(matrix)
        return [np.column_stack([linear, np.ones(len(linear))]), self._basis.bumps(linear)]

    def _marked(self, matrix: NDArray[Any], action: Indices) -> NDArray[Any]:
        return np.column_stack([matrix, action]) if self._marks else matrix

    def _fit_levels(self, columns: Named, residual: Floats, rows: TrainingRows) -> Floats:
        residual = self._levels.fit(columns, residual, rows.held)
        for action, own in enumerate(by_action(rows.action, self.n_actions) if self._marks else ()):
            parts = {column: (values, place[own]) for column, (values, place) in columns.items()}
            residual[own] = self._levels.fit(parts, residual[own], rows.held[own], action)
        return residual

    def _fit_trees(self, marked: NDArray[Any], residual: Floats, held: Flags) -> float:
        """Keeps them if they beat the held-back error so far, which it returns."""
        scale = residual.std() or 1.0
        trees = checks.optional_module("sklearn.ensemble", "learn").HistGradientBoostingRegressor(
            categorical_features=[marked.shape[1] - 1] if self._marks else None,
            early_stopping=True,
            tol=1e-4,
            random_state=0,
            **TREES,
        )
        scaled = residual / scale
        with tree_threads(len(marked)):
            trees.fit(marked[~held], scaled[~held], X_val=marked[held], y_val=scaled[held])
        if (error := -2 * trees.validation_score_[-1] * scale**2) < self._error:
            self._trees, self._scale, self._error = trees, scale, error
        return self._error

    def _from_trees(self, matrix: NDArray[Any], action: Indices) -> Floats:
        if self._trees is None:
            return np.zeros(len(matrix))
        with tree_threads(len(matrix)):
            return np.asarray(self._scale * self._trees.predict(self._marked(matrix, action)))


def _ridge(basis: Floats, residual: Floats, held: Flags, parts: list[Places]) -> Floats:
    """Weights for each part's rows, under the one penalty that does best on the held-back ones.

    The fit is subtracted from `residual`. A held-back row loses only what the others predicted
    for it, so that it can still judge the next stage.
    """
    errors, trials = np.zeros(len(PENALTIES)), []
    for rows in parts:
        fitted, tested = rows[~held[rows]], rows[held[rows]]
        trials.append(_solutions(basis[fitted], residual[fitted], PENALTIES))
        errors += ((basis[tested] @ trials[-1] - residual[tested, None]) ** 2).sum(axis=0)
    weights, best = np.zeros((basis.shape[1], len(parts))), int(np.argmin(errors))
    if errors[best] < np.sum(residual[held] ** 2):
        for place, (rows, trial) in enumerate(zip(parts, trials, strict=True)):
            own = basis[rows]
            weights[:, place] = _solutions(own, residual[rows], PENALTIES[best : best + 1])[:, 0]
            residual[rows] -= np.where(held[rows], own @ trial[:, best], own @ weights[:, place])
    return weights


def _solutions(basis: Floats, target: Floats, penalties: Floats) -> Floats:
    """A column of ridge weights for each penalty."""
    is_wide = len(basis) < basis.shape[1]
    values, vectors = np.linalg.eigh(basis @ basis.T if is_wide else basis.T @ basis)
    projected = vectors.T @ (target if is_wide else basis.T @ target)
    solved = vectors @ (projected[:, None] / (values[:, None] + penalties))
    return np.asarray(basis.T @ solved if is_wide else solved)
