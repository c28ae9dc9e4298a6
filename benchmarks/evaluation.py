"""Off-policy evaluation

`evaluate` includes its interval and diagnostics. The NumPy peers work on equal-length episodes
with `cumprod`, and give the value alone. For files, mcext's time runs from the file to the
estimate, and pandas only reads it.
"""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

import mcext
from benchmarks.harness import OURS, Case, best_time

STATES, ACTIONS = 100, 8


def simulated(episodes: int, length: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A log's columns, and a target near its uniform policy."""
    rng = np.random.default_rng(0)
    steps = episodes * length
    columns = {
        "episode": np.arange(episodes).repeat(length),
        "state": rng.integers(STATES, size=steps),
        "action": rng.integers(ACTIONS, size=steps),
        "reward": rng.normal(size=steps).round(3),
        "propensity": np.full(steps, 1 / ACTIONS),
    }
    return columns, 0.9 / ACTIONS + 0.1 * rng.dirichlet(np.ones(ACTIONS), STATES)


def numpy_wpdis(columns: dict[str, np.ndarray], policy: np.ndarray, length: int) -> float:
    ratio = policy[columns["state"], columns["action"]] / columns["propensity"]
    weight = np.cumprod(ratio.reshape(-1, length), axis=1)
    earned = np.einsum("it,it->t", weight, columns["reward"].reshape(-1, length))
    return float(0.99 ** np.arange(length) @ (earned / weight.sum(axis=0)))


def wpdis(episodes: int, length: int) -> dict[str, float]:
    columns, policy = simulated(episodes, length)
    ours = partial(mcext.evaluate, mcext.Episodes(**columns), policy, gamma=0.99)
    peer = partial(numpy_wpdis, columns, policy, length)
    np.testing.assert_allclose(ours().value, peer())
    return _per_step({OURS: ours, "NumPy": peer}, episodes * length)


def bootstrap(episodes: int, length: int, resamples: int = 1000) -> dict[str, float]:
    """The peer draws how often each episode occurs, and multiplies matrices."""
    columns, policy = simulated(episodes, length)
    log, rng = mcext.Episodes(**columns), np.random.default_rng(0)

    def peer() -> np.ndarray:
        ratio = policy[columns["state"], columns["action"]] / columns["propensity"]
        weight = np.cumprod(ratio.reshape(-1, length), axis=1)
        copies = rng.poisson(1.0, (resamples, episodes)).astype(float)
        earned = copies @ (weight * columns["reward"].reshape(-1, length))
        return np.quantile((earned / (copies @ weight)).sum(axis=1), [0.025, 0.975])

    ours = partial(mcext.evaluate, log, policy, interval="bootstrap", resamples=resamples, rng=0)
    return _per_step({OURS: ours, "NumPy": peer}, log.steps)


def from_csv(episodes: int, length: int, pandas_threads: int | None = None) -> dict[str, float]:
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    columns, policy = simulated(episodes, length)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        csv.write_csv(pa.table(columns), path)
        runs = {
            OURS: lambda: mcext.evaluate(mcext.read_episodes(path), policy),
            "pandas": lambda: pd.read_csv(path),
        }
        # Before version 3.1 pandas has no such option, and always parses on one thread.
        limit = pandas_threads and hasattr(pd.options.mode, "max_threads")
        with pd.option_context("mode.max_threads", pandas_threads) if limit else nullcontext():
            return _per_step(runs, episodes * length)


def _per_step(runs: dict[str, Callable[[], object]], steps: int) -> dict[str, float]:
    return {name: 1e9 * best_time(run) / steps for name, run in runs.items()}


UNIT = "ns a step"
CASES = [
    Case("evaluate, WPDIS, 100,000 episodes of 100 steps", UNIT, 3, partial(wpdis, 10**5, 100)),
    Case("evaluate, WPDIS, a million episodes of 10 steps", UNIT, 3, partial(wpdis, 10**6, 10)),
    Case("evaluate, WPDIS, ten million one-step episodes", UNIT, None, partial(wpdis, 10**7, 1)),
    Case("evaluate, bootstrap of 10,000 episodes", UNIT, None, partial(bootstrap, 10**4, 20)),
    Case("a ten-million-row CSV to an estimate", UNIT, 1, partial(from_csv, 10**6, 10)),
    Case(
        "a CSV to an estimate, pandas on one thread", UNIT, None, partial(from_csv, 300_000, 10, 1)
    ),
]
