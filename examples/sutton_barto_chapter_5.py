"""Figures 5.1 to 5.4 of Sutton and Barto, Reinforcement Learning: An Introduction (2nd edition).

python examples/sutton_barto_chapter_5.py [FOLDER] saves them there, or here.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mcext
from mcext import plot

GAME = mcext.envs.blackjack()
STICK_ON_20 = {state: "stick" if state[0] >= 20 else "hit" for state in GAME.states}


def figure_5_1():
    """The values of sticking only on 20 or 21, by first-visit prediction."""
    figure = plt.figure(figsize=(9, 7), layout="constrained")
    for panel, episodes in zip(figure.subfigures(2), (10_000, 500_000), strict=True):
        values = mcext.predict(GAME, STICK_ON_20, episodes=episodes, rng=0)
        plot.blackjack_values(values, axes=panel.subplots(1, 2, subplot_kw={"projection": "3d"}))
        panel.suptitle(f"After {episodes:,} episodes")
    return figure


def figure_5_2(episodes=100_000_000):
    """The optimal policy and its values, by Monte Carlo with exploring starts."""
    learned = mcext.control(GAME, episodes=episodes, method="exploring_starts", rng=0)
    figure = plt.figure(figsize=(9, 7), layout="constrained")
    above, below = figure.subfigures(2)
    plot.blackjack_policy(learned, axes=above.subplots(1, 2))
    plot.blackjack_values(learned, axes=below.subplots(1, 2, subplot_kw={"projection": "3d"}))
    return figure


def weighted_returns(mdp, target, episodes, rng, start=None):
    """Each episode's importance ratio and return, under the uniform policy."""
    log = mcext.sample(mdp, mdp.uniform_policy(), episodes, start=start, rng=rng)
    ratios = mdp.policy_table(target)[log.state, log.action] / log.propensity
    firsts = log.offsets[:-1]
    return np.multiply.reduceat(ratios, firsts), np.add.reduceat(log.reward, firsts)


def figure_5_3(runs=100, episodes=10_000):
    """Weighted importance sampling has the smaller error at first (example 5.4)."""
    start = (13, 2, "soft")
    truth = mcext.solve(GAME, STICK_ON_20).v[GAME.states.index(start)]
    drawn = weighted_returns(GAME, STICK_ON_20, runs * episodes, rng=0, start=start)
    ratios, returns = np.reshape(drawn, (2, runs, episodes))
    totals, counts = np.cumsum(ratios * returns, axis=1), np.arange(1, episodes + 1)
    # Until its first positive ratio the weighted estimate is 0, as the book defines it.
    divisors = {"Ordinary": counts, "Weighted": np.maximum(np.cumsum(ratios, axis=1), 1)}
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, divisor in divisors.items():
        errors = np.mean((totals / divisor - truth) ** 2, axis=0)
        ax.semilogx(counts, errors, label=f"{name} importance sampling")
    ax.set(xlabel="episodes", ylabel=f"mean squared error over {runs} runs", ylim=(0, 5))
    ax.legend(frameon=False)
    return figure


def figure_5_4(runs=10, episodes=1_000_000):
    """Ordinary importance sampling with infinite variance never settles at 1 (example 5.5)."""
    loop = mcext.MDP.from_outcomes(
        state=["s", "s", "s"],
        action=["left", "left", "right"],
        next_state=["s", "end", "end"],
        probability=[0.9, 0.1, 1],
        reward=[0, 1, 0],
        terminated=[False, True, True],
    )
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    shown = np.unique(np.geomspace(1, episodes, 2000).astype(int))
    for run in range(runs):
        ratios, returns = weighted_returns(loop, {"s": "left"}, episodes, rng=run)
        ax.semilogx(shown, np.cumsum(ratios * returns)[shown - 1] / shown, linewidth=0.8)
    ax.axhline(1, color="black", linestyle="--", linewidth=0.8)
    ax.set(xlabel="episodes", ylabel=f"estimate of the value, {runs} runs", ylim=(0, 3))
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (figure_5_1, figure_5_2, figure_5_3, figure_5_4):
        path = folder / f"{draw.__name__}.png"
        draw().savefig(path, dpi=90)
        print(path)
