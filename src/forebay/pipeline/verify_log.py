"""Holds a table's files against what the Delta log says of them, which readers trust unseen."""

from collections.abc import Iterator

import polars as pl

from forebay.lake.slices import Slice


def misstated(part: Slice, rows: pl.DataFrame) -> Iterator[str]:
    """`rows` are the slice's, under the table's names."""
    file = part.file
    if file.size != part.file_size or file.rows not in (None, part.file_rows):
        yield f"the Delta log has another size or row count for {file.path}"
    for name in sorted({*file.low, *file.high, *file.nulls} & set(rows.columns)):
        times = rows[name]
        ends = times[[times.arg_min() or 0, times.arg_max() or 0]] if times.count() else ()
        hides_nulls = times.has_nulls() and file.nulls.get(name) == 0
        if hides_nulls or not all(file.may_overlap(name, one, one) for one in ends):
            yield f"the Delta log's statistics of '{name}' in {file.path} hide rows from readers"
