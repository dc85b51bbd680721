"""A table's rows in batches: all of them, or those that differ from an earlier version's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from forebay.definition.feed import DELIVERY, LINE
from forebay.definition.types import is_nested
from forebay.kernel.columns import cell
from forebay.kernel.dtypes import type_name
from forebay.kernel.spelling import spell
from forebay.lake.parquet import TableFiles
from forebay.lake.table import Snapshot, Table, TableFile
from forebay.sources.databases.parquet import row_digests

_BATCH_BYTES = 8 << 20
_MOST_COMPARED = 20_000_000
"""Rows whose digests are held at once. Past it, rewritten files are sent whole."""


class Change(NamedTuple):
    gone: Iterator[pl.DataFrame]
    """Rows to delete first, by `_delivery` and `_line`."""
    new: Iterator[pl.DataFrame]


class TableRows:
    """Frames name their columns by `cell`, in the order of `columns`. Nested values are JSON."""

    def __init__(self, table: Table, snapshot: Snapshot) -> None:
        self.table = table
        self.snapshot = snapshot
        schema = pl.DataFrame(pa.schema(snapshot.delta.schema().to_arrow()).empty_table()).schema
        shape = tuple((name, type_name(dtype)) for name, dtype in schema.items())
        self._files = TableFiles(table, shape, partition_by=(), searched=())
        self.columns = {name: "string" if is_nested(kind) else kind for name, kind in shape}

    def count(self) -> int:
        return sum(
            sum(map(len, self._read([file]))) if file.rows is None else file.rows
            for file in self.snapshot.files
        )

    def all(self) -> Iterator[pl.DataFrame]:
        return self._read(self.snapshot.files)

    def since(self, version: int | None, content: str) -> Change | None:
        """None if that version can no longer be read."""
        earlier = self._files_at(version, content)
        if earlier is None:
            return None
        then, now = ({file.path for file in files} for files in (earlier, self.snapshot.files))
        removed = [file for file in earlier if file.path not in now]
        added = [file for file in self.snapshot.files if file.path not in then]
        blobs = (self.table.blob(file.path) for file in removed)
        if not all(blob.store.stat(blob.key) for blob in blobs):
            return None
        rows = sum(file.rows or file.size for file in [*removed, *added])
        if not removed or not added or rows > _MOST_COMPARED:
            return Change(map(_identities, self._read(removed)), self._read(added))
        old, new = self._digests(removed), self._digests(added)
        gone, come = _absent(old, new), _absent(new, old)
        return Change(map(_identities, self._chosen(removed, gone)), self._chosen(added, come))

    def _files_at(self, version: int | None, content: str) -> list[TableFile] | None:
        if version is None or version > self.snapshot.version:
            return None
        store = self.table.store
        try:
            delta = DeltaTable(
                store.url(self.table.folder), version=version, storage_options=store.options()
            )
            earlier = Snapshot(delta)
            same = earlier.content == content and _nested(earlier) == _nested(self.snapshot)
            return earlier.files if same and not earlier.features else None
        except DeltaError:
            return None

    def _digests(self, files: Sequence[TableFile]) -> pl.Series:
        return pl.concat([pl.Series(dtype=pl.UInt128), *map(row_digests, self._read(files))])

    def _chosen(self, files: Sequence[TableFile], wanted: pl.Series) -> Iterator[pl.DataFrame]:
        start = 0
        for frame in self._read(files) if wanted.any() else ():
            chosen = frame.filter(wanted.slice(start, frame.height))
            start += frame.height
            if chosen.height:
                yield chosen

    def _read(self, files: Sequence[TableFile]) -> Iterator[pl.DataFrame]:
        for file in files:
            for frame in self._files.read(file, _BATCH_BYTES):
                yield pl.DataFrame([spell(one) if one.dtype.is_nested() else one for one in frame])


def _nested(snapshot: Snapshot) -> list[pa.Field]:
    """They are published as text, so the target does not show a change of their types."""
    fields = pa.schema(snapshot.delta.schema().to_arrow())
    return [one for one in fields if pa.types.is_nested(one.type)]


def _identities(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({name: frame[cell(name)] for name in (DELIVERY, LINE)})


def _absent(digests: pl.Series, among: pl.Series) -> pl.Series:
    """By sorting, which takes far less memory than a hash table."""
    if among.is_empty():
        return digests.is_not_null()
    among = among.sort().rechunk()
    return among.gather(among.search_sorted(digests).clip(upper_bound=len(among) - 1)) != digests
