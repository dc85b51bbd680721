"""Frames as Spark carries them: Arrow IPC bytes, cut into rows that it never looks into."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import polars as pl
import pyarrow as pa

COLUMNS = "route int, origin int, task int, part int, seal long, payload binary"
REPORT = -1
"""The route of what a task tells the driver."""

_SCHEMA = pa.schema(
    [
        *((name, pa.int32()) for name in ("route", "origin", "task", "part")),
        ("seal", pa.int64()),
        ("payload", pa.binary()),
    ]
)
_LARGEST_PAYLOAD = 2**20
_LARGEST_BATCH = 8 * 2**20


class Parcel(NamedTuple):
    route: int
    origin: int
    """Which of the reading stage's earlier stages it comes from."""
    task: int
    part: int
    seal: int
    """In a frame's first part, a digest of its rows. Otherwise 0."""
    payload: bytes


def pack(route: int, task: int, data: bytes, seal: int = 0) -> Iterator[Parcel]:
    for part, start in enumerate(range(0, len(data), _LARGEST_PAYLOAD)):
        payload = data[start : start + _LARGEST_PAYLOAD]
        yield Parcel(route, 0, task, part, 0 if part else seal, payload)


def pack_frame(route: int, task: int, frame: pl.DataFrame) -> Iterator[Parcel]:
    """Two attempts that route the same rows give the same seal, whatever the rows' order."""
    rows = int(frame.hash_rows().sum()) if frame.width else 0
    seal = hash((route, task, frame.height, rows))
    return pack(route, task, frame.write_ipc_stream(None).getvalue(), seal)


def unpack(parcels: Iterable[Parcel]) -> Iterator[Parcel]:
    """Joins sorted parts, so that each parcel is whole."""
    for _, group in groupby(parcels, lambda parcel: parcel[:3]):
        parts = list(group)
        yield parts[0]._replace(payload=b"".join(part.payload for part in parts))


def to_batches(parcels: Iterable[Parcel]) -> Iterator[pa.RecordBatch]:
    waiting: list[Parcel] = []
    size = 0
    for parcel in parcels:
        waiting.append(parcel)
        size += len(parcel.payload)
        if size >= _LARGEST_BATCH:
            yield _batch(waiting)
            waiting, size = [], 0
    if waiting:
        yield _batch(waiting)


def from_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Parcel]:
    for batch in batches:
        yield from map(Parcel, *(column.to_pylist() for column in batch.columns), strict=True)


def _batch(parcels: list[Parcel]) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*parcels, strict=True)), _SCHEMA)
