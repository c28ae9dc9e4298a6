"""Runs estimators on one log, and keeps what they share."""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mcext import _checks
from mcext._backend import Backend, Rng, seed_from
from mcext._progress import Progress
from mcext.estimate import Estimate
from mcext.rl.episodes import Episodes
from mcext.rl.off_policy import diagnostics, intervals, predictions
from mcext.rl.off_policy.diagnostics import Verdict
from mcext.rl.off_policy.fitted_model import FittedModel
from mcext.rl.off_policy.intervals import Margins
from mcext.rl.off_policy.pairs import Pairs
from mcext.rl.off_policy.predictions import Predictions
from mcext.rl.off_policy.settings import BOUNDS, ESTIMATORS, Estimator, Settings
from mcext.rl.off_policy.targets import Target
from mcext.rl.off_policy.weighting import Figures, Floats, Weighting

# The bootstrap keeps three sums for each time and each of 32 resamples.
BOOTSTRAP_BYTES = 3 * 32 * 16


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
        return Pairs(self.log, self._engine)

    @cached_property
    def _model(self) -> FittedModel:
        return FittedModel(self.log, self.pairs, self.settings.gamma)

    @cached_property
    def _propensity(self) -> Floats:
        if self.settings.estimate_propensities:
            return self.pairs.frequencies()
        if self.log.propensity is None:
            raise ValueError(
                "the log has no propensities: name their column, or pass "
                "estimate_propensities=True if the logged action depended on the state alone"
            )
        return self.log.propensity

    # Rewards or weights that overflow are reported in the notes.
    @np.errstate(over="ignore", invalid="ignore")
    def run(self, target: Target, estimator: Estimator, q: Any = None) -> tuple[Estimate, Estimate]:
        """The target's value, and its difference from the logged policy's."""
        weighting = self._weighting(target, estimator, q)
        figures = unclipped = self._figures(weighting)
        if self.settings.clip is not None and figures.largest_weight > self.settings.clip:
            weighting = weighting._replace(clip=self.settings.clip)
            figures = self._figures(weighting)
        count = len(self.log)
        value = figures.value
        stderrs = [
            intervals.standard_error(squares, count)
            for squares in (figures.influence_squares, figures.gain_squares)
        ]
        if estimator.normalize and figures.ess == 0:
            value, stderrs = math.nan, [math.nan, math.nan]
        verdict = self._judge(Verdict(stderrs[0]), target, estimator, unclipped)
        if figures is not unclipped:
            shift = value - unclipped.value
            verdict.note_bias(f"clipping the weights moved the value by {shift:+.3g}", shift)
        first, second = (
            Estimate(
                centre,
                stderr,
                (centre + low, centre + high),
                count,
                unclipped.ess,
                not verdict.doubts,
                (*verdict.doubts, *verdict.remarks),
                self.settings.confidence,
                diagnostics=verdict.figures,
            )
            for centre, stderr, (low, high) in zip(
                (value, value - figures.mean_return),
                stderrs,
                self._margins(weighting, figures, stderrs),
                strict=True,
            )
        )
        return first, second

    def logged(self) -> Estimate:
        """The mean return, which is the value of the policy that made the log."""
        on_policy = copy(self)
        if self.settings.interval in BOUNDS:
            on_policy.settings = replace(self.settings, max_weight=1)
        return on_policy.run(Target(), ESTIMATORS["is"])[0]

    def _figures(self, weighting: Weighting) -> Figures:
        return Figures(**self._engine.evaluation.estimate(weighting, self._engine.threads))

    def _weighting(self, target: Target, estimator: Estimator, q: Any) -> Weighting:
        log, gamma = self.log, self.settings.gamma
        weighting = Weighting(
            log.offsets,
            log.reward,
            gamma=gamma,
            horizon=self.settings.horizon(estimator),
            per_decision=estimator.per_decision,
            normalize=estimator.normalize,
        )
        if target.of_pairs is not None:
            table = self.pairs.by_slot(target.of_pairs)
            weighting = weighting._replace(target=table, slots=self.pairs.slots)
        elif target.of_steps is not None:
            weighting = weighting._replace(target=target.of_steps)
        if weighting.target is not None:
            # The direct method uses weights only for its diagnostics.
            counted = estimator.name == "dm" and log.propensity is None
            propensity = self.pairs.frequencies() if counted else self._propensity
            weighting = weighting._replace(propensity=propensity, unseen=target.unseen)
        if not estimator.uses_model:
            return weighting
        predicted = self._predictions(target, q, leverage=estimator.name == "dm")
        if estimator.name == "dm":
            terms = predicted.direct_terms(log, gamma)
            return weighting._replace(baseline=terms, residual=np.zeros(log.steps))
        residual = predicted.residual(log, gamma)
        return weighting._replace(baseline=predicted.baseline(log), residual=residual)

    def _predictions(self, target: Target, q: Any, *, leverage: bool) -> Predictions:
        if q is not None:
            return predictions.from_user(q, self.log, self.pairs, target, self.settings.row_order)
        if target.of_steps is not None:
            raise ValueError(
                "a model cannot be fitted for target_propensity, which says nothing of the other "
                "actions: give q=(q, v), one value a step each"
            )
        if self._fitted is None or self._fitted[0] is not target or leverage:
            of_pairs = self.pairs.count if target.of_pairs is None else target.of_pairs
            self._fitted = target, self._model.predict(of_pairs * 1.0, leverage=leverage)
        return self._fitted[1]

    def _margins(
        self, weighting: Weighting, figures: Figures, stderrs: list[float]
    ) -> list[Margins]:
        """For the value and for the difference."""
        settings = self.settings
        if settings.interval == "normal":
            value_sums = figures.influence_squares, figures.influence_cubes
            return [
                intervals.normal(*sums, len(self.log), settings.confidence)
                for sums in (value_sums, (figures.gain_squares, figures.gain_cubes))
            ]
        if settings.interval == "bootstrap":
            value, logged = self._resample(weighting).T
            return [intervals.percentile(x, settings.confidence) for x in (value, value - logged)]
        intervals.check_limits(settings, figures, self._signed_sums(weighting))
        widths = intervals.term_widths(settings, per_decision=weighting.per_decision)
        return [
            intervals.bound(settings, width, stderr, len(self.log))
            for width, stderr in zip(widths, stderrs, strict=True)
        ]

    def _resample(self, weighting: Weighting) -> Floats:
        engine, resamples = self._engine, self.settings.resamples
        if weighting.per_decision:
            longest = self.log.lengths.max()
            what = f"the bootstrap of an episode of {longest:,} steps"
            _checks.fits_in_memory(what, BOOTSTRAP_BYTES * longest, 'use interval="normal"')
        with Progress(self._progress, resamples, "resamples") as progress:
            return engine.evaluation.resample(
                weighting, resamples, self._seed, engine.threads, progress
            )

    def _signed_sums(self, weighting: Weighting) -> dict[str, float]:
        """Per-decision weights can favour an episode's gains over its losses, or the reverse."""
        if not weighting.per_decision or self.settings.max_weight == 1:
            return {}
        plain = Weighting(weighting.offsets, weighting.reward, gamma=weighting.gamma)
        gains = self._figures(plain._replace(reward=np.maximum(plain.reward, 0)))
        losses = self._figures(plain._replace(reward=np.minimum(plain.reward, 0)))
        return {"positive": gains.highest_return, "negative": losses.lowest_return}

    def _judge(
        self, verdict: Verdict, target: Target, estimator: Estimator, figures: Figures
    ) -> Verdict:
        log, is_bound = self.log, self.settings.interval in BOUNDS
        if estimator.name == "dm":
            verdict.doubts.append("the direct method's interval leaves out the model's bias")
        diagnostics.judge_sample(
            verdict, figures, len(log), normalize=estimator.normalize, is_bound=is_bound
        )
        if target.of_pairs is not None:
            diagnostics.judge_coverage(verdict, figures, log, self.pairs, target)
        if target.of_pairs is not None or target.of_steps is not None:
            if self.settings.estimate_propensities or log.propensity is None:
                verdict.note(
                    "the propensities were estimated from counts, which is right only if the "
                    "logged action depended on nothing but the state",
                    is_doubt=is_bound,
                )
            else:
                diagnostics.judge_propensities(verdict, log, self.pairs)
        diagnostics.judge_cuts(verdict, figures, log, self.settings.gamma)
        if not verdict.doubts and not math.isfinite(
            figures.value + verdict.stderr + figures.return_fourths
        ):
            verdict.doubts.append("the weighted returns are too large for floating point")
        return verdict
