"""Brings thin rows together, and marks those that have no equal on the other side.

A mark names a row (`index`) and its `finding`. It goes to the row's piece, which sends the row on
to `home`, where `order` is its place. A paired target row goes to its source row's home.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from forebay.engines.engine import Engine, Output, Stage
from forebay.engines.routing import route, route_by_hash
from forebay.kernel.compare_rows import (
    KEY,
    RANK,
    THIN,
    Finding,
    Matching,
    equals_by,
    match,
    pair_up,
    ranked,
    repeats_by,
    unequalled,
)
from forebay.reconcile.scanning import Scanned

type Counts = Counter[tuple[Finding, int]]
"""Marks, by finding and side."""

_LABEL = "Matching rows"
_THIN_ROW_BYTES = 32
_MARK = pl.Schema({"index": pl.UInt32, "order": pl.UInt32, "home": pl.UInt32, "finding": pl.UInt8})


def mark_differences(
    engine: Engine, scans: Sequence[Stage[Scanned]], keyed: bool
) -> list[Stage[Counts]]:
    scanned = [one for scan in scans for one in scan.values]
    rows = sum(one.rows for one in scanned)
    buckets = engine.buckets(_THIN_ROW_BYTES * rows)
    marker = _Marker(len(scans[0].values), keyed)
    if engine.buckets(_THIN_ROW_BYTES * sum(one.crowd for one in scanned)) > 1:
        return _Spreader(engine, buckets, [len(scan.values) for scan in scans]).mark(scans, marker)
    by_key = []
    for scan in scans:
        by_key.append(engine.run(_LABEL, [partial(_by_key, buckets)] * len(scan.values), [scan]))
        scan.discard()
    return [_last_use(engine, [marker.match] * buckets, *by_key)]


def _last_use(
    engine: Engine, tasks: Sequence[Callable[..., Output[Counts]]], *inputs: Stage[object]
) -> Stage[Counts]:
    stage = engine.run(_LABEL, tasks, *([one] for one in inputs))
    for one in inputs:
        one.discard()
    return stage


def _by_key(buckets: int, rows: pl.DataFrame | None) -> Output[None]:
    return Output(None, route_by_hash(_thin(rows), pl.col("low"), buckets))


def _thin(rows: pl.DataFrame | None) -> pl.DataFrame:
    return pl.DataFrame(schema=THIN) if rows is None else rows


def _ranked(rows: pl.DataFrame | None) -> pl.DataFrame:
    return pl.DataFrame(schema={**THIN, RANK: pl.Int64}) if rows is None else rows


@dataclass(frozen=True)
class _Marker:
    source_pieces: int
    keyed: bool

    def match(self, source: pl.DataFrame | None, target: pl.DataFrame | None) -> Output[Counts]:
        return self._send(match(_thin(source), _thin(target), self.keyed))

    def pair(self, source: pl.DataFrame | None, target: pl.DataFrame | None) -> Output[Counts]:
        return self._send(pair_up(_ranked(source), _ranked(target), [*KEY, RANK], self.keyed))

    def repeats(self, side: int, rows: pl.DataFrame | None) -> Output[Counts]:
        later = _ranked(rows).filter(pl.col(RANK) > 0)
        marks = self._own(later, Finding.DUPLICATE, side)
        return Output(Counter({(Finding.DUPLICATE, side): marks.height}), _to_pieces([marks]))

    def _send(self, found: Matching) -> Output[Counts]:
        marks = {(Finding.PAIRED, 0): self._own(found.paired, Finding.PAIRED, 0)}
        marks[Finding.PAIRED, 1] = marks[Finding.PAIRED, 0].with_columns(
            index=found.paired["index_right"], to=found.paired["piece_right"] + self.source_pieces
        )
        for side in (0, 1):
            marks[Finding.ALONE, side] = self._own(found.alone[side], Finding.ALONE, side)
            marks[Finding.DUPLICATE, side] = self._own(
                found.duplicates[side], Finding.DUPLICATE, side
            )
        counts = Counter({kind: frame.height for kind, frame in marks.items()})
        return Output(counts, _to_pieces(list(marks.values())))

    def _own(self, rows: pl.DataFrame, finding: Finding, side: int) -> pl.DataFrame:
        home = pl.col("piece") + side * self.source_pieces
        marks = rows.with_columns(order="index", home=home, finding=finding.value)
        return marks.select(*_MARK, to=home).cast(_MARK)


def _to_pieces(marks: Sequence[pl.DataFrame]) -> dict[int, pl.DataFrame]:
    together = pl.concat(marks)
    return route(together.drop("to"), together["to"])


@dataclass(frozen=True)
class _Spreader:
    """For a key with more rows than one task can hold.

    Rows are ranked within their key from counts alone, and then meet by key and rank. The steps
    and the outcome are those of `kernel.compare_rows.match`.
    """

    engine: Engine
    buckets: int
    pieces: Sequence[int]

    def mark(self, scans: Sequence[Stage[object]], marker: _Marker) -> list[Stage[Counts]]:
        stages = []
        for side, scan in enumerate(scans):
            spread = self._spread(scan, side, repeats_by(marker.keyed))
            stages.append(
                _last_use(self.engine, [partial(marker.repeats, side)] * self.buckets, spread)
            )
        spreads = [
            self._spread(scan, side, equals_by(marker.keyed)) for side, scan in enumerate(scans)
        ]
        cancel = [partial(_cancel, marker.keyed)] * self.buckets
        left = [
            self.engine.run(_LABEL, cancel, [spreads[side]], [spreads[1 - side]]) for side in (0, 1)
        ]
        by_key = [self._spread(rows, side, KEY) for side, rows in enumerate(left)]
        for stage in (*scans, *spreads, *left):
            stage.discard()
        return [*stages, _last_use(self.engine, [marker.pair] * self.buckets, *by_key)]

    def _spread(self, rows: Stage[object], side: int, by: Sequence[str]) -> Stage[None]:
        """From rows routed to their pieces, ranked rows routed evenly to buckets."""
        run, pieces = partial(self.engine.run, _LABEL), self.pieces[side]
        tallies = run([partial(_tally, by, self.buckets)] * pieces, [rows])
        starts = run([partial(_starts, by)] * self.buckets, [tallies])
        spread = run([partial(_by_rank, by, self.buckets)] * pieces, [rows], [starts])
        tallies.discard()
        starts.discard()
        return spread


def _mixed(by: Sequence[str]) -> pl.Expr:
    return pl.struct(by).hash()


def _tally(by: Sequence[str], buckets: int, rows: pl.DataFrame | None) -> Output[None]:
    return Output(
        None, route_by_hash(_thin(rows).group_by(*by, "piece").len(), _mixed(by), buckets)
    )


def _starts(by: Sequence[str], tallies: pl.DataFrame | None) -> Output[None]:
    if tallies is None:
        return Output(None)
    count = pl.col("len").cast(pl.Int64)
    starts = tallies.sort("piece").with_columns(start=count.cum_sum().over(by) - count)
    starts = starts.filter(pl.col("start") > 0)
    return Output(None, route(starts.select(*by, "start"), starts["piece"]))


def _by_rank(
    by: Sequence[str], buckets: int, rows: pl.DataFrame | None, starts: pl.DataFrame | None
) -> Output[None]:
    rows = ranked(_thin(rows), by)
    if starts is not None:
        rank = pl.col(RANK) + pl.col("start").fill_null(0)
        rows = rows.join(starts, on=by, how="left").with_columns(rank).drop("start")
    return Output(None, route_by_hash(rows, _mixed([*by, RANK]), buckets))


def _cancel(keyed: bool, rows: pl.DataFrame | None, others: pl.DataFrame | None) -> Output[None]:
    left = unequalled(_ranked(rows), _ranked(others), keyed)
    return Output(None, route(left, left["piece"]))
