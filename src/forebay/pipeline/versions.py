"""The thin rows of a keyed table: each version's digests and period, by bucket."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from forebay.definition.feed import DATE, Feed
from forebay.engines.engine import Output, Shelf
from forebay.engines.routing import route_by_hash
from forebay.kernel.columns import END_OF_TIME, cell
from forebay.kernel.familiar import BYTES_TO_A_ROW, Familiar
from forebay.kernel.fingerprint import from_bytes, low_half, whole_row
from forebay.kernel.history import BEGINNING, VERSIONS
from forebay.kernel.sightings import key_digest, value_digest
from forebay.lake.parquet import TableFiles
from forebay.lake.state import from_micros
from forebay.lake.table import TableFile
from forebay.pipeline.reader import SIGHTING_SIZE, Reader
from forebay.pipeline.rows import stored_end

_FEW_KEYS = 100_000
"""Each file's task makes a hash table of them."""


def may_hold_current(file: TableFile, feed: Feed) -> bool:
    if feed.mode != "history":
        return True
    valid_to = feed.history_columns.valid_to
    return (
        file.may_overlap(valid_to, END_OF_TIME, None)
        if feed.end_of_time
        else file.nulls.get(valid_to) != 0
    )


def may_hold_period(file: TableFile, feed: Feed, first: int, last: int | None = None) -> bool:
    """Whether a version in the file may begin by `last` and end at `first` or later."""
    if feed.mode != "history":
        return True
    names = feed.history_columns
    begins = last is None or file.may_overlap(names.valid_from, None, from_micros(last))
    earliest = None if first == BEGINNING else from_micros(first)
    return begins and (
        may_hold_current(file, feed) or file.may_overlap(names.valid_to, earliest, None)
    )


def is_mixed(file: TableFile, feed: Feed) -> bool:
    """Whether it may hold both current and closed versions, as after another tool's OPTIMIZE."""
    closed = file.may_overlap(
        feed.history_columns.valid_to, None, END_OF_TIME - timedelta.resolution
    )
    return feed.mode == "history" and closed and may_hold_current(file, feed)


def in_time_order(files: Iterable[TableFile], feed: Feed) -> list[TableFile]:
    """Files that are merged should be neighbours in time, or no query could skip the result."""
    time = feed.history_columns.valid_to if feed.mode == "history" else DATE
    return sorted(files, key=lambda file: file.low.get(time) or END_OF_TIME)


def pack_files(files: TableFiles, chosen: Iterable[TableFile], size: int) -> list[list[TableFile]]:
    """Groups for one task each, so that small files that are written again become one."""
    packs: list[list[TableFile]] = []
    room = 0
    for file in sorted(chosen, key=lambda file: file.path.rpartition("/")[0]):
        if not packs or files.weight(file) > room:
            packs.append([])
            room = size
        room -= files.weight(file)
        packs[-1].append(file)
    return packs


