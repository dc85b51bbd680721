"""A quick guess at which rows have been seen, so that only the others wait in memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from forebay.kernel.columns import compacted

_SLOTS_TO_A_ROW, _MOST_SLOTS = 8, 2**31 - 1
BYTES_TO_A_ROW = 2 * _SLOTS_TO_A_ROW


@dataclass(frozen=True)
class Familiar:
    """A hash table of 64-bit digests. It forgets one in 17, and wrongly knows one in 500,000."""

    marks: pl.Series

    @classmethod
    def of(cls, digests: Iterable[pl.Series], rows: int) -> Familiar:
        marks = pl.zeros(min(1 + rows * _SLOTS_TO_A_ROW, _MOST_SLOTS), pl.UInt16, eager=True)
        for some in digests:
            marks = marks.scatter(*_slots_and_marks(some, len(marks)))
        return cls(marks)

    def worth_keeping(self, rows: pl.DataFrame, digests: pl.Series) -> pl.DataFrame:
        """The rows that seem new, or all of them if a copy of those would save little."""
        slots, marks = _slots_and_marks(digests, len(self.marks))
        new = self.marks.gather(slots) != marks
        return compacted(rows.filter(new)) if 3 * new.sum() < len(new) else rows


def _slots_and_marks(digests: pl.Series, size: int) -> tuple[pl.Series, pl.Series]:
    return (digests % size).cast(pl.UInt32), digests.cast(pl.UInt16, wrap_numerical=True)
