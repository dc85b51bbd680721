"""Reads part of a Parquet row group with pyarrow, wherever the file lies."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from forebay.formats.document import Bytes

_ROWS_AT_ONCE = 2**16


def open_parquet(content: Bytes, size: int, int96_unit: str = "us") -> pq.ParquetFile:
    """Microseconds are the finest unit in which every int96 year fits."""
    path = content.local_path()
    return pq.ParquetFile(
        path or _Remote(content, size),
        coerce_int96_timestamp_unit=int96_unit,
        pre_buffer=not path,
        page_checksum_verification=True,
    )


def read_rows(
    file: pq.ParquetFile, group: int, skip: int, rows: int, columns: list[str] | None = None
) -> pa.Table:
    if rows == file.metadata.row_group(group).num_rows:
        return file.read_row_group(group, columns, use_threads=False)
    batches, start, stop = [], 0, skip + rows
    size = min(max(rows, 64), _ROWS_AT_ONCE)
    for batch in file.iter_batches(size, [group], columns, use_threads=False):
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
