"""Colour refinement: labels for columns that no reordering of rows or columns changes.

Columns of different colours cannot be each other's match. Colours are hashes; a collision only
leaves an extra option open, because every mapping is checked against the cells.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import add, mul


def _bag(colours: Iterable[int], values: Iterable[int]) -> int:
    """One label for an unordered collection of (colour, value) pairs."""
    return hash(tuple(sorted(map(add, colours, values)))) >> 34


class Shape:
    """A table of small integers, reduced to its distinct rows."""

    def __init__(self, columns: Iterable[Iterable[int]]) -> None:
        counts = Counter(zip(*columns, strict=True))
        self._rows, self._counts = list(counts), list(counts.values())
        self._columns = list(zip(*self._rows, strict=True))

    def pair_colours(self) -> list[int]:
        """Tells columns apart by how they vary together, even if all rows and columns balance."""
        size = len(self._columns)
        pairs = [[0] * size for _ in range(size)]
        for i, column in enumerate(self._columns):
            weighted = list(map(mul, column, self._counts))
            for j in range(i + 1):
                product = sum(map(mul, weighted, self._columns[j]))
                pairs[i][j] = pairs[j][i] = hash((product, i == j))
        # Each round doubles the length of the chains of columns that a pair's label describes.
        for _ in range(size.bit_length()):
            incoming = [[hash((p,)) for p in column] for column in zip(*pairs, strict=True)]
            pairs = [[hash((row[j], _bag(row, incoming[j]))) for j in range(size)] for row in pairs]
        return [pairs[i][i] for i in range(size)]

    def refine(self, colours: Sequence[int]) -> list[int]:
        """Labels rows by their columns and columns by their rows, until no class splits."""
        while True:
            rows = [
                hash((count, _bag(colours, row))) >> 34
                for row, count in zip(self._rows, self._counts, strict=True)
            ]
            finer = [
                hash((colour, _bag(rows, column))) >> 34
                for colour, column in zip(colours, self._columns, strict=True)
            ]
            if not len(set(colours)) < len(set(finer)) < len(finer):
                return finer
            colours = finer
