"""The bias of a doubly robust estimate whose two learned models miss the same pattern.

It is the mean product of their errors. Among rows that are alike in some way, a row's weight shows
the first error and other episodes' residuals the second, each with noise of its own. That is a
second-order influence function (Robins and others, 2008).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcext._base.types import Floats
from mcext.rl.logs import features as feature_columns
from mcext.rl.logs.episodes import Episodes
from mcext.rl.off_policy.estimating.smoothers import Family, Smoother, Smoothers
from mcext.rl.off_policy.learned import design
from mcext.stats import reliability
from mcext.stats.intervals import normal_quantile
from mcext.stats.reliability import Note

MOST_ROWS, MOST_PATTERNS = 100_000, 8
# A simpler pattern is preferred if it shows this share of the largest bias.
NEARLY = 0.8
# For each family of patterns.
FALSE_ALARMS = 0.01
# A cell's mean is shrunken. The bias is scaled back up as if at least this share of it were left.
LEAST_SEEN = 0.2
# Cells show only a part of a pattern, so an interval allows for some times what they show.
ALLOWANCES = 2.0, 5.0
# From a bias of this many standard errors, and this share of the gain, too much rests on that.
DOUBTED, OF_GAIN = 2.0, 0.1


class SharedError(NamedTuple):
    """How far the estimate is too high, and where that shows most."""

    bias: float = 0.0
    where: str = ""

    def allowance(self, stderr: float) -> float:
        return self.bias * float(np.clip(abs(self.bias) / (stderr or 1), *ALLOWANCES))

    def notes(self, stderr: float, gain: float) -> Iterator[Note]:
        if self.where and reliability.matters(self.bias, stderr):
            yield Note(
                f"the models of the propensities and of the rewards both miss a pattern in "
                f"{self.where}, which moves the value by about {self.bias:+.2g}. The interval is "
                "widened. Add features that explain the pattern, give other models, or log the "
                "propensities",
                abs(self.bias) > max(DOUBTED * stderr, OF_GAIN * abs(gain)),
            )


class _Pattern(NamedTuple):
    """One that is taken for real from a bias of `needed` times its noise."""

    where: str
    smoother: Smoother
    needed: float


def shared_error(log: Episodes, weight: Floats, residual: Floats, gamma: float) -> SharedError:
    """The sum of what chance does not explain. Both arrays have a step's own value."""
    steps = np.arange(log.steps)
    if log.steps > MOST_ROWS:
        steps = np.unique(np.random.default_rng(0).integers(log.steps, size=MOST_ROWS))
    episode = np.searchsorted(log.offsets, steps, "right") - 1
    weight, residual = weight[steps], residual[steps]
    if not weight.any():
        return SharedError()
    group = np.unique(episode if log.group is None else log.group[episode], return_inverse=True)[1]
    residual = residual - weight @ residual / weight.sum()
    excess = (weight / weight.mean() - 1) * gamma ** (steps - log.offsets[episode])
    excess *= log.steps / len(steps) / len(log)

    def measured(smoother: Smoother) -> tuple[float, float]:
        """The bias that it shows in what is left of the residuals, and that over its noise.

        The noise is the weights' alone. Where they miss a pattern, even residuals that follow it
        by chance move the estimate, and its standard error does not know of that.
        """
        predicted, seen = smoother(weight * residual)
        terms = np.bincount(group, excess * predicted)
        score = abs(terms.sum()) / (float(terms @ terms) ** 0.5 or 1.0)
        return float(terms.sum()) / max(seen, LEAST_SEEN), score

    def significant(family: Family) -> list[_Pattern]:
        needed = normal_quantile(1 - FALSE_ALARMS / max(len(family), 1))
        patterns = (_Pattern(where, smoother, needed) for where, smoother in family)
        return [each for each in patterns if measured(each.smoother)[1] > needed]

    context = feature_columns.take(design.context(log), steps)
    families = Smoothers(weight, episode).families(
        context, None if log.group is None else group, lambda smoother: measured(smoother)[1]
    )
    patterns, total = [each for family in families for each in significant(family)], SharedError()
    # Each is taken out of the residuals in turn, so that no part of the bias counts twice.
    for _ in range(MOST_PATTERNS):
        found = ((each, *measured(each.smoother)) for each in patterns)
        if not (biases := {each: bias for each, bias, score in found if score > each.needed}):
            break
        largest = max(map(abs, biases.values()))
        best = next(each for each, bias in biases.items() if abs(bias) > NEARLY * largest)
        total = SharedError(total.bias + biases.pop(best), total.where or best.where)
        residual, patterns = residual - best.smoother(weight * residual)[0], list(biases)
    return total
