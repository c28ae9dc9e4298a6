"""Verdicts on logs whose logger never takes an action in 4% of the contexts, and on whole logs.

The last action gains 0.3 on rewards near 10, and the candidate always takes it. Where it is barred
it would pay 0, so the candidate loses 0.1 in all, and "better" is wrong. With no bar, any share
that is reported as not covered is a false alarm.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

import mcext
from benchmarks.studies.off_policy_coverage import markdown

SHAPES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "No bar": lambda rows: rows["d"] > np.inf,
    "An edge": lambda rows: rows["d"] > 1.75,
    "A corner of two features": lambda rows: (rows["d"] > 0.84) & (rows["e"] < -0.84),
    "The same, where it is favoured": lambda rows: (rows["c"] > 0.84) & (rows["d"] > 0.84),
    "A corner of three": lambda rows: (rows["a"] > 0.41) & (rows["d"] > 0.41) & (rows["e"] > 0.41),
    "A category's older half": lambda rows: (rows["shop"] == "h") & (rows["d"] > 0),
    "A slanting edge": lambda rows: rows["d"] + 0.6 * rows["e"] > 2.04,
    "A diagonal band": lambda rows: (rows["d"] - rows["e"]).abs() < 0.071,
    "A disc": lambda rows: np.hypot(rows["d"] - 0.5, rows["e"]) < 0.305,
    "Rows that no feature marks": lambda rows: pd.Series(rows.index % 25 == 0),
}
LOGGERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Uniform": lambda scores: np.full(scores.shape, 1 / 3),
    "Softmax": lambda scores: np.exp(0.7 * scores),
    "0.3-greedy": lambda scores: greedy(scores, 0.3),
    "Falling from 0.7- to 0.3-greedy": lambda scores: greedy(
        scores, np.linspace(0.7, 0.3, len(scores))[:, None]
    ),
    "Softmax of curved scores": lambda scores: np.exp(np.tanh(scores + scores[:, ::-1] ** 2 / 3)),
    "Softmax of unlogged scores": lambda scores: np.exp(
        0.7 * np.random.default_rng(0).permutation(scores)
    ),
}


def greedy(scores: np.ndarray, epsilon: float | np.ndarray) -> np.ndarray:
    return (
        epsilon / scores.shape[1] + (1 - epsilon) * np.eye(scores.shape[1])[scores.argmax(axis=1)]
    )


def contexts(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    return frame.assign(shop=rng.choice(list("ghijklmnopqr"), rows))


def logged(seed: int, shape: str, logger: str, rows: int, *, known: bool = True) -> mcext.Episodes:
    rng = np.random.default_rng(seed)
    features = contexts(rng, rows)
    shares = LOGGERS[logger](features[["a", "b", "c"]].to_numpy())
    shares[SHAPES[shape](features), 2] = 0
    shares /= shares.sum(axis=1, keepdims=True)
    action = (rng.random((rows, 1)) > shares.cumsum(axis=1)[:, :2]).sum(axis=1)
    reward, propensity = rng.normal(10 + 0.3 * (action == 2)), shares[np.arange(rows), action]
    return mcext.Episodes(
        None, None, action, reward, propensity=propensity if known else None, features=features
    )


def trials(logs: int, rows: int, *, known: bool) -> Iterator[dict]:
    from sklearn.linear_model import Ridge

    options = {"estimators": "wpdis"}
    if not known:
        options = {"estimate_propensities": True, "reward_model": Ridge()}
    # The search was built on the first few seeds.
    for shape, logger, seed in product(SHAPES, LOGGERS, range(1000, 1000 + logs)):
        log = logged(seed, shape, logger, rows, known=known)
        row = mcext.compare(log, {"new": lambda _: 2}, threads=1, **options)["new"]
        is_gap = row.estimate.diagnostics["coverage"] < 1
        yield {
            "Barred in": shape,
            "logger": logger,
            "gap": is_gap,
            "better": row.verdict == "better",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20, help="for each setting (default: 20)")
    parser.add_argument("--rows", type=int, default=3000, help="of a log (default: 3000)")
    parser.add_argument("--estimated", action="store_true", help="drop the logged propensities")
    given = parser.parse_args()
    found = pd.DataFrame(trials(given.logs, given.rows, known=not given.estimated))
    for column, title in ("gap", "A gap is reported"), ("better", 'The verdict is "better"'):
        print(f"{title}, in percent of the logs.\n")
        print(markdown(100 * found.pivot_table(column, "Barred in", "logger", sort=False)))


if __name__ == "__main__":
    main()
