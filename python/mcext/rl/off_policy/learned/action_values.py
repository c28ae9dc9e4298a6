"""Fits a user's estimator to what followed each action."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from mcext._base import checks
from mcext._base.types import Flags, Floats, Indices, Places
from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.features import Feature
from mcext.rl.off_policy.folds import FOLDS
from mcext.rl.off_policy.learned.design import with_columns
from mcext.rl.off_policy.learned.policies import in_blocks

# With more actions than this, a model of them all is not told which was taken.
MOST_MARKED_ACTIONS = 64
# An action with fewer rows gets no model of its own.
FEWEST_ROWS = 20
# The two ways to fit an estimator are tried on this many rows, or this many an action.
PILOT_ROWS, PILOT_ROWS_AN_ACTION = 20_000, 200
MOST_CLASSES = 100
# Every action's model reads so much of the inputs in turn, while that is in the cache.
CACHED_CELLS = 2**21


class ScikitEstimator(Protocol):
    """A regressor or a classifier with scikit-learn's interface. It is cloned, never changed."""

    def fit(self, features: Any, target: Any, /) -> Any: ...

    def predict(self, features: Any, /) -> Any: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


class TrainingRows(NamedTuple):
    """Rows of the inputs, each with its action, what followed, and whether to tune on it."""

    steps: Places
    action: Indices
    target: Floats
    held: Flags

    def part(self, which: NDArray[Any] | slice) -> "TrainingRows":
        return TrainingRows(
            self.steps[which], self.action[which], self.target[which], self.held[which]
        )


class ActionValues(ABC):
    """A fitted Q(x, a). `steps` pick rows of `inputs`, a frame or a matrix."""

    n_actions: int

    @abstractmethod
    def at(self, inputs: Any, steps: Places, action: Indices) -> Floats:
        """One value a step."""

    def table(self, inputs: Any, steps: Places) -> Floats:
        """A value for each step and action."""
        each = (np.full(len(steps), action, np.int32) for action in range(self.n_actions))
        return np.transpose([self.at(inputs, steps, action) for action in each])


class EstimatorFitter:
    """Fits one clone to each action's rows, or one to all rows with the action as a feature.

    The first finds which action suits whom, even with a linear model. The second shares what
    actions have in common. The one that better predicts held-back rows is kept for later fits.
    """

    def __init__(self, estimator: ScikitEstimator, n_actions: int) -> None:
        self._estimator, self._n_actions = seeded_clone(estimator), n_actions
        self._kind: Any = None

    def __call__(self, inputs: Any, rows: TrainingRows) -> ActionValues:
        self._choose(inputs, rows, np.arange(len(rows.steps)))
        fitted: ActionValues = self._kind(self._estimator, self._n_actions, inputs, rows)
        return fitted

    def without_each(
        self, inputs: Any, rows: TrainingRows, fold: NDArray[Any]
    ) -> list[ActionValues]:
        """The fit without each fold, if it can make them more quickly together; or else none.

        An action's rows are gathered once, in the order of their folds and then round again. The
        rows outside any one fold are then a slice.
        """
        self._choose(inputs, rows, np.flatnonzero(fold))
        if self._kind is not SeparateValues or hasattr(inputs, "iloc"):
            return []
        parts = by_action(rows.action * FOLDS + fold, self._n_actions * FOLDS)
        sizes = np.reshape(list(map(len, parts)), (-1, FOLDS))
        if (sizes.sum(axis=1) - sizes.max(axis=1)).min() < FEWEST_ROWS:
            return []
        models: list[list[Regression | None]] = [[] for _ in range(FOLDS)]
        for action, own in enumerate(sizes):
            folded = parts[action * FOLDS : (action + 1) * FOLDS]
            order, again = np.concatenate([*folded[1:], folded[0]]), own[1:-1].sum()
            matrix = _wrapped_rows(inputs, rows.steps[order], again)
            target = _wrapped_rows(rows.target, order, again)
            for fitted, start, size in zip(models, own.cumsum() - own[0], own, strict=True):
                kept = slice(start, start + own.sum() - size)
                fitted.append(Regression(self._estimator, matrix[kept], target[kept]))
        return list(map(SeparateValues.of, models))

    def _choose(self, inputs: Any, rows: TrainingRows, among: Places) -> None:
        if self._kind is not None:
            return
        size = min(max(PILOT_ROWS, PILOT_ROWS_AN_ACTION * self._n_actions), len(among))
        pilot = rows.part(np.sort(np.random.default_rng(0).choice(among, size, replace=False)))
        self._kind = JointValues
        if 0 < np.count_nonzero(pilot.held) < len(pilot.held) - FEWEST_ROWS:
            self._kind = min(
                JointValues, SeparateValues, key=lambda k: self._error(k, inputs, pilot)
            )

    def _error(self, kind: Any, inputs: Any, rows: TrainingRows) -> float:
        held = rows.part(rows.held)
        try:
            fitted = kind(self._estimator, self._n_actions, inputs, rows.part(~rows.held))
            return float(np.mean((fitted.at(inputs, held.steps, held.action) - held.target) ** 2))
        except ValueError:  # Too few rows for it. Any other cause recurs in the fit itself.
            return np.inf


