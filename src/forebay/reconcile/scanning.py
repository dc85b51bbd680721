"""The tasks that read a side: first all of it for its digests, then only the rows that differ."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from forebay.engines.engine import Output, Shelf
from forebay.engines.routing import route
from forebay.kernel.compare_columns import Rules
from forebay.kernel.compare_reading import BROKEN, is_corrupt, leftover, type_rows
from forebay.kernel.compare_rows import Finding, thin_rows
from forebay.reconcile.filtering import RowFilter
from forebay.reconcile.side import Piece

_WANTED = "wanted"


class Scanned(NamedTuple):
    rows: int
    broken: int
    corrupt: int
    crowd: int
    """The most rows that share one key."""
    spelled: set[str]
    """The cells in which some value did not fit its type."""


@dataclass(frozen=True)
class Scan:
    """Reads one piece. `number` counts within its side, and `home` through both sides."""

    piece: Piece
    side: int
    number: int
    home: int
    rules: Rules
    filters: tuple[RowFilter, ...]
    shelf: Shelf | None

    def digest(self) -> Output[Scanned]:
        rows = self._typed(self.piece.read())
        if self.shelf:
            self.shelf.keep(self._label, rows)
        thin = thin_rows(rows, self.side, self.rules, self.number)
        if _WANTED in rows:
            thin, rows = thin.filter(rows[_WANTED]), rows.filter(_WANTED)
        if BROKEN in rows:
            thin = thin.filter(rows[BROKEN].is_null())
        corrupt = is_corrupt(rows)
        scanned = Scanned(
            rows=rows.height,
            broken=rows.height - thin.height,
            corrupt=0 if corrupt is None else int(corrupt.sum()),
            crowd=_most_alike(thin["high"]),
            spelled={one.cell for one in self.rules.reads[self.side] if leftover(one.cell) in rows},
        )
        return Output(scanned, {self.number: thin})

    def fetch(
        self, has_corrupt: bool, most: int | None, marks: pl.DataFrame | None
    ) -> Output[None]:
        """Sends each marked row, with its mark, to the task that reports it."""
        rows = self.shelf.take(self._label) if self.shelf else None
        if has_corrupt:
            rows = self._typed(self.piece.read()) if rows is None else rows
            corrupt = self._corrupt_marks(rows)
            marks = (
                corrupt if marks is None else pl.concat([marks, corrupt], how="diagonal_relaxed")
            )
        if marks is None:
            return Output(None)
        marks = marks.sort("index")
        if most is not None:
            early = pl.int_range(pl.len()).over("finding") < most
            marks = marks.filter(early | (pl.col("finding") == Finding.PAIRED))
        at = marks["index"]
        rows = self._typed(self.piece.read()[at]) if rows is None else rows[at]
        return Output(
            None, route(_compact(rows).hstack(marks.select("finding", "order")), marks["home"])
        )

    @property
    def _label(self) -> str:
        return f"compared piece {self.home}"

    def _typed(self, cells: pl.DataFrame) -> pl.DataFrame:
        rows = type_rows(cells, self.rules.reads[self.side], self.rules.formats[self.side])
        if not self.filters:
            return rows
        wanted = pl.all_horizontal(one.admits(rows) for one in self.filters)
        return rows.with_columns(wanted.alias(_WANTED))

    def _corrupt_marks(self, rows: pl.DataFrame) -> pl.DataFrame:
        corrupt = is_corrupt(rows)
        assert corrupt is not None
        at = (corrupt & rows[_WANTED] if _WANTED in rows else corrupt).arg_true()
        return pl.DataFrame({"index": at, "order": at}).with_columns(
            finding=pl.lit(Finding.CORRUPT.value, pl.UInt8), home=pl.lit(self.home, pl.UInt32)
        )


def _most_alike(digests: pl.Series) -> int:
    if digests.n_unique() == len(digests):
        return 1
    return int(digests.unique_counts().sort()[-1])


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """A few gathered texts would keep all of their piece's bytes alive. This copies them out."""
    return pl.read_ipc_stream(rows.write_ipc_stream(None).getvalue())
