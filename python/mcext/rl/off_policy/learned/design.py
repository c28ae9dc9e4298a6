"""What a model is fitted to: a log's features, as a frame or as a matrix of numbers."""

import math
from collections.abc import Hashable
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcext._base import checks
from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.episodes import Episodes
from mcext.rl.logs.features import Feature, Features
from mcext.rl.models import labels

if TYPE_CHECKING:
    from pandas import DataFrame

# A category gets a column if it has this many rows, and is among this many of the commonest.
FEWEST_ROWS, MOST_CATEGORIES = 5, 256
# That limit falls, down to 16, so that one feature takes no more cells than this.
MOST_CELLS = 2**26
# Where more recur than this, the default models get them numbered, and columns for the commonest.
FEW_VALUES = 64
BLOCK_ROWS = 1024


def context(log: Episodes, *, timed: bool = True) -> Features:
    """All that the log knows before an action: its features, the state and the time."""
    extra = {}
    if log.n_states > 1 or not log.feature_names:
        extra["state"] = Feature(log.state, tuple(log.states))
    if timed and log.steps > len(log):
        extra["step"] = Feature(np.arange(log.steps) - log.offsets[:-1].repeat(log.lengths))
    return with_columns(log._features, extra)


def with_columns(features: Features, extra: dict[str, Feature]) -> Features:
    """scikit-learn wants names of one type, so after numbered columns these are numbered too."""
    joined = dict(features)
    numbered = bool(features) and not any(isinstance(name, str) for name in features)
    for name, feature in extra.items():
        key: Any = len(joined) if numbered else name
        while key in joined:
            key = key + 1 if numbered else f"{key}_"
        joined[key] = feature
    return joined


def takes_frames(estimator: Any) -> bool:
    """Whether it picks or encodes columns itself, and so must see them as they are."""
    parts = estimator.get_params()
    kinds = (type(part).__name__ for part in (estimator, *parts.values()))
    return any(kind.endswith(("ColumnTransformer", "Encoder", "Vectorizer")) for kind in kinds) or (
        any(np.ndim(v) for k, v in parts.items() if k.endswith("categorical_features"))
    )


def _wants_text(estimator: Any) -> bool:
    """Whether it picks columns by a type of text, or has a step of the user's that may edit it."""
    parts = estimator.get_params()
    steps = (v for k, v in parts.items() if k.endswith("transformers"))
    selectors = [getattr(step[-1], "__dict__", {}) for each in steps for step in each]
    named = str([each.get(key) for each in selectors for key in ("dtype_include", "dtype_exclude")])
    is_edited = any(
        hasattr(part, "func") or not type(part).__module__.startswith("sklearn.")
        for part in parts.values()
        if hasattr(part, "transform")
    )
    picks_text = any(word in named for word in ("object", "str", "'O'"))
    return "categor" not in named.lower() and (is_edited or picks_text)


def as_text(frame: "DataFrame") -> "DataFrame":
    """With its categoricals as plain columns, which can be filled, joined and ordered."""
    plain = frame.copy(deep=False)
    for name in frame.select_dtypes("category"):
        kind = frame[name].cat.categories.dtype
        plain[name] = frame[name].astype(kind if kind.kind == "O" else object)
    return plain


class _Coding(NamedTuple):
    """A column for each of `categories`, and one that numbers any `others`.

    Without categories it is the number, with `fill` for gaps that are marked.
    """

    categories: tuple[Any, ...] | None = None
    fill: float = 0.0
    marks_gaps: bool = False
    others: tuple[Any, ...] = ()

    @property
    def width(self) -> int:
        if self.categories is None:
            return 1 + self.marks_gaps
        return len(self.categories) + bool(self.others)


