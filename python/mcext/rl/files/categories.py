"""Collects columns of labels and episode ids from batches of cells."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcext.rl import labels
from mcext.rl.files.arrow import Cells, first_true, is_text, pa, pc
from mcext.rl.labels import Coded, Codes, RowError


class LabelColumn:
    """Keeps each batch's values once, and merges the batches' at the end."""

    def __init__(self, role: str, *, may_be_empty: bool = False) -> None:
        self._role, self._may_be_empty = role, may_be_empty
        self._values: list[Cells] = []
        self._codes = bytearray()
        self._count = 0
        self._has_types = True

    def add(self, cells: Cells, *, has_types: bool) -> None:
        self._has_types &= has_types
        if isinstance(cells, np.ndarray) or pa.types.is_nested(cells.type):
            rows = cells if isinstance(cells, np.ndarray) else cells.to_pylist()
            values, codes = labels.factorize(self._role, [labels.hashable(row) for row in rows])
        else:
            values, codes = self._distinct(cells)
        self._codes += (codes + np.int32(self._count)).data
        self._values.append(values)
        self._count += len(values)

    def finish(self) -> Any:
        values, codes = self._merged()
        values = values if isinstance(values, list) else values.to_pylist()
        return Coded(values if self._has_types else from_text(values), codes)

    def _distinct(self, cells: Cells) -> tuple[Cells, Codes]:
        encoded = cells.dictionary_encode(null_encoding="encode")
        return encoded.dictionary, encoded.indices.to_numpy()

    def _merged(self) -> tuple[Any, Codes]:
        """The distinct values in the order of their first rows, and each row's place in them."""
        parts, codes = self._values, np.frombuffer(self._codes, np.int32)
        self._values, self._codes = [], bytearray()
        if any(isinstance(part, list) for part in parts) or not parts:
            rows = [v for p in parts for v in (p if isinstance(p, list) else p.to_pylist())]
            values, places = labels.factorize(self._role, rows)
            empty = np.array([labels.is_missing(value) for value in values], bool)
        else:
            encoded = self._joined(parts).dictionary_encode(null_encoding="encode")
            values, places = encoded.dictionary, encoded.indices.to_numpy()
            empty = pc.is_null(values, nan_is_null=True).to_numpy(zero_copy_only=False)
        codes = places[codes]
        if empty.any() and not self._may_be_empty:
            raise RowError(self._role, int(np.argmax(empty[codes])), "is empty")
        if not self._has_types and not isinstance(values, list):
            _refuse_rounded(values, self._role, codes)
        return values, codes

    def _joined(self, parts: list[Cells]) -> Cells:
        if len({part.type for part in parts}) > 1:  # Files that disagree can still agree as text.
            self._has_types = False
            parts = [part.cast(pa.large_string()) for part in parts]
        if not is_text(parts[0]):
            return pa.concat_arrays(parts)
        joined = pa.concat_arrays([part.cast(pa.large_string()) for part in parts])
        if self._has_types:
            return joined
        trimmed = pc.utf8_trim_whitespace(joined)
        return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


class IdColumn(LabelColumn):
    """Episode ids as integers. There may be millions, so they never become Python objects."""

    def _distinct(self, cells: Cells) -> tuple[Cells, Codes]:
        """An id mostly repeats the one before, which is quicker to see than to look up."""
        is_new = np.ones(len(cells), bool)
        changes = pc.not_equal(cells[1:], cells[:-1]).fill_null(True)
        is_new[1:] = changes.to_numpy(zero_copy_only=False)
        return cells.filter(is_new), np.cumsum(is_new, dtype=np.int32) - np.int32(1)

    def finish(self) -> NDArray[np.int32] | Coded:
        values, codes = self._merged()
        if isinstance(values, list):
            return Coded(values, codes)
        if not (codes[1:] < codes[:-1]).any():
            return codes
        if is_text(values) and pc.all(pc.ascii_is_decimal(values)).as_py():
            values = pc.ascii_lpad(values, pc.max(pc.binary_length(values)).as_py(), "0")
        ranks: Codes = pc.rank(values).to_numpy().astype(np.int32)
        return ranks[codes]


def from_text(values: list[Any]) -> list[Any]:
    """Labels from a text file: integers if all are spelled as such, and otherwise as they are."""
    present = [value for value in values if value is not None]
    if all(isinstance(value, float) for value in present):
        whole = all(value.is_integer() for value in present)
        return [value if value is None or not whole else int(value) for value in values]
    if not all(isinstance(value, str) for value in present):
        return values
    integers = [labels.integer_from(value) for value in present]
    if None not in integers and len(set(integers)) == len(present):
        return [value and labels.integer_from(value) for value in values]
    return [value and unicodedata.normalize("NFC", value) for value in values]


def _refuse_rounded(values: Cells, role: str, codes: Codes) -> None:
    """Ids that lost digits on the way would silently merge."""
    if pa.types.is_floating(values.type):
        rounded = pc.greater_equal(pc.abs(values), 2.0**53)
        problem = "is too long a number to be exact: write it in quotes"
    elif is_text(values):
        rounded = pc.match_substring_regex(values, r"^\d[.,]\d+E\+\d\d$")
        problem = "looks like an id that a spreadsheet has rounded: export it as text"
    else:
        return
    if (place := first_true(rounded)) >= 0:
        raise RowError(role, int(np.argmax(codes == place)), f"({values[place]}) {problem}")
