"""Reads loaded deliveries under two definitions, to see whether their rows differ."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import polars as pl

from forebay.definition.feed import Feed
from forebay.delivery import Delivery, Refusal
from forebay.engines.engine import Output
from forebay.kernel.columns import cell
from forebay.kernel.fingerprint import digest, low_half
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Piece


def first_altered(job: Job, old: Feed, loaded: Sequence[Delivery]) -> Delivery | None:
    before, after = (_checksums(job, feed, loaded) for feed in (old, job.feed))
    return next((one for one in loaded if before[one.id] != after[one.id]), None)


def _checksums(job: Job, feed: Feed, loaded: Sequence[Delivery]) -> Counter[str]:
    cutter, opened = Cutter(feed, job.engine, job.scratch, job.own_contract), []
    sums: Counter[str] = Counter()
    for one in loaded:
        try:
            opened.append(cutter.open(one, job.zones.local_copy(one, job.scratch), as_loaded=True))
        except Refusal:
            sums[one.id] = -1
    tasks = [partial(_checksum, piece) for piece in cutter.cut(opened)]
    for found in job.engine.run("checking the new definition", tasks).values:
        sums.update(found)
    return sums


def _checksum(piece: Piece) -> Output[dict[str, int]]:
    """A sum over the good rows, so it does not depend on where a file is cut."""
    good = piece.conform(piece.cells()[0].frame).frame.filter(~pl.col("bad"))
    columns = ["line", *(name for name in good.columns if name.startswith(cell("")))]
    hashes = low_half(digest(good, columns)).cast(pl.UInt128)
    rows = pl.DataFrame([piece.lookup("delivery", good["part"]), hashes.alias("hash")])
    return Output(dict(rows.group_by("delivery").agg(pl.col("hash").sum()).rows()))
