"""Chooses the model and the propensities for a log: counted, or learned from its features."""

from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from mcext._base.types import Floats, Indices, Places
from mcext.rl.logs.episodes import Episodes
from mcext.rl.models import labels, policies
from mcext.rl.off_policy.learned.policies import in_blocks
from mcext.rl.off_policy.learned.propensities import learned_propensities
from mcext.rl.off_policy.learned.rewards import Choices, LearnedModel
from mcext.rl.off_policy.pairs import Pairs
from mcext.rl.off_policy.predictions import Model, Predictions
from mcext.rl.off_policy.settings import BOUNDS, Formula, Settings
from mcext.rl.off_policy.tabular_model import TabularModel
from mcext.rl.off_policy.targets import Target
from mcext.stats.reliability import Note

# A learned model is refitted this often, to resamples of this many steps or this share of them.
REFITS, REFIT_STEPS, REFIT_SHARE = 16, 5000, 0.02


class Fitting:
    """Each is fitted when it is first needed, and then serves every target."""

    def __init__(self, log: Episodes, pairs: Pairs, settings: Settings) -> None:
        self._log, self._pairs, self._settings = log, pairs, settings
        self.learns_propensities = settings.propensity_model is not None or (
            settings.estimate_propensities and bool(log.feature_names)
        )

    def has_model(self, target: Target) -> bool:
        """Whether `model` has one to give without being asked for a particular kind."""
        if self._settings.reward_model is not None or not self._learns(target):
            return target.has_all_actions
        return target.has_all_actions and find_spec("sklearn") is not None

    def model(self, target: Target) -> Model:
        if not target.has_all_actions:
            raise ValueError(
                "a model cannot be fitted for a target_propensity of one column, which says "
                "nothing of the other actions: give q=(q, v), one value a step each, or give "
                "(steps, A) probabilities"
            )
        return self._learned if self._learns(target) else self._tabular

    @cached_property
    def propensity(self) -> Floats:
        if self.learns_propensities:
            return learned_propensities(self._log, self._settings.propensity_model)
        if self._settings.estimate_propensities:
            return self._pairs.frequencies()
        if self._log.propensity is None:
            seen = "its features" if self._log.feature_names else "the state"
            raise ValueError(
                "the log has no propensities: name their column, or pass "
                f"estimate_propensities=True if the logged action depended on {seen} alone"
            )
        return self._log.propensity

    @property
    def has_propensities(self) -> bool:
        return self._settings.estimates_propensities or self._log.propensity is not None

    @property
    def has_logged_propensities(self) -> bool:
        return self._log.propensity is not None and not self._settings.estimates_propensities

    def notes(self, formula: Formula) -> Iterator[Note]:
        """On the propensities."""
        if self.learns_propensities and not formula.uses_model:
            yield Note('the interval leaves out the propensity model\'s error: use "wdr"')
        elif self.learns_propensities or self._settings.estimate_propensities:
            how, seen = (
                ("by a model", "features") if self.learns_propensities else ("from counts", "state")
            )
            yield Note(
                f"the propensities were estimated {how}, which is right only if the "
                f"logged action depended on nothing but the {seen}",
                self._settings.interval in BOUNDS,
            )
        elif not self._log.feature_names and (state := self._pairs.twice_certain()) is not None:
            # A logging system that knows no probabilities often writes 1.
            label = labels.quote(self._log.states[state])
            text = f"different actions in state {label} are logged at propensity 1, "
            yield Note(text + "so the propensities may be placeholders", False)

    def _learns(self, target: Target) -> bool:
        if self._settings.reward_model is not None or target.choices is not None:
            return True
        return bool(self._log.feature_names) and target.of_pairs is not None

    @cached_property
    def _tabular(self) -> TabularModel:
        return TabularModel(self._log, self._pairs, self._settings.gamma)

    @cached_property
    def _learned(self) -> "_OverFeatures":
        settings = self._settings
        model = LearnedModel(self._log, settings.gamma, settings.reward_model)
        return _OverFeatures(self._log, model)


class _OverFeatures:
    """A learned model, for a target in any form."""

    def __init__(self, log: Episodes, model: LearnedModel) -> None:
        self._log, self._model = log, model
        self.affordable_refits = REFITS, min(max(REFIT_STEPS / log.steps, REFIT_SHARE), 1)

    def predict(self, target: Target) -> Predictions:
        return self._model.predict(self._choices(target))

    def start_values(self, target: Target, block: Places, copies: Floats) -> tuple[Floats, bool]:
        choices = self._choices(target)
        values = [self._model.refitted(each[block]).start_value(choices) for each in copies]
        return np.array(values), True

    def _choices(self, target: Target) -> Choices:
        if target.choices is None and target.of_pairs is None:
            raise ValueError("reward_model needs a policy to evaluate")
        return target.choices or _TableChoices(self._log, target)


class _TableChoices:
    """A policy by state, as its choices at each step."""

    def __init__(self, log: Episodes, target: Target) -> None:
        visited = np.bincount(log.state, minlength=log.n_states) > 0
        self._table = policies.policy_table(
            target.policy, log.states, log.actions, needed=visited, partial=True
        )
        self._state = log.state
        self.of_steps: Floats = self._table[log.state, log.action]
        self.chosen: Indices | None = None

    def blocks(self, steps: Places) -> Iterator[tuple[Places, Floats]]:
        for block in in_blocks(steps, self._table.shape[1]):
            yield block, self._table[self._state[block]]
