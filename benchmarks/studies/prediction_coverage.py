"""How often the 95% intervals of `predict` hold the exact value.

Run `python -m benchmarks.studies.prediction_coverage`. A near target is 0.9 of the behaviour and
0.1 of an optimal policy. "Values" is the mean over the states or pairs that have a spread and at
least 500 visits in a typical run.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import mcext
from benchmarks.studies.control_budgets import icu_sepsis

ESTIMATORS = {
    "first-visit": (False, {}),
    "every-visit actions": (False, {"visits": "every", "of": "actions"}),
    "near, weighted": (True, {}),
    "near, ordinary every-visit": (True, {"weighting": "ordinary", "visits": "every"}),
}


def uniform(mdp, gamma):
    """A behaviour, and the best policy that a near target leans towards."""
    return mdp.uniform_policy(), mdp.policy_table(mcext.solve(mdp, gamma=gamma).policy)


def mostly_optimal(mdp, gamma):
    """For tasks where the uniform policy takes thousands of steps."""
    anything, best = uniform(mdp, gamma)
    return 0.7 * best + 0.3 * anything, best


def clinicians(mdp, gamma):
    """The best policy is among the actions that clinicians take 5% of the time."""
    from icu_sepsis import ICUSepsisEnv

    env = ICUSepsisEnv()
    behavior = mdp.policy_table(env.expert_policy)
    usual = env.dynamics["tx_mat"] * (behavior >= 0.05)[..., None]
    restricted = mcext.MDP.from_arrays(usual, env.dynamics["r_mat"], layout="sas")
    return behavior, mdp.policy_table(mcext.solve(restricted, gamma=gamma).policy)


class Task(NamedTuple):
    name: str
    make: Callable
    policies: Callable
    gamma: float
    episodes: int


def gymnasium(name):
    return partial(mcext.MDP.from_gymnasium, name)


TASKS = [
    Task("five states", mcext.envs.five_states, uniform, 0.5, 2000),
    Task("FrozenLake 4x4", gymnasium("FrozenLake-v1"), uniform, 0.99, 10_000),
    Task("FrozenLake 8x8", gymnasium("FrozenLake8x8-v1"), mostly_optimal, 0.99, 2000),
    Task("Taxi", gymnasium("Taxi-v4"), mostly_optimal, 1, 2000),
    Task("CliffWalking", gymnasium("CliffWalking-v1"), mostly_optimal, 1, 2000),
    Task("Slippery Cliff", gymnasium("CliffWalkingSlippery-v1"), mostly_optimal, 0.99, 1000),
    Task("ICU-Sepsis", icu_sepsis, clinicians, 1, 2000),
    Task("endless, random", partial(mcext.envs.garnet, 20, 4, 4, rng=0), uniform, 0.8, 600),
]


def coverage(mdp, task, target, seeds, **options):
    """The shares of intervals that hold the truth, for the start and for the values."""
    exact = mcext.solve(mdp, target, gamma=task.gamma)
    truth = exact.q if options.get("of") == "actions" else exact.v
    start, held, visits, spread = 0, 0, 0, False
    for seed in range(seeds):
        run = mcext.predict(
            mdp, target, episodes=task.episodes, gamma=task.gamma, rng=seed, threads=1, **options
        )
        low, high = run.start.interval
        start += low <= exact.start <= high
        held += np.abs(run.mean - truth) <= 1.96 * run.stderr
        visits += run.visits
        spread |= run.stderr > 1e-6
    judged = spread & (visits >= 500 * seeds)
    return start / seeds, held[judged].mean() / seeds if judged.any() else np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("-k", default="", metavar="TEXT", help="only tasks with this in their name")
    arguments = parser.parse_args()
    print(f"| Start / values, % | Episodes | {' | '.join(ESTIMATORS)} |")
    print("|---" * (len(ESTIMATORS) + 2) + "|")
    for task in (task for task in TASKS if arguments.k in task.name):
        mdp, cells = task.make(), []
        behavior, best = task.policies(mdp, task.gamma)
        for is_near, options in ESTIMATORS.values():
            target = 0.9 * behavior + 0.1 * best if is_near else behavior
            shares = coverage(mdp, task, target, arguments.seeds, behavior=behavior, **options)
            cells.append(" / ".join("-" if np.isnan(s) else f"{100 * s:.1f}" for s in shares))
        print(f"| {task.name} | {task.episodes:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
