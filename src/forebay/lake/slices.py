"""Any Delta table as runs of rows that tasks can read, whichever tool wrote it.

Row counts come from the files themselves and not from the log, which `verify` must not trust.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from forebay.errors import SystemFault, UsageError
from forebay.formats.row_groups import Run, cut_groups, open_parquet, read_rows
from forebay.formats.unpacking import is_system_fault
from forebay.kernel.nested import recast
from forebay.lake.table import Snapshot, TableFile
from forebay.stores.store import Blob, Store

_FOOTERS_AT_ONCE = 16
_BYTES_OF_A_CELL = 16


class DamagedFile(SystemFault):
    """One of a table's files is missing, or is not Parquet."""


@dataclass(frozen=True)
class Slice:
    file: TableFile
    blob: Blob
    file_size: int
    file_rows: int
    """Both as found, whatever the log says."""
    run: Run
    plain: bool
    """Whether Polars reads its file rightly."""
    kept: pl.Series | None = None
    """From a deletion vector: which rows are still there."""


@dataclass(frozen=True)
class TableColumns:
    schema: pl.Schema
    stored_as: Mapping[str, str]
    """Each column's name in the files, which column mapping makes another."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> TableColumns:
        described = snapshot.delta.schema()
        stored_as = {}
        for field in json.loads(described.to_json())["fields"]:
            if "columnMapping.physicalName" in json.dumps(field["type"]):
                raise UsageError(
                    f"Column mapping inside the nested column '{field['name']}' is not supported."
                )
            mapped = "columnMapping" in snapshot.features
            stored_as[field["name"]] = (
                field["metadata"]["delta.columnMapping.physicalName"] if mapped else field["name"]
            )
        empty = pa.Table.from_batches([], pa.schema(described.to_arrow()))
        return cls(pl.DataFrame(empty).schema, stored_as)

    def read(self, part: Slice) -> tuple[pl.Series, pl.DataFrame]:
        """Each row's number in its file, from 1, and the rows under the table's names."""
        stored = {column.name.casefold(): column for column in _rows(part)}
        columns = []
        for name, dtype in self.schema.items():
            column = stored.get(self.stored_as[name].casefold())
            if column is None or name in part.file.partition:
                column = pl.Series([part.file.partition.get(name)]).new_from_index(0, part.run.rows)
            with _readable(part.blob):
                columns.append(_in_type(column, dtype).alias(name))
        numbers = pl.int_range(part.run.rows, eager=True) + (part.run.first + 1)
        rows = pl.DataFrame(columns)
        return (
            (numbers, rows)
            if part.kept is None
            else (numbers.filter(part.kept), rows.filter(part.kept))
        )


def _in_type(stored: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A file may have a narrower type than its table, or fewer fields, but no other values."""
    if stored.dtype == dtype:
        return stored
    values = recast(stored.alias(""), dtype, strict=not dtype.is_nested())
    exact = (stored.dtype.is_numeric() and dtype.is_numeric()) or dtype in (pl.Date, pl.Boolean)
    checked = stored.count() and (exact or dtype.is_nested())
    if checked and not recast(values, stored.dtype, strict=False).equals(stored):
        raise PolarsError(f"'{stored.name}' has {stored.dtype} values that {dtype} cannot hold")
    return values


def may_last_until(file: TableFile, valid_to: str, instant: datetime) -> bool:
    """Whether a history table's file may hold a version that has not ended before an instant."""
    return file.nulls.get(valid_to) != 0 or file.may_overlap(valid_to, instant, None)


def cut_table(
    snapshot: Snapshot, store: Store, folder: str, files: Sequence[TableFile], size: int
) -> list[list[Slice]]:
    """For each task, slices of about `size` bytes in all. `folder` is empty or ends in a slash."""
    if any("://" in file.path or file.path.startswith(("/", "file:")) for file in files):
        raise UsageError(
            "This Delta table is a shallow clone: its files lie in another table. Use that "
            "table, or a deep clone."
        )
    kept = _deletion_vectors(snapshot, files)

    def cut(file: TableFile) -> list[Slice]:
        return list(_cut_file(file, Blob(store, folder + file.path), size, kept.get(file.path)))

    packs: list[list[Slice]] = []
    room = 0
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        for part in (part for parts in pool.map(cut, files) for part in parts):
            if not packs or part.run.weight > room:
                packs.append([])
                room = size
            packs[-1].append(part)
            room -= part.run.weight
    return packs


def _deletion_vectors(snapshot: Snapshot, files: Sequence[TableFile]) -> dict[str, pl.Series]:
    if "deletionVectors" not in snapshot.features:
        return {}
    by_name: dict[str, list[str]] = {}
    for file in files:
        by_name.setdefault(file.path.rpartition("/")[2], []).append(file.path)
    vectors = {}
    for batch in snapshot.delta.deletion_vectors():
        frame = pl.DataFrame(batch)
        for url, vector in zip(
            map(unquote, frame["filepath"]), frame["selection_vector"], strict=True
        ):
            paths = [
                path for path in by_name.get(url.rpartition("/")[2], ()) if url.endswith(f"/{path}")
            ]
            if paths:
                vectors[max(paths, key=len)] = vector
    return vectors


def _cut_file(file: TableFile, blob: Blob, size: int, kept: pl.Series | None) -> Iterator[Slice]:
    with _readable(blob), open_parquet(blob, found := _size(blob)) as opened:
        footer = opened.metadata
    plain = _is_plain(footer)
    if kept is not None:
        kept = kept.extend_constant(True, max(0, footer.num_rows - len(kept)))
    for run in cut_groups(footer, size, _BYTES_OF_A_CELL * footer.num_columns):
        share = None if kept is None else kept.slice(run.first, run.rows)
        yield Slice(file, blob, found, footer.num_rows, run, plain, share)


def _rows(part: Slice) -> pl.DataFrame:
    """Polars passes over the pages before a slice, which pyarrow decodes."""
    with _readable(part.blob):
        if part.plain and (path := part.blob.local_path()):
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            return scan.slice(part.run.first, part.run.rows).collect()
        with open_parquet(part.blob, _size(part.blob)) as file:
            return pl.DataFrame(read_rows(file, part.run))


def _is_plain(footer: pq.FileMetaData) -> bool:
    first = [footer.row_group(0)] if footer.num_row_groups else []
    chunks = (group.column(at) for group in first for at in range(footer.num_columns))
    return not any(
        one.physical_type == "INT96" or "BYTE_STREAM_SPLIT" in one.encodings for one in chunks
    )


def _size(blob: Blob) -> int:
    item = blob.store.stat(blob.key)
    if item is None:
        raise DamagedFile(f"The table's file {blob.key} is missing. It may have been vacuumed.")
    return item.size


@contextmanager
def _readable(blob: Blob) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, PolarsError, PanicException, OSError) as error:
        if is_system_fault(error):
            raise
        raise DamagedFile(f"The table's file {blob.key} cannot be read: {error}") from error
