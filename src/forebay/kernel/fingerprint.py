"""The 128-bit digests of a row's key and of its other values. docs/history.md has the recipe."""

import hashlib
import math
from collections.abc import Sequence

import polars as pl
import polars_hash as plh
import pyarrow as pa

from forebay.definition.types import MOST_DIGITS

_VALUE = "value"
_NAN_BITS = 0x7FF8000000000000


def digest(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Adds up one hash for each cell that is not null. All arithmetic here wraps at 2^128."""
    total = _wide(0).new_from_index(0, frame.height)
    for name in columns:
        values = frame[name]
        if values.null_count() < len(values):
            hashes = _hash_cells(values.alias(_VALUE), name)
            total = total + (hashes.fill_null(0) if hashes.has_nulls() else hashes)
    # Without this, changes to numbers could cancel out in a sum over rows.
    return total ^ (total // _wide(2**64))


def low_half(digests: pl.Series) -> pl.Series:
    """64 bits are twice as fast to match, where a rare false match is checked or harmless."""
    return digests.cast(pl.UInt64, wrap_numerical=True)


def whole_row(frame: pl.DataFrame) -> pl.Series:
    """64 bits for a `key` and a `hash` together."""
    return low_half(frame["key"]) ^ low_half(frame["hash"])


def to_bytes(digests: pl.Series) -> pl.Series:
    """Delta has no 128-bit integer, so digests are stored as 16 bytes, least significant first."""
    low = pl.first().cast(pl.UInt64, wrap_numerical=True)
    high = (pl.first() // pl.lit(2**64, pl.UInt128)).cast(pl.UInt64, wrap_numerical=True)
    halves = digests.to_frame().select(pl.concat_arr(low, high)).to_series().rechunk().to_arrow()
    data = halves.values.buffers()[1]
    return pl.Series(pa.Array.from_buffers(pa.binary(16), len(digests), [None, data]))


def from_bytes(stored: pl.Series) -> pl.Series:
    return stored.bin.reinterpret(dtype=pl.UInt128, endianness="little")


def _hash_cells(values: pl.Series, name: str) -> pl.Series:
    """Multiplying is five times as fast as hashing, and a number is alike in every type."""
    dtype = values.dtype

    def constant(role: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{role}{name}".encode()).digest()[:16], "big") | 1

    def times(role: str, numbers: pl.Series) -> pl.Series:
        return numbers.cast(pl.UInt128, wrap_numerical=True) * _wide(constant(role))

    if dtype.is_integer():
        terms = times("whole", values)
    elif isinstance(dtype, pl.Decimal):
        units, unit = values.to_physical(), pl.Series([10**dtype.scale], dtype=pl.Int128)
        whole = units // unit
        fraction = (units - whole * unit).cast(pl.UInt128) * _wide(
            10 ** (MOST_DIGITS - dtype.scale)
        )
        terms = times("whole", whole) + times("fraction", fraction)
    elif dtype.is_float():
        floats = values.cast(pl.Float64)
        bits, is_nan = floats.reinterpret(dtype=pl.UInt64), floats == math.nan
        terms = times("float", bits.scatter(is_nan.arg_true(), _NAN_BITS) if is_nan.any() else bits)
        whole = floats.cast(pl.Int64, strict=False)
        is_whole = (whole.cast(pl.Float64) == floats) & (whole <= 2**53) & (whole >= -(2**53))
        if is_whole.any():
            terms = times("whole", whole).zip_with(is_whole, terms)
    elif dtype in (pl.Boolean, pl.Date, pl.Datetime):
        role = {pl.Boolean: "boolean", pl.Date: "date"}.get(dtype.base_type(), "timestamp")
        terms = times(role, values.cast(pl.Int64))
    else:
        encoded = plh.col(_VALUE) if dtype == pl.String else plh.hash_rows(_VALUE)
        hashes = encoded.nchash.xxh3_128(seed=constant("seed") >> 64)
        present = pl.when(pl.col(_VALUE).is_not_null()).then(hashes)
        return values.to_frame().select(present if values.has_nulls() else hashes).to_series()
    return terms + _wide(constant("present"))


def _wide(number: int) -> pl.Series:
    return pl.Series([number], dtype=pl.UInt128)
