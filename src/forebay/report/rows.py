"""Rows for a terminal, and as JSON."""

import json
from collections.abc import Iterable, Iterator

import polars as pl

from forebay.kernel.spelling import spell
from forebay.report.terminal import Cell, Line, Span, shorten, table

_CELL = 48


def row_table(rows: pl.DataFrame, whole: str | None = None) -> list[Line]:
    """Long cells are cut short, except in the column `whole`."""
    columns: list[list[Cell]] = [
        [
            Span("null", "dim")
            if text is None
            else text
            if one.name == whole
            else shorten(text, _CELL)
            for text in _brief(one)
        ]
        for one in rows
    ]
    numeric = [place for place, dtype in enumerate(rows.dtypes) if dtype.is_numeric()]
    return table(rows.columns, zip(*columns, strict=True), numeric, indent="")


def json_list(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """A list of objects, in pieces. Decimals, NaN and infinities are text, to stay exact."""
    opening = "[\n"
    for batch in batches:
        if batch.height:
            yield opening + _objects(batch).str.join(",\n").item()
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _brief(column: pl.Series) -> pl.Series:
    texts = spell(column)
    if column.dtype == pl.Datetime and texts.str.contains("T00:00:00Z?$").all():
        return texts.str.replace("T.*", "")
    return texts


def _objects(batch: pl.DataFrame) -> pl.Series:
    values = pl.DataFrame(_encoded(one).alias(str(place)) for place, one in enumerate(batch))
    parts: list[pl.Expr] = []
    for place, name in enumerate(batch.columns):
        parts += [pl.lit(f"{', ' if place else '{'}{json.dumps(name)}: "), pl.col(str(place))]
    return values.select(pl.concat_str(*parts, pl.lit("}"))).to_series()


def _encoded(column: pl.Series) -> pl.Series:
    texts = spell(column)
    if column.dtype.is_float():
        names = texts.replace({"NaN": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'})
        return names.fill_null("null")
    if column.dtype.is_integer() or column.dtype.is_nested() or column.dtype == pl.Boolean:
        return texts.fill_null("null")
    wrapped = texts.to_frame("v").to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
