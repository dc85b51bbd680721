"""Gathers a JSON file's batches, and settles the names and types of its columns."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.layout import ROOT
from forebay.definition.routes import Route
from forebay.delivery import Refusal
from forebay.formats.document import Opening, Split
from forebay.formats.json_values import (
    ABOVE,
    KEYS_AS_DATA,
    Batch,
    Flattener,
    column_key,
    joint_type,
    spell_json,
)
from forebay.formats.json_walking import Records
from forebay.formats.limits import check_cells, empty_file
from forebay.formats.staging import Constant, Staging

_BROKEN = {"line": pl.Int64, "value": pl.String, "reason": pl.String}
_LONGEST_REPEATED_ARRAY = 4096


class Columns:
    def __init__(self, opening: Opening, route: Route) -> None:
        self._opening, self._route, self._staging = opening, route, Staging(opening)
        self._routes: dict[str, Route] = {}
        self._types: dict[str, str] = {}
        self._tallest, self._first_problem = 0, ""
        self.path, self.rows = self._staging.path, 0

    def counted(self, block: Records) -> Records:
        """The limit on cells is for a block of the file, in however many batches it comes."""
        self._tallest = max(self._tallest, len(block.texts))
        return block

    def add(self, batch: Batch, lines: pl.Series | None) -> None:
        """Without `lines`, records are numbered."""
        count = len(batch.rows) + len(batch.broken)
        if lines is None:
            lines = pl.int_range(self.rows + 1, self.rows + count + 1, eager=True)
        self.rows += count
        self._note(batch)
        cells = (one.values.alias(key) for key, one in batch.columns.items())
        broken = pl.DataFrame(batch.broken, _BROKEN, orient="row")
        broken = broken.with_columns(line=lines.gather(broken["line"]))
        if len(broken) and not self._first_problem:
            self._first_problem = f"Line {broken['line'][0]}: {broken['reason'][0]}"
        self._staging.add(pl.DataFrame([lines.gather(batch.rows).alias("line"), *cells]), broken)

    def finish(
        self, above: Sequence[tuple[Route, Any]]
    ) -> tuple[list[str], list[str], list[Split]]:
        """The names, the types and the splits."""
        if self._first_problem and not self._routes:
            raise Refusal("invalid_json", f"The file has no JSON object. {self._first_problem}")
        constants = self._constants(above)
        self._settle_null_objects()
        if not self._routes or not self.rows:
            raise empty_file()
        keys = sorted(self._routes, key=lambda key: not key.startswith(ABOVE))
        names = {key: "_".join(self._routes[key]) for key in keys}
        taken = {name_key(names[key]) for key in keys if not key.startswith(ABOVE)}
        for key in filter(lambda key: key.startswith(ABOVE), keys):
            names[key] = self._name_above(self._routes[key], taken)
            taken.add(name_key(names[key]))
        if not all(map(str.strip, names.values())):
            raise Refusal("blank_column_name", "An object has an empty key, which names no column.")
        types = [self._types[key].replace("int53", "integer") for key in keys]
        return list(names.values()), types, self._staging.splits(keys, constants)

    def _note(self, batch: Batch) -> None:
        for key, cells in batch.columns.items():
            self._routes.setdefault(key, cells.route)
            self._types[key] = joint_type(self._types.get(key, "null"), cells.type)
        self._tallest = max(self._tallest, len(batch.rows))
        check_cells(self._tallest, len(self._routes), KEYS_AS_DATA)

    def _constants(self, above: Sequence[tuple[Route, Any]]) -> list[tuple[str, Constant]]:
        flattener = Flattener(self._opening.format)
        flattener.add({}, [(route, one) for route, one in above if self._repeats(route, one)])
        batch = flattener.batch()
        if batch.broken:
            raise Refusal("duplicate_column", f"Above the rows: {batch.broken[0][2]}")
        self._note(batch)
        return [(key, cells.values[0]) for key, cells in batch.columns.items()]

    def _repeats(self, route: Route, value: Any) -> bool:
        """An array beside the rows may be another table, which every row should not carry."""
        if not isinstance(value, list):
            return True
        if self._opening.expected:
            return name_key(self._name_above(route, set())) in self._opening.expected
        return len(spell_json(value)) <= _LONGEST_REPEATED_ARRAY

    def _settle_null_objects(self) -> None:
        """A key that is always null gives way to the columns of the object that it stands for."""
        parents = {
            column_key(route[:size])
            for route in self._routes.values()
            for size in range(len(route))
        }
        expected = self._opening.expected
        for key in [key for key, found in self._types.items() if found == "null"]:
            name = name_key("_".join(self._routes[key]))
            inside = sorted(one for one in expected if one.startswith(f"{name}_"))
            if key.startswith(ABOVE) and self._settle_root(key, ROOT + name):
                continue
            if name not in expected and (inside or key.removeprefix(ABOVE) in parents):
                del self._routes[key]
                for one in inside:
                    self._routes.setdefault(column_key((one,)), (one,))
                    self._types.setdefault(column_key((one,)), "null")

    def _settle_root(self, key: str, name: str) -> bool:
        """Whether `map` takes this null above the rows, or values inside it, from the root."""
        expected = self._opening.expected
        inside = sorted(one.removeprefix(ROOT) for one in expected if one.startswith(f"{name}_"))
        for one in inside:
            self._routes.setdefault(ABOVE + column_key((one,)), (one,))
            self._types.setdefault(ABOVE + column_key((one,)), "null")
        return bool(inside) or name in expected

    def _name_above(self, route: Route, taken: set[str]) -> str:
        """By its whole path, unless the contract leaves out the steps towards the rows."""
        if name_key(rooted := ROOT + "_".join(route)) in self._opening.expected:
            return rooted
        shared = sum(route[: size + 1] == self._route[: size + 1] for size in range(len(route) - 1))
        names = ["_".join(route[size:]) for size in range(shared + 1)]
        wanted = (one for one in names if name_key(one) in self._opening.expected - taken)
        name = next(wanted, names[0])
        while name_key(name) in taken:
            name = f"parent_{name}"
        return name
