"""Walker's alias method: any finite distribution is drawn with one random word and one look-up."""

from collections import deque
from collections.abc import Sequence

COLUMN = 2**32


class AliasRow:
    """`width` equally likely columns, each split between two items at a threshold."""

    def __init__(self, items: Sequence[int], probabilities: Sequence[float], width: int) -> None:
        padding = width - len(items)
        items = [*items, *[items[0]] * padding]
        masses = [int(p * (width * COLUMN)) for p in probabilities] + [0] * padding
        masses[masses.index(max(masses))] += width * COLUMN - sum(masses)

        self.width = width
        self.cells = [(0, item, item) for item in items]
        light = deque(column for column in range(width) if masses[column] < COLUMN)
        heavy = deque(column for column in range(width) if masses[column] >= COLUMN)
        while light:
            column, donor = light.popleft(), heavy[0]
            self.cells[column] = masses[column], items[column], items[donor]
            masses[donor] -= COLUMN - masses[column]
            if masses[donor] < COLUMN:
                light.append(heavy.popleft())

    def draw(self, word: int, low_word: int = 0) -> int:
        """The item that a 32-bit word picks. A second word refines it, for a very wide row."""
        scaled = word * self.width + (low_word * self.width >> 32)
        column, fraction = divmod(scaled, COLUMN)
        threshold, below, above = self.cells[column]
        return below if fraction < threshold else above