class Design:
    """Turns features into an estimator's inputs: a matrix with no gaps, unless it takes frames.

    Args:
        estimator: None for the default models.
        one_hot: Whether even those get a column for each of many categories.
    """

    def __init__(self, estimator: Any, features: Features, *, one_hot: bool = False) -> None:
        self.names = list(features)
        self.is_frame = estimator is not None and takes_frames(estimator)
        self._as_text = self.is_frame and _wants_text(estimator)
        coded, may_number = () if self.is_frame else features.values(), estimator is None
        self._codings: list[Any] = [tuple(_coding(f, may_number and not one_hot)) for f in coded]

    @property
    def width(self) -> int:
        """The columns of its matrix."""
        return max(sum(_Coding(*coding).width for coding in self._codings), 1)

    def inputs(self, features: Features) -> Any:
        """Either kind has `take(rows, axis=0)`."""
        if self.is_frame:
            frame = feature_columns.to_frame(features)
            return as_text(frame) if self._as_text else frame
        codings = dict(zip(self.names, starmap(_Coding, self._codings), strict=True))
        rows = len(features[self.names[0]].values)
        width = self.width
        checks.fits_in_memory("the features as a matrix", 8 * rows * width)
        columns = [c for name in self.names for c in _encoded(name, codings[name], features[name])]
        kind = np.result_type(np.float32, *{column.dtype for column in columns})
        matrix = (np.empty if columns else np.zeros)((rows, width), kind)
        # In blocks, since writing whole columns of a matrix of rows misses the cache each time.
        for start in range(0, rows if columns else 0, BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            matrix[part] = np.array([column[part] for column in columns], kind).T
        return matrix


def inputs_for(estimator: Any, features: Features) -> Any:
    matrix = feature_columns.as_matrix(features)
    if matrix is not None and (estimator is None or not takes_frames(estimator)):
        return matrix
    return Design(estimator, features).inputs(features)


def _coding(feature: Feature, may_number: bool) -> _Coding:
    values, categories = feature
    if categories is None:
        if not math.isnan(mean := float(np.mean(values))):
            return _Coding(None, mean)
        present = values[~np.isnan(values)]
        return _Coding(None, float(np.mean(present)) if len(present) else 0.0, True)
    counts = np.bincount(values[values >= 0], minlength=len(categories))
    most = min(max(MOST_CELLS // len(values), 16), MOST_CATEGORIES)
    common = np.sort(np.argsort(-counts, kind="stable")[:most])
    is_numbered = may_number and np.count_nonzero(counts > 1) > FEW_VALUES
    common = common[counts[common] >= max(FEWEST_ROWS, is_numbered * len(values) / FEW_VALUES)]
    rest = np.setdiff1d(np.flatnonzero(is_numbered & (counts > 1)), common)
    kept, others = (tuple(categories[place] for place in part) for part in (common, rest))
    return _Coding(kept, marks_gaps=bool((values < 0).any()), others=others)


def _encoded(name: Hashable, coding: _Coding, feature: Feature) -> list[NDArray[Any]]:
    values, categories = feature
    if coding.categories is None:
        if feature_columns.are_truths(categories):
            values = np.where(values < 0, np.nan, values)
        elif categories is not None:  # One reader takes 01234 as text, and another as a number.
            numbers = np.array([*map(feature_columns.number_in, categories), np.nan])
            if not np.isfinite(numbers[:-1]).all():
                raise TypeError(
                    f"{feature_columns.role_of(name)} holds {labels.listing(categories)}, "
                    "but held numbers in the log"
                )
            values = numbers[values]
        gaps = np.isnan(values)
        return [np.where(gaps, coding.fill, values) if gaps.any() else values, gaps][: coding.width]
    if categories is None:
        categories, values = labels.factorize(str(name), values)  # type: ignore[assignment]
    # A frame that pandas read has gaps where the log had such a category.
    known, own = coding.categories + coding.others, len(coding.categories)
    words = (place for place, word in enumerate(known) if feature_columns.is_gap_word(word))
    gap = -1 if coding.marks_gaps else next(words, -1)
    column = np.append(feature_columns.match_codes(known, categories or ()), gap)[values]
    numbered = [(column + 1).astype(np.float32)] if coding.others else []
    return [column == place for place in range(own)] + numbered
