"""Run the benchmarks and print each ratio."""

import argparse
import os
from importlib import import_module

from benchmarks.harness import OURS, Result

# Either one makes OpenBLAS, and so the peers built on NumPy, run an older and slower kernel.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)


def describe(result: Result) -> str:
    case = result.case
    costs = ", ".join(f"{name} {result.costs[name]:.3g}" for name in [OURS, *result.peers])
    ratio = "" if result.ratio is None else f" = {result.ratio:.1f}x"
    target = "" if case.target is None else f" (target {case.target:g})"
    return f"{case.name}: {costs} {case.unit}{ratio}{target}{' SHORT' * result.falls_short}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="+")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases with this in their name")
    arguments = parser.parse_args()
    for topic in arguments.topics:
        for case in import_module(f"benchmarks.{topic}").CASES:
            if arguments.k in case.name:
                print(describe(Result(case, case.measure())), flush=True)


if __name__ == "__main__":
    main()
