"""Verdicts on logs without propensities, in which one pattern drives both action and reward.

The action does nothing, so the candidate that always takes it gains 0, and "better" is wrong. The
pattern is a function of the logged features, but one that a model may fail to learn.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

import mcext
from benchmarks.studies.off_policy_coverage import markdown


def _of_stores(store: pd.Series) -> np.ndarray:
    place = pd.factorize(store)[0]
    return np.random.default_rng(len(store)).normal(size=len(store))[place]


PATTERNS: dict[str, Callable[[pd.DataFrame], np.ndarray]] = {
    "None": lambda rows: np.zeros(len(rows)),
    "A straight line": lambda rows: rows["a"].to_numpy(),
    "A square": lambda rows: rows["a"].to_numpy() ** 2,
    "The logarithm of an income": lambda rows: np.log(rows["income"].to_numpy()),
    "A product of two features": lambda rows: (rows["a"] * rows["b"]).to_numpy(),
    "A product of three": lambda rows: rows[list("abc")].prod(axis=1).to_numpy(),
    "Evenings, given a timestamp": lambda rows: (rows["time"] % 1 > 0.7).to_numpy(),
    "Weekends, given the day's number": lambda rows: (rows["day"] % 7 > 4).to_numpy(),
    "60 stores": lambda rows: _of_stores(rows["region"]),
    "400 stores": lambda rows: _of_stores(rows["store"]),
    "400 stores, by number": lambda rows: _of_stores(rows["number"]),
    "2,000 stores": lambda rows: _of_stores(rows["till"]),
    "400 stores that are the groups": lambda rows: _of_stores(rows["number"]),
}


def logged(seed: int, pattern: str, rows: int) -> mcext.Episodes:
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc")).assign(
        income=rng.lognormal(10, 1.2, rows),
        day=rng.integers(365, size=rows),
        number=rng.integers(400, size=rows),
    )
    for name, size in ("region", 60), ("store", 400), ("till", 2000):
        if pattern == f"{size:,} stores":
            features[name] = np.char.add("s", rng.integers(size, size=rows).astype(str))
    if "timestamp" in pattern:
        features["time"] = rng.integers(365 * 86_400, size=rows) / 86_400
    cause = PATTERNS[pattern](features).astype(float)
    cause = np.clip((cause - cause.mean()) / (cause.std() or 1), -3, 3)
    action = rng.random(rows) < 0.15 + 0.7 / (1 + np.exp(-1.5 * cause))
    reward, group = rng.normal(5 + cause), features["number"] if "groups" in pattern else None
    return mcext.Episodes(None, None, action.astype(int), reward, features=features, group=group)


def models(kind: str) -> dict:
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if kind == "Default":
        return {"estimate_propensities": True}
    logistic = make_pipeline(StandardScaler(), LogisticRegression())
    return {"reward_model": Ridge(), "propensity_model": logistic}


def trials(logs: int, rows: int, only: str) -> Iterator[dict]:
    patterns = [pattern for pattern in PATTERNS if only in pattern]
    for pattern, kind, seed in product(patterns, ("Default", "Linear"), range(1000, 1000 + logs)):
        log = logged(seed, pattern, rows)
        row = mcext.compare(log, {"new": lambda _: 1}, estimators="wdr", **models(kind))["new"]
        low, high = row.difference.interval
        yield {
            "Pattern": pattern,
            "models": kind,
            "wrong": row.verdict in ("better", "worse"),
            "unreliable": row.verdict == "unreliable",
            "holds": low <= 0 <= high,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20, help="for each setting (default: 20)")
    parser.add_argument("--rows", type=int, default=6000, help="of a log (default: 6000)")
    parser.add_argument("--only", default="", help="the patterns whose names hold this text")
    given = parser.parse_args()
    found = pd.DataFrame(trials(given.logs, given.rows, given.only))
    shares = found.pivot_table(["wrong", "unreliable", "holds"], "Pattern", "models", sort=False)
    print("In percent of the logs.\n")
    print(markdown(100 * shares.set_axis([f"{kind}: {what}" for what, kind in shares], axis=1)))


if __name__ == "__main__":
    main()
