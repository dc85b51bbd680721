"""Reads loaded deliveries under two definitions, to see whether their rows differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import polars as pl

from forebay.definition.feed import Feed
from forebay.delivery import Delivery, Refusal, Shape
from forebay.engines.engine import Output
from forebay.kernel.columns import cell
from forebay.kernel.fingerprint import digest, low_half
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Piece


class Differences(NamedTuple):
    altered: list[Delivery]
    """Their good rows are no longer the same."""
    mended: list[Delivery]
    """Their bad rows are no longer the same."""


@dataclass
class _Sums:
    """By delivery. Sums do not depend on where a file is cut."""

    good: Counter[str] = field(default_factory=Counter)
    bad: Counter[str] = field(default_factory=Counter)
    bad_lines: dict[str, list[pl.Series]] = field(default_factory=lambda: defaultdict(list))


def differences(job: Job, old: Feed, loaded: Sequence[Delivery]) -> Differences:
    before = _read(job, old, loaded, None)
    after = _read(job, job.feed, loaded, before.bad_lines)
    return Differences(
        [one for one in loaded if before.good[one.id] != after.good[one.id]],
        [one for one in loaded if before.bad[one.id] != after.bad[one.id]],
    )


def shapes_today(job: Job, loaded: Sequence[Delivery]) -> Iterator[tuple[Delivery, Shape]]:
    """The columns that each would fill if it came now, unless it would be refused."""
    cutter = Cutter(job.feed, job.engine, job.scratch, job.own_contract)
    for one in loaded:
        path = job.zones.local_copy(one, job.scratch)
        try:
            opened = cutter.open(one, path, as_loaded=False)
        except Refusal:
            continue
        yield one, opened.binding.shape


def _read(
    job: Job,
    feed: Feed,
    loaded: Sequence[Delivery],
    were_bad: Mapping[str, list[pl.Series]] | None,
) -> _Sums:
    cutter, opened, sums = Cutter(feed, job.engine, job.scratch, job.own_contract), [], _Sums()
    for one in loaded:
        try:
            opened.append(cutter.open(one, job.zones.local_copy(one, job.scratch), as_loaded=True))
        except Refusal:
            sums.good[one.id] = -1
    tasks = [partial(_sum, piece, _places(piece, were_bad)) for piece in cutter.cut(opened)]
    for found in job.engine.run("checking the new definition", tasks).values:
        for delivery, good, bad in found.select("delivery", "good", "bad").iter_rows():
            sums.good[delivery] += good
            sums.bad[delivery] += bad
        for delivery, lines in zip(found["delivery"], found["line"], strict=True):
            sums.bad_lines[delivery].append(lines)
    return sums


def _places(piece: Piece, lines: Mapping[str, list[pl.Series]] | None) -> pl.DataFrame | None:
    if lines is None:
        return None
    frames = [
        some.to_frame("line").with_columns(delivery=pl.lit(delivery))
        for delivery in {part.delivery for part in piece.parts}
        for some in lines.get(delivery, ())
    ]
    return pl.concat(frames) if frames else None


def _sum(piece: Piece, were_bad: pl.DataFrame | None) -> Output[pl.DataFrame]:
    """A row that was bad counts as bad whatever it is now, but a mended one adds another amount."""
    cells = piece.cells()[0]
    frame = piece.conform(cells.frame).frame
    told = ("line", "at", "deletes")
    columns = [name for name in frame.columns if name in told or name.startswith(cell(""))]
    rows = frame.select("part", "line", "bad", hash=low_half(digest(frame, columns)))
    broken = cells.broken.select("part", "line", bad=True, hash=pl.col("line").cast(pl.UInt64))
    rows = pl.concat([rows, broken])
    rows = rows.with_columns(piece.lookup("delivery", rows["part"]), apart="bad")
    if were_bad is not None:
        marked = were_bad.with_columns(was_bad=True)
        rows = rows.join(marked, on=["delivery", "line"], how="left")
        rows = rows.with_columns(apart=pl.col("bad") | pl.col("was_bad").is_not_null())
    amount = pl.col("hash").cast(pl.UInt128) + pl.col("bad").cast(pl.UInt128)
    apart = pl.col("apart")
    return Output(
        rows.group_by("delivery").agg(
            pl.col("line").filter(apart),
            good=amount.filter(~apart).sum(),
            bad=amount.filter(apart).sum(),
        )
    )
