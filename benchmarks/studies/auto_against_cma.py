"""method="auto" beside method="cma" on awkward objectives and on real fits.

The score of a run is the number of digits, from 0 to 10, by which the true error of the point that
it returns is below that of a typical start. Both methods get the same problems and seeds.
"""

import argparse
import math
from collections.abc import Callable

import numpy as np

import mcext
from benchmarks.studies.awkward_problems import AWKWARD, Task

MAX_DIGITS = 10
METHODS = ("auto", "cma")


def score(
    make: Callable[[np.random.Generator], Task], seed: int, method: str, budget: int | None
) -> tuple[float, int]:
    """The digits gained and the evaluations used, with `budget` evaluations per dimension."""
    task = make(np.random.default_rng(seed))
    max_evals = budget and budget * len(task.x0)
    result = mcext.minimize(
        task.fun,
        task.x0,
        method=method,
        max_evals=max_evals,
        rng=seed,
        progress=False,
        **task.arguments,
    )
    start = task.error(task.x0)
    share = task.error(result.x) / (start if math.isfinite(start) else task.fun(task.x0))
    return -math.log10(np.clip(share, 10.0**-MAX_DIGITS, 1)), result.nfev


def cell(make: Callable[[np.random.Generator], Task], seeds: range, budget: int | None) -> str:
    runs = np.array([[score(make, seed, method, budget) for method in METHODS] for seed in seeds])
    (auto, auto_evaluations), (cma, cma_evaluations) = runs.mean(axis=0)
    stderr = np.std(runs[:, 0, 0] - runs[:, 1, 0], ddof=1) / math.sqrt(len(seeds))
    digits = f"{auto:.1f} / {cma:.1f} ± {stderr:.1f}"
    return digits if budget else f"{digits} | {auto_evaluations:,.0f} / {cma_evaluations:,.0f}"


def main() -> None:
    from benchmarks.studies.fitting_problems import FITS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100, help="lower ones were for tuning")
    parser.add_argument("-k", default="", help="only the problems with this in their name")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Digits, auto / cma | 100 n | 500 n | No budget | Its evaluations |")
    print("|---" * 5 + "|")
    for name, make in (AWKWARD | FITS).items():
        if options.k in name:
            cells = [cell(make, seeds, budget) for budget in (100, 500, None)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
