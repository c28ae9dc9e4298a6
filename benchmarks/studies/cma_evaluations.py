"""Evaluations to a target: CMAES beside pycma, and variants beside COCO's published tables.

Run with `python -m benchmarks.studies.cma_evaluations`. It takes about a minute, nearly all of it
in pycma; `--without-pycma` leaves that out.
"""

import argparse
from functools import partial

import numpy as np

import mcext

# Evaluations to f_opt + 1e-7 on 20-D BBOB, by function number.
PUBLISHED = {
    "CMAES": (mcext.CMAES, {1: 2482, 2: 13306, 10: 13139, 11: 7328}),
    "diagonal decoding": (
        partial(mcext.CMAES, diagonal_decoding=True),
        {1: 2122, 2: 4539, 10: 13302, 11: 7538},
    ),
    "XNES": (mcext.XNES, {1: 23473, 2: 34378, 10: 34296, 11: 27847}),
}


def ellipsoid(y):
    return y**2 @ 1e6 ** np.linspace(0, 1, y.shape[1])


def discus(y):
    return 1e6 * y[:, 0] ** 2 + (y[:, 1:] ** 2).sum(axis=1)


def rosenbrock(y):
    return (100 * (y[:, 1:] - y[:, :-1] ** 2) ** 2 + (1 - y[:, :-1]) ** 2).sum(axis=1)


def evaluations(es, f, target):
    """Works for pycma too. Infinite for a run that stops short, as in a local minimum."""
    count = 0
    while not es.stop():
        points = es.ask()
        values = f(np.asarray(points))
        count += len(values)
        if values.min() <= target:
            return count
        es.tell(points, values)
    return np.inf


def make_pycma(x0, sigma0, rng):
    import cma

    return cma.CMAEvolutionStrategy(x0, sigma0, {"seed": rng + 1, "verbose": -9})


def median_on_rotated(make, f, n, runs):
    counts = []
    for seed in range(runs):
        rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(n, n))).Q
        x0, sigma0 = (np.zeros(n), 0.3) if f is rosenbrock else (np.full(n, 3.0), 1.0)
        counts.append(evaluations(make(x0, sigma0, rng=seed), lambda x, q=rotation: f(x @ q), 1e-8))
    return np.median(counts)


def median_on_bbob(make, number):
    import ioh

    counts = []
    for instance in range(1, 16):
        problem = ioh.get_problem(number, instance, 20)
        es = make(np.random.default_rng(instance).uniform(-4, 4, 20), 2.0, rng=instance)
        counts.append(
            evaluations(es, lambda x, f=problem: np.array(f(x)), problem.optimum.y + 1e-7)
        )
    return np.median(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-pycma", action="store_true")
    with_pycma = not parser.parse_args().without_pycma
    for f in ellipsoid, discus, rosenbrock:
        for n, runs in (10, 21), (40, 3):
            ours = median_on_rotated(mcext.CMAES, f, n, 3 * runs)
            theirs = median_on_rotated(make_pycma, f, n, runs) if with_pycma else np.nan
            print(f"{f.__name__}, n = {n}: {ours:,.0f}, pycma {theirs:,.0f} = {ours / theirs:.3f}")
    for name, (make, table) in PUBLISHED.items():
        for number, published in table.items():
            ours = median_on_bbob(make, number)
            print(
                f"{name}, f{number}: {ours:,.0f}, published {published:,} = {ours / published:.3f}"
            )


if __name__ == "__main__":
    main()
