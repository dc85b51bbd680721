"""The gate for rows: cells become values, and a row that breaks a rule is set apart with why."""

from dataclasses import dataclass
from functools import reduce
from operator import and_, or_

import polars as pl

from forebay.definition.contract import FALSE_WORDS, TRUE_WORDS
from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.definition.types import is_nested
from forebay.kernel.binding import Binding, Bound
from forebay.kernel.columns import END_OF_TIME, cell
from forebay.kernel.rules import check_rules, read_stated
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values

REJECTS = pl.Schema(
    {
        "part": pl.UInt32,
        "line": pl.Int64,
        "column": pl.String,
        "value": pl.String,
        "reason": pl.String,
    }
)
# Delta readers take these partition values for null.
_UNSTORABLE_PARTITIONS = ["", "__HIVE_DEFAULT_PARTITION__"]
_BOOLEANS = {"true": TRUE_WORDS, "false": FALSE_WORDS}
_AS_NUMBERS = dict.fromkeys(TRUE_WORDS, "1") | dict.fromkeys(FALSE_WORDS, "0")


@dataclass(frozen=True)
class Conformed:
    frame: pl.DataFrame
    """Every row, with its `part` and `line`, its values by `cell` name, and:

    `bad`: whether it broke a rule. `at`: its `valid_from`, if the feed has one. `deletes`: whether
    it is a delete, if the feed has `deleted_when`. In a keyed feed, `keyless`: its key is null or
    unreadable, and `blind`: it is unreadable.
    """
    rejects: pl.DataFrame
    """One row for each bad cell, in the `REJECTS` schema."""


def conform(cells: pl.DataFrame, binding: Binding, feed: Feed, format: Format) -> Conformed:
    """`cells` has `part`, `line` and the file's columns, named by position."""
    gate = _Gate(cells, binding, format)
    marks: dict[str, pl.Series] = {}
    if feed.deleted_when:
        marks["deletes"] = reduce(and_, (gate.is_among(*one) for one in feed.deleted_when.items()))
    gate.check_rules(
        marks.get("deletes"), spared_on_deletes=set(gate.values) - set(map(cell, feed.key))
    )
    if feed.keyed:
        marks["keyless"], marks["blind"] = gate.check_key(feed.key)
    if feed.valid_from:
        marks["at"] = gate.instants(feed.valid_from, feed.end_of_time)
    for name in feed.partition_by:
        gate.check_partition(name)
    columns = {
        "part": cells["part"],
        "line": cells["line"],
        "bad": gate.bad,
        **marks,
        **gate.values,
    }
    return Conformed(pl.DataFrame(columns), pl.concat([REJECTS.to_frame(), *gate.rejects]))


def _read_as(column: Bound) -> str:
    return "integer" if column.type == "int53" else column.type


def _formats(column: Bound) -> tuple[str, ...]:
    return column.rules.formats if column.rules else ()


def _is_marked(texts: pl.Series, marks: tuple[str, ...]) -> pl.Series:
    """Writers differ in letter case and padding, and in how they spell a boolean or a 1."""

    def plain(some: pl.Series) -> pl.Series:
        return some.str.strip_chars().str.to_lowercase().str.replace(r"^([0-9]+)\.0+$", "${1}")

    wanted = [word for mark in plain(pl.Series(marks)) for word in _BOOLEANS.get(mark, [mark])]
    distinct = texts.unique()
    return texts.is_in(distinct.filter(plain(distinct).is_in(wanted)).implode()).fill_null(False)


class _Gate:
    def __init__(self, cells: pl.DataFrame, binding: Binding, format: Format) -> None:
        self._cells, self._format = cells, format
        self._columns = {cell(column.name): column for column in binding.columns}
        self._never = pl.Series([False]).new_from_index(0, cells.height)
        self._unreadable: dict[str, pl.Series] = {}
        self.bad = self._never
        self.rejects: list[pl.DataFrame] = []
        self.values = {name: self._read(name, column) for name, column in self._columns.items()}

    def is_among(self, name: str, texts: tuple[str, ...]) -> pl.Series:
        column = self._columns.get(cell(name))
        if column is None or column.type == "null":
            return self._never
        if column.type == "string":
            return _is_marked(self.values[cell(name)], texts)
        if self.values[cell(name)].dtype.is_numeric():
            texts = tuple(_AS_NUMBERS.get(one.lower(), one) for one in texts)
        marks = read_stated(texts, _read_as(column), self._format, _formats(column)).values
        return self.values[cell(name)].is_in(marks.drop_nulls().implode()).fill_null(False)

    def check_rules(self, deletes: pl.Series | None, spared_on_deletes: set[str]) -> None:
        for name, column in self._columns.items():
            if column.rules is None:
                continue
            self._reject_each(column, check_rules(self.values[name], column.rules, self._format))
            if column.rules.required:
                empty = self._empty(name)
                # A delete often carries nothing but its key.
                if deletes is not None and name in spared_on_deletes:
                    empty = empty & ~deletes
                self._reject(column, empty, "required, but empty")

    def check_key(self, key: tuple[str, ...]) -> tuple[pl.Series, pl.Series]:
        names = [cell(name) for name in key]
        empty = reduce(and_, map(self._empty, names))
        first = self._columns[names[0]]
        if not (first.rules and first.rules.required):
            self._reject(first, empty, "the key is empty")
        blind = reduce(or_, (self._unreadable.get(name, self._never) for name in names))
        return empty | blind, blind

    def instants(self, name: str, end_of_time: bool) -> pl.Series:
        column = self._columns[cell(name)]
        reading = read_values(self.values[cell(name)], "timestamp", self._format)
        self._reject_each(column, reading.problems)
        self._reject(column, self._empty(cell(name)), "empty, but `valid_from` needs a time here")
        if end_of_time:
            too_late = (reading.values >= END_OF_TIME).fill_null(False)
            self._reject(column, too_late, "with `end_of_time`, nothing starts on 9999-12-31")
        return reading.values.dt.epoch("us")

    def check_partition(self, name: str) -> None:
        column = self._columns.get(cell(name))
        if column and (column.type == "binary" or is_nested(column.type)):
            self._reject(column, ~self._never, "`partition_by` needs a plain value")
        elif column and column.type == "string":
            unstorable = self.values[cell(name)].is_in(_UNSTORABLE_PARTITIONS).fill_null(False)
            self._reject(column, unstorable, "Delta cannot tell this partition value from null")

    def _read(self, name: str, column: Bound) -> pl.Series:
        cells = self._cells[str(column.position)]
        reading = read_values(cells, _read_as(column), self._format, _formats(column))
        if reading.problems is not None:
            self._unreadable[name] = reading.problems.is_not_null()
            self._reject_each(column, reading.problems)
        return reading.values

    def _empty(self, name: str) -> pl.Series:
        return self.values[name].is_null() & ~self._unreadable.get(name, self._never)

    def _reject_each(self, column: Bound, problems: pl.Series | None) -> None:
        if problems is not None:
            self._reject(column, problems.is_not_null(), problems.drop_nulls())

    def _reject(self, column: Bound, where: pl.Series, reason: str | pl.Series) -> None:
        if not where.any():
            return
        self.bad = self.bad | where
        found = self._cells.select("part", "line", str(column.position)).filter(where)
        self.rejects.append(
            found.select(
                "part",
                "line",
                column=pl.lit(column.name),
                value=spell(found.to_series(2)),
                reason=pl.lit(reason),
            )
        )
