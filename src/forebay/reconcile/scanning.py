"""The tasks that read a side: first all of it for its digests, then only the rows that differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import polars as pl

from forebay.engines.engine import Engine, Output, Shelf
from forebay.engines.routing import route
from forebay.kernel.columns import compacted
from forebay.kernel.compare_columns import Rules
from forebay.kernel.compare_reading import BROKEN, LINE, is_corrupt, leftover, type_rows
from forebay.kernel.compare_rows import Finding, as_one, thin_rows
from forebay.kernel.familiar import Familiar
from forebay.reconcile.filtering import RowFilter
from forebay.reconcile.side import Lined, Piece

_WANTED, _INDEX = "wanted", "index"
_SPARSEST_SAMPLE = 31


class Scanned(NamedTuple):
    rows: int
    broken: int
    corrupt: int
    height: int
    """Its rows before any filter."""
    size: int
    """Their bytes."""
    crowd: int
    """About the most rows that share one key."""
    spelled: set[str]
    """The cells in which some value did not fit its type."""


class Homes(NamedTuple):
    """The tasks that list rows: one for each side if the rows are few, else some for each piece.

    A piece has several if its rows, with the reasons why they are corrupt, or their partners are
    much larger than its bytes.
    """

    pieces: tuple[int, int]
    rows: int
    to_a_piece: int
    """0 if the rows are few."""

    @classmethod
    def fitting(cls, sides: Sequence[Sequence[Scanned]], marked: int, engine: Engine) -> Homes:
        pieces = [*sides[0], *sides[1]]
        widest = max((one.size // one.height for one in pieces if one.height), default=0)
        rows = max(1, 2 * engine.split_size // max(1, widest))
        # A few rows may still be the long ones that make up most of a side.
        fits = all(engine.buckets(sum(one.size for one in side)) == 1 for side in sides)
        few = fits and marked + sum(one.corrupt for one in pieces) <= rows
        to_a_piece = 0 if few else 1 + max((one.height for one in pieces), default=0) // rows
        return cls((len(sides[0]), len(sides[1])), rows, to_a_piece)

    def to_a_side(self, side: int) -> int:
        return self.pieces[side] * self.to_a_piece if self.to_a_piece else 1

    def of(self, marks: pl.DataFrame) -> pl.Series:
        if not self.to_a_piece:
            return (marks["home"] >= self.pieces[0]).cast(pl.UInt32)
        return marks["home"] * self.to_a_piece + marks["order"] // self.rows


@dataclass(frozen=True)
class Scan:
    """Reads one piece. `number` counts within its side, and `home` through both sides."""

    piece: Piece
    side: int
    number: int
    home: int
    rules: Rules
    filters: tuple[RowFilter, ...]
    shelf: Shelf
    slow: bool

    def digest(self, other_side: Familiar | None) -> Output[Scanned]:
        cells = self.shelf.take(label_of_cells(self.side, self.number))
        rows = self._typed(self.piece.read() if cells is None else cells)
        del cells
        thin = thin_rows(rows, self.side, self.rules, self.number)
        self._shelve(rows.with_row_index(_INDEX), thin, other_side)
        height, size = rows.height, int(rows.estimated_size())
        if _WANTED in rows:
            thin, rows = thin.filter(rows[_WANTED]), rows.filter(_WANTED)
        if BROKEN in rows:
            thin = thin.filter(rows[BROKEN].is_null())
        corrupt, names = is_corrupt(rows), set(rows.columns)
        scanned = Scanned(
            rows=rows.height,
            broken=rows.height - thin.height,
            corrupt=0 if corrupt is None else int(corrupt.sum()),
            height=height,
            size=size,
            crowd=_most_alike(thin["high"]),
            spelled={
                one.cell for one in self.rules.reads[self.side] if leftover(one.cell) in names
            },
        )
        return Output(scanned, {self.number: thin})

    def fetch(
        self, has_corrupt: bool, most: int | None, homes: Homes, marks: pl.DataFrame | None
    ) -> Output[None]:
        """Sends each marked row, with its mark, to the task that reports it."""
        rows = self.shelf.take(self._label)
        if has_corrupt:
            if rows is None:
                rows = self._typed(self.piece.read()).with_row_index(_INDEX)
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
        marked = None if rows is None else _gathered(rows, marks["index"])
        if marked is None:
            marked = self._typed(self._read_again(marks["index"]))
        order = pl.col("home").cast(pl.Int64) * 2**32 + pl.col("order")
        marked = marked.hstack(marks.select("finding", order=order))
        to = homes.of(marks)
        return Output(None, {to[0]: marked} if (to == to[0]).all() else route(marked, to))

    @property
    def _label(self) -> str:
        return f"compared piece {self.home}"

    @property
    def _label_of_lines(self) -> str:
        return f"lines of {self._label}"

    def _shelve(self, rows: pl.DataFrame, thin: pl.DataFrame, other_side: Familiar | None) -> None:
        """Keeps whatever spares `fetch` a second reading of the whole piece."""
        sound = is_corrupt(rows) is None
        if sound and other_side:
            digests = as_one(thin, bool(self.rules.key))
            self.shelf.keep(self._label, other_side.worth_keeping(rows, digests))
        elif sound and isinstance(self.piece, Lined):
            self.shelf.keep(self._label_of_lines, rows.select(LINE))
        elif self.slow:
            self.shelf.keep(self._label, rows)

    def _read_again(self, at: pl.Series) -> pl.DataFrame:
        lines, distinct = self.shelf.take(self._label_of_lines), at.unique(maintain_order=True)
        some = None
        if lines is not None and 2 * len(distinct) < len(lines) and isinstance(self.piece, Lined):
            some = self.piece.read_some(lines[LINE], distinct)
        if some is None:
            rows = _gathered(self.piece.read().with_row_index(_INDEX), at)
        else:
            rows = _gathered(some.with_columns(distinct.alias(_INDEX)), at)
        assert rows is not None
        return rows

    def _typed(self, cells: pl.DataFrame) -> pl.DataFrame:
        filtered = {cell for one in self.filters for cell in one.cells.values()}
        reads = [
            read
            for read in self.rules.reads[self.side]
            if not read.ignored or read.cell in filtered
        ]
        rows = type_rows(cells, reads, self.rules.formats[self.side])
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


def label_of_cells(side: int, number: int) -> str:
    """Where a piece that was read early waits for its `Scan`."""
    return f"cells of piece {number} of side {side}"


def _most_alike(digests: pl.Series) -> int:
    """Only a large crowd matters, and every few rows show that."""
    step = min(_SPARSEST_SAMPLE, 1 + len(digests) // 1000)
    counts = digests.gather_every(step).unique_counts()
    return step * (cast(int, counts.max() or 1) - 1)


def _gathered(rows: pl.DataFrame, at: pl.Series) -> pl.DataFrame | None:
    """The rows with these ascending indexes, unless one is missing."""
    # A gather would first copy all the rows into one chunk.
    found = rows.filter(rows[_INDEX].is_in(at.implode())).drop(_INDEX)
    if found.height < at.n_unique():
        return None
    found = found if found.height == len(at) else found[at.rle_id()]
    return compacted(found) if 2 * found.height < rows.height else found
