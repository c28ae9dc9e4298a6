"""Start-up.

The time that a fresh interpreter takes for each statement, once NumPy is imported.
"""

import subprocess
import sys
from functools import partial

from benchmarks.harness import OURS, Case

PROGRAM = "import numpy, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def after_numpy(statement: str) -> dict[str, float]:
    command = [sys.executable, "-c", PROGRAM.format(statement)]
    return {OURS: 1e3 * min(float(subprocess.check_output(command)) for _ in range(5))}


CASES = [
    Case(f"`{statement}`", "ms", target, partial(after_numpy, statement))
    for statement, target in [
        ("import mcext", 50),
        ("from mcext import CMAES, MDP, predict", None),
    ]
]
