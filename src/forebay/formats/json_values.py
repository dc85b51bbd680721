"""Decodes JSON exactly, and flattens any record. `json_quick` does the same for regular ones."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.definition.routes import Route
from forebay.definition.types import widest
from forebay.formats.cells import tidy_column
from forebay.formats.limits import check_cells, check_columns
from forebay.kernel.readings import nulls

STRING = r'"(?:[^"\\\r\n]|\\.)*"'
ABOVE = "^"
"""Starts the key of a column that comes from above the rows. Other keys start with a colon."""
KEYS_AS_DATA = "If the objects' keys are data, such as ids, deliver them as values instead."
NOT_AN_OBJECT = "Expected a JSON object."

_spell_text = json.JSONEncoder(ensure_ascii=False).encode
_MORE_THAN_A_FLOAT = r"^-?[0.]*[1-9](?:\.?[0-9]){16,}\.?[1-9]"
_WHOLE = "^-?[0-9]+$"
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Number(str):
    """A number as it was written."""


class BadRecord(Exception):
    pass


class Cells(NamedTuple):
    route: Route
    """The keys that lead to it."""
    type: str
    values: pl.Series


@dataclass
class Batch:
    """Rows are counted from 0 among the batch's, good and broken."""

    rows: pl.Series
    columns: dict[str, Cells]
    broken: list[tuple[int, str, str]] = field(default_factory=list)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise BadRecord("An object has the same key twice.")
    return members


DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object
)


def nested(depth: int) -> str:
    """A pattern for an object or array that is at most this deep."""
    pattern = ""
    for _ in range(depth):
        pattern = rf'[\[{{](?:[^"\[\]{{}}]|{STRING}{pattern and "|"}{pattern})*[\]}}]'
    return pattern


def column_key(route: Route) -> str:
    return ":" + name_key("_".join(route))


def joint_type(one: str, other: str) -> str:
    return widest(one, other) or "string"


def number_cells(route: Route, numbers: pl.Series) -> Cells:
    """From integers, or from numbers as written. Fractions stay text for the gate to read."""
    whole = numbers.cast(pl.Int64, strict=False)
    if whole.null_count() == numbers.null_count():
        return Cells(
            route, "int53" if whole.is_between(-(2**53), 2**53).all() else "integer", whole
        )
    long = numbers.filter(numbers.str.len_bytes() > 15)
    integers = long.filter(~long.str.contains("[.eE]")).cast(pl.Int128, strict=False)
    inexact = integers.has_nulls() or not integers.is_between(-(2**53), 2**53).all()
    inexact = inexact or long.str.contains(_MORE_THAN_A_FLOAT).any()
    return Cells(route, "string" if inexact else "float", numbers)


def decode(text: str) -> Any:
    try:
        value = DECODER.decode(text)
        if _SURROGATE.search(text):
            spell_json(value).encode()
    except json.JSONDecodeError as error:
        reason = f"This is not JSON at character {error.pos + 1}: {error.msg.removesuffix(' at')}."
        raise BadRecord(reason) from None
    except UnicodeError, RecursionError:
        raise BadRecord("A text holds half of a character, or the JSON is too deep.") from None
    return value


def spell_json(value: Any) -> str:
    """Compact JSON text, with its numbers as they were written."""
    if isinstance(value, dict):
        members = (f"{_spell_text(key)}:{spell_json(one)}" for key, one in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell_json, value)) + "]"
    return value if isinstance(value, Number) else _spell_text(value)


def leaves(members: dict[str, Any], route: Route = ()) -> Iterator[tuple[Route, Any]]:
    for key, value in members.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*route, key))
        else:
            yield (*route, key), None if isinstance(value, dict) else value


