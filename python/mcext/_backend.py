"""Resolves the `backend=`, `threads=` and `rng=` that every computing call takes."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mcext import _checks

# Anything that numpy.random.default_rng takes.
Rng: TypeAlias = Any

MAX_THREADS = 1024

REFERENCE_MODULES = {
    "base": "base",
    "prediction": "rl.prediction",
    "control": "rl.control",
    "textbook": "rl.textbook",
    "evaluation": "rl.evaluation",
    "covariance": "es.covariance",
    "diagonal": "es.diagonal",
    "objective": "es.objective",
    "surrogate": "es.surrogate",
    "rollouts": "policy.rollouts",
}


class Backend:
    """The kernel groups of one backend, as attributes, and the thread limit (0 for the default)."""

    if TYPE_CHECKING:
        from mcext._core import (
            base,
            control,
            covariance,
            diagonal,
            evaluation,
            objective,
            prediction,
            rollouts,
            surrogate,
            textbook,
        )
    else:

        def __getattr__(self, group: str) -> ModuleType:
            if group not in REFERENCE_MODULES:
                raise AttributeError(group)
            kernels = _load(self.name, group)
            setattr(self, group, kernels)
            return kernels

    def __init__(self, name: str = "native", threads: int | None = None) -> None:
        self.name = _checks.choice("backend", name, ("native", "reference"))
        self.threads = 0 if threads is None else _checks.integer("threads", threads, 1, MAX_THREADS)

    def __reduce__(self) -> tuple[type["Backend"], tuple[str, int | None]]:
        return Backend, (self.name, self.threads or None)


@cache
def _load(backend: str, group: str) -> ModuleType:
    if backend == "reference":
        return import_module(f"mcext.reference.{REFERENCE_MODULES[group]}")
    try:
        return import_module(f"mcext._core.{group}")
    except ModuleNotFoundError as error:
        raise ImportError(
            'the mcext extension is not built: install with pip, or pass backend="reference"'
        ) from error


def seed_from(rng: Rng) -> int:
    """The 64-bit key of a call's random streams. A generator that is passed in advances."""
    try:
        if rng is None or type(rng) is int:
            # The same value as below, in less time.
            return int(np.random.PCG64(rng).random_raw())
        return int(np.random.default_rng(rng).integers(2**64, dtype=np.uint64))
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng is {rng!r}, which is not a seed or a generator: {error}") from None
