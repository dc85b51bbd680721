"""Dividing a frame among tasks, and joining the shares again."""

from collections.abc import Sequence
from typing import cast

import polars as pl

_TASK = "routed to"
_ROWS_IN_CACHE, _FEW = 300_000, 32


def route(frame: pl.DataFrame, task: pl.Expr | pl.Series) -> dict[int, pl.DataFrame]:
    """The rows of a frame by the task number that each is given."""
    shares = frame.with_columns(task.alias(_TASK)).partition_by(
        _TASK, as_dict=True, include_key=False
    )
    return {cast(int, number): share for (number,), share in shares.items()}


def route_by_hash(frame: pl.DataFrame, digest: pl.Expr, buckets: int) -> dict[int, pl.DataFrame]:
    """Equal digests meet in one bucket."""
    if buckets == 1:
        return {0: frame}
    return route(frame, digest.cast(pl.UInt64, wrap_numerical=True) % buckets)


def quickest_buckets(rows: int) -> int:
    """A small bucket is sorted within the processor's cache, and the next one reuses its memory."""
    return min(_FEW, 1 + rows // _ROWS_IN_CACHE)


def reunite(shares: Sequence[pl.DataFrame]) -> pl.DataFrame | None:
    return pl.concat(shares, how="diagonal_relaxed") if shares else None