class Flattener:
    """Collects records as columns."""

    def __init__(self, format: Format, names: Sequence[str] | None = None) -> None:
        """With `names`, records are arrays of cells."""
        self._format, self._names = format, names
        self._keys: dict[Route, str] = {}
        self._routes: dict[str, Route] = {}
        self._rows: dict[int, dict[str, Any]] = {}
        self._broken: list[tuple[int, str, str]] = []

    def add(self, record: Any, above: Sequence[tuple[Route, Any]] = ()) -> None:
        try:
            cells = self._keyed(self._members(record))
            if above:
                cells |= {ABOVE + key: value for key, value in self._keyed(above, ABOVE).items()}
            self._rows[len(self._rows) + len(self._broken)] = cells
        except BadRecord as bad:
            self.refuse(spell_json(record), str(bad))

    def refuse(self, text: str, reason: str) -> None:
        self._broken.append((len(self._rows) + len(self._broken), text, reason))

    def batch(self) -> Batch:
        rows = self._rows.values()
        check_cells(len(rows), len(self._routes), KEYS_AS_DATA)
        filled: dict[str, dict[int, Any]] = {key: {} for key in self._routes}
        for place, row in enumerate(rows):
            for key, value in row.items():
                filled[key][place] = value
        columns = {
            key: _spread(self._cells(route, [*filled[key].values()]), filled[key], len(rows))
            for key, route in self._routes.items()
        }
        return Batch(pl.Series(list(self._rows), dtype=pl.Int64), columns, self._broken)

    def _members(self, record: Any) -> list[tuple[Route, Any]]:
        if self._names is not None:
            if not isinstance(record, list) or len(record) != len(self._names):
                raise BadRecord(f"Expected an array of {len(self._names)} values.")
            record = dict(zip(self._names, record, strict=True))
        if not isinstance(record, dict):
            raise BadRecord(NOT_AN_OBJECT)
        return list(leaves(record))

    def _keyed(self, members: Sequence[tuple[Route, Any]], prefix: str = "") -> dict[str, Any]:
        cells = {
            self._keys.get(route) or self._keys.setdefault(route, column_key(route)): value
            for route, value in members
        }
        if len(cells) < len(members):
            raise BadRecord("Two keys give the same column name, such as a_b and b inside a.")
        for route, _ in members if prefix or not cells.keys() <= self._routes.keys() else ():
            self._routes.setdefault(prefix + self._keys[route], route)
        check_columns(len(self._routes))
        return cells

    def _cells(self, route: Route, values: list[Any]) -> Cells:
        kinds = set(map(type, values)) - {type(None)}
        if not kinds or kinds == {bool}:
            return Cells(route, "boolean" if kinds else "null", pl.Series(values))
        if kinds == {Number}:
            return in_format(number_cells(route, pl.Series(values, dtype=pl.String)), self._format)
        texts = pl.Series(
            values if kinds == {str} else list(map(_as_text, values)), dtype=pl.String
        )
        tidy = tidy_column(texts, self._format)
        if Number in kinds:
            numbers = pl.Series([type(one) is Number for one in values])
            marked = in_format(Cells(route, "string", texts), self._format).values
            tidy = marked.zip_with(numbers, tidy)
        return Cells(route, "string", tidy)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else spell_json(value)


def _spread(cells: Cells, places: Collection[int], rows: int) -> Cells:
    """From the values of some rows, a column with nulls in the others."""
    if len(places) == rows:
        return cells
    spread = nulls(cells.values.dtype, rows)
    filled = cells.values.null_count() < len(places)
    return cells._replace(values=spread.scatter([*places], cells.values) if filled else spread)


def in_format(numbers: Cells, format: Format) -> Cells:
    """The gate reads numbers in text by the feed's decimal mark, which JSON's own do not use.

    `null_values` passes over a whole number, as it does where the whole column has those.
    """
    texts = numbers.values
    if texts.dtype != pl.String:
        return numbers
    texts = _without_nulls(texts, format)
    if format.decimal != ".":
        texts = _without_nulls(texts.str.replace(".", format.decimal, literal=True), format)
    return numbers._replace(values=texts)


def _without_nulls(numbers: pl.Series, format: Format) -> pl.Series:
    if not format.null_values:
        return numbers
    return numbers.zip_with(numbers.str.contains(_WHOLE), tidy_column(numbers, format))
