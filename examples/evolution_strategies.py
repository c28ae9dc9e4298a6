"""Watch four evolution strategies search a bumpy bowl, then compare three on a harder problem.

Usage: python examples/evolution_strategies.py [folder for the pictures]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mcext
from mcext import plot

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10))).Q


def rastrigin(points):
    return (points**2 + 10 - 10 * np.cos(2 * np.pi * points)).sum(axis=1)


def rotated_ellipsoid(points):
    return (points @ ROTATION) ** 2 @ np.logspace(0, 4, 10)


def animate(folder):
    for kind in (mcext.SimpleES, mcext.GA, mcext.EliteCMA, mcext.NES):
        strategy = kind([3.0, 3.0], 0.7, popsize=100, rng=0)
        animation = plot.animate_population(strategy, rastrigin, 20, vectorized=True, view=(-5, 5))
        animation.save(folder / f"{kind.__name__}.gif", writer="pillow", dpi=80)


def compare(folder):
    budget = {"max_evals": 10_000, "target": 1e-10, "vectorized": True, "rng": 0}
    results = {
        method: mcext.minimize(rotated_ellipsoid, np.ones(10), 1.0, method=method, **budget)
        for method in ("cma", "xnes", "sep-cma")
    }
    for method, result in results.items():
        print(f"{method}: {result.fun:.1e} after {result.nfev:,} evaluations")
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    plot.convergence(results, ax=left)
    plot.step_sizes(results["cma"], ax=middle)
    plot.axis_lengths(results["cma"], ax=right)
    figure.savefig(folder / "strategies.png", dpi=80)


if __name__ == "__main__":
    pictures = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
    pictures.mkdir(parents=True, exist_ok=True)
    animate(pictures)
    compare(pictures)
    print(f"The pictures are in {pictures}/")
