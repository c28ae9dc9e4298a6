"""Does `search`, with its defaults, solve the five native tasks? Gymnasium itself is the judge.

python -m benchmarks.studies.solved_tasks [--seeds 10] [--episodes 100]
"""

import argparse
import time

import gymnasium
import numpy as np

import mcext

TARGETS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "MountainCar-v0": -110,
    "MountainCarContinuous-v0": 90,
    "Pendulum-v1": -200,
}


def gymnasium_score(name, policy, episodes, seed):
    env, total = gymnasium.make(name), 0.0
    env.reset(seed=seed)
    for _ in range(episodes):
        (observation, _), ended = env.reset(), False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            total, ended = total + reward, terminated or truncated
    return total / episodes


def run(name, seed, episodes):
    started = time.perf_counter()
    agent = mcext.search(name, target=TARGETS[name], rng=seed, progress=False)
    seconds = time.perf_counter() - started
    return gymnasium_score(name, agent.policy, episodes, seed), seconds, agent.steps / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    print("| Task | Target | Solved | Lowest score | Seconds | Million steps |")
    print("|---|---|---|---|---|---|")
    for name, target in TARGETS.items():
        runs = [run(name, seed, arguments.episodes) for seed in range(arguments.seeds)]
        scores, *costs = np.transpose(runs)
        spreads = " | ".join(f"{np.median(cost):.2g}, {cost.max():.2g}" for cost in costs)
        solved = f"{np.sum(scores >= target)} of {len(runs)}"
        print(f"| {name} | {target} | {solved} | {scores.min():.1f} | {spreads} |", flush=True)


if __name__ == "__main__":
    main()
