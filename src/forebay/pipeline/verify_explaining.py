"""Fetches the few rows that break a property, and says what is wrong with each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from forebay.delivery import Delivery, spell_instant
from forebay.engines.engine import Engine, Output
from forebay.kernel.columns import cell
from forebay.kernel.spelling import spell
from forebay.lake.slices import Slice, TableColumns
from forebay.lake.state import from_micros
from forebay.pipeline.pieces import Piece
from forebay.pipeline.verify_reading import RawReport, Rereading
from forebay.pipeline.verify_results import Mismatch

type Row = dict[str, Any]
"""`id`, `line`, `bad` for a raw row, and each cell as text."""

_MESSAGES = {
    "doubled": "the table holds this row more than once",
    "flawed": "the value does not follow from the row's other columns",
    "stale": "the table holds this row, though raw has a later word on its key",
    "missing": "the table does not hold this row{as_of}",
    "start": "this version starts{at}, but raw does not open it then",
    "overlap": "this version's period is empty, or overlaps the next",
    "end": "this version ends{at}, but nothing in raw closes it then",
    "repeated": "this version equals the one before it",
    "lingering": "this version is still valid{as_of}, though raw has deleted its key",
}
_LATEST = 253_402_300_799_999_999
_EARLIEST = -62_135_596_800_000_000


@dataclass(frozen=True)
class Explainer:
    engine: Engine
    rereading: Rereading
    deliveries: Mapping[str, Delivery]
    """All that the ledger knows, by id."""
    pieces: Sequence[tuple[Piece, RawReport]]
    columns: TableColumns | None
    packs: Sequence[Sequence[Slice]]

    def explain(self, breaches: pl.DataFrame) -> list[Mismatch]:
        """A row with an altered key breaks a property under both keys, and is named once."""
        held = self._table_rows(breaches.drop_nulls("slice"))
        ids = self.rereading.known["id"]
        listed = breaches.to_dicts()
        rows = [held.get((one["slice"], one["index"])) for one in listed]
        places = [
            (row["id"], row["line"]) if row else (ids[one["delivery"]], one["line"])
            for one, row in zip(listed, rows, strict=True)
        ]
        raw = self._raw_rows(set(places))
        altered = {
            place for place, one in zip(places, listed, strict=True) if one["property"] == "altered"
        }
        return [
            mismatch
            for breach, row, place in zip(listed, rows, places, strict=True)
            if row or place not in altered
            for mismatch in self._describe(breach, row, raw.get(place), *place)
        ]

    def _describe(
        self, breach: Row, held: Row | None, raw: Row | None, delivery: str, line: int
    ) -> Iterator[Mismatch]:
        feed, code, known = self.rereading.feed, breach["property"], self.deliveries.get(delivery)
        key = {name: (raw or held or {}).get(cell(name)) for name in feed.key}
        about = Mismatch(code, "", delivery, known.name if known else None, line, key or None)
        if code == "altered":
            assert held
            yield from self._alterations(about, held, raw, known)
            return
        names = feed.history_columns
        column = {"flawed": breach["flaw"], "start": names.valid_from, "repeated": names.valid_from}
        column |= dict.fromkeys(("overlap", "end", "lingering"), names.valid_to)
        timed = (
            feed.mode == "history"
            and breach["at"] is not None
            and _EARLIEST <= breach["at"] <= _LATEST
        )
        when = spell_instant(from_micros(breach["at"])) if timed else None
        message = _MESSAGES[code].format(
            at=f" at {when}" if when else "", as_of=f" as of {when}" if when else ""
        )
        yield replace(about, message=message, column=column.get(code))

    def _alterations(
        self, about: Mismatch, held: Row, raw: Row | None, known: Delivery | None
    ) -> Iterator[Mismatch]:
        if raw is None or raw["bad"]:
            why = (
                "its delivery is not in the ledger"
                if known is None
                else f"its delivery is {known.status}"
            )
            if known and known.status == "loaded":
                why = "raw has no good row on that line"
            yield replace(about, code="surplus", message=f"the table holds this row, but {why}")
            return
        differing = [
            name for name, _ in self.rereading.columns if raw[cell(name)] != held[cell(name)]
        ]
        for name in differing:
            expected, found = raw[cell(name)], held[cell(name)]
            message = f"raw has {_quoted(expected)}, and the table has {_quoted(found)}"
            yield replace(about, message=message, column=name, expected=expected, found=found)
        if not differing:
            yield replace(
                about,
                code="surplus",
                message="the table holds this row, but raw contradicts or refuses it",
            )

    def _table_rows(self, breaches: pl.DataFrame) -> dict[tuple[int, int], Row]:
        wanted = breaches.group_by("slice").agg("index").rows()
        tasks = [
            partial(_fetch_held, self.rereading, self.columns, self.packs[number], indexes)
            for number, indexes in wanted
        ]
        found = self.engine.run("fetching mismatches", tasks).values
        return {
            (number, index): row
            for (number, indexes), rows in zip(wanted, found, strict=True)
            for index, row in zip(indexes, rows, strict=True)
        }

    def _raw_rows(self, places: set[tuple[str, int]]) -> dict[tuple[str, int], Row]:
        tasks = []
        for piece, report in self.pieces:
            inside = [
                (delivery, line)
                for delivery, line in places
                if (lines := report.lines.get(delivery))
                and line is not None
                and lines[0] <= line <= lines[1]
            ]
            if inside:
                tasks.append(partial(_fetch_raw, self.rereading, piece, inside))
        found = self.engine.run("fetching mismatches", tasks).values
        return {(row["id"], row["line"]): row for rows in found for row in rows}


def _fetch_held(
    rereading: Rereading, columns: TableColumns | None, slices: Sequence[Slice], indexes: list[int]
) -> Output[list[Row]]:
    assert columns
    rows = rereading.table_rows(columns.read(part)[1] for part in slices)
    return Output(_as_texts(rows[indexes]))


def _fetch_raw(
    rereading: Rereading, piece: Piece, places: list[tuple[str, int]]
) -> Output[list[Row]]:
    wanted = pl.DataFrame(places, {"id": pl.String, "line": pl.Int64}, orient="row")
    return Output(
        _as_texts(rereading.raw_rows(piece)[0].join(wanted, on=["id", "line"], how="semi"))
    )


def _as_texts(rows: pl.DataFrame) -> list[Row]:
    return rows.with_columns(
        spell(column) for column in rows if column.name.startswith(cell(""))
    ).to_dicts()


def _quoted(text: str | None) -> str:
    return "null" if text is None else f"'{text}'"
