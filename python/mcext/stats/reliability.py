"""When an interval can be trusted: the one rule behind `Estimate.reliable`, and its notes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcext._base.types import Floats
from mcext.stats.spread import Tail, Weights

MIN_COUNT = 30
MIN_ESS = 200
# Fewer serve if the largest weight is at most so many times the weighted mean one.
MIN_PLAIN_ESS, PLAIN = 50, 1.25
MIN_EVENTS = 20
# Fewer, since a stricter test would pass just the samples that lack their largest groups.
MIN_GROUP_EVENTS = 5
MIN_DOMINANT = 10

# By how many standard errors a mean weight may miss 1, and from how many a shortfall is suspect.
MAX_WEIGHT_ERRORS, SUSPECT_ERRORS = 3, 2

# The share of a target's probability that may lie on actions that a log does not cover.
MAX_UNLOGGED = 0.05

# Weights may have a tail that the sample has not met, unless they are this even ...
MIN_ESS_SHARE = 0.3
# ... or less even in a sample this large ...
LARGE_ESS, MIN_LARGE_ESS_SHARE = 10_000, 0.1
# ... or the largest holds so little of the sum of their squares that they are plainly bounded.
MAX_LARGEST_SHARE = 0.01

# From this shape a tail has no variance. An estimate from m outcomes must pass it by SLACK / m,
# since a log-normal tail looks as long in a small sample ...
INFINITE_SHAPE, SHAPE_SLACK = 0.5, 3
# ... and the very largest must still be far apart, as those of a narrow, bounded peak are not.
TIP, BOUNDED_SHAPE = 20, 0.25

# Amounts such as revenue have a long tail, so that a few carry the variance of even a large sample.
# A wider interval serves if the outcomes of the last two ranks have a ratio in this range, and that
# of the first two is at most so many times theirs.
TAIL_RANKS, TAIL_RATIOS, MOST_OUTLYING = (1, 10, 100), (1.5, 5.0), 5.0

# A bias of this many standard errors lowers an interval's coverage from 95% to 94%.
HARMLESS_BIAS = 0.3


class Note(NamedTuple):
    """Words for the reader. A doubt makes the estimate unreliable, and a remark does not."""

    text: str
    is_doubt: bool = True


class Cuts(NamedTuple):
    """Episodes that were cut short.

    Attributes:
        weight: The sum over them of gamma^length * max(importance weight, 1).
        asked: Whether the cut is part of the question.
        reward: The size of the largest reward, if it is known.
    """

    episodes: int = 0
    weight: float = 0.0
    asked: bool = False
    reward: float = 0.0


class Unlogged(NamedTuple):
    """What a target does that a log does not cover.

    Attributes:
        decisions: The share of its decisions.
        episodes: The share of its episodes that have such a decision before their rewards.
        counted_as: The return that the estimate credits those episodes with.
        example: For the note.
        is_known: If not, only a shortfall in the weights can show it.
    """

    decisions: float = 0.0
    episodes: float = 0.0
    counted_as: float = 0.0
    example: str = ""
    is_known: bool = True


def largest_reward(reward: Floats, gamma: float) -> float:
    """For `Cuts`. Without a discount, the returns say as much."""
    return max(float(reward.max()), -float(reward.min())) if gamma < 1 else 0.0


def no_weight(unit: str) -> Note:
    return Note(f"every weight is zero: the target would have produced none of these {unit}")


def of_size(count: float, unit: str) -> Iterator[Note]:
    if count < MIN_COUNT - 0.5:
        yield Note(f"too few {unit} for an interval: {count:.0f}")


def least_ess(count: int, weights: Weights) -> int:
    """Weights that only pick one arm of a test leave a plain sample, which may be smaller."""
    is_plain = not weights.compounded and weights.largest * weights.ess <= PLAIN * count
    return MIN_PLAIN_ESS if is_plain else MIN_ESS


def of_evenness(count: int, ess: float, unit: str, least: int = MIN_ESS) -> Iterator[Note]:
    if ess < min(least, 0.95 * count):
        yield Note(f"{_uneven(count, min(ess, least - 1), unit)}, and an interval needs {least}")


def has_open_tail(count: int, weights: Weights) -> bool:
    """Whether weights that are otherwise even enough may have a tail that the sample lacks."""
    ess = weights.ess
    return MIN_ESS <= ess < _closing_ess(count) and weights.largest > count * math.sqrt(
        MAX_LARGEST_SHARE / ess
    )


def of_open_tail(count: int, weights: Weights, unit: str) -> Iterator[Note]:
    """An interval can allow for the tail of single decisions' weights, but not of products."""
    if has_open_tail(count, weights):
        text = f"{_uneven(count, weights.ess, unit)}, and the largest is "
        text += f"{weights.largest:,.0f} times their mean. "
        if weights.compounded:
            least = math.ceil(_closing_ess(count))
            yield Note(f"{text}Over several steps, they must then count as {least:,}")
        else:
            yield Note(f"{text}The interval is widened for still larger ones", is_doubt=False)


