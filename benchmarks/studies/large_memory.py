"""The peak memory of OpenAI-ES on a million parameters, in populations. Linux only."""

import re
from pathlib import Path

import numpy as np

from mcext import OpenAIES


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def populations_held(n, popsize, generations):
    before = peak_bytes()
    strategy = OpenAIES(np.ones(n), 0.1, popsize=popsize, rng=0)
    for _ in range(generations):
        points = strategy.ask()
        strategy.tell(points, points[:, 0])
        del points
    return (peak_bytes() - before) / (8 * n * popsize)


if __name__ == "__main__":
    print(f"{populations_held(1_000_000, 256, generations=3):.2f} populations of 256")
