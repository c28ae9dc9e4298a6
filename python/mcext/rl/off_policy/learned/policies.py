"""A policy over features, as its choices at each step of a log."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcext._base import checks
from mcext._base.types import Floats, Indices, Places
from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.episodes import Episodes
from mcext.rl.logs.features import Feature
from mcext.rl.models import labels
from mcext.rl.models.policies import SUM_TOLERANCE
from mcext.rl.off_policy.learned import design
from mcext.rl.off_policy.learned.model_inputs import model_inputs

if TYPE_CHECKING:
    from pandas import DataFrame


# Tables of steps by actions: the most cells that are kept, and those of a block of a larger one.
KEPT_CELLS, BLOCK_CELLS = 2**25, 2**22
# A kept table is read in blocks of at most this many rows, which stay in the cache.
CACHED_ROWS = 2**16


class Classifier(Protocol):
    """A fitted model. Its `predict_proba` and `classes_` are used if it has them."""

    def predict(self, features: Any, /) -> ArrayLike: ...


# A function gives each row's action, or probabilities: a matrix, or columns named by action.
FeaturePolicy: TypeAlias = "Classifier | Callable[[DataFrame], ArrayLike | Mapping[Any, ArrayLike]]"


class _Shares(NamedTuple):
    """Probabilities, with a column for each of `actions`."""

    actions: Sequence[Hashable]
    table: Floats


def is_over_features(policy: object, log: Episodes) -> bool:
    return _is_model(policy) or (bool(log.feature_names) and callable(policy))


def _is_model(policy: object) -> bool:
    return hasattr(policy, "predict") or hasattr(policy, "predict_proba")


def _owner(policy: Any) -> Any:
    """The fitted model whose `predict` or `predict_proba` this is, or else the policy itself."""
    owner = getattr(policy, "__self__", None)
    predicts = getattr(policy, "__name__", "") in ("predict", "predict_proba")
    return owner if predicts and hasattr(owner, "n_features_in_") else policy


def in_blocks(steps: Places, width: int) -> list[Places]:
    """`steps` in parts, so that a table of a part by `width` actions is small."""
    size = max(BLOCK_CELLS // width, 1)
    return [steps[start : start + size] for start in range(0, len(steps), size)]


class FeatureTarget:
    """A classifier, a function of the features' frame, or `(steps, A)` probabilities.

    Attributes:
        of_steps: Its probability of each logged action.
        unseen: At each step, its probability of actions that the log never shows; None if all 0.
        strangers: Actions that it takes and that the log has no label for.
        chosen: If it gives one action a step: their places in the log's actions, or -1.
    """

    def __init__(self, log: Episodes, policy: "FeaturePolicy | Floats", name: str = "policy"):
        self._log, self._name = log, name
        self._shown = np.bincount(log.action, minlength=log.n_actions) > 0
        self.strangers: list[Hashable] = []
        self.chosen: Indices | None = None
        self._kept: Floats | None = None
        self._ask = self._asking(policy)
        is_function = not (isinstance(policy, np.ndarray) or _is_model(policy))
        unseen = None
        if log.steps * log.n_actions > KEPT_CELLS:
            # A function may look at other rows, as for a median, or use an array of all rows.
            with suppress(Exception) if is_function else nullcontext():
                unseen = self._in_parts(is_function)
        if unseen is None:
            unseen = self._at_once()
        unseen[unseen < SUM_TOLERANCE] = 0
        self.unseen: Floats | None = unseen if unseen.any() else None
        if self.strangers and (unseen > 1 - SUM_TOLERANCE).all():
            raise self._mismatch("actions", self.strangers)

    def _at_once(self) -> Floats:
        """Sets `of_steps`, and gives `unseen`."""
        answer = self._ask(None)
        if isinstance(answer, _Shares):
            self._kept = self._table(answer, steps := np.arange(self._log.steps))
            return self._read_blocks(self.blocks(steps))
        self.chosen = self._places(answer)
        self.of_steps = (self.chosen == self._log.action).astype(np.float64)
        return np.asarray(1.0 - np.append(self._shown, False)[self.chosen])

    def _in_parts(self, is_function: bool) -> Floats | None:
        """The same with no table of all steps. None if it needs none, or needs all rows at once."""
        log = self._log
        first = in_blocks(np.arange(log.steps), log.n_actions)[0]
        if not isinstance(self._ask(first), _Shares):
            return None
        if not is_function:
            return self._read_blocks(self.blocks(np.arange(log.steps)))
        rng, sums = np.random.default_rng(0), np.empty(log.steps)
        mix = rng.random(log.n_actions)

        def summed() -> Iterator[tuple[Places, Floats]]:
            for block, table in self.blocks(np.arange(log.steps)):
                sums[block] = table @ mix
                yield block, table

        unseen = self._read_blocks(summed())
        for size in len(first), 256, 16, 2:  # Each row must get the same answer in other company.
            mixed = rng.choice(log.steps, min(size, len(first)), replace=False)
            if not np.allclose(self._table(self._ask(mixed), mixed) @ mix, sums[mixed], 0, 1e-6):
                return None
        return unseen

    def _read_blocks(self, blocks: Iterable[tuple[Places, Floats]]) -> Floats:
        log = self._log
        self.of_steps, unseen = np.empty(log.steps), np.empty(log.steps)
        for block, table in blocks:
            part = slice(block[0], block[-1] + 1)
            self.of_steps[part] = table[np.arange(len(block)), log.action[part]]
            unseen[part] = 1 - table @ self._shown.astype(np.float64)
        return unseen

    def blocks(self, steps: Places) -> Iterator[tuple[Places, Floats]]:
        """Parts of `steps`, each with the probabilities of the log's actions. Not if `chosen`."""
        least = 1 if self._kept is None else BLOCK_CELLS // CACHED_ROWS
        for block in in_blocks(steps, max(self._log.n_actions, least)):
            if self._kept is None:
                yield block, self._table(self._ask(block), block)
            elif block[-1] - block[0] == len(block) - 1 and (np.diff(block) == 1).all():
                yield block, self._kept[block[0] : block[-1] + 1]
            else:
                yield block, self._kept.take(block, axis=0)

    def _asking(self, policy: Any) -> Callable[[Places | None], Any]:
        """A function from some steps, or None for all, to `_Shares` or a column of actions."""
        if isinstance(policy, np.ndarray):
            if len(policy) != self._log.steps:
                rows = f"{len(policy):,} rows, but the log has {self._log.steps:,}"
                raise ValueError(f"{self._name} has {rows}")
            return lambda steps: self._by_position(policy if steps is None else policy[steps])
        if (frame := self._log.features) is None:
            raise ValueError(
                f"{self._name} is a model, but the log has no features: name them with features="
            )
        call, inputs, model = policy, frame, _owner(policy)
        classes = getattr(model, "classes_", None)
        if _is_model(model):
            inputs = model_inputs(model, self._log, self._name)
            if model is policy:
                call = getattr(policy, "predict_proba", None) or policy.predict
            if classes is not None:
                self._check_classes(classes := list(classes))
        elif self._log.n_states > 1:
            inputs = _with_state(self._log)
            call = partial(_with_or_without_state, policy)

        def ask(steps: Places | None) -> Any:
            rows = inputs
            if steps is not None:
                # An array's `take` would first copy all of it, if it is stored by column.
                rows = inputs.take(steps) if hasattr(inputs, "iloc") else inputs[steps]
            order = getattr(rows, "index", None)
            try:
                answer = call(rows) if order is None else _with_categories_or_text(call, rows)
            except Exception as error:
                if not _is_model(model):
                    error.add_note(f"{self._name} is given a data frame of features, of many rows")
                raise
            return self._understood(_in_row_order(answer, order), len(rows), classes)

        return ask

    def _understood(self, answer: Any, rows: int, classes: list[Any] | None) -> Any:
        if isinstance(answer, Mapping):
            shares = [checks.float_array(self._name, p, finite=False) for p in answer.values()]
            if not shares or any(p.shape not in ((), (rows,)) for p in shares):
                raise ValueError(
                    f"{self._name} must map each action to 1 or {rows:,} probabilities"
                )
            return _Shares(list(answer), np.transpose([np.broadcast_to(p, rows) for p in shares]))
        is_one_action = np.isscalar(answer) or (isinstance(answer, tuple) and len(answer) != rows)
        if is_one_action:
            return labels.Coded([answer], np.zeros(rows, np.int32))
        if not hasattr(answer, "__len__") or len(answer) != rows:
            found = f"{len(answer):,} rows" if hasattr(answer, "__len__") else repr(answer)
            raise ValueError(f"{self._name} gave {found} for a frame of {rows:,} rows of features")
        if hasattr(answer, "columns") and list(answer.columns) != list(range(answer.shape[1])):
            return _Shares(list(answer.columns), checks.float_array(self._name, answer))
        if isinstance(answer, list) and isinstance(answer[0], list | np.ndarray):
            answer = np.array(answer)
        if len(shape := getattr(answer, "shape", [])) != 2 or shape[-1] == 1 != len(classes or ()):
            return answer
        table = checks.float_array(self._name, answer, finite=False)
        return self._by_position(table) if classes is None else _Shares(classes, table)

    def _by_position(self, table: Floats) -> _Shares:
        actions, width = self._log.actions, table.shape[1]
        if width < len(actions) or (width > len(actions) and isinstance(actions, tuple)):
            raise ValueError(
                f"{self._name} gives {width:,} probabilities a row, but the log has "
                f"{len(actions):,} actions: {labels.listing(actions)}. To say which is which, "
                "give a data frame with a column named for each action"
            )
        return _Shares(actions if isinstance(actions, tuple) else range(width), table)

    def _table(self, shares: _Shares, steps: Places) -> Floats:
        actions, table = shares
        sums = table @ np.ones(table.shape[1])
        if not (table.min() >= 0 and np.abs(sums - 1).max() <= SUM_TOLERANCE):
            row = int(np.argmin((np.abs(sums - 1) <= SUM_TOLERANCE) & (table >= 0).all(axis=1)))
            fault = f"sums to {sums[row]:.7g}, not 1"
            fault = f"has a probability of {table[row].min()}" if table[row].min() < 0 else fault
            raise ValueError(f"{self._name} row {steps[row]} {fault}")
        places = labels.match(self._log.actions, actions)
        if np.array_equal(places, np.arange(self._log.n_actions)):
            return table
        self._note_strangers(compress(actions, (places < 0) & table.any(axis=0)))
        matched = np.zeros((len(table), self._log.n_actions))
        matched[:, places[places >= 0]] = table[:, places >= 0]
        return matched

    def _places(self, column: Any) -> Indices:
        values, codes = labels.factorize(self._name, column)
        places = labels.match(self._log.actions, values)
        for stranger in np.flatnonzero(places < 0).tolist():
            value = values[stranger]
            if labels.is_missing(value) or (isinstance(value, float) and not value.is_integer()):
                raise ValueError(
                    f"{self._name} gives {value} for row {np.argmax(codes == stranger)}, which is "
                    f"not one of the log's actions: {labels.listing(self._log.actions)}"
                )
        self._note_strangers(compress(values, places < 0))
        return places[codes]

    def _note_strangers(self, actions: Iterable[Any]) -> None:
        self.strangers = list(dict.fromkeys([*self.strangers, *map(labels.plain, actions)]))

    def _check_classes(self, classes: list[Any]) -> None:
        """Indices with no row are in doubt only if the model lacks others, as if off by one."""
        places = labels.match(self._log.actions, classes)
        strange = places < 0
        if np.count_nonzero(self._shown[places[~strange]]) < np.count_nonzero(self._shown):
            strange |= ~self._shown[places]
        if strange.any():
            raise self._mismatch("classes", [classes[i] for i in np.flatnonzero(strange)])

    def _mismatch(self, kind: str, strangers: Sequence[Any]) -> ValueError:
        shown = [self._log.actions[place] for place in np.flatnonzero(self._shown)]
        return ValueError(
            f"{self._name} has {kind} that the log does not: "
            f"{labels.listing(strangers)}. The log shows {labels.listing(shown)}"
        )


