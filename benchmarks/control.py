"""Control and the Hands-on RL drop-in

The textbook's methods run beside the same algorithms in a Numba loop, with gamma 0.99, epsilon 0.1
and at most 200 steps an episode. That loop updates after every episode, so it has one thread;
mcext's batches have all cores. The drop-in runs beside the book's method in plain Python.
"""

from collections import defaultdict
from functools import cache, partial

import numpy as np

import mcext
from benchmarks import plain_hands_on
from benchmarks.harness import OURS, Case, best_time
from mcext import MDP, envs

GAMMA, EPSILON, MAX_STEPS = 0.99, 0.1, 200


def blackjack():
    """With "stick" first, so that the Numba loop can number each state's actions from 0."""
    mdp = envs.blackjack()
    state, action = np.divmod(np.repeat(np.arange(mdp.available.size), np.diff(mdp.offsets)), 2)
    columns = mdp.next_state, mdp.probability, mdp.reward, mdp.terminated
    return MDP.from_outcomes(state, 1 - action, *columns, start=mdp.start)


# Each with the episodes of a few million steps.
MODELS = {
    "Blackjack": (blackjack, 2_000_000),
    "FrozenLake 8x8": (partial(MDP.from_gymnasium, "FrozenLake8x8-v1"), 100_000),
    "Taxi": (partial(MDP.from_gymnasium, "Taxi-v4"), 50_000),
    "Random, 1,000 states": (partial(envs.garnet, 1000, 8, 4, termination=0.05, rng=0), 200_000),
}


def time_a_step(run):
    steps = []
    seconds = best_time(lambda: steps.append(run()), budget=0.2)
    return 1e9 * seconds * len(steps) / sum(steps)


@cache
def numba_cost(name, method):
    from benchmarks import numba_control

    mdp, episodes = model(name), MODELS[name][1]
    exploring = method == "exploring_starts"
    settings = GAMMA, 0.0 if exploring else EPSILON, MAX_STEPS, exploring, method == "off_policy"
    run = partial(numba_control.control, numba_control.tables(mdp), mdp.available.sum(axis=1))
    run(1, *settings)
    return time_a_step(lambda: run(episodes // 2, *settings)[1])


@cache
def model(name):
    return MODELS[name][0]()


def textbook(name, method, batch):
    episodes = MODELS[name][1] * (1 if batch == 1 else 4)
    options = {"method": method, "batch": batch, "gamma": GAMMA, "max_steps": MAX_STEPS, "rng": 0}
    cost = time_a_step(lambda: mcext.control(model(name), episodes=episodes, **options).steps)
    return {OURS: cost, "Numba": numba_cost(name, method)}


def rollouts(name):
    run = partial(mcext.control, model(name), episodes=5_000_000, gamma=GAMMA, rng=0)
    return {OURS: time_a_step(lambda: run().steps)}


def ten_episodes():
    run = partial(mcext.control, envs.five_states(), episodes=10, gamma=0.5, rng=0)
    return {OURS: 1e6 * best_time(run)}


def hands_on(number):
    from mcext.compat import hands_on_rl

    def run(module):
        episodes = module.sample(plain_hands_on.MODEL, plain_hands_on.UNIFORM, 20, number)
        module.MC(episodes, defaultdict(float), defaultdict(int), 0.5)

    modules = {OURS: hands_on_rl, "plain Python": plain_hands_on}
    return {
        name: 1e9 * best_time(partial(run, module)) / number for name, module in modules.items()
    }


PAIRINGS = [
    *(("Blackjack", method) for method in ("exploring_starts", "epsilon_soft", "off_policy")),
    ("FrozenLake 8x8", "epsilon_soft"),
    ("Taxi", "epsilon_soft"),
    ("Random, 1,000 states", "exploring_starts"),
    ("Random, 1,000 states", "off_policy"),
]

CASES = [
    *(
        Case(f"control, {method}, {label}: {name}", "ns a step", target, measure)
        for label, batch, target in (("batch=1", 1, 3), ("batches of 10,000", 10_000, 8))
        for name, method in PAIRINGS
        for measure in [partial(textbook, name, method, batch)]
    ),
    Case(
        "control, rollout: FrozenLake 8x8", "ns a step", None, partial(rollouts, "FrozenLake 8x8")
    ),
    Case("control, ten episodes", "µs a call", 100, ten_episodes),
    *(
        Case(f"Hands-on RL, {number:,} episodes", "ns an episode", 30, partial(hands_on, number))
        for number in (1000, 50_000)
    ),
]
