"""The peak memory of taking a CSV of 100 million steps to an estimate. It needs 3 GB of disk."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.evaluation import simulated

PARTS, EPISODES, LENGTH = 100, 100_000, 10

MEASURE = """
import resource, sys, numpy, mcext
log = mcext.read_episodes(sys.argv[1])
print(log, mcext.evaluate(log, numpy.load(sys.argv[2])), sep="\\n")
print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
"""


def main() -> None:
    columns, policy = simulated(EPISODES, LENGTH)
    columns["step"] = np.tile(np.arange(LENGTH), EPISODES)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "log.csv"), Path(folder, "policy.npy")
        with csv.CSVWriter(paths[0], pa.table(columns).schema) as writer:
            for part in range(PARTS):
                writer.write(pa.table(columns | {"episode": columns["episode"] + part * EPISODES}))
        np.save(paths[1], policy)
        subprocess.run([sys.executable, "-c", MEASURE, *paths], check=True)


if __name__ == "__main__":
    main()
