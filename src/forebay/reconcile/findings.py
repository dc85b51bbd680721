"""From marked rows to the lists that a comparison hands back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from forebay.engines.engine import Output, Stage
from forebay.kernel.compare_columns import Read, Rules
from forebay.kernel.compare_findings import (
    any_of,
    changed_cells,
    changed_flags,
    changed_rows,
    corrupt_cells,
    whole_rows,
)
from forebay.kernel.compare_reading import LINE, ORIGIN
from forebay.kernel.compare_rows import Finding
from forebay.kernel.dtypes import polars_type
from forebay.reconcile.side import SIDES, OpenSide
from forebay.reconcile.spool import Spool

LISTS = (
    "changed",
    "only_in_source",
    "only_in_target",
    "duplicates_source",
    "duplicates_target",
    "corrupt",
)
EXAMPLES = 20
"""How many rows of each list, and changes of each column, a report shows."""

_LIST = "list"
_CELL_BYTES, _FEWEST_CELLS = 100, 10_000
_OF_WHOLE_ROWS = {Finding.ALONE: "only_in_{}", Finding.DUPLICATE: "duplicates_{}"}


@dataclass(frozen=True)
class Lister:
    """Its task gets the marked rows that have their home there, on the given side."""

    rules: Rules
    spelled: Sequence[set[str]]
    most: int | None

    def list_rows(
        self, side: int, source: pl.DataFrame | None, target: pl.DataFrame | None
    ) -> Output[tuple[int, dict[str, int]]]:
        """Gives the number of changed rows, and of changes in each column."""
        own = (source, target)[side]
        if own is None:
            return Output((0, {}))
        lists, reads, changes = {}, self.rules.reads[side], (0, dict[str, int]())
        for finding, name in _OF_WHOLE_ROWS.items():
            if (rows := _marked(own, finding)).height:
                lists[name.format(SIDES[side])] = whole_rows(rows, reads, self.spelled[side])
        if (rows := _marked(own, Finding.CORRUPT)).height:
            lists["corrupt"] = corrupt_cells(rows, reads).with_columns(side=pl.lit(SIDES[side]))
        if side == 0 and target is not None:
            paired = _marked(own, Finding.PAIRED), _marked(target, Finding.PAIRED)
            flags = changed_flags(*paired, self.rules)
            if flags:
                by_column = {pair.name: int(flag.sum()) for pair, flag in flags}
                changes = int(any_of(flag for _, flag in flags).sum()), by_column
                lists["changed"] = changed_rows(
                    *paired, flags, self.rules, self.spelled[0], self.most
                )
        routed = {
            LISTS.index(name): rows.with_columns(pl.lit(name).alias(_LIST))
            for name, rows in lists.items()
        }
        return Output(changes, routed)


def _marked(rows: pl.DataFrame, finding: Finding) -> pl.DataFrame:
    rows = rows.filter(rows["finding"] == finding.value)
    return rows if rows["order"].is_sorted() else rows.sort("order")


class Findings:
    """The lists, under the users' column names, and the first changes of each column."""

    def __init__(self, sides: Sequence[OpenSide], lister: Lister, room: int) -> None:
        self._sides, self._lister = sides, lister
        schemas = {"changed": self._changed_schema(), "corrupt": self._corrupt_schema()}
        for side, word in enumerate(SIDES):
            for name in _OF_WHOLE_ROWS.values():
                schemas[name.format(word)] = self._row_schema(side)
        self.lists = {name: Spool(schemas[name], room) for name in LISTS}
        self.changes = Spool(schemas["changed"], room)
        self._cells_at_once = max(_FEWEST_CELLS, room // _CELL_BYTES)
        self._listed = Counter[str]()
        self._shown = Counter[str]()

    def collect(self, stage: Stage[object]) -> None:
        for frame in stage.drain():
            name, rows = frame[_LIST][0], frame.drop(_LIST)
            if name == "changed":
                for cells in changed_cells(rows, self._lister.rules, self._cells_at_once):
                    self._note_changes(cells)
                    self._add(name, cells)
            else:
                self._add(name, self._in_corrupt_order(rows) if name == "corrupt" else rows)

    def _add(self, name: str, rows: pl.DataFrame) -> None:
        most = self._lister.most
        rows = rows if most is None else rows.head(max(0, most - self._listed[name]))
        self._listed[name] += rows.height
        self.lists[name].add(rows)

    def _note_changes(self, cells: pl.DataFrame) -> None:
        full = [name for name, count in self._shown.items() if count >= EXAMPLES]
        cells = cells.filter(~pl.col("column").is_in(full)) if full else cells
        first = cells.filter(pl.int_range(pl.len()).over("column") < EXAMPLES)
        self._shown.update(first["column"])
        self.changes.add(first)

    def _in_corrupt_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        origins = [
            pl.col(ORIGIN)
            if self._sides[SIDES.index(rows["side"][0])].origin == name
            else pl.lit(None, pl.String)
            for name in self._origins()
        ]
        named = [origin.alias(str(place)) for place, origin in enumerate(origins)]
        return rows.select("side", *named, LINE, "column", "value", "reason")

    def _origins(self) -> list[str]:
        return sorted({side.origin for side in self._sides if side.origin})

    def _corrupt_schema(self) -> pl.Schema:
        texts = dict.fromkeys(["column", "value", "reason"], pl.String)
        return pl.Schema(
            {
                "side": pl.String,
                **dict.fromkeys(self._origins(), pl.String),
                "_line": pl.Int64,
                **texts,
            }
        )

    def _row_schema(self, side: int) -> pl.Schema:
        reads = [read for read in self._lister.rules.reads[side] if not read.ignored]
        return self._around(self._places(side, ""), side, reads, {})

    def _changed_schema(self) -> pl.Schema:
        places = {**self._places(0, "_source"), **self._places(1, "_target")}
        key = [pair.reads[0] for pair in self._lister.rules.key]
        return self._around(
            places, 0, key, dict.fromkeys(["column", "source", "target"], pl.String())
        )

    def _places(self, side: int, prefix: str) -> dict[str, pl.DataType]:
        origin = self._sides[side].origin
        return {**({prefix + origin: pl.String()} if origin else {}), f"{prefix}_line": pl.Int64()}

    def _around(
        self,
        before: dict[str, pl.DataType],
        side: int,
        reads: Iterable[Read],
        after: dict[str, pl.DataType],
    ) -> pl.Schema:
        """A user's column that has the name of one of ours gets an underscore after it."""
        schema = dict(before)
        for read in reads:
            name = read.name
            while name in schema or name in after:
                name += "_"
            schema[name] = polars_type(
                "string" if read.cell in self._lister.spelled[side] else read.type
            )
        return pl.Schema({**schema, **after})
