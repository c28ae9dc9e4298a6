"""The one way from a sample's moments to an `Estimate`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcext._base.types import Floats
from mcext.stats import intervals, reliability
from mcext.stats.estimate import Estimate
from mcext.stats.intervals import NO_LIMITS, NO_MARGINS, Limits, Margins, Missed, Unsampled
from mcext.stats.reliability import Cuts, Note, Unlogged
from mcext.stats.spread import Spread, Tail, Weights

# A smooth tail is taken to have more skew than a sample shows, by this times its shape. It was
# chosen on log-normal and Pareto amounts.
TAIL_STRETCH = 4.0


class Groups(NamedTuple):
    """Outcomes that are independent only from group to group.

    Attributes:
        number: Of groups.
        effective: As many groups of one weight would give as steady a mean.
        events: How many groups carry the variance of the outcomes' mean.
    """

    number: int
    effective: float
    events: float


@dataclass
class Summary:
    """What a sample says of one value.

    Attributes:
        skew: sum(e^3) / sum(e^2) over the independent errors e that add up to the value's.
        outcomes: Their spread, without weights.
        missed: Unlucky outcomes that the sample may lack. By default they lie at an end of
            `outcomes`, and have the usual weight or the largest.
        skipped: Further ones, whose weight is known to be missing.
        unsampled: How far outcomes that are known to be possible could move it, if it missed them.
        limits: What the value cannot pass. By default, what `known_limits` makes of the sample.
        knows_outcomes: Whether the margins allow for every possible outcome, so that it does
            no harm if few were unusual.
        tail: The largest errors, if they were kept.
        smooth_tail: The shape of a long tail that is full enough to allow for, or 0.
        bias: How much too high the value may be, or if negative too low.
    """

    value: float
    stderr: float
    skew: float
    outcomes: Spread
    weights: Weights | None = None
    groups: Groups | None = None
    cuts: Cuts = Cuts()  # noqa: RUF009
    unlogged: Unlogged = Unlogged()  # noqa: RUF009
    missed: list[Missed] | None = None
    unsampled: Unsampled = ()
    limits: Limits | None = None
    knows_outcomes: bool = False
    unit: str = "episodes"
    tail: Tail | None = None
    smooth_tail: float = 0.0
    bias: float = 0.0
    skipped: Iterable[Missed] = ()

    @classmethod
    def of_mean(cls, outcomes: Spread) -> Self:
        """For the plain mean of independent outcomes."""
        count = outcomes.size
        stderr = outcomes.deviation / math.sqrt(count - 1) if count > 1 else math.nan
        return cls(outcomes.mean, stderr, outcomes.skewness * outcomes.deviation / count, outcomes)

    def estimate(
        self,
        confidence: float = 0.95,
        notes: Iterable[Note] = (),
        diagnostics: Mapping[str, float] | None = None,
        resampled: Floats | None = None,
    ) -> Estimate:
        """With the caller's own `notes` and figures. `resampled` are a bootstrap's shifts."""
        skew = self.skew * max(self._unseen_tail(), 1 + TAIL_STRETCH * self.smooth_tail)
        if resampled is None:
            margins = intervals.student(self.stderr, skew, self.freedom, confidence)
        else:
            margins = intervals.percentile(resampled, skew, self.freedom, confidence)
        missed = self.unlucky() if self.missed is None else self.missed
        heavier = self._unseen_weight()
        missed = [Missed(heavier * shift, most) for shift, most in missed] + [*self.skipped]
        margins = intervals.with_missed(margins, missed, self.unsampled, confidence)
        return self.bounded(margins, confidence, [*notes, *self._of_sample()], diagnostics)

    def bounded(
        self,
        margins: Margins,
        confidence: float,
        notes: Iterable[Note] = (),
        diagnostics: Mapping[str, float] | None = None,
    ) -> Estimate:
        """With margins that hold however few, uneven and rare the outcomes are."""
        down, up = self._unlogged_margins()
        down, up = down + max(self.bias, 0), up + max(-self.bias, 0)
        interval = intervals.within(
            self.value, (margins[0] + down, margins[1] + up), self.limits or self.known_limits()
        )
        count, weights = self.outcomes.size, self.weights
        if weights is not None and not weights.ess > 0:
            found = [
                reliability.no_weight(self.unit),
                *notes,
                *reliability.of_unlogged(self.unlogged),
            ]
        else:
            found = [*notes, *self._of_gaps()]
        reliable = not any(note.is_doubt for note in found)
        if reliable and not math.isfinite(self.value + sum(margins) + self.outcomes.kurtosis):
            reliable, found = False, [Note("the outcomes are too large for float64"), *found]
        return Estimate(
            self.value,
            self.stderr,
            interval,
            count,
            float(count if weights is None else weights.ess),
            reliable,
            tuple(note.text for note in sorted(found, key=lambda note: not note.is_doubt)),
            confidence,
            self.unit,
            {**self.figures(), **(diagnostics or {})},
        )

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the standard error."""
        if self.groups is not None:
            return self.groups.effective - 1
        weights = self.weights
        return (weights.ess if weights and weights.normalized else self.outcomes.size) - 1

    def known_limits(self, given: Limits = NO_LIMITS) -> Limits:
        """Outcomes of one sign have a mean of that sign, and those from 0 to just 1 are shares."""
        lowest, highest = self.outcomes.lowest, self.outcomes.highest
        low = 0.0 if lowest >= 0 else -math.inf
        high = 0.0 if lowest < highest <= 0 else 1.0 if (lowest, highest) == (0, 1) else math.inf
        # Over several steps, a target may collect what no one logged episode did.
        if self.weights is not None and self.weights.compounded and not low <= self.value <= high:
            return given
        return max(low, given[0]), min(high, given[1])

    def moved(self, weight: float, outcome: float) -> float:
        """How far one more outcome would move the value. Its weight is over the mean weight."""
        count, weights = self.outcomes.size, self.weights
        if weights is None or weights.normalized:
            return weight * (outcome - self.value) / (count + weight)
        return (weight * weights.mean * outcome - self.value) / (count + 1)

    def unlucky(self) -> list[Missed]:
        """The default for `missed`."""
        missed = [Missed(self.moved(1, end)) for end in self.outcomes.ends]
        if self.weights is not None:
            largest = self.weights.largest
            missed += (
                Missed(self.moved(largest, end), most)
                for end, most in self.with_weight(largest, self.outcomes)
            )
        return missed

    def with_weight(self, weight: float, spread: Spread) -> Iterator[tuple[float, float]]:
        """Each end of `spread`, and the most outcomes there to expect that have such a weight.

        A single decision's weight marks a kind of action, all of whose outcomes may be extreme.
        The largest product is rather a run of luck. It is taken to come with an extreme outcome
        only as far as the sample is thin: its weights uneven, or its unusual outcomes few. The
        powers were chosen on seed 0 of benchmarks/studies/off_policy_coverage.py.
        """
        count, weights = self.outcomes.size, self.weights
        if weights is None or not weights.ess > 0 or weight == 1:
            return
        even = min(weights.ess / count, 1)
        # So many weights of this size would make up their whole variance.
        alike = count * (1 / even - 1) / (weight - 1) / (weight - 1)
        rare = reliability.MIN_EVENTS / max(self.outcomes.events * even, reliability.MIN_EVENTS)
        thin = min((1 - even) ** 3 + rare**3, 1)
        for end in spread.ends:
            yield end, alike * (thin * spread.chance_of(end) ** 0.25 if weights.compounded else 1)

    @property
    def doubts_weights(self) -> bool:
        if self.weights is None:
            return False
        return not self.weights.ess > 0 or any(
            note.is_doubt for note in [*self._of_evenness(), *self._of_mean_weight()]
        )

    def _unseen_weight(self) -> float:
        """How many times the largest weight a missed outcome may have: up to twice.

        Refusing uneven samples instead would pass just those that lack their largest weights.
        """
        count, weights = self.outcomes.size, self.weights
        if weights is None or weights.compounded or not reliability.has_open_tail(count, weights):
            return 1.0
        return 2 - weights.ess / count / reliability.MIN_ESS_SHARE

    def _unseen_tail(self) -> float:
        """Groups of uneven size have a longer tail than a sample shows: up to three times the skew.

        That brought geometric and log-normal sizes with skewed click rates to 93% or more.
        """
        if (groups := self.groups) is None:
            return 1.0
        weights = self.weights
        even = weights.ess / self.outcomes.size if weights and weights.normalized else 1.0
        uneven = 1 - groups.effective / groups.number / even if even > 0 else 0.0
        return 1 + min(max(4 * uneven, 0), 2)

    def _unlogged_margins(self) -> Margins:
        """Those episodes might return anything conceivable."""
        share, counted = min(self.unlogged.episodes, 1), self.unlogged.counted_as
        if not share > 0:
            return NO_MARGINS
        low, high = self.outcomes.conceivable
        return share * max(counted - low, 0), share * max(high - counted, 0)

    def _of_sample(self) -> Iterator[Note]:
        """The first reason why the sample is too thin for an interval, or else any remark."""
        count, weights, groups = self.outcomes.size, self.weights, self.groups
        ess = count if weights is None else weights.ess
        if not ess > 0:
            return
        notes = [*reliability.of_size(count, self.unit)]
        if groups is not None:
            unit = "groups" if groups.number < reliability.MIN_COUNT else "groups of equal weight"
            notes += reliability.of_size(groups.effective, unit)
        notes += self._of_evenness()
        if self.smooth_tail:
            notes.append(Note("the returns have a long tail, so the interval is widened", False))
        elif not self.knows_outcomes:
            notes += self.of_events()
        if self.tail is not None:
            notes += reliability.of_tail(self.tail, self.unit)
        yield from [note for note in notes if note.is_doubt][:1] or notes

    def of_events(self) -> Iterator[Note]:
        even = 1.0 if self.weights is None else self.weights.ess / self.outcomes.size
        yield from reliability.of_events(self.outcomes.events * even, self.unit)
        if (groups := self.groups) is not None:
            yield from reliability.of_events(groups.events, "groups", reliability.MIN_GROUP_EVENTS)

    def _of_gaps(self) -> Iterator[Note]:
        """What the sample leaves out, however large it is."""
        count = self.outcomes.size
        yield from self._of_mean_weight()
        yield from reliability.of_unlogged(self.unlogged)
        size = max(map(abs, self.outcomes.ends))
        yield from reliability.of_cuts(count, self.cuts, size, self.stderr)

    def _of_evenness(self) -> Iterator[Note]:
        if (weights := self.weights) is not None:
            least = reliability.least_ess(count := self.outcomes.size, weights)
            yield from reliability.of_evenness(count, weights.ess, self.unit, least)
            yield from reliability.of_open_tail(count, weights, self.unit)

    def _of_mean_weight(self) -> Iterator[Note]:
        if self.weights is not None:
            low, high = self.outcomes.extremes
            harmless = reliability.HARMLESS_BIAS * self.stderr / (high - low) if high > low else 0
            yield from reliability.of_mean_weight(
                self.outcomes.size, self.weights, self.unlogged, harmless, self.unit
            )

    def figures(self) -> dict[str, float]:
        """The diagnostics."""
        figures = {"events": self.outcomes.events}
        if (weights := self.weights) is not None:
            largest = weights.largest * weights.mean
            figures.update(ess=weights.ess, mean_weight=weights.mean, largest_weight=largest)
        if self.groups is not None:
            figures.update(groups=self.groups.number, effective_groups=self.groups.effective)
        return figures


