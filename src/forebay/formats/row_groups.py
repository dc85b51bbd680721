"""Cuts a Parquet file into runs of rows, and reads them with pyarrow, wherever the file lies."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from forebay.formats.document import Bytes

_ROWS_AT_ONCE = 2**16
_BYTES_OF_AN_ELEMENT = 8


class Run(NamedTuple):
    """Part of one row group, or several whole ones."""

    groups: range
    skip: int
    """How many rows of its group come before it."""
    first: int
    """How many rows of its file do."""
    rows: int
    weight: int


def cut_groups(footer: pq.FileMetaData, size: int, least_to_a_row: int) -> Iterator[Run]:
    """Runs of about `size` bytes. Small groups are joined, since each read parses the footer."""
    columns = range(footer.num_columns)
    lists = [at for at in columns if footer.schema.column(at).max_repetition_level]
    first, run = 0, None
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        rows, elements = group.num_rows, sum(group.column(at).num_values for at in lists)
        weight = max(group.total_byte_size, least_to_a_row * rows + _BYTES_OF_AN_ELEMENT * elements)
        if run and run.weight + weight > size:
            yield run
            run = None
        if run:
            joined = range(run.groups.start, number + 1)
            run = Run(joined, 0, run.first, run.rows + rows, run.weight + weight)
        elif rows and weight <= size:
            run = Run(range(number, number + 1), 0, first, rows, weight)
        else:
            step = -(-rows // (1 + weight // size)) or 1
            for skip in range(0, rows, step):
                count = min(step, rows - skip)
                yield Run(
                    range(number, number + 1), skip, first + skip, count, weight * count // rows
                )
        first += rows
    if run:
        yield run


def open_parquet(content: Bytes, size: int, int96_unit: str = "us") -> pq.ParquetFile:
    """Microseconds are the finest unit in which every int96 year fits."""
    path = content.local_path()
    return pq.ParquetFile(
        path or _Remote(content, size),
        coerce_int96_timestamp_unit=int96_unit,
        pre_buffer=not path,
        page_checksum_verification=True,
    )


def read_rows(file: pq.ParquetFile, run: Run, columns: list[str] | None = None) -> pa.Table:
    groups, skip, _, rows, _ = run
    if rows >= file.metadata.row_group(groups[0]).num_rows:
        return file.read_row_groups(groups, columns, use_threads=False)
    batches, start, stop = [], 0, skip + rows
    size = min(max(rows, 64), _ROWS_AT_ONCE)
    for batch in file.iter_batches(size, groups, columns, use_threads=False):
        if start + len(batch) > skip:
            batches.append(batch[max(0, skip - start) : stop - start])
        if (start := start + len(batch)) >= stop:
            break
    return pa.Table.from_batches(batches)


def regroup(path: Path, target: Path, rows: int) -> None:
    """Copies a file into groups of so many rows, in one pass and in little memory."""
    reading = {"pre_buffer": False, "buffer_size": 2**16, "page_checksum_verification": True}
    writing = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with (
        pq.ParquetFile(path, **reading) as file,
        pq.ParquetWriter(target, file.schema_arrow, **writing) as writer,
    ):
        for batch in file.iter_batches(rows):
            writer.write_batch(batch)


class _Remote(io.RawIOBase):
    """Lets pyarrow fetch only the ranges that it needs."""

    def __init__(self, content: Bytes, size: int) -> None:
        self._content, self._size, self._at = content, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start = self._at
        self._at = self._size if size < 0 else min(self._size, start + size)
        return self._content.read(start, self._at) if start < self._at else b""
