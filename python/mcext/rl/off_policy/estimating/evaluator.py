"""Runs estimators on one log, and keeps what they share."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mcext._base import checks
from mcext._base.backend import Backend, seed_from
from mcext._base.progress import Progress
from mcext._base.types import Floats, Rng
from mcext._kernels.weighting import Figures, Weighting
from mcext.rl.logs.episodes import Episodes
from mcext.rl.off_policy import predictions
from mcext.rl.off_policy.estimating import bounds, direct, summaries
from mcext.rl.off_policy.estimating.shared_error import SharedError, shared_error
from mcext.rl.off_policy.fitting import Fitting
from mcext.rl.off_policy.gaps.marking import Gaps
from mcext.rl.off_policy.pairs import Pairs
from mcext.rl.off_policy.predictions import Predictions, PredictionsLike
from mcext.rl.off_policy.settings import BOUNDS, ESTIMATORS, Formula, Settings
from mcext.rl.off_policy.targets import Target, with_unseen
from mcext.stats import intervals, reliability
from mcext.stats.estimate import Estimate
from mcext.stats.intervals import NO_LIMITS
from mcext.stats.reliability import Note, Unlogged
from mcext.stats.spread import Spread
from mcext.stats.summary import Summary

# The bootstrap keeps three sums for each time and each of 32 resamples.
BOOTSTRAP_BYTES = 3 * 32 * 16
# A weight of this many times the largest is of a kind that the log lacks.
HEAVIER = 2
# From this many episodes, what they miss of their own extremes no longer matters.
LARGE_SEGMENT = 10_000


class Finding(NamedTuple):
    """What one estimator says of one target.

    Attributes:
        gain: From a level of confidence to the difference from the logged policy.
        is_far: Whether the weights cannot speak for a target that the log mostly covers.
    """

    value: Estimate
    gain: Callable[[float], Estimate]
    is_far: bool


class Evaluator:
    """Estimates of any targets from one log, under one set of options."""

    def __init__(
        self, log: Episodes, settings: Settings, engine: Backend, rng: Rng, progress: bool | None
    ) -> None:
        if not isinstance(log, Episodes):
            raise TypeError(
                f"episodes must be Episodes, not {type(log).__name__}: "
                "read_episodes makes them from a file or a data frame"
            )
        if not log.steps:
            raise ValueError("episodes is empty")
        self.log, self.settings, self._engine, self._progress = log, settings, engine, progress
        self._seed = seed_from(rng) if settings.interval == "bootstrap" else 0
        self._fitted: tuple[Target, Predictions] | None = None

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.log, self._engine, counted=self.settings.estimates_propensities)

    @cached_property
    def fitting(self) -> Fitting:
        return Fitting(self.log, self.pairs, self.settings)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.log, self.pairs, self.fitting)

    @cached_property
    def has_one_length(self) -> bool:
        return bool(np.ptp(self.log.lengths) == 0)

    @cached_property
    def _unusual_returns(self) -> Floats:
        """Each group's returns, less the median one."""
        returns = self._from_starts(self.log.reward)
        returns, group = returns - np.median(returns), self.log.group
        return returns if group is None else np.asarray(np.bincount(group, returns), np.float64)

    def logged(self) -> Estimate:
        """The mean return, which is the value of the policy that made the log."""
        on_policy = copy(self)
        if self.settings.interval in BOUNDS:
            on_policy.settings = replace(self.settings, max_weight=1)
        return on_policy.find(Target(), ESTIMATORS["is"]).value

    # Rewards or weights that overflow are reported in the notes.
    @np.errstate(over="ignore", invalid="ignore")
    def find(self, target: Target, formula: Formula, q: PredictionsLike | None = None) -> Finding:
        if formula.name == "dm":
            return self._direct(target, q)
        weighting, errors, shared = self._weighting(target, formula), None, SharedError()
        if formula.uses_model:
            predicted = self._predictions(target, q)
            residual = predicted.residual(self.log, self.settings.gamma)
            weighting = weighting._replace(baseline=predicted.baseline(self.log), residual=residual)
            errors = Spread.of(self._from_starts(residual))
            if self.fitting.learns_propensities and (chances := target.at(self.pairs)) is not None:
                weight = chances / self.fitting.propensity
                shared = shared_error(self.log, weight, residual, self.settings.gamma)
        return self._weighed(target, formula, weighting, errors, shared)

    def _weighed(
        self,
        target: Target,
        formula: Formula,
        weighting: Weighting,
        errors: Spread | None,
        shared: SharedError,
    ) -> Finding:
        settings = self.settings
        figures = unclipped = self._figures(weighting)
        if settings.return_range is not None:
            bounds.check_returns(figures, *settings.return_range, "an episode's return is")
        if settings.clip is not None and figures.largest_weight > settings.clip:
            weighting = weighting._replace(clip=settings.clip)
            figures = self._figures(weighting)
        shifts = self._resample(weighting) if settings.interval == "bootstrap" else None
        notes = [] if weighting.target is None else [*self.fitting.notes(formula)]
        if errors is not None:
            notes += summaries.model_notes(errors, unclipped, self.log.reward)
        shown = self._diagnostics(target, unclipped)

        skipped = self._skipped_weight(target, weighting, unclipped)

        def summary(judged: Figures) -> Summary:
            value = summaries.of_value(weighting, judged, errors, settings.return_range)
            if weighting.clip < math.inf:  # It steadies the estimate, but the log knows no more.
                value.missed = value.missed or value.unlucky()
                value.weights = summaries.weights_of(weighting, unclipped)
            if any(value.of_events()) and value.weights is not None:
                even = value.weights.ess / len(self.log)
                value.smooth_tail = reliability.smooth_tail(self._unusual_returns, even)
            value.skipped = summaries.of_skipped(value, errors, skipped)
            value.bias = shared.allowance(value.stderr)
            value.unlogged = value.unlogged._replace(
                example=target.example, is_known=target.knows_coverage
            )
            return value

        def conclude(found: Summary, confidence: float, notes: list[Note], gain: bool) -> Estimate:
            notes = [*notes, *shared.notes(found.stderr, figures.value - figures.mean_return)]
            if weighting.clip < math.inf:
                shift = figures.value - unclipped.value
                text = f"clipping the weights moved the value by {shift:+.3g}"
                notes = [*notes, Note(text, reliability.matters(shift, found.stderr))]
            if settings.interval in BOUNDS:
                widths = bounds.widths(settings, weighting, figures, self._figures)
                margins = bounds.margins(settings, weighting, widths[gain], found, confidence)
                return found.bounded(margins, confidence, notes, shown)
            resampled = None if shifts is None else shifts[:, 0] - gain * shifts[:, 1]
            return found.estimate(confidence, notes, shown, resampled)

        @np.errstate(over="ignore", invalid="ignore")
        def gain(confidence: float) -> Estimate:
            late = figures
            if weighting.per_decision and figures.horizon < self.log.lengths.max():
                late = self._figures(weighting._replace(for_gain=True))
                late = max(figures, late, key=lambda judged: judged.horizon)
            own = [] if settings.interval in BOUNDS else summaries.gain_notes(late, len(self.log))
            found = summaries.of_gain(
                summary(late), late, errors, self._segment(target, weighting, late)
            )
            return conclude(found, confidence, [*notes, *own], True)

        value = summary(figures)
        is_far = value.doubts_weights and figures.unseen_decisions < 0.5
        return Finding(conclude(value, settings.confidence, notes, False), gain, is_far)

    def _skipped_weight(self, target: Target, weighting: Weighting, figures: Figures) -> float:
        """What it puts on actions so unlikely that their weights would dwarf any logged one.

        The actions that a step did not take share 1 - propensity, however that is divided.
        """
        propensity, heavier = weighting.propensity, HEAVIER * figures.largest_weight
        if propensity is None or not heavier * (1 - propensity.max()) < 1:
            return 0.0
        if not self.fitting.has_logged_propensities or (chances := target.at(self.pairs)) is None:
            return 0.0
        wanted = 1 - chances
        total = float(wanted.sum(where=heavier * (1 - propensity) < wanted))
        return max(total - figures.unseen_decisions * len(wanted), 0.0)

    def _segment(self, target: Target, weighting: Weighting, figures: Figures) -> Spread | None:
        """If the policies differ in few episodes, those may have extremes of their own."""
        few = summaries.differing(figures, len(self.log))
        if not few < min(len(self.log) / 2, LARGE_SEGMENT):
            return None
        if (chances := target.at(self.pairs)) is None or weighting.propensity is None:
            return None
        departure = self._from_starts(np.abs(chances / weighting.propensity - 1))
        outcomes = self.log.reward if weighting.residual is None else weighting.residual
        own = self._from_starts(outcomes)[departure > departure.mean()]
        return Spread.of(own) if len(own) else None

    def _direct(self, target: Target, q: PredictionsLike | None) -> Finding:
        """The model's value alone. The weights serve only the diagnostics."""
        log, settings = self.log, self.settings
        weighting = self._weighting(target, ESTIMATORS["dm"])._replace(residual=np.zeros(log.steps))
        if q is not None:
            weighting = weighting._replace(baseline=self._predictions(target, q).baseline(log))
        figures = self._figures(weighting)
        shown, refitted = self._diagnostics(target, figures), None
        if q is None:
            refitted = direct.refit(
                log, self.fitting.model(target), target, self._from_starts(log.reward)
            )
            figures = figures._replace(value=refitted.value)
        value = summaries.of_value(weighting, figures, None, settings.return_range)
        if log.steps > len(log) and log.reward.min() < 0 < log.reward.max():
            # The logged returns' sign says nothing.
            value.limits = settings.return_range or NO_LIMITS
        gain = summaries.of_gain(value, figures, None)
        notes, freedom = [direct.ASSUMES], value.freedom
        if refitted is not None:
            value.stderr, gain.stderr = refitted.stderr, refitted.gain_stderr
            notes, freedom = refitted.notes, min(freedom, refitted.freedom)
        unlogged = Unlogged(figures.unseen_decisions, example=target.example)

        def conclude(found: Summary, confidence: float) -> Estimate:
            margins = intervals.student(found.stderr, 0, freedom, confidence)
            unweighted = replace(found, weights=None, unlogged=unlogged)
            estimate = unweighted.bounded(margins, confidence, notes, found.figures() | shown)
            return replace(estimate, ess=estimate.diagnostics["ess"])

        return Finding(conclude(value, settings.confidence), partial(conclude, gain), False)

    def _from_starts(self, values: Floats) -> Floats:
        """Each episode's discounted sum of a value a step."""
        offsets, engine = self.log.offsets, self._engine
        if self.log.steps == len(self.log):
            return values
        sums = engine.evaluation.returns(offsets, values, self.settings.gamma, engine.threads)
        return sums[offsets[:-1]]

    def _figures(self, weighting: Weighting) -> Figures:
        return Figures.of(self._engine.evaluation.estimate(weighting, self._engine.threads))

    def _weighting(self, target: Target, formula: Formula) -> Weighting:
        log = self.log
        weighting = Weighting(
            log.offsets,
            log.reward,
            truncated=log.truncated if log.truncated.any() else None,
            group=log.group,
            groups=log.n_groups,
            gamma=self.settings.gamma,
            per_decision=formula.per_decision,
            normalize=formula.normalize,
            by_survival=formula.by_survival,
        )
        if target.of_pairs is not None:
            table = self.pairs.by_slot(target.of_pairs)
            weighting = weighting._replace(target=table, slots=self.pairs.slots)
        elif target.of_steps is not None:
            weighting = weighting._replace(target=target.of_steps)
        else:
            return weighting
        if formula.name == "dm" and not self.fitting.has_propensities:
            weighting = weighting._replace(propensity=self.pairs.frequencies())
        else:
            weighting = weighting._replace(propensity=self.fitting.propensity)
        return with_unseen(weighting, self.pairs, target)

    def _predictions(self, target: Target, q: PredictionsLike | None) -> Predictions:
        if q is not None:
            return predictions.from_user(q, self.log, self.pairs, target, self.settings.row_order)
        if self._fitted is None or self._fitted[0] is not target:
            self._fitted = target, self.fitting.model(target).predict(target)
        return self._fitted[1]

    def _resample(self, weighting: Weighting) -> Floats:
        engine, resamples = self._engine, self.settings.resamples
        if weighting.per_decision:
            longest = self.log.lengths.max()
            what = f"the bootstrap of an episode of {longest:,} steps"
            checks.fits_in_memory(what, BOOTSTRAP_BYTES * longest, 'use interval="normal"')
        with Progress(self._progress, resamples, "resamples") as progress:
            shifts: Floats = engine.evaluation.resample(
                weighting, resamples, self._seed, engine.threads, progress
            )
        return shifts

    def _diagnostics(self, target: Target, figures: Figures) -> dict[str, float]:
        cut = int(np.count_nonzero(self.log.truncated))
        shown = {"largest_weight": figures.largest_weight, "cut": cut}
        if target.knows_coverage and (target.of_pairs is not None or target.of_steps is not None):
            shown["coverage"] = 1 - figures.unseen_decisions
        return shown