class SeparateValues(ActionValues):
    def __init__(self, estimator: Any, n_actions: int, inputs: Any, rows: TrainingRows) -> None:
        self.n_actions = n_actions
        self._models = [
            Regression(estimator, inputs.take(rows.steps[own], axis=0), rows.target[own])
            if len(own) >= FEWEST_ROWS
            else None
            for own in by_action(rows.action, n_actions)
        ]
        mean = rows.target.mean()
        self._means = mean + shrunken_means(rows.action, rows.target - mean, n_actions)

    @classmethod
    def of(cls, models: "list[Regression | None]") -> Self:
        """From a model of every action."""
        self = cls.__new__(cls)
        self.n_actions, self._models, self._means = len(models), models, np.zeros(len(models))
        return self

    def at(self, inputs: Any, steps: Places, action: Indices) -> Floats:
        values: Floats = self._means[action]
        for model, own in zip(self._models, by_action(action, self.n_actions), strict=True):
            if model is not None and len(own):
                values[own] = model(inputs.take(steps[own], axis=0))
        return values

    def table(self, inputs: Any, steps: Places) -> Floats:
        table = np.empty((self.n_actions, len(steps)))
        size = max(CACHED_CELLS // inputs.shape[1], 1)
        for part in (slice(start, start + size) for start in range(0, len(steps), size)):
            rows = inputs.take(steps[part], axis=0)
            if isinstance(rows, np.ndarray):  # A scaler with copy=False then makes its own.
                rows.flags.writeable = False
            for action, model in enumerate(self._models):
                table[action, part] = self._means[action] if model is None else model(rows)
        return table.T


class JointValues(ActionValues):
    def __init__(self, estimator: Any, n_actions: int, inputs: Any, rows: TrainingRows) -> None:
        self.n_actions, self._marks = n_actions, n_actions <= MOST_MARKED_ACTIONS
        marked = self._marked(inputs, rows.steps, rows.action)
        self._model, self._offsets = (
            Regression(estimator, marked, rows.target),
            np.zeros(n_actions),
        )
        # A pipeline that picks its columns may drop the marks too.
        if not self._marks or hasattr(inputs, "iloc"):
            self._offsets = shrunken_means(
                rows.action, rows.target - self._model(marked), n_actions
            )

    def at(self, inputs: Any, steps: Places, action: Indices) -> Floats:
        values: Floats = self._offsets[action]
        for block in in_blocks(np.arange(len(steps)), inputs.shape[1]):
            values[block] += self._model(self._marked(inputs, steps[block], action[block]))
        return values

    def table(self, inputs: Any, steps: Places) -> Floats:
        if self._marks:
            return super().table(inputs, steps)
        return self._model(inputs.take(steps, axis=0))[:, None] + self._offsets

    def _marked(self, inputs: Any, steps: Places, action: Indices) -> Any:
        rows = inputs.take(steps, axis=0)
        if not self._marks:
            return rows
        marks = np.eye(self.n_actions, dtype=np.float32)[action]
        if not hasattr(rows, "iloc"):
            return np.hstack([rows, marks])
        extra = {f"action_{place}": Feature(mark) for place, mark in enumerate(marks.T)}
        marked = feature_columns.to_frame(with_columns(feature_columns.from_table(rows), extra))
        return marked.astype(dict(rows.dtypes))


class Regression:
    """A fitted clone, as a function. A classifier gives its mean over the rewards it has seen."""

    def __init__(self, estimator: Any, inputs: Any, target: Floats) -> None:
        self._model, self._levels = None, target[:1]
        self._classifies = is_classifier(estimator)
        if target.min() == target.max():
            return
        if self._classifies:
            self._levels, classes = np.unique(target, return_inverse=True)
            if len(self._levels) > MOST_CLASSES:
                raise TypeError(
                    f"reward_model is a classifier, but there are over {MOST_CLASSES} different "
                    "rewards: give a regressor"
                )
        self._model = checks.optional_module("sklearn.base", "learn").clone(estimator)
        self._model.fit(inputs, classes if self._classifies else target)

    def __call__(self, inputs: Any) -> Floats:
        if self._model is None:
            return np.full(len(inputs), self._levels[0])
        if not self._classifies:
            return checks.float_array(
                "reward_model's prediction", self._model.predict(inputs)
            ).ravel()
        if hasattr(self._model, "predict_proba"):
            return np.asarray(self._model.predict_proba(inputs) @ self._levels)
        return np.asarray(self._levels[self._model.predict(inputs)])


def check_estimator(name: str, estimator: object, method: str = "predict") -> None:
    for needed in () if estimator is None else ("fit", "get_params", method):
        if isinstance(estimator, type) or not hasattr(estimator, needed):
            raise TypeError(
                f"{name} must be a scikit-learn estimator with {needed}, not {estimator!r}"
            )


def is_classifier(estimator: Any) -> bool:
    base = checks.optional_module("sklearn.base", "learn")
    return isinstance(estimator, base.BaseEstimator) and bool(base.is_classifier(estimator))


def seeded_clone(estimator: Any) -> Any:
    """One log then gives one answer."""
    clone = checks.optional_module("sklearn.base", "learn").clone(estimator)
    unseeded = (
        k for k, v in clone.get_params().items() if k.endswith("random_state") and v is None
    )
    return clone.set_params(**dict.fromkeys(unseeded, 0))


def by_action(action: NDArray[Any], n_actions: int) -> list[Places]:
    """For each action, where it occurs."""
    order = np.argsort(action.astype(np.min_scalar_type(n_actions)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(action, minlength=n_actions))[:-1])


def _wrapped_rows(array: NDArray[Any], places: Places, again: int) -> NDArray[Any]:
    """The rows at `places` and then the first `again` of them once more, read-only."""
    rows = np.empty((len(places) + again, *array.shape[1:]), array.dtype)
    array.take(places, axis=0, out=rows[: len(places)], mode="clip")  # "raise" writes them twice.
    rows[len(places) :] = rows[:again]
    rows.flags.writeable = False
    return rows


def shrunken_means(action: NDArray[Any], residual: Floats, n_actions: int) -> Floats:
    """Each action's mean, drawn to 0 by as much of the means' spread as noise explains."""
    count, total = (np.bincount(action, values, n_actions) for values in (None, residual))
    mean = total / np.maximum(count, 1)
    shown = int(np.count_nonzero(count))
    noise = np.sum((residual - mean[action]) ** 2) / max(len(action) - shown, 1)
    signal = (total @ mean - noise * shown) / len(action)
    return np.asarray(total / (count + noise / signal + 1e-300) if signal > 0 else 0 * mean)
