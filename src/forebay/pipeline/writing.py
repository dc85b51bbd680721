"""The tasks that write table files: new rows from pieces, and changed rows from older files."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from forebay.definition.feed import DELIVERY, Feed
from forebay.engines.engine import Engine, Output, Shelf, Stage
from forebay.engines.routing import route_by_hash
from forebay.kernel.columns import cell, compacted, widen
from forebay.kernel.pairs import all_but
from forebay.kernel.readings import nulls
from forebay.kernel.sightings import with_digests
from forebay.lake.commit import NewFile
from forebay.lake.parquet import TableFiles
from forebay.lake.table import TableFile
from forebay.pipeline.days import extends
from forebay.pipeline.pieces import Piece
from forebay.pipeline.reader import Draft
from forebay.pipeline.rows import ending, stored_end, table_rows

_TASKS_TO_A_COLLECTOR = 8
_COLLECTORS_SHARING_PARTITIONS = 8
"""More would make fewer files, but let one of them get more rows than it can hold."""
_SMALL_SHARE_OF_A_SPLIT = 8


@dataclass
class Written:
    added: list[NewFile] = field(default_factory=list)
    removed: list[TableFile] = field(default_factory=list)
    new_rows: int = 0
    """Those that came from deliveries and not from older files."""


@dataclass(frozen=True)
class Sink:
    """Keeps partitions, and current and closed versions, in files of their own."""

    feed: Feed
    files: TableFiles
    split_size: int

    def take(
        self, written: Written, frames: Iterable[pl.DataFrame], collectors: range
    ) -> Output[Written]:
        """Writes the frames' rows, but leaves any small remainder to collecting tasks."""
        waiting: list[pl.DataFrame] = []
        small = self.split_size // _SMALL_SHARE_OF_A_SPLIT
        for frame in frames:
            waiting.append(self._widened(frame))
            if sum(one.estimated_size() for one in waiting) >= self.split_size:
                waiting = self._write(written, waiting, small)
                if sum(one.estimated_size() for one in waiting) >= self.split_size:
                    waiting = self._write(written, waiting, 0)
        if not (left := self._write(written, waiting, small)):
            return Output(written)
        partition = pl.struct(0, *map(cell, self.feed.partition_by))
        shares = route_by_hash(pl.concat(left), partition.hash(), len(collectors))
        return Output(written, {collectors[at]: rows for at, rows in shares.items()})

    def collect(self, rows: pl.DataFrame | None) -> Output[Written]:
        written = Written()
        self._write(written, [] if rows is None else [rows], 0)
        return Output(written)

    def _widened(self, frame: pl.DataFrame) -> pl.DataFrame:
        present = {*frame.columns, *map(cell, self.feed.partition_by)}
        nothing = nulls(pl.Null, frame.height)
        return pl.DataFrame(
            [
                widen(frame.get_column(cell(name), default=nothing), type_name).alias(cell(name))
                for name, type_name in self.files.shape
                if cell(name) in present
            ]
        )

    def _write(
        self, written: Written, frames: list[pl.DataFrame], small: int
    ) -> list[pl.DataFrame]:
        """Returns the groups that are smaller than `small`, unwritten."""
        if not frames:
            return []
        rows = pl.concat(frames, how="diagonal")
        apart = [cell(name) for name in self.feed.partition_by]
        if self.feed.mode == "history":
            current = rows[cell(self.feed.history_columns.is_current)]
            groups = [rows.filter(current), rows.filter(~current)]
        else:
            groups = [rows]
        left = []
        for group in filter(len, groups):
            height = pl.len().over(apart) if apart else pl.len()
            few = group.select(height < small * group.height / group.estimated_size()).to_series()
            if few.any():
                left.append(compacted(group.filter(few)))
                group = group.filter(~few)
            for share in filter(len, group.partition_by(apart) if apart else [group]):
                written.added.append(self.files.write(share))
        return left


type Task = Callable[[range, pl.DataFrame | None], Output[Written]]


