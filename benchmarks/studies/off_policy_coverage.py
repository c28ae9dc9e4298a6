"""How often off-policy intervals hold the truth, on simulated logs. Prints Markdown tables.

Each log serves every target and estimator. The full run takes about six minutes of CPU.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import mcext
from benchmarks.studies import logged_tasks
from benchmarks.studies.logged_tasks import Task
from mcext.rl.off_policy.settings import ESTIMATORS

SIZES = (100, 1000, 10_000, 100_000)
SETTING = ["task", "target", "episodes"]

# Every estimator and interval is tried at one size.
COMMON_SIZE = 1000


def tasks() -> list[Task]:
    return [
        logged_tasks.sepsis(),
        logged_tasks.frozen_lake(4),
        logged_tasks.frozen_lake(8),
        logged_tasks.clicks(),
        logged_tasks.random_model(0, states=10, actions=2),
        logged_tasks.random_model(1, states=30, actions=4),
        logged_tasks.random_model(2, states=200, actions=6, skew=1.5),
    ]


def trials(task: Task, episodes: int, logs: int, *, every_method: bool) -> Iterator[dict]:
    """One record for each log, target and method."""
    targets = {"near": task.mixed(0.1), "far": task.far()}
    truths = {name: mcext.solve(task.model, policy).start for name, policy in targets.items()}
    logged = mcext.solve(task.model, task.logged).start
    methods = [("normal", list(ESTIMATORS)), ("bootstrap", "wpdis")]
    for number in range(logs):
        seed = [episodes, number, *task.name.encode()]
        log = mcext.sample(task.model, task.logged, episodes, rng=seed, threads=1)
        for interval, estimators in methods if every_method else [("normal", "wpdis")]:
            options = {"interval": interval, "estimators": estimators, "rng": number, "threads": 1}
            for name, estimator, found, difference in mcext.compare(log, targets, **options):
                (low, high), truth = found.interval, truths[name]
                yield {
                    "task": task.name,
                    "target": name,
                    "episodes": episodes,
                    "method": estimator if interval == "normal" else f"{estimator}, {interval}",
                    "reliable": found.reliable,
                    "holds": low <= truth <= high,
                    "difference": difference.interval[0]
                    <= truth - logged
                    <= difference.interval[1],
                    "width": (high - low) / abs(truth),
                    "error": (found.value - truth) / abs(truth),
                }


def headline(rows: pd.DataFrame) -> pd.DataFrame:
    wrong = (rows.reliable & ~rows.holds).groupby([rows[name] for name in SETTING]).mean()
    near = rows[(rows.target == "near") & (rows.episodes >= 10_000)]
    worst = ", ".join(map(str, wrong.idxmax()))
    figures = {
        "Reliable intervals that hold the truth": rows.holds[rows.reliable].mean(),
        "The same, for the difference": rows.difference[rows.reliable].mean(),
        "Unreliable intervals that hold the truth": rows.holds[~rows.reliable].mean(),
        f"Reliable and wrong, in the worst setting ({worst})": wrong.max(),
        "Near targets called reliable, from 10,000 episodes": near.reliable.mean(),
    }
    return pd.DataFrame({"Share": figures}).rename_axis("Figure").map("{:.1%}".format)


def by_setting(rows: pd.DataFrame) -> pd.DataFrame:
    """Percent that are reliable / that hold the truth / median width over the truth."""
    groups = rows.groupby(SETTING, sort=False)
    figures = groups.reliable.mean(), groups.holds.mean(), groups.width.median()
    cells = (100 * pd.concat(figures, axis=1)).map("{:.0f}".format).agg(" / ".join, axis=1)
    return cells.unstack(sort=False)


def by_method(rows: pd.DataFrame) -> pd.DataFrame:
    """Root-mean-square error over the truth, and how often reliable intervals hold."""
    errors = rows.pivot_table(
        "error", ["task", "target"], "method", lambda error: np.sqrt(np.mean(error**2)), sort=False
    )
    for title, chosen in [("Hold the truth", rows), ("If reliable", rows[rows.reliable])]:
        errors.loc[(title, ""), :] = chosen.groupby("method").holds.mean()
    return errors.map(lambda share: "" if np.isnan(share) else f"{100 * share:.1f}")


def markdown(table: pd.DataFrame) -> str:
    flat = table.reset_index()
    lines = [flat.columns, ["---"] * flat.shape[1], *flat.to_numpy()]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400, help="for each setting (default: 400)")
    logs = parser.parse_args().logs
    rows = pd.DataFrame(
        trial
        for task in tasks()
        for size in SIZES
        for trial in trials(task, size, logs, every_method=size == COMMON_SIZE)
    )
    default = rows[rows.method == "wpdis"]
    tables = headline(default), by_setting(default), by_method(rows[rows.episodes == COMMON_SIZE])
    print(*map(markdown, tables), sep="\n")


if __name__ == "__main__":
    main()