class StoredVersions:
    def __init__(self, reader: Reader, files: TableFiles, listed: Sequence[TableFile]) -> None:
        self._reader, self.files, self.listed = reader, files, listed
        self.numbers: dict[str, int] = {}
        """By path, the `part` number of each file that has been read."""
        self._only: pl.Series | None = None

    def current(self) -> list[TableFile]:
        return [file for file in self.listed if may_hold_current(file, self._reader.job.feed)]

    def familiar(self) -> Familiar | None:
        """None where the engine has no room for it."""
        reader, files = self._reader, self.current()
        rows = sum(file.rows or 0 for file in files)
        if not reader.job.engine.shelf.fits(2 * rows * BYTES_TO_A_ROW):
            return None
        reader.make_room(0, likely=2 * rows)
        self.read(files)
        frames = (frame for stage in reader.versions for frame in stage.drain())
        return Familiar.of((whole_row(one).filter(one["end"].is_null()) for one in frames), rows)

    def narrow_to(self, new: pl.DataFrame, gone: pl.DataFrame) -> bool:
        """Reads only these rows' keys, if the rows that are `gone` are just their current ones.

        Otherwise a new row has the key of a carried one.
        """
        self._only = low_half(pl.concat([new["key"], gone["key"]]))
        self.read(self.current())
        frames = (frame for stage in self._reader.versions for frame in stage.drain())
        current = pl.concat([VERSIONS.to_frame(), *frames]).filter(pl.col("end").is_null())
        if current.select("key", "hash").sort("key").equals(gone.sort("key")):
            return True
        self._only = None
        self.numbers.clear()
        while self._reader.versions:
            self._reader.versions.pop().discard()
        return False

    def narrow_to_seen(self) -> None:
        """Reads only the keys that the deliveries have, if those are few."""
        reader = self._reader
        rows = sum(piece.rows for piece in reader.pieces)
        if rows <= _FEW_KEYS and reader.job.engine.shelf.fits(rows * SIGHTING_SIZE):
            seen = (frame["key"] for stage in reader.sightings for frame in stage.drain())
            self._only = low_half(pl.concat([pl.Series("key", dtype=pl.UInt128), *seen]))

    def read(self, chosen: Iterable[TableFile]) -> None:
        unread = [file for file in chosen if file.path not in self.numbers]
        if not unread:
            return
        reader, job = self._reader, self._reader.job
        for file in unread:
            self.numbers[file.path] = len(self.numbers)
        rows = sum(file.rows or file.size // 16 for file in unread)
        reader.make_room(rows if self._only is None else len(self._only))
        size = job.engine.split_size
        tasks = [
            _ReadVersions(
                job.feed,
                self.files,
                [(self.numbers[file.path], file) for file in pack],
                size,
                reader.buckets,
                self._only,
                job.engine.shelf,
            )
            for pack in pack_files(self.files, unread, size)
        ]
        reader.versions.append(job.engine.run("reading the table", tasks))


@dataclass(frozen=True)
class _ReadVersions:
    feed: Feed
    files: TableFiles
    numbered: list[tuple[int, TableFile]]
    size: int
    buckets: int
    only: pl.Series | None
    """The `low_half` of the keys that matter, if not all do."""
    shelf: Shelf

    def __call__(self) -> Output[None]:
        history = self.feed.mode == "history"
        names = list(self.feed.history_columns.model_dump().values()) if history else None
        frames = [VERSIONS.to_frame()]
        for number, file in self.numbered:
            offset = 0
            for rows in self.files.read(file, self.size, names):
                thin = self._thin(rows.with_row_index("row", offset))
                thin = thin.with_columns(stored=True, part=pl.lit(number, pl.UInt32))
                frames.append(thin.select(VERSIONS.names()))
                offset += rows.height
                if thin.height and rows.height == file.rows and self._reads_ahead:
                    self.shelf.keep(file.path, rows)
        return Output(None, route_by_hash(pl.concat(frames), pl.col("key"), self.buckets))

    @property
    def _reads_ahead(self) -> bool:
        """An upsert table stores no digests, so all columns are read, as they are to edit it."""
        return self.feed.mode == "upsert" and not self.feed.full_snapshots

    def _thin(self, rows: pl.DataFrame) -> pl.DataFrame:
        feed, names = self.feed, self.feed.history_columns
        upsert = feed.mode == "upsert"
        key = key_digest(rows, feed) if upsert else from_bytes(rows[cell(names.key_hash)])
        rows = rows.with_columns(key=key)
        if self.only is not None:
            rows = rows.filter(low_half(key).is_in(self.only.implode()))
        if upsert:
            timeless = {"start": pl.lit(BEGINNING, pl.Int64), "end": pl.lit(None, pl.Int64)}
            return rows.select("key", "row", hash=value_digest(rows, feed), **timeless)
        return rows.select(
            "key",
            "row",
            hash=from_bytes(rows[cell(names.non_key_hash)]),
            start=pl.col(cell(names.valid_from)).dt.epoch("us"),
            end=stored_end(feed),
        )