def write_all(
    engine: Engine, sink: Sink, tasks: Sequence[Task], edits: Sequence[Stage[object]] = ()
) -> Written:
    count = -(-len(tasks) // _TASKS_TO_A_COLLECTOR)
    team = _COLLECTORS_SHARING_PARTITIONS if sink.feed.partition_by else 1
    starts = (number // _TASKS_TO_A_COLLECTOR // team * team for number in range(len(tasks)))
    teams = (range(start, min(start + team, count)) for start in starts)
    first = engine.run("writing", list(map(partial, tasks, teams, strict=True)), edits)
    collectors = [sink.collect] * count
    results = [*first.values, *engine.run("finishing", collectors, [first]).values]
    first.discard()
    return Written(
        [file for one in results for file in one.added],
        [file for one in results for file in one.removed],
        sum(one.new_rows for one in results),
    )


@dataclass(frozen=True)
class WritePiece:
    """Writes a piece's rows: the good ones of some deliveries, or else those that edits name."""

    sink: Sink
    piece: Piece
    shelf: Shelf
    draft: Draft | None
    deliveries: Collection[str] | None = None

    def __call__(self, collectors: range, edits: pl.DataFrame | None) -> Output[Written]:
        if self.deliveries is None and edits is None:
            return Output(Written())
        if self.draft and self._is_right(self.draft, edits):
            return Output(Written([self.draft.file], new_rows=self.draft.file.rows))
        frame = self._good_rows() if edits is None else self._edited_rows(edits.sort("row"))
        return self.sink.take(
            Written(new_rows=frame.height), [table_rows(frame, self.piece)], collectors
        )

    def _is_right(self, draft: Draft, edits: pl.DataFrame | None) -> bool:
        if not extends(draft.shape, self.sink.files.shape):
            return False
        if edits is None:
            return all(part.delivery in (self.deliveries or ()) for part in self.piece.parts)
        as_drafted = edits["end"].is_null() & (
            edits["start"] == self.piece.lookup("day", edits["part"])
        )
        return edits.height == draft.file.rows and (
            self.piece.feed.mode == "upsert" or as_drafted.all()
        )

    def _good_rows(self) -> pl.DataFrame:
        frame = self.shelf.take(self.piece.label)
        if frame is None:
            frame = self.piece.conform(self.piece.cells()[0].frame).frame
        parts = [
            part.number for part in self.piece.parts if part.delivery in (self.deliveries or ())
        ]
        return frame.filter(~pl.col("bad") & pl.col("part").is_in(parts))

    def _edited_rows(self, edits: pl.DataFrame) -> pl.DataFrame:
        frame = self.shelf.take(self.piece.label)
        if frame is not None:
            frame = frame.filter(pl.col("row").is_in(edits["row"].implode()))
        if frame is None or frame.height != edits.height:
            cells = self.piece.cells()[0].frame[edits["row"]]
            frame = with_digests(self.piece.conform(cells).frame, self.piece.feed)
        return frame.with_columns(edits["start"], edits["end"])


@dataclass(frozen=True)
class EditFiles:
    """Writes again those of some files whose versions have a new end or leave the table."""

    sink: Sink
    numbered: list[tuple[int, TableFile]]
    shelf: Shelf

    def __call__(self, collectors: range, edits: pl.DataFrame | None) -> Output[Written]:
        by_file = {} if edits is None else edits.partition_by("part", as_dict=True)
        edited = [
            (file, by_file[number,]) for number, file in self.numbered if (number,) in by_file
        ]
        frames = (rows for file, its_edits in edited for rows in self._edit(file, its_edits))
        return self.sink.take(Written(removed=[file for file, _ in edited]), frames, collectors)

    def _edit(self, file: TableFile, edits: pl.DataFrame) -> Iterable[pl.DataFrame]:
        if edits["start"].null_count() == file.rows:
            return
        feed, offset = self.sink.feed, 0
        for rows in self._slices(file):
            here = edits.filter(
                pl.col("row").is_between(offset, offset + rows.height, closed="left")
            )
            places = here["row"] - offset
            offset += rows.height
            if feed.mode == "history":
                end = rows.select(stored_end(feed)).to_series().scatter(places, here["end"])
                rows = rows.with_columns(
                    values.alias(cell(name)) for name, values in ending(end, feed).items()
                )
            leaving = places.filter(here["start"].is_null())
            if len(leaving):
                rows = rows.filter(all_but(leaving, rows.height))
            yield rows

    def _slices(self, file: TableFile) -> Iterable[pl.DataFrame]:
        kept = self.shelf.take(file.path)
        return self.sink.files.read(file, self.sink.split_size) if kept is None else [kept]


@dataclass(frozen=True)
class CopyFiles:
    """Writes files again without some deliveries' rows, or with all rows, to compact them."""

    sink: Sink
    chosen: list[TableFile]
    without: list[str] | None = None

    def __call__(self, collectors: range, _: object) -> Output[Written]:
        files, size = self.sink.files, self.sink.split_size
        leaves = pl.col(cell(DELIVERY)).is_in(self.without) if self.without else pl.lit(False)
        chosen = [
            file
            for file in self.chosen
            if self.without is None
            or any(rows.select(leaves.any()).item() for rows in files.read(file, size, [DELIVERY]))
        ]
        frames = (rows.filter(~leaves) for file in chosen for rows in files.read(file, size))
        return self.sink.take(Written(removed=chosen), frames, collectors)
