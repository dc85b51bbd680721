"""Writes rows to a file of the kind that its extension names."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
lazy import pyarrow.parquet as pq

from forebay.errors import UsageError
from forebay.report.drafts import replacing
from forebay.report.excel import write_excel
from forebay.report.hyper import write_hyper
from forebay.report.spreadsheet import write_csv


def export(batches: Iterable[pl.DataFrame], path: Path, table: str) -> int:
    """Returns the number of rows. The first batch, which may have none, gives the columns."""
    writers: dict[str, Callable[[Iterator[pl.DataFrame], Path], None]] = {
        ".csv": write_csv,
        ".parquet": _write_parquet,
        ".xlsx": lambda rows, target: write_excel(rows, target, table),
        ".hyper": lambda rows, target: write_hyper(rows, target, table),
    }
    if path.suffix.lower() not in writers:
        raise UsageError(
            f"--out: expected a name that ends in {', '.join(writers)}, found '{path}'."
        )
    heights = []

    def counted() -> Iterator[pl.DataFrame]:
        for batch in batches:
            heights.append(batch.height)
            yield batch

    with replacing(path) as draft:
        writers[path.suffix.lower()](counted(), draft)
    return sum(heights)


def _write_parquet(batches: Iterator[pl.DataFrame], path: Path) -> None:
    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            if table.num_rows:
                writer.write_table(table)
