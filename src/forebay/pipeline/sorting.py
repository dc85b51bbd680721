"""Sorts history by key, a few files at a time, so that one key's timeline skips most files.

Files are sorted together with their neighbours in time, so as-of queries still skip as well.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from forebay.engines.engine import Output
from forebay.kernel.columns import cell
from forebay.lake.table import TableFile
from forebay.pipeline.versions import is_mixed, may_hold_current, pack_files
from forebay.pipeline.writing import Sink, Written

_PREFIX = "sorted-"
_FILES_TO_A_TILE = 4


def is_sorted(file: TableFile) -> bool:
    return file.path.rpartition("/")[2].startswith(_PREFIX)


def tiles_to_sort(sink: Sink, listed: Sequence[TableFile]) -> Iterator[list[TableFile]]:
    """Runs of the listed files, which are in time order. Too short a run waits for more."""
    feed = sink.feed
    if feed.mode != "history":
        return
    alike: dict[tuple[str, bool], list[TableFile]] = defaultdict(list)
    for file in listed:
        if not (is_mixed(file, feed) or is_sorted(file)):
            alike[str(file.partition), may_hold_current(file, feed)].append(file)
    for (_, current), group in alike.items():
        # The fewer days a tile of closed versions spans, the more an as-of query can skip.
        size = sink.split_size * (_FILES_TO_A_TILE if current else _FILES_TO_A_TILE // 2)
        for tile in pack_files(sink.files, group, size):
            if size // 2 <= sum(map(sink.files.weight, tile)) <= size:
                yield tile


@dataclass(frozen=True)
class SortFiles:
    sink: Sink
    tile: list[TableFile]

    def __call__(self, collectors: range, _: object) -> Output[Written]:
        sink = replace(self.sink, files=replace(self.sink.files, prefix=_PREFIX))
        slices = (rows for file in self.tile for rows in sink.files.read(file, sink.split_size))
        rows = pl.concat(slices, rechunk=True)
        order = rows.select(pl.arg_sort_by(list(map(cell, sink.feed.key)))).to_series()
        step = -(-len(order) // _FILES_TO_A_TILE)
        written = Written(removed=self.tile)
        for start in range(0, len(order), step):
            written.added += sink.collect(rows[order.slice(start, step)]).value.added
        return Output(written)
