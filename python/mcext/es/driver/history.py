"""The course of a search, in memory that grows with the logarithm of its length."""

import math
from typing import Any

import numpy as np

from mcext.es.bounds import Floats
from mcext.es.strategy import Strategy

COLUMNS = {"nit": int, "nfev": int, "run": int, "fun": float, "latest": float, "sigma": float}
MAX_AXES = 100

# After iteration i, the next that is kept is i / this later.
_ROW_SPACING = 1000
_SHAPE_SPACING = 50
_SHAPE_GAP = 10
_LARGEST_DECOMPOSED = 1000


class History:
    """A row an iteration at first, then fewer; and now and then the distribution's shape."""

    def __init__(self, free: int) -> None:
        self._free = free  # The number of coordinates that are not fixed.
        self._rows: list[tuple[float, ...]] = []
        self._shapes: list[Floats] = []
        self._next_shape = 0
        self.next_row = 0

    def add(self, row: tuple[int, int, int, float, float], strategy: Strategy | None) -> None:
        """`row` is the first five `COLUMNS`. Call it from iteration `next_row` on."""
        nit = row[0]
        self._rows.append((*row, math.nan if strategy is None else strategy.sigma))
        self.next_row = nit + 1 + nit // _ROW_SPACING
        if nit >= self._next_shape and strategy is not None:
            self._add_shape(row, strategy)

    def _add_shape(self, row: tuple[int, int, int, float, float], strategy: Strategy) -> None:
        nit, nfev, run = row[:3]
        free, gap = self._free, _SHAPE_GAP
        if type(strategy).axis_lengths is Strategy.axis_lengths:  # The axes are the coordinates.
            axes = strategy.axis_lengths
        elif free > _LARGEST_DECOMPOSED:
            axes = np.full(MAX_AXES, math.nan)
        elif free > max(MAX_AXES, nit):
            self._next_shape = free
            return
        else:
            # A decomposition costs about as much as n generations do.
            axes, gap = strategy.axis_lengths, max(gap, free)
        self._next_shape = nit + gap + nit // _SHAPE_SPACING
        stds = _thinned(strategy.stds)
        self._shapes.append(np.concatenate([(nfev, run, stds.size), stds, _thinned(axes)]))

    def columns(self, last: tuple[int, int, int, float, float]) -> dict[str, Any]:
        """The rows by column, ending with `last` unless they already reach it."""
        rows = self._rows
        if not rows or rows[-1][1] < last[1]:
            rows = [*rows, (*last, math.nan)]
        return {
            name: np.array(column, kind)
            for (name, kind), column in zip(COLUMNS.items(), zip(*rows, strict=True), strict=True)
        }

    def shapes(self) -> dict[str, Any]:
        """A row a snapshot."""
        table = self._shape_table()
        stds, axes = np.hsplit(table[:, 3:], [int(table[0, 2]) if len(table) else 0])
        nfev, run = table[:, :2].T.astype(int)
        return {"nfev": nfev, "run": run, "stds": stds, "axis_lengths": axes}

    def _shape_table(self) -> Floats:
        return np.array(self._shapes) if self._shapes else np.empty((0, 3))

    def state(self) -> dict[str, Any]:
        return {
            "rows": np.array(self._rows),
            "shapes": self._shape_table(),
            "next": [self.next_row, self._next_shape],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._rows = list(map(tuple, state["rows"].tolist()))
        self._shapes = list(state["shapes"])
        self.next_row, self._next_shape = state["next"]


def _thinned(values: Floats) -> Floats:
    """At most `MAX_AXES` evenly spaced entries, with the first and the last."""
    if values.size <= MAX_AXES:
        return values
    return values[np.linspace(0, values.size - 1, MAX_AXES, dtype=int)]
