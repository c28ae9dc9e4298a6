"""The policy over features that `improve` finds."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext._base.pickling import Versioned, public
from mcext._base.types import Floats, Places
from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.features import FeatureTable
from mcext.rl.models import labels
from mcext.rl.models.labels import Labels
from mcext.rl.off_policy.gaps import barred
from mcext.rl.off_policy.learned import action_values, default_values, levels
from mcext.rl.off_policy.learned.action_values import ActionValues
from mcext.rl.off_policy.learned.design import Design
from mcext.rl.off_policy.learned.policies import in_blocks
from mcext.rl.off_policy.learned.propensities import LoggingModel


class TiltedPolicy:
    """The logging policy times exp(Q / temperature), over the actions that it takes enough.

    A temperature of infinity leaves that policy as it is, and one of 0 takes the best action.

    Args:
        bars: Where the logging policy never takes some action, though its model may.
        max_change: The share of each logged probability that may move.

    Attributes:
        floors: An action keeps its logged probability wherever that is below its floor.
    """

    values: ActionValues
    floors: Floats

    def __init__(self, logging: LoggingModel, bars: barred.Bars, max_change: float) -> None:
        self.logging, self.temperature = logging, np.inf
        self._bars, self._max_change = bars, max_change

    def logged(self, inputs: Sequence[Any], steps: Places) -> Floats:
        """The logging policy. `inputs` are those of its model, of Q's, and of the bars."""
        table, frequencies = self.logging.table(inputs[0], steps), self.logging.frequencies
        if self._bars:
            is_barred = barred.table(self._bars, inputs[2][steps])
            offered = ~is_barred | is_barred[:, frequencies > 0].all(axis=1, keepdims=True)
            table = (table + 1e-12 * frequencies) * offered
            table /= table.sum(axis=1, keepdims=True)
        return table

    def tables(self, inputs: Sequence[Any], steps: Places) -> tuple[Floats, Floats]:
        """The logging policy and Q."""
        return self.logged(inputs, steps), self.values.table(inputs[1], steps)

    def tilted(self, logged: Floats, q: Floats, temperature: float | None = None) -> Floats:
        temperature = self.temperature if temperature is None else temperature
        if temperature == np.inf:
            return logged
        free = self._max_change * logged * (logged >= self.floors)
        top = np.where(free > 0, q, q.min()).max(axis=1, keepdims=True)
        weights = free * (np.exp(np.minimum(q - top, 0) / temperature) if temperature else q >= top)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return np.asarray(logged - free + weights * free.sum(axis=1, keepdims=True))


@public()
class LearnedPolicy(Versioned):
    """A policy over features, with the interface of a scikit-learn classifier.

    Features are found by name in a frame, which may have other columns too, or by position in
    an array. A category that the log never showed counts as none of those that it did.

    Attributes:
        classes_: The actions, in the order of `predict_proba`'s columns.
        n_features_in_, feature_names_in_: The features that it reads; the second if named.
    """

    def __init__(self, actions: Labels, designs: list[Design], members: list[TiltedPolicy]) -> None:
        self._designs, self._members, self._names = designs, members, designs[0].names
        self._shown = np.flatnonzero(sum(member.logging.frequencies for member in members))
        self.classes_ = np.asarray(labels.decode(actions, self._shown))
        self.n_features_in_ = len(self._names)
        if all(isinstance(name, str) for name in self._names):
            self.feature_names_in_ = np.array(self._names, object)

    def predict_proba(self, features: FeatureTable) -> Floats:
        """For each row, the probability of each of `classes_`."""
        return np.concatenate([np.empty((0, len(self.classes_))), *self._blocks(features)])

    def predict(self, features: FeatureTable) -> NDArray[Any]:
        """For each row, the most probable action."""
        best = (table.argmax(axis=1) for table in self._blocks(features))
        return np.asarray(self.classes_[np.concatenate([np.empty(0, np.intp), *best])])

    def __repr__(self) -> str:
        return f"LearnedPolicy({self.n_features_in_:,} features, {len(self.classes_):,} actions)"

    def _blocks(self, table: FeatureTable) -> Any:
        features = feature_columns.from_columns(self._own_columns(table))
        if len(lengths := {len(feature.values) for feature in features.values()}) > 1:
            raise ValueError(f"the features differ in length: {min(lengths)} to {max(lengths)}")
        inputs = inputs_of(self._designs, features)
        for steps in in_blocks(np.arange(lengths.pop()), int(self._shown[-1]) + 1):
            tables = (member.tilted(*member.tables(inputs, steps)) for member in self._members)
            yield sum(table[:, self._shown] for table in tables) / len(self._members)

    def _own_columns(self, table: FeatureTable) -> list[tuple[Hashable, Any]]:
        given = feature_columns.named_columns(table)
        names = [name for name, _ in given]
        if list(range(len(names))) in (names, self._names) and len(names) == len(self._names):
            return [(name, column) for name, (_, column) in zip(self._names, given, strict=True)]
        if lacking := [name for name in self._names if name not in names]:
            raise ValueError(
                f"the policy needs features that are not there: {labels.listing(lacking)}. "
                f"It was given {labels.listing(names)}"
            )
        return [(name, given[names.index(name)][1]) for name in self._names]

    def _parts(self) -> dict[str, Any]:
        return {name: _taken_apart(part) for name, part in vars(self).items()}

    def _restore(self, parts: dict[str, Any]) -> None:
        vars(self).update({name: _put_together(part) for name, part in parts.items()})


def inputs_of(designs: list[Design], features: feature_columns.Features) -> list[Any]:
    """For each model. Where they take the same, it is made once."""
    made = {design: design.inputs(features) for design in set(designs)}
    return [made[design] for design in designs]


# A pickle knows the policy's private parts by these names, wherever their classes may move.
_PRIVATE: dict[str, type] = {
    "tilted": TiltedPolicy,
    "design": Design,
    "logging": LoggingModel,
    "default": default_values.DefaultValues,
    "basis": default_values.Basis,
    "levels": levels.Levels,
    "separate": action_values.SeparateValues,
    "joint": action_values.JointValues,
    "regression": action_values.Regression,
}


def _taken_apart(part: Any) -> Any:
    if isinstance(part, list):
        return list(map(_taken_apart, part))
    for name, kind in _PRIVATE.items():
        if type(part) is kind:
            return {"part": name, "fields": {k: _taken_apart(v) for k, v in vars(part).items()}}
    return part


def _put_together(part: Any) -> Any:
    if isinstance(part, list):
        return list(map(_put_together, part))
    if isinstance(part, dict) and part.keys() == {"part", "fields"}:
        made: Any = object.__new__(_PRIVATE[part["part"]])
        vars(made).update({name: _put_together(field) for name, field in part["fields"].items()})
        return made
    return part