def _with_state(log: Episodes) -> "DataFrame":
    """The features, and after them the state, as numbers if states are indices."""
    state = Feature(log.state, log.states if isinstance(log.states, tuple) else None)
    return feature_columns.to_frame(design.with_columns(log._features, {"state": state}))


def _with_categories_or_text(policy: Callable[["DataFrame"], Any], rows: "DataFrame") -> Any:
    """Boosters need categoricals, which are also faster, but `fillna` and `<` refuse them."""
    if any(kind.name == "category" for kind in rows.dtypes):
        with suppress(Exception):
            return policy(rows.copy(deep=False))
    return policy(design.as_text(rows))


def _with_or_without_state(policy: Callable[["DataFrame"], Any], rows: "DataFrame") -> Any:
    """A function that hands its frame on to a model of the features may refuse one more column."""
    try:
        return policy(rows.copy(deep=False))
    except Exception:
        with suppress(Exception):
            return policy(rows.iloc[:, :-1])
        raise


def _in_row_order(answer: Any, order: Any) -> Any:
    """Sorting, grouping and joining move a frame's rows, but their index says where they were."""
    if isinstance(answer, Mapping):
        return {action: _in_row_order(shares, order) for action, shares in answer.items()}
    if order is None or not hasattr(answer, "iloc") or len(answer) != len(order):
        return answer
    index = answer.index.get_level_values(-1)  # Grouping puts its keys in front.
    is_moved = not index.equals(order) and index.is_unique and index.isin(order).all()
    return answer.iloc[index.get_indexer(order)] if is_moved else answer
