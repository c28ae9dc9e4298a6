"""A log's features as a fitted model knows them: its columns, in its order and its spelling."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.episodes import Episodes
from mcext.rl.models import labels
from mcext.rl.off_policy.learned import design


def model_inputs(model: object, log: Episodes, name: str) -> Any:
    """The last column may be the log's state."""
    wanted = getattr(model, "feature_names_in_", None)
    count = getattr(model, "n_features_in_", None) if wanted is None else len(wanted)
    takes_state = wanted is not None or count == len(log.feature_names) + 1
    features = design.context(log, timed=False) if takes_state else log._features
    frame = feature_columns.to_frame(features)
    present, encoded = list(frame.columns), list(_encoded(model))
    _restore_gaps(frame, log._features, encoded)
    for column, known in dict(reversed(encoded)).items():  # Its first encoder reads a column.
        if column in present:
            frame[column] = _respelled(frame[column], known)
    if wanted is not None and present != list(range(len(present))):
        if lacking := [column for column in wanted if column not in frame]:
            raise ValueError(
                f"{name} was fitted to columns that are not among the features: "
                f"{labels.listing(lacking)}. They are {labels.listing(present)}"
            )
        return frame[list(wanted)]
    if count not in (None, len(present)):
        raise ValueError(
            f"{name} was fitted to {count:,} columns, but there are {len(present):,} features: "
            f"{labels.listing(present)}"
        )
    if wanted is not None:
        return frame.set_axis(list(wanted), axis=1)
    if count is None:
        return frame
    matrix = feature_columns.as_matrix(features)
    return frame.to_numpy() if matrix is None else matrix


def _encoded(part: object, columns: Sequence[Hashable] = ()) -> Iterator[tuple[Hashable, Any]]:
    """The categories that a scikit-learn model's encoders know, each with its column or None."""
    if isinstance(part, list | tuple):
        for inner in part:
            yield from _encoded(inner, columns)
    elif hasattr(part, "get_params") or hasattr(part, "estimator"):  # As a calibrated one has.
        columns = getattr(part, "feature_names_in_", columns)  # After an imputer, it has none.
        known = getattr(part, "categories_", ())
        yield from zip(
            columns if len(columns) == len(known) else [None] * len(known), known, strict=True
        )
        yield from _encoded(list(vars(part).values()), columns)


def _restore_gaps(
    frame: Any, features: feature_columns.Features, encoded: list[tuple[Hashable, Any]]
) -> None:
    for column, (values, categories) in features.items():
        own = {False, True} if values.dtype == bool else set(categories or ())
        # Its own encoders; or those, behind an imputer, that share its values; or any.
        lists = (
            [known for name, known in encoded if name == column]
            or [known for name, known in encoded if name is None and not own.isdisjoint(known)]
            or [known for _, known in encoded]
        )
        known = [c for each in lists for c in each]
        # An encoder tells None from NaN.
        wants_none = {c is None for c in known if labels.is_missing(c)} == {True}
        words = set(filter(feature_columns.is_gap_word, categories or ()))
        # A model that does not know "NA" was fitted to a frame in which that was a gap.
        if words and known:
            frame[column] = frame[column].cat.remove_categories(list(words - set(known)))
        if wants_none and categories is not None:
            frame[column] = frame[column].astype(object).where(frame[column].notna(), None)
        if values.dtype == bool and any(isinstance(c, bool) for c in known):
            frame[column] = frame[column].astype(object)  # It was fitted to some with gaps.


def _respelled(column: Any, known: Sequence[Any]) -> Any:
    """One reader takes codes such as 01234 as text, and another as numbers."""
    known = [c for c in map(labels.plain, known) if not labels.is_missing(c)]
    codes, distinct = column.factorize()
    values = list(map(labels.plain, distinct))
    if not known or not values or isinstance(known[0], str) == isinstance(values[0], str):
        return column
    places = feature_columns.match_codes(tuple(known), values)
    if (places < 0).all():
        return column
    is_text = isinstance(known[0], str)
    others = map(str if is_text else feature_columns.number_in, values)
    spelled = [known[p] if p >= 0 else other for p, other in zip(places, others, strict=True)]
    return np.array([*spelled, np.nan], object if is_text else float)[codes]