def mean_of(
    returns: Floats, *, possible: Limits | None = None, doubts: Iterable[str] = ()
) -> Estimate:
    """The mean of independent episodes' returns.

    Args:
        possible: Returns that other episodes of the task have had. A good policy fails rarely,
            so if most of `returns` are equal, the interval allows for these.
        doubts: Further reasons not to trust it.
    """
    count, notes = len(returns), [Note(text) for text in doubts]
    if not count or not np.isfinite(returns).all():
        text = "some returns are not finite" if count else "there are no episodes"
        return unknown(count, text)
    summary = Summary.of_mean(Spread.of(returns))
    if possible is not None and possible[0] < possible[1]:
        summary.knows_outcomes, seen = True, summary.outcomes
        if seen.events < reliability.MIN_EVENTS:
            mostly_equal = 2 * np.count_nonzero(returns == np.median(returns)) > count
            low, high = possible if mostly_equal else (seen.lowest, seen.highest)
            summary.missed = [Missed(summary.moved(1, end)) for end in (low, high)]
        summary.outcomes = seen._replace(
            lowest=min(seen.lowest, possible[0]), highest=max(seen.highest, possible[1])
        )
    return summary.estimate(notes=notes)


def unknown(count: int, reason: str) -> Estimate:
    """An estimate that has no value."""
    nan = math.nan
    return Estimate(nan, nan, (nan, nan), count, float(count), False, (reason,))
