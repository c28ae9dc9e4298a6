"""Ways to predict a row's residual from the rows of other episodes that are like it."""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np

from mcext._base.types import Floats, Places
from mcext.rl.logs.features import Feature, Features
from mcext.rl.models import labels
from mcext.rl.off_policy.folds import GOLDEN_RATIO, dealt
from mcext.rl.off_policy.learned.default_values import whitening_of

# Episodes are dealt into parts, and each is predicted from the others.
PARTS = 10
# A number alone is cut ever finer, down to the hours in a year of timestamps.
BINS = 32, 256, 2048, 16_384
# For cells of two and of three: the most features to choose from, and a number's bins.
JOINT = {2: (24, 8), 3: (10, 4)}
# Cells may be this many in any log, and more if each has this many rows.
FEW_CELLS, CELL_ROWS = 125, 16

# From weights times residuals to predicted residuals, and the share that shrinking leaves of those.
Smoother: TypeAlias = Callable[[Floats], tuple[Floats, float]]
Family: TypeAlias = list[tuple[str, Smoother]]


class Smoothers:
    """Weighted ones. They ignore the folds, which would hide a pattern that lies in the groups."""

    def __init__(self, weight: Floats, episode: Places) -> None:
        self._weight, self._part = weight, (dealt(episode, GOLDEN_RATIO) * PARTS).astype(np.intp)

    def families(
        self, features: Features, group: Places | None, strength: Callable[[Smoother], float]
    ) -> Iterator[Family]:
        """Each with words for where it looks. The features of most `strength` are combined."""
        ranks = {name: _Ranks(feature) for name, feature in features.items()}
        alone: Family = [
            (labels.quote(name), partial(self._means, cell))
            for name, ranked in ranks.items()
            for cell in ranked.ever_finer()
        ]
        yield alone + ([] if group is None else [("the groups", partial(self._means, group))])
        order = sorted(ranks, key=lambda n: -strength(partial(self._means, ranks[n].cut(BINS[0]))))
        for count, (most, bins) in JOINT.items():
            cut = {name: ranked.cut(bins) for name, ranked in ranks.items() if name in order[:most]}
            yield list(self._joint(cut, count))
        numbers = [ranks[name].scores() for name in order[: JOINT[2][0]] if ranks[name].is_number]
        if len(numbers) > 2:
            yield [("several features", partial(self._quadratic, _whitened(np.transpose(numbers))))]

    def _joint(self, cut: dict[Hashable, Places], count: int) -> Iterator[tuple[str, Smoother]]:
        def means(names: tuple[Hashable, ...], errors: Floats) -> tuple[Floats, float]:
            cell = np.ravel_multi_index([cut[n] for n in names], [sizes[n] for n in names])
            return self._means(cell, errors)

        sizes = {name: int(cell.max()) + 1 for name, cell in cut.items()}
        most = max(FEW_CELLS, len(self._part) / CELL_ROWS)
        for names in combinations(cut, count):
            if math.prod(sizes[name] for name in names) <= most:
                yield " with ".join(map(labels.quote, names)), partial(means, names)

    def _means(self, cell: Places, errors: Floats) -> tuple[Floats, float]:
        place, size = cell * PARTS + self._part, (int(cell.max()) + 1) * PARTS
        sums = [np.bincount(place, each, size) for each in (errors, self._weight)]
        by_part = np.reshape(sums, (2, -1, PARTS))
        error, total = (by_part.sum(axis=2, keepdims=True) - by_part).reshape(2, -1)
        return (error / (total + 1))[place], float((total / (total + 1))[place].mean())

    def _quadratic(self, scores: Floats, errors: Floats) -> tuple[Floats, float]:
        """The projection on all squares and products of independent standard normal `scores`."""
        predicted = np.zeros(len(scores))
        parts = [self._part == part for part in range(PARTS)]
        unit = np.eye(scores.shape[1])
        sums = [(scores[o].T * errors[o]) @ scores[o] - errors[o].sum() * unit for o in parts]
        for own, form in zip(parts, np.sum(sums, axis=0) - sums, strict=True):
            values = np.einsum("ij,ij->i", scores[own] @ form, scores[own]) - np.trace(form)
            predicted[own] = values / 2 / (self._weight[~own].sum() + 1)
        return predicted, 1.0


class _Ranks:
    """A feature's values in order. Gaps come last."""

    def __init__(self, feature: Feature) -> None:
        self.is_number = feature.categories is None
        values, self._place, counts = np.unique(
            feature.values, return_inverse=True, return_counts=True
        )
        self._gaps, self._quantile = np.isnan(values), (counts.cumsum() - counts / 2) / counts.sum()

    def cut(self, bins: int) -> Places:
        """Numbers its quantiles, or its values if those are few or categories."""
        if not self.is_number or len(self._gaps) <= bins:
            return self._place
        return np.where(self._gaps, bins, self._quantile * bins).astype(np.intp)[self._place]

    def ever_finer(self) -> Iterator[Places]:
        rows, values = len(self._place), len(self._gaps)
        yield from (self.cut(n) for n in BINS if self.is_number and n < min(values, rows / 2))
        if values < rows:
            yield self._place

    def scores(self) -> Floats:
        from scipy.special import ndtri

        return np.asarray(ndtri(self._quantile)[self._place])


def _whitened(matrix: Floats) -> Floats:
    matrix = matrix - matrix.mean(axis=0)
    return np.asarray(matrix @ whitening_of(matrix.T @ matrix / len(matrix), 1e-3))
