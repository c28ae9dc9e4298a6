"""How many episodes `control` needs: python -m benchmarks.studies.control_budgets [TEXT]

Each row is ten seeds with default settings, judged by the exact value of the learned policy. TEXT
keeps the rows whose name has it.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import mcext
from mcext import MDP, envs

SEEDS = range(10)

HAIRPIN = """
    ##........##
    #..........#
    .....##.....
    ....####....
    ....####....
    ....####....
    ....####....
    SSSS####FFFF
"""


class Task(NamedTuple):
    """It is solved when the policy falls short of the optimum by at most `allowed` of `gap`."""

    name: str
    model: Callable[[], MDP]
    gamma: float
    episodes: int
    method: str | None = None
    allowed: float = 0.02
    gap: Callable[[MDP, float, float], float] = lambda mdp, gamma, best: abs(best)


def above_uniform(mdp, gamma, best):
    return best - mcext.solve(mdp, mdp.uniform_policy(), gamma=gamma).start


def icu_sepsis():
    from icu_sepsis import ICUSepsisEnv

    data = ICUSepsisEnv().dynamics
    return MDP.from_arrays(
        data["tx_mat"], data["r_mat"], layout="sas", start=data["d_0"], terminal=[713, 714, 715]
    )


def random_lake(size, seed):
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    return MDP.from_gymnasium("FrozenLake-v1", desc=generate_random_map(size, 0.9, seed))


GYMNASIUM = {
    "CliffWalking-v1": 50_000,
    "Taxi-v4": 200_000,
    "FrozenLake-v1": 300_000,
    "CliffWalkingSlippery-v1": 1_000_000,
    "FrozenLake8x8-v1": 10_000_000,
}

TASKS = [
    *(
        Task(name, partial(MDP.from_gymnasium, name), gamma, episodes)
        for name, episodes in GYMNASIUM.items()
        for gamma in (0.99, 1)
    ),
    Task("Random, 200 states", partial(envs.garnet, 200, 5, 5, rng=0), 0.99, 10**6),
    Task("ICU-Sepsis", icu_sepsis, 0.99, 80 * 10**6, allowed=0.1, gap=above_uniform),
    Task("Racetrack", envs.racetrack, 1, 2 * 10**6),
    Task("Held out: hairpin", partial(envs.racetrack, HAIRPIN, any_direction=True), 1, 2 * 10**6),
    *(
        Task(f"Held out: {size}x{size} lake", partial(random_lake, size, size), gamma, 3 * 10**6)
        for size in (6, 8, 12)
        for gamma in (0.99, 1)
    ),
    Task("Held out: random, 500 states", partial(envs.garnet, 500, 8, 3, rng=1), 0.99, 10**6),
    *(
        Task(f"Blackjack, {method}", envs.blackjack, 1, 2 * 10**6, method, 0.002, lambda *_: 1)
        for method in ("exploring_starts", "epsilon_soft", "off_policy")
    ),
]


def study(task):
    """Each seed's shortfall, and the seconds of the slowest."""
    mdp = task.model()
    best = mcext.solve(mdp, gamma=task.gamma).start
    shortfalls, seconds = [], []
    for seed in SEEDS:
        started = time.perf_counter()
        learned = mcext.control(
            mdp, episodes=task.episodes, gamma=task.gamma, method=task.method, rng=seed
        )
        seconds.append(time.perf_counter() - started)
        shortfalls.append(best - mcext.solve(mdp, learned.policy, gamma=task.gamma).start)
    return np.maximum(shortfalls, 0) / task.gap(mdp, task.gamma, best), max(seconds)


def main(text=""):
    print("| Task | gamma | Episodes | Allowed | Seeds within it | Worst | Slowest, seconds |")
    print("|---|---|---|---|---|---|---|")
    for task in TASKS:
        if text in task.name:
            shortfalls, seconds = study(task)
            cells = task.name, task.gamma, f"{task.episodes:,}", task.allowed
            found = np.sum(shortfalls <= task.allowed), f"{shortfalls.max():.4f}", f"{seconds:.2f}"
            print("|", " | ".join(map(str, (*cells, *found))), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
