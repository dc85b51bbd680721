"""`where`: which rows of a side take part."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import polars as pl

from forebay.errors import UsageError
from forebay.kernel.compare_columns import Read
from forebay.kernel.compare_reading import BROKEN, leftover
from forebay.kernel.dtypes import polars_type


@dataclass(frozen=True)
class RowFilter:
    condition: str | pl.Expr
    cells: dict[str, str]
    """The cell for each name that the condition uses."""
    blank_is_null: frozenset[str] = frozenset()
    """The names whose blank cells count as null or, where that decides nothing, as empty text."""
    trim: bool = False

    def admits(self, rows: pl.DataFrame) -> pl.Series:
        """A row that cannot be judged stays in, so that it is reported as corrupt."""
        named = [self._prepared(rows[cell]).alias(name) for name, cell in self.cells.items()]
        frame = pl.DataFrame(named or [pl.repeat(0, rows.height, eager=True)])
        blanks = [one for one in named if one.name in self.blank_is_null and one.dtype == pl.String]
        admitted = self._judge(frame.with_columns(one.replace("", None) for one in blanks))
        if blanks and admitted.has_nulls():
            as_text = frame.with_columns(one.fill_null("") for one in blanks)
            with suppress(UsageError):  # a cast, which fails on empty text
                admitted = admitted.fill_null(self._judge(as_text))
        for doubt in (BROKEN, *map(leftover, self.cells.values())):
            if doubt in rows:
                admitted |= rows[doubt].is_not_null()
        return admitted.fill_null(False)

    def _prepared(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_integer():  # a product of narrow ones would wrap around in silence
            return values.cast(pl.Int64)
        return values.str.strip_chars() if self.trim and values.dtype == pl.String else values

    def _judge(self, frame: pl.DataFrame) -> pl.Series:
        with _explained(self.condition):
            if isinstance(self.condition, str):
                frame = frame.sql(f'select *, ({self.condition}\n) as " admitted" from self')
            else:
                frame = frame.with_columns(self.condition.alias(" admitted"))
        if frame[" admitted"].dtype != pl.Boolean:
            raise UsageError(
                f"--where: expected a condition, but {self.condition} is not true or false."
            )
        return frame[" admitted"]


def row_filter(condition: str | pl.Expr, find: Callable[[str], Read]) -> RowFilter:
    """Tries the condition on no rows, so that a wrong one fails before any are read."""
    with _explained(condition):
        names = (
            pl.sql_expr(condition) if isinstance(condition, str) else condition
        ).meta.root_names()
    reads = {name: find(name) for name in names}
    made = RowFilter(condition, {name: read.cell for name, read in reads.items()})
    made.admits(pl.DataFrame(schema={read.cell: polars_type(read.type) for read in reads.values()}))
    return made


@contextmanager
def _explained(condition: str | pl.Expr) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UsageError(
            f"--where: cannot use {condition}: {str(error).splitlines()[0]}\n"
            "Expected SQL such as: amount > 0 and \"Order Date\" >= '2026-01-01'. "
            "Write a time as plain text, like '2026-01-01 09:30'. "
            "A column that is text on both sides needs --type to count as a number."
        ) from error
