"""Reads splits into rows of cells."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from forebay.formats.cells import stack
from forebay.formats.document import Bytes, Rows, SpanReader, Split


def read_splits(parts: Sequence[tuple[Split, Bytes]]) -> Rows:
    """The splits' documents must have the same names and types. Raises Refusal."""
    alike: dict[SpanReader, list[int]] = defaultdict(list)
    for number, (split, _) in enumerate(parts):
        alike[split.reader].append(number)
    found = [
        (reader.read([(parts[at][0].span, parts[at][1]) for at in numbers]), numbers)
        for reader, numbers in alike.items()
    ]
    if len(found) == 1:
        return found[0][0]
    frame = stack([_renumbered(rows.frame, numbers) for rows, numbers in found])
    broken = pl.concat(_renumbered(rows.broken, numbers) for rows, numbers in found)
    return Rows(*(one.sort("part", maintain_order=True) for one in (frame, broken)))


def _renumbered(frame: pl.DataFrame, numbers: list[int]) -> pl.DataFrame:
    return frame.with_columns(pl.Series("part", numbers, pl.UInt32).gather(frame["part"]))
