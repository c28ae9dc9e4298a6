"""The best policy that a log supports, checked on episodes that it was not fitted to."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from mcext._base import checks
from mcext._base.backend import Backend
from mcext._base.pickling import Versioned, public
from mcext._base.types import BackendName, Floats, Rng
from mcext.rl.logs.episodes import Episodes
from mcext.rl.models.labels import Labels
from mcext.rl.off_policy.comparison import Row, compare
from mcext.rl.off_policy.estimating.evaluator import Evaluator
from mcext.rl.off_policy.folds import FOLDS
from mcext.rl.off_policy.improving import over_features, tabular
from mcext.rl.off_policy.improving.learned_policy import LearnedPolicy
from mcext.rl.off_policy.learned.action_values import ScikitEstimator
from mcext.rl.off_policy.settings import Settings
from mcext.rl.off_policy.targets import Target
from mcext.stats.estimate import Estimate
from mcext.stats.intervals import normal_quantile
from mcext.stats.reliability import MIN_ESS, MIN_ESS_SHARE

SMALL_CHANGE = 0.2
VERDICTS = {
    "better": "the new policy earns more than the logged one",
    "worse": "the new policy earns less than the logged one, so keep that",
    "unclear": "this log does not show that the new policy earns more",
    "unreliable": "this log cannot check the new policy",
}


@public()
@dataclass(frozen=True, repr=False, eq=False)
class Improvement(Versioned):
    """A new policy, and what episodes that it was not fitted to say of it.

    Attributes:
        policy: A table of `states` by `actions`, or for a log with features a `LearnedPolicy`.
        estimate: Its value.
        difference: That less the value of the logged policy, which is `logged`.
        estimator: The name of the estimator behind both.
        changed: The share of the log's decisions that it would make differently.
    """

    policy: Floats | LearnedPolicy
    estimate: Estimate
    difference: Estimate
    logged: Estimate
    estimator: str
    changed: float
    states: Labels
    actions: Labels

    @property
    def verdict(self) -> str:
        """One of "better", "worse", "unclear" and "unreliable", as for `compare`."""
        return Row(None, self.estimator, self.estimate, self.difference).verdict

    def to_dict(self) -> dict[Any, dict[Any, float]]:
        """A table as `{state: {action: probability}}`, without the actions that it never takes."""
        if isinstance(self.policy, LearnedPolicy):
            raise TypeError("a policy over features has no table: use policy.predict(features)")
        return {
            state: {self.actions[place]: float(row[place]) for place in np.flatnonzero(row)}
            for state, row in zip(self.states, self.policy, strict=True)
        }

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {VERDICTS[self.verdict]}"]
        is_far = not self.difference.ess >= max(MIN_ESS, MIN_ESS_SHARE * self.difference.count)
        if self.verdict == "unreliable" and self.changed > SMALL_CHANGE and is_far:
            lines[0] += f", but perhaps one with max_change={SMALL_CHANGE}"
        shown = {"logged": self.logged, "new": self.estimate, "difference": self.difference}
        for name, found in shown.items():
            value, low, high = found.rounded()
            lines.append(
                f"{name:<11}{value} ({100 * found.confidence:g}% interval {low} to {high})"
            )
        lines.append(f"It changes {self.changed:.1%} of the logged decisions.")
        notes = dict.fromkeys(self.estimate.notes + self.difference.notes)
        return "\n".join([*lines, *(f"  - {note}" for note in notes)])


def improve(
    episodes: Episodes,
    *,
    gamma: float = 1.0,
    max_change: float = 1.0,
    confidence: float = 0.95,
    reward_model: ScikitEstimator | None = None,
    propensity_model: ScikitEstimator | None = None,
    estimate_propensities: bool = False,
    return_range: tuple[float, float] | None = None,
    interval: Literal["normal", "bootstrap"] = "normal",
    rng: Rng = None,
    threads: int | None = None,
    backend: BackendName = "native",
) -> Improvement:
    """The best policy that the log supports. It stays with the logged one where data are few.

    A policy is fitted to each four fifths of the log and judged on the rest. The answer is the
    mean of the five, and one log always gives the same. The options are those of `evaluate`.

    Args:
        episodes: The log. With features the policy is over those, and otherwise a table.
        max_change: The largest share of the decisions in any context that may change. A smaller
            step gains less, but is easier to check over long episodes.
        reward_model: For a log with features: predicts what follows an action.
        propensity_model: For a log with features: imitates the logging policy. If the log has no
            propensities, it also supplies them.

    Example:
        >>> best = improve(log)
        >>> best.verdict, best.policy.predict(new_customers)
        ('better', array(['call', 'mail', 'mail'], dtype=object))
    """
    max_change = checks.positive("max_change", max_change, 1)
    checks.choice("interval", interval, ("normal", "bootstrap"))
    settings = Settings(
        gamma,
        interval,
        confidence,
        return_range=return_range,
        estimate_propensities=estimate_propensities,
    )
    evaluator = Evaluator(episodes, settings, Backend(backend, threads), rng, False)
    if episodes.n_groups < FOLDS:
        kind = "episodes" if episodes.group is None else "groups"
        raise ValueError(
            f"improve needs {FOLDS} {kind} or more, but the log has {episodes.n_groups}"
        )
    models = reward_model, propensity_model
    if not episodes.feature_names and any(model is not None for model in models):
        raise ValueError("reward_model and propensity_model are for a log with features")
    if episodes.propensity is None and propensity_model is None and not estimate_propensities:
        evaluator.fitting.propensity  # noqa: B018 - says what is missing, before the work
    logged = evaluator.logged()

    policy: Floats | LearnedPolicy
    if episodes.feature_names:
        policy, held_out = over_features.improved(episodes, settings.gamma, *models, max_change)
    else:
        policy, held_out = tabular.improved(episodes, settings.gamma, max_change)
    widening = math.sqrt(1 + held_out.instability(episodes))
    risk = 2 * NormalDist().cdf(-widening * normal_quantile(settings.confidence))
    # It keeps to the actions that were tried, so a low mean weight is no sign of a gap.
    target: Any = Target(of_steps=np.minimum(held_out.of_steps, 1))
    rows = compare(
        episodes,
        target_propensity={"new": target},
        q={"new": held_out.predictions[:2]},
        gamma=gamma,
        interval=interval,
        confidence=1 - max(risk, 1e-15),
        propensity_model=propensity_model if episodes.propensity is None else None,
        return_range=return_range,
        estimate_propensities=estimate_propensities,
        row_order="episodes",
        rng=rng,
        threads=threads,
        backend=backend,
    )
    # The direct method would ask the model that chose the policy.
    row, *others = (row for row in rows if row.estimator != "dm")
    if not row.difference.reliable:
        row = min([row, *others], key=lambda row: np.nan_to_num(row.difference.stderr, nan=np.inf))
    estimate, difference = (
        replace(found, stderr=widening * found.stderr, confidence=settings.confidence)
        for found in (row.estimate, row.difference)
    )
    changed = float(np.mean(np.maximum(1 - held_out.of_steps / held_out.propensity, 0)))
    labels = episodes.states, episodes.actions
    return Improvement(policy, estimate, difference, logged, row.estimator, changed, *labels)
