"""A quick guess at which rows have been seen, so that only the others wait in memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

_SLOTS_TO_A_ROW = 4
BYTES_TO_A_ROW = 4 * _SLOTS_TO_A_ROW


@dataclass(frozen=True)
class Familiar:
    """A hash table of 64-bit digests. One may overwrite another, so it forgets one in nine."""

    marks: pl.Series

    @classmethod
    def of(cls, digests: Iterable[pl.Series], rows: int) -> "Familiar":
        marks = pl.zeros(1 + rows * _SLOTS_TO_A_ROW, pl.UInt32, eager=True)
        for some in digests:
            marks = marks.scatter(*_slots_and_marks(some, len(marks)))
        return cls(marks)

    def are_new(self, digests: pl.Series) -> pl.Series:
        slots, marks = _slots_and_marks(digests, len(self.marks))
        return self.marks.gather(slots) != marks


def _slots_and_marks(digests: pl.Series, size: int) -> tuple[pl.Series, pl.Series]:
    return (digests % size).cast(pl.UInt32), digests.cast(pl.UInt32, wrap_numerical=True)