def _closing_ess(count: int) -> float:
    return min(MIN_ESS_SHARE * count, max(LARGE_ESS, MIN_LARGE_ESS_SHARE * count))


def _uneven(count: int, ess: float, unit: str) -> str:
    return f"the weights are uneven: {count:,} {unit} count as only {ess:,.0f}"


def of_events(events: float, unit: str, least: int = MIN_EVENTS) -> Iterator[Note]:
    if events == 0:
        yield Note(f"all {unit} had the same outcome, so a rare one may have been missed")
    elif events < least:
        yield Note(f"the spread rests on only about {events:.0f} unusual {unit}")


def smooth_tail(outcomes: Floats, even: float) -> float:
    """The shape of a long tail that many outcomes fill, as in `Tail`; or 0 if there is none.

    `outcomes` are measured from the usual one, and `even` is the share of them that count.
    """
    sizes = np.abs(outcomes[outcomes != 0])
    if len(sizes) * min(even, 1) < TAIL_RANKS[-1]:
        return 0.0
    top, high, low = -np.partition(-sizes, places := np.subtract(TAIL_RANKS, 1))[places]
    is_smooth = TAIL_RATIOS[0] < high / low < TAIL_RATIOS[1]
    return math.log10(high / low) if is_smooth and top / high < MOST_OUTLYING * high / low else 0.0


def of_tail(tail: Tail, unit: str) -> Iterator[Note]:
    """A sample that lacks its largest outcomes has many events, but the rest keep the shape."""
    if (size := tail.size) < TIP or tail.shape(TIP) < BOUNDED_SHAPE:
        return
    if (shape := tail.shape(size)) > INFINITE_SHAPE + SHAPE_SLACK / size:
        yield Note(
            f"the variance may be infinite: the largest {unit} thin out only as x^-{1 / shape:.2g}"
        )


def of_dominance(stderr: float, skew: float, unit: str) -> Iterator[Note]:
    """For weights that are known only on average. k equal errors have a skew of stderr / k^0.5."""
    if stderr < math.sqrt(MIN_DOMINANT) * abs(skew):
        yield Note(f"the weights are uneven where the rewards are: a few {unit} decide the value")


def of_mean_weight(
    count: int, weights: Weights, unlogged: Unlogged, harmless: float, unit: str
) -> Iterator[Note]:
    """It should be 1, less the `unlogged` share. A gap within chance, or a harmless one, passes."""
    mean, stderr = weights.mean, weights.mean_stderr(count)
    shortfall, harmless = 1 - unlogged.episodes - mean, max(harmless, 1e-6)
    allowed = max(MAX_WEIGHT_ERRORS * stderr, harmless)
    if not (math.isfinite(mean) and max(mean - 1, shortfall) <= allowed):
        yield Note(
            f"the mean weight is {mean:.4g}, not 1: the {unit} miss part of what the target does, "
            "or their probabilities are wrong"
        )
    elif not unlogged.is_known and shortfall > max(SUSPECT_ERRORS * stderr, harmless):
        yield Note(
            f"the mean weight is {mean:.4g}, not 1: that is chance, or the target takes actions "
            "that the log never shows. Give its probabilities of all actions to tell which"
        )


def of_unlogged(unlogged: Unlogged) -> Iterator[Note]:
    if unlogged.decisions > 1e-9:
        yield Note(
            f"{100 * unlogged.decisions:.3g}% of the target's probability is on actions that the "
            f"log never shows in that state{unlogged.example}",
            unlogged.decisions > MAX_UNLOGGED,
        )


def of_cuts(count: int, cuts: Cuts, size: float, stderr: float) -> Iterator[Note]:
    """What would have followed a cut is guessed at `size`, that of a large return.

    If rewards come late, the discount makes that too small, so it is at least a large reward.
    """
    size = max(size, cuts.reward)
    if cuts.episodes:
        text = f"{cuts.episodes:,} of {count:,} episodes were cut short: "
        text += "the value leaves out what would have followed"
        yield Note(text, not cuts.asked and matters(cuts.weight / count * size, stderr))


def matters(bias: float, stderr: float) -> bool:
    return not abs(bias) <= HARMLESS_BIAS * stderr
