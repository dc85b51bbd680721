"""Whether the files that need a way of writing numbers or dates are among those that show it."""

from collections import defaultdict
from typing import NamedTuple

import polars as pl

from forebay.discover.evidence import Evidence
from forebay.discover.names import read_name
from forebay.discover.numbers import PLAIN
from forebay.discover.samples import Sample
from forebay.formats.delimited import DelimitedReader

_EITHER_MARK = r"^-?(?:[0-9]+|[1-9][0-9]{0,2}[.,][0-9]{3})$"
_EITHER_ORDER = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]"
_ONE_ORDER = r"^(?:[0-9]{1,2}[-/.])?(?:1[3-9]|[23][0-9])[-/.]"


class Writer(NamedTuple):
    """Files that are named and separated alike are taken to come from one program."""

    series: str
    separator: str | None

    @classmethod
    def of(cls, sample: Sample) -> Writer:
        splits = sample.document.splits if sample.document else ()
        reader = splits[0].reader if splits else None
        separator = reader.dialect.separator if isinstance(reader, DelimitedReader) else None
        return cls(read_name(sample.key).series, separator)


class Conventions:
    def __init__(self, evidence: dict[str, Evidence]) -> None:
        self._evidence = evidence
        self._marks_shown: dict[Writer, set[str]] = defaultdict(set)
        """The columns with a number such as 1,50, which has one reading."""
        self._grouping: set[Writer] = set()
        """Those who wrote a number such as 1.060,15."""
        self._marks_needed: dict[str, set[tuple[Writer, str]]] = defaultdict(set)
        """For each column, who wrote a number such as 1.500, and with which mark."""
        self._order_shown: dict[str, dict[str, bool]] = defaultdict(dict)
        """For each column and series with day and month as numbers, whether a day is over 12."""

    def matter_to(self, name: str) -> bool:
        """Whether the column may yet be numbers with marks, or dates that need a format."""
        evidence = self._evidence[name]
        plain = evidence.numbers.get(PLAIN)
        marked = plain.scales != {0} if plain else bool(evidence.numbers)
        return marked or any(evidence.orders.values())

    def see(self, name: str, writer: Writer, cells: pl.Series) -> None:
        """The cells are stripped, and none is null."""
        if not self._evidence[name].numbers:
            if len(dates := cells.filter(cells.str.contains(_EITHER_ORDER))):
                shown = self._order_shown[name]
                shown[writer.series] = (
                    shown.get(writer.series) or dates.str.contains(_ONE_ORDER).any()
                )
        elif name not in self._marks_shown[writer]:
            cells = cells.filter(cells.str.contains("[.,]"))
            if not cells.str.contains(_EITHER_MARK).all():
                self._marks_shown[writer].add(name)
                if cells.str.contains(r"\..*,").any():
                    self._grouping.add(writer)
            else:
                marks = cells.str.slice(-4, 1).unique()
                self._marks_needed[name] |= {(writer, mark) for mark in marks}

    def doubt_of_marks(self, name: str, decimal: str) -> str | None:
        """Why the column's numbers may be out by a thousand under this decimal mark."""
        for writer, mark in self._marks_needed[name]:
            shown = self._marks_shown[writer]
            decimals = {marks[0] for one in shown for marks in self._evidence[one].numbers}
            # Files with decimal commas often have points too, as in coordinates.
            grouping_point = mark == "." and decimal == "," and writer not in self._grouping
            usual = mark == "." and writer.separator != ";"
            if name not in shown and (grouping_point or not (usual or decimals == {decimal})):
                return (
                    f"stays text, since a number such as 1{mark}500 could be 1500 or 1.5. Set "
                    "`format.decimal` and `format.thousands`, and a type."
                )
        return None

    def doubt_of_order(self, name: str, column: dict[str, object]) -> str | None:
        if all(self._order_shown[name].values()):
            return None
        return (
            "stays text, since files of some names do not show whether the day or the month comes "
            f"first. If they agree, try {{type: {column['type']}, formats: {column['formats']}}}."
        )
