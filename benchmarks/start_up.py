"""Start-up and commands.

An import is timed in a fresh interpreter that already has NumPy. A command is timed whole.
"""

import subprocess
import sys
from functools import partial

from benchmarks.harness import OURS, Case, best_time

PROGRAM = "import numpy, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def after_numpy(statement: str) -> dict[str, float]:
    command = [sys.executable, "-c", PROGRAM.format(statement)]
    return {OURS: 1e3 * min(float(subprocess.check_output(command)) for _ in range(5))}


def whole_command(arguments: str) -> dict[str, float]:
    command = [sys.executable, "-m", "mcext", *arguments.split()]
    return {OURS: 1e3 * best_time(partial(subprocess.check_output, command))}


CASES = [
    Case(f"`{statement}`", "ms", target, partial(after_numpy, statement))
    for statement, target in [
        ("import mcext", 50),
        ("from mcext import CMAES, MDP, predict", None),
    ]
] + [
    Case(f"`mcext {arguments}`", "ms", None, partial(whole_command, arguments))
    for arguments in [
        "--help",
        "demo",
        "predict Taxi-v4 --policy optimal",
        "control Taxi-v4 --episodes 2e5",
        "minimize scipy.optimize:rosen --x0 0 --dimension 5",
        "search CartPole-v1 --target 475",
    ]
]
