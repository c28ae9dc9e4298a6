"""The bias of a doubly robust estimate whose two learned models miss the same pattern.

It is the mean product of their errors. Among rows that share a value of a feature, or a cell of two
features, one fold's weights show the first error and the other folds' residuals the second, each
with noise of its own. That is a second-order influence function (Robins and others, 2008).
"""

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mcext._base.types import Floats, Places
from mcext.rl.logs.episodes import Episodes
from mcext.rl.logs.features import Feature
from mcext.rl.models import labels
from mcext.rl.off_policy.folds import FOLDS, folds
from mcext.rl.off_policy.learned import design
from mcext.stats import reliability
from mcext.stats.reliability import Note

MOST_ROWS, MOST_PAIRED = 100_000, 24
# A number is cut into this many bins, alone and in a pair, unless its values recur so often.
ALONE, IN_PAIR, RECURRING = 32, 8, 1.5
FALSE_ALARMS = 0.01
# Cells show only a part of a pattern, so an interval allows for this many times what they show.
ALLOWANCE = 2.0
# From a bias of this many standard errors, too much rests on that guess.
DOUBTED = 2.0


class SharedError(NamedTuple):
    """How far the estimate is too high, and the features that show it."""

    bias: float = 0.0
    names: tuple[Hashable, ...] = ()

    def notes(self, stderr: float) -> Iterator[Note]:
        if self.names and reliability.matters(self.bias, stderr):
            yield Note(
                f"the models of the propensities and of the rewards both miss a pattern in "
                f"{' with '.join(map(labels.quote, self.names))}, which moves the value by about "
                f"{self.bias:+.2g}. The interval is widened. Add a feature that states the "
                "pattern, or give other models",
                abs(self.bias) > DOUBTED * stderr,
            )


def shared_error(log: Episodes, weight: Floats, residual: Floats, gamma: float) -> SharedError:
    """The largest that chance does not explain. Both arrays have a step's own value."""
    steps = np.arange(log.steps)
    if log.steps > MOST_ROWS:
        steps = np.unique(np.random.default_rng(0).integers(log.steps, size=MOST_ROWS))
    episode = np.searchsorted(log.offsets, steps, "right") - 1
    weight, residual, fold = weight[steps], residual[steps], folds(log)[episode]
    if not weight.any():
        return SharedError()
    group = np.unique(episode if log.group is None else log.group[episode], return_inverse=True)[1]
    errors = weight * (residual - weight @ residual / weight.sum())
    excess = (weight / weight.mean() - 1) * gamma ** (steps - log.offsets[episode])
    excess *= log.steps / len(steps) / len(log)

    def measured(cell: Places) -> tuple[float, float]:
        """The bias that these cells show, and that over its standard error."""
        place, size = cell * FOLDS + fold, (int(cell.max()) + 1) * FOLDS
        sums = np.reshape(
            [np.bincount(place, each, size) for each in (errors, weight)], (2, -1, FOLDS)
        )
        error, total = sums.sum(axis=2, keepdims=True) - sums
        terms = np.bincount(group, excess * (error / (total + 1)).ravel()[place])
        return float(terms.sum()), abs(terms.sum()) / (float(terms @ terms) ** 0.5 or 1.0)

    context = {name: f._replace(values=f.values[steps]) for name, f in design.context(log).items()}
    found: dict[tuple[Hashable, ...], tuple[float, float]] = {
        (name,): measured(_cells(feature, ALONE, int(len(steps) / RECURRING)))
        for name, feature in context.items()
    }
    paired = sorted(context, key=lambda name: -found[(name,)][1])[:MOST_PAIRED]
    coarse = {
        name: _cells(context[name], IN_PAIR, ALONE * (context[name].categories is not None))
        for name in paired
    }
    for first, second in combinations([name for name in context if name in coarse], 2):
        found[first, second] = measured(coarse[first] * (coarse[second].max() + 1) + coarse[second])
    needed = -ndtri(FALSE_ALARMS / 2 / len(found))
    shown = [SharedError(bias, names) for names, (bias, score) in found.items() if score > needed]
    return max(
        shown, key=lambda each: abs(each.bias) / len(each.names) ** 0.25, default=SharedError()
    )


def _cells(feature: Feature, bins: int, most_values: int) -> Places:
    """Numbers its values if they are few, and else its quantiles. Gaps have a cell of their own."""
    values, place, counts = np.unique(feature.values, return_inverse=True, return_counts=True)
    if len(values) <= max(most_values, bins):
        return place
    return np.where(np.isnan(values), bins, (counts.cumsum() - counts) * bins // len(place))[place]
