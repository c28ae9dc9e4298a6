"""Models with a logging policy and targets, whose true values `solve` gives."""

from dataclasses import dataclass

import numpy as np

import mcext
from benchmarks.studies.control_budgets import icu_sepsis


@dataclass(frozen=True)
class Task:
    """`best` is optimal among the actions that `logged` takes at least 5% of the time."""

    name: str
    model: mcext.MDP
    logged: np.ndarray
    best: np.ndarray

    def mixed(self, share: float) -> np.ndarray:
        return (1 - share) * self.logged + share * self.best

    @np.errstate(over="ignore", invalid="ignore")
    def mean_squared_weight(self, target: np.ndarray, steps: int = 300) -> float:
        """E[w^2] under the logged policy, for episodes of up to `steps` steps."""
        model = self.model
        pair = np.repeat(np.arange(target.size), np.diff(model.offsets))
        factor = (target**2 / np.maximum(self.logged, 1e-300)).ravel()[pair] * model.probability
        state, goes_on = pair // model.n_actions, ~model.terminated
        moves = np.zeros((model.n_states, model.n_states))
        np.add.at(moves, (state[goes_on], model.next_state[goes_on]), factor[goes_on])
        ends = np.bincount(state[~goes_on], factor[~goes_on], model.n_states)
        squares = np.zeros(model.n_states)
        for _ in range(steps):
            squares = ends + moves @ squares
        return float(model.start @ squares)

    def far(self) -> np.ndarray:
        """The first mixture, in steps of 0.02, whose mean squared weight exceeds 10."""
        targets = (self.mixed(share) for share in np.linspace(0.1, 1, 46))
        return next(target for target in targets if self.mean_squared_weight(target) > 10)


def task(name: str, model: mcext.MDP, logged: np.ndarray | None = None) -> Task:
    logged = model.uniform_policy() if logged is None else logged
    pair = np.repeat(np.arange(logged.size), np.diff(model.offsets))
    kept = logged.ravel()[pair] >= 0.05 - 1e-9
    outcomes = model.next_state, model.probability, model.reward, model.terminated
    usual = mcext.MDP.from_outcomes(
        *np.divmod(pair[kept], model.n_actions), *(column[kept] for column in outcomes)
    )
    chosen = np.full(model.n_states, -1)
    chosen[: usual.n_states] = mcext.solve(usual).policy
    return Task(name, model, logged, 1.0 * (chosen[:, None] == np.arange(model.n_actions)))


def sepsis() -> Task:
    from icu_sepsis import ICUSepsisEnv

    return task("ICU-Sepsis", icu_sepsis(), ICUSepsisEnv().expert_policy)


def clicks(seed: int = 0, segments: int = 5, items: int = 20) -> Task:
    """One recommendation an episode, clicked 0.5% of the time."""
    rate = np.random.default_rng(seed).gamma(4, size=segments * items)
    rate *= 0.005 / rate.mean()
    state, action = np.divmod(np.tile(np.arange(len(rate)), 2), items)
    click = np.repeat([1.0, 0.0], len(rate))
    model = mcext.MDP.from_outcomes(
        state, action, state, np.concatenate([rate, 1 - rate]), click, np.ones(len(click), bool)
    )
    return task("Clicks", model)


def random_model(seed: int = 0, states: int = 30, actions: int = 4, skew: float = 1.0) -> Task:
    """Log-normal rewards, an uneven logging policy, and about seven steps an episode."""
    rng, outcomes = np.random.default_rng(seed), 4
    state, action = np.divmod(np.arange(states * actions).repeat(outcomes), actions)
    ends = np.tile(np.arange(outcomes) == 0, states * actions)
    model = mcext.MDP.from_outcomes(
        state,
        action,
        rng.integers(states, size=len(state)),
        rng.dirichlet([4, 8, 8, 8], states * actions).ravel(),
        rng.lognormal(0, skew, len(state)) - 1,
        ends,
    )
    return task(f"Random, {states} states", model, rng.dirichlet(np.full(actions, 5), states))


def frozen_lake(size: int) -> Task:
    name = "FrozenLake-v1" if size == 4 else "FrozenLake8x8-v1"
    return task(f"FrozenLake {size}x{size}", mcext.MDP.from_gymnasium(name))
