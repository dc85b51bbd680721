"""Writes an extract's frames to Parquet, and digests its rows whatever their order."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import polars_hash
import pyarrow.parquet as pq

from forebay.formats.parquet import NOTES, notes_in
from forebay.sources.databases.cells import BATCH_BYTES

_GROUP_ROWS = 250_000
_WRITING = {
    "store_schema": False,
    "store_decimal_as_integer": True,
    # Gives up early on a column of distinct values, which halves the time.
    "dictionary_pagesize_limit": 64 << 10,
}


class Written(NamedTuple):
    digest: str
    rows: int


def row_digests(frame: pl.DataFrame) -> pl.Series:
    """A 128-bit number for each row."""
    digest = polars_hash.hash_rows(pl.all()).nchash.xxh3_128()
    return frame.select(digest).to_series()


def write_extract(
    frames: Iterable[pl.DataFrame], empty: pl.DataFrame, notes: Mapping[str, Any], target: Path
) -> Written:
    """`empty` gives the columns. `notes` go in the file's footer, for the next extract."""
    total = rows = 0
    with (
        pq.ParquetWriter(target, _arrow(empty).schema, **_WRITING) as writer,
        ThreadPoolExecutor(1) as background,
    ):

        def write(group: pl.DataFrame) -> None:
            nonlocal total, rows
            writer.write_table(_arrow(group), row_group_size=_GROUP_ROWS)
            total = (total + int(row_digests(group).sum())) % (1 << 128)
            rows += group.height

        # The next group is fetched while this one is written.
        writing: Future[None] = background.submit(lambda: None)
        for group in _groups(frames):
            writing.result()
            writing = background.submit(write, group)
        writing.result()
        writer.add_key_value_metadata({NOTES: json.dumps(notes)})
    columns = [[name, str(dtype.base_type())] for name, dtype in empty.schema.items()]
    return Written(hashlib.sha256(json.dumps([columns, rows, total]).encode()).hexdigest(), rows)


def read_notes(extract: Path) -> dict[str, Any]:
    return notes_in(pq.read_metadata(extract))


def columns_of(extract: Path) -> pl.Schema:
    return pl.DataFrame(pq.read_schema(extract).empty_table()).schema


def _arrow(frame: pl.DataFrame) -> Any:
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())


def _groups(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size()
        if size >= BATCH_BYTES / 2:
            yield pl.concat(held)
            held, size = [], 0
    if held:
        yield pl.concat(held)
