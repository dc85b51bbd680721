"""The 128-bit digests of a row's key and of its other values. docs/history.md has the recipe."""

import hashlib
from collections.abc import Sequence

import polars as pl
import polars_hash as plh
import pyarrow as pa

_VALUE = "value"
_WHOLE = pl.Decimal(38, 0)


def digest(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """The XOR of one hash for each cell that is not null, seeded by its column's name."""
    total = pl.Series([0], dtype=pl.UInt128).new_from_index(0, frame.height)
    for name in columns:
        values = frame[name]
        if values.null_count() < len(values):
            seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big")
            total = total ^ _hash_cells(values, seed)
    return total


def to_bytes(digests: pl.Series) -> pl.Series:
    """Delta has no 128-bit integer, so digests are stored as 16 bytes, least significant first."""
    low = pl.first().cast(pl.UInt64, wrap_numerical=True)
    high = (pl.first() // pl.lit(2**64, pl.UInt128)).cast(pl.UInt64, wrap_numerical=True)
    halves = digests.to_frame().select(pl.concat_arr(low, high)).to_series().rechunk().to_arrow()
    data = halves.values.buffers()[1]
    return pl.Series(pa.Array.from_buffers(pa.binary(16), len(digests), [None, data]))


def from_bytes(stored: pl.Series) -> pl.Series:
    return stored.bin.reinterpret(dtype=pl.UInt128, endianness="little")


def _hash_cells(values: pl.Series, seed: int) -> pl.Series:
    """A number hashes alike in every type that can hold it."""
    if values.dtype.is_integer():
        values = values.cast(_WHOLE)
    encoded = plh.col(_VALUE) if values.dtype == pl.String else plh.hash_rows(_VALUE)
    hashed = pl.when(pl.col(_VALUE).is_not_null()).then(encoded.nchash.xxh3_128(seed=seed))
    hashes = values.to_frame(_VALUE).select(hashed.otherwise(pl.lit(0, pl.UInt128))).to_series()
    if values.dtype.is_float():
        whole = ((values == values.floor()) & (values.abs() <= 2**53)).arg_true()
        if len(whole):
            hashes.scatter(whole, _hash_cells(values.gather(whole).cast(pl.Int64), seed))
    return hashes
