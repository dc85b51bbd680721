"""Rows for a terminal, and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from forebay.definition.contract import name_key
from forebay.kernel.spelling import as_json, spell
from forebay.report.terminal import Cell, Line, Span, shorten, table

_CELL = 48


def by_place(rows: pl.DataFrame) -> pl.DataFrame:
    """With columns named 0, 1 and so on, since Polars takes a name like ^x$ for a pattern."""
    return pl.DataFrame([one.alias(str(place)) for place, one in enumerate(rows)])


def row_table(rows: pl.DataFrame, whole: str | None = None) -> list[Line]:
    """Long cells are cut short, except in the column `whole`."""
    columns = [
        [_cell(text, name == whole) for text in _brief(one)]
        for name, one in zip(rows.columns, by_place(rows), strict=True)
    ]
    numeric = [place for place, dtype in enumerate(rows.dtypes) if dtype.is_numeric()]
    return table(rows.columns, zip(*columns, strict=True), numeric, indent="")


def in_order(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Sorted by those of these columns that it has."""
    places = {name_key(name): place for place, name in enumerate(rows.columns)}
    by = [pl.nth(places[name]) for name in map(name_key, names) if name in places]
    return rows.sort(by, maintain_order=True) if by else rows


def json_list(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """A list of objects, in pieces. Decimals, NaN and infinities are text, to stay exact."""
    opening = "[\n"
    for batch in batches:
        if batch.height:
            yield opening + _objects(batch).str.join(",\n").item()
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _cell(text: str | None, whole: bool) -> Cell:
    if text is None:
        return Span("null", "dim")
    return text if whole else shorten(text, _CELL)


def _brief(column: pl.Series) -> pl.Series:
    texts = spell(column)
    if column.dtype == pl.Datetime and texts.str.contains("T00:00:00Z?$").all():
        return texts.str.replace("T.*", "")
    return texts


def _objects(batch: pl.DataFrame) -> pl.Series:
    values = pl.DataFrame([_encoded(one).alias(one.name) for one in by_place(batch)])
    parts: list[pl.Expr] = []
    for place, name in enumerate(batch.columns):
        parts += [pl.lit(f"{', ' if place else '{'}{json.dumps(name)}: "), pl.col(str(place))]
    return values.select(pl.concat_str(*parts, pl.lit("}"))).to_series()


def _encoded(column: pl.Series) -> pl.Series:
    return as_json(spell(column) if column.dtype.is_temporal() else column)
