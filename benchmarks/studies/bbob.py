"""The share of BBOB targets that minimize reaches within each budget, beside pycma.

24 functions, 51 targets from 1e2 to 1e-8 above the optimum, a start uniform in [-4, 4] and a step
size of 2. mcext is given the box [-5, 5]. Instances below 101 were used for tuning.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.studies.bbob_runs import FUNCTIONS, SOLVERS, run_trial

FIRST_INSTANCE = 101
INSTANCES = {2: 10, 5: 5, 10: 5, 20: 3}
REPORTED_BUDGETS = (50, 100, 250, 500, 1000, 10_000)
LABELS = {
    "auto": 'mcext "auto"',
    "auto-unbounded": 'mcext "auto", no box',
    "cma": 'mcext "cma"',
    "pycma-bipop": "pycma BIPOP",
    "pycma-lq": "pycma lq-CMA-ES",
}


class Curve(NamedTuple):
    """`runtimes` are evaluations per dimension to each target, by instance and function."""

    label: str
    runtimes: NDArray[np.float64]
    budget: int
    microseconds: float

    def share(self, budget: float, functions: slice = slice(None)) -> float:
        return float(np.mean(self.runtimes[:, functions] <= budget))


def run_instance(solver: str, dimension: int, budget: int, instance: int, cache: Path | None):
    """pycma is slow and does not change, so its runs are kept in `cache`."""
    name = f"{solver}-{dimension}d-{budget}n-{instance}.npz"
    path = cache / name if cache and solver.startswith("pycma") else None
    if path and path.exists():
        return dict(np.load(path))
    start = time.process_time()
    trials = [run_trial(solver, f, instance, dimension, budget * dimension) for f in FUNCTIONS]
    record = {
        "seconds": time.process_time() - start,
        "evaluations": sum(trial.evaluations for trial in trials),
        "runtimes": np.array([trial.runtimes() for trial in trials]),
    }
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **record)
    return record


def measure(solver: str, dimension: int, budget: int, options: argparse.Namespace) -> Curve:
    count = options.instances or INSTANCES.get(dimension, 3)
    instances = range(options.first_instance, options.first_instance + count)
    run_trial(solver, 8, 1, 2, 200)  # So that imports are not timed.
    records = [run_instance(solver, dimension, budget, i, options.cache) for i in instances]
    seconds, evaluations = (sum(r[key] for r in records) for key in ("seconds", "evaluations"))
    runtimes = np.array([record["runtimes"] for record in records]) / dimension
    return Curve(LABELS[solver], runtimes, budget, 1e6 * seconds / evaluations)


def measure_all(dimension: int, options: argparse.Namespace) -> list[Curve]:
    curves = []
    for solver in options.solvers:
        if solver == "pycma-bipop":
            curve = measure(solver, dimension, 2 * options.budget, options)
            label = f"{curve.label}, given twice as many"
            curves += [curve, Curve(label, curve.runtimes / 2, options.budget, curve.microseconds)]
        else:
            curves.append(measure(solver, dimension, options.budget, options))
    return curves


def print_table(dimension: int, curves: list[Curve], options: argparse.Namespace) -> None:
    budgets = [budget for budget in REPORTED_BUDGETS if budget <= options.budget]
    print(f"\n| {dimension}-D | {' | '.join(f'{b:,} n' for b in budgets)} | µs each |")
    print("|---" * (len(budgets) + 2) + "|")
    rows = [(curve, curve.label, slice(None)) for curve in curves]
    if options.inseparable:
        rows += [(curve, f"{curve.label}, f6 to f24", slice(5, None)) for curve in curves]
    for curve, label, functions in rows:
        shares = " | ".join(f"{curve.share(budget, functions):.3f}" for budget in budgets)
        print(f"| {label} | {shares} | {curve.microseconds:.0f} |", flush=True)


def draw(panels: dict[int, list[Curve]], budget: int, path: Path) -> None:
    import matplotlib.pyplot as plt

    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    figure = plt.figure(figsize=(5 * columns, 3.4 * rows), layout="constrained")
    budgets = np.geomspace(1, budget, 300)
    for number, (dimension, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        for curve in curves:
            style = "--" if "twice" in curve.label else "-"
            axes.semilogx(budgets, [curve.share(b) for b in budgets], style, label=curve.label)
        axes.set(title=f"{dimension}-D, {len(curves[0].runtimes)} instances", ylim=(0, 1))
        axes.set(xlabel="evaluations / dimension", ylabel="share of targets", xlim=(1, budget))
        axes.grid(alpha=0.3)
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=2 * columns)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", type=int, nargs="+", default=list(INSTANCES))
    parser.add_argument(
        "--solvers", nargs="+", choices=SOLVERS, default=["auto", "cma", "pycma-bipop"]
    )
    parser.add_argument("--budget", type=int, default=1000, help="evaluations per dimension")
    parser.add_argument("--instances", type=int, help="how many; by default 10 in 2-D, 3 in 20-D")
    parser.add_argument("--first-instance", type=int, default=FIRST_INSTANCE)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep pycma's runs")
    parser.add_argument("--plot", type=Path, help="where to save the runtime distributions")
    parser.add_argument("--inseparable", action="store_true", help="also score f6 to f24 alone")
    options = parser.parse_args()
    panels = {}
    for dimension in options.dimensions:
        panels[dimension] = measure_all(dimension, options)
        print_table(dimension, panels[dimension], options)
    if options.plot:
        draw(panels, options.budget, options.plot)


if __name__ == "__main__":
    main()
