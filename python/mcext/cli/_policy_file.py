"""A policy that a command line names by its file."""

from pathlib import Path
from typing import Any

import numpy as np

import mcext


def load_policy(path: str, **reading: Any) -> Any:
    """A `.npy` table, or what `read_policy` makes of any other file."""
    if not path.endswith(".npy"):
        return mcext.read_policy(path, **reading)
    with Path(path).open("rb") as file:
        try:
            return np.lib.format.read_array(file)
        except ValueError as error:
            raise ValueError(f"{path} is not a sound .npy table: {error}") from None
