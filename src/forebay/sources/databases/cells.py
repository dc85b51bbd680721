"""The types of a result's columns, and exact ways from a driver's cells to them.

Beside the names in `definition/types.py` there is `instant`, a timestamp with a zone. Here
`timestamp` has none: the feed's `timezone` gives it one later. A `numeral` is a number that no
decimal type is sure to hold, and is kept as exact text.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from forebay.definition.types import MOST_DIGITS, decimal_size
from forebay.kernel.dtypes import polars_type

type Types = dict[str, str]
"""Each column's type name, in the result's order."""

BATCH_BYTES = 16 << 20
_MOST_CELLS = 500_000
_DAY = r"^\d{4}-\d\d-\d\d"
_TIME = r"[ T]\d\d:\d\d:[0-5]\d(\.\d{1,6}0*)?"
_SPELLINGS = {
    "date": (f"{_DAY}$", "%Y-%m-%d"),
    "timestamp": (f"{_DAY}{_TIME}$", "%Y-%m-%d %H:%M:%S%.f"),
    "instant": (rf"{_DAY}{_TIME} ?(Z|[+-]\d\d(:?\d\d)?)$", "%Y-%m-%d %H:%M:%S%.f%#z"),
}


class Misfit(Exception):
    """Some values do not fit their columns' types. The query must start again with these."""

    def __init__(self, types: Types) -> None:
        super().__init__(types)
        self.types = types


def dtype_of(type_name: str) -> pl.DataType:
    if type_name in ("timestamp", "instant"):
        return pl.Datetime("us", "UTC" if type_name == "instant" else None)
    return polars_type("string" if type_name == "numeral" else type_name)


def decimal_type(precision: int, scale: int) -> str:
    """The type that holds such numbers."""
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    return f"decimal({precision},{scale})" if 0 < precision <= MOST_DIGITS else "numeral"


def from_text(text: pl.Series, type_name: str) -> pl.Series | None:
    """A database's own spelling of values, in their type. None if any would change."""
    if type_name in _SPELLINGS:
        values = _times(text, type_name)
    elif size := decimal_size(type_name):
        if text.str.contains(rf"[eE]|\.\d{{{size[1]}}}0*[1-9]").any():
            return None
        values = text.cast(dtype_of(type_name), strict=False)
    else:
        values = text.cast(dtype_of(type_name), strict=False)
    return values if values.null_count() == text.null_count() else None


def _times(text: pl.Series, type_name: str) -> pl.Series:
    shape, spelling = _SPELLINGS[type_name]
    shaped = text.str.contains(shape) & ~text.str.starts_with("0000")
    plain = text.str.replace("T", " ", literal=True).set(~shaped.fill_null(True), None)
    if type_name == "instant":
        plain = plain.str.replace(r" ([Z+-])", "$1")
    kind: Any = dtype_of(type_name)
    return plain.str.strptime(kind, spelling, strict=False, cache=False)


def typed_frame(
    types: Types, columns: Sequence[Any], convert: Callable[[Any, str], pl.Series | None]
) -> pl.DataFrame:
    """The columns in their types. One that `convert` cannot hold exactly is asked for as text."""
    values = {
        name: convert(cells, type_name)
        for (name, type_name), cells in zip(types.items(), columns, strict=True)
    }
    if misfits := {name: "string" for name, series in values.items() if series is None}:
        raise Misfit(misfits)
    return pl.DataFrame(values)


def from_arrow(cells: pl.Series, type_name: str) -> pl.Series | None:
    """A column from a driver that gives Arrow, where some types were asked for as text."""
    if cells.dtype == pl.String:
        return from_text(cells, type_name)
    if type_name in _SPELLINGS and not cells.dt.year().is_between(1, 9999).all():
        return None
    return cells.cast(dtype_of(type_name))


def fetched_frames(
    cursor: Any, to_frame: Callable[[list[tuple[Any, ...]]], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Frames from a driver that gives rows. Batches start small, since rows may be huge."""
    count = 16
    while rows := cursor.fetchmany(count):
        frame = to_frame(list(zip(*rows, strict=True)))
        fitting = BATCH_BYTES * frame.height // max(1, int(frame.estimated_size()))
        count = max(1, min(count * 16, fitting, _MOST_CELLS // frame.width))
        yield frame


def empty_frame(types: Mapping[str, str]) -> pl.DataFrame:
    return pl.DataFrame(schema={name: dtype_of(kind) for name, kind in types.items()})
