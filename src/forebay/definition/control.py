"""`feeds_from`: feeds that are rows of a control table."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from forebay.definition.database import vendor_of
from forebay.definition.model import Model
from forebay.definition.nodes import Node, parse, read_text
from forebay.errors import DefinitionError

type Query = Callable[[str, str, Mapping[str, object], Path], list[dict[str, object]]]
"""Takes a database URL, SQL, bound values and the project's folder, and gives rows."""

_LISTS = re.compile(r"key|ignore|order_by|partition_by|format\.null_values|deleted_when\..+")
_MAY_BE_A_SPACE = ("format.separator", "format.thousands")
_COUNTS = ("max_rejects", "max_deletes", "parts")
_ALWAYS_TEXT = ("name", "query", "table", "deliveries_table", "separator", "quote", "escape")
_HEADER = re.compile(r'(?i)(?<![^\r\n])(?:[^\r\n]*[,;\t|])?[ "]*name[ "]*(?![^,;\t|\r\n])[^\r\n]*')
_LINE_END = re.compile(r"\r\n?|\n")


class ControlTable(Model):
    """More feeds, one to a row. A path alone stands for `{file: PATH}`."""

    file: str | None = None
    """A CSV, JSON or YAML file."""
    database: str | None = Field(None, repr=False)
    """The URL of the database that `query` asks."""
    query: str | None = None
    """SQL that gives `name` and feed keys as columns. Parameters are bound as :name."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_home(self) -> Self:
        if bool(self.file) == bool(self.database) or bool(self.database) != bool(self.query):
            raise ValueError("give a file's path, or {database: URL, query: SQL}")
        if self.database:
            vendor_of(self.database)
        return self


def control_feeds(
    table: ControlTable, folder: Path, params: Mapping[str, str], query: Query
) -> Iterator[tuple[Node, Node]]:
    """Each row's name, and its other keys."""
    if table.file is None:
        found = query(str(table.database), str(table.query), params, folder)
        rows = [_row(row, "the result of feeds_from", at) for at, row in enumerate(found, 1)]
    else:
        if not read_text(folder / table.file, "the control table").strip():
            raise DefinitionError(
                f"{table.file}: the control table is empty, without even a header"
            )
        rows = file_rows(folder / table.file, table.file)
    if not rows:
        logging.getLogger("forebay").warning("The control table of `feeds_from` lists no feed.")
    for row in rows:
        keys = {key: _cell(key, node) for key, node in row.mapping("a feed").items()}
        name = keys.pop("name", None)
        if name is None or not isinstance(name.value, str) or name.null:
            raise row.error("this feed has no `name`")
        yield name, _nest(row, {key: node for key, node in keys.items() if not node.null})


def file_rows(path: Path, file: str) -> list[Node]:
    text = read_text(path, "the control table")
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        return _csv_rows(text, file)
    root = parse(text, file)
    if isinstance(root.value, list):
        return root.value
    return [
        node.holding({"name": Node(name, file, node.line), **node.mapping(f"the feed '{name}'")})
        for name, node in root.mapping("a control table that is not a list").items()
    ]


def _csv_rows(text: str, file: str) -> list[Node]:
    """Titles and `sep=` may stand above a header that has a `name` cell."""
    found = _HEADER.search(text) or re.search(r"\S[^\r\n]*", text)
    if found is None:
        return []
    above = len(_LINE_END.findall(text, 0, found.start()))
    lines = io.StringIO(text[found.start() :], newline="")
    separator = max(",;\t|", key=found[0].count)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    rows, header, place = [], None, Node("", file, above + 1)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if header is not None:
                    rows.append(_row(_pair(header, cells, place), file, place.line))
                header = header or cells
            place = Node("", file, above + reader.line_num + 1)
    except csv.Error as error:
        raise place.error(f"this is not valid CSV: {error}") from None
    return rows


def _pair(header: list[str], cells: list[str], place: Node) -> dict[str, object]:
    if len(cells) != len(header):
        raise place.error(
            f"expected {len(header)} fields, found {len(cells)}. Quote a cell that holds a comma"
        )
    named = [name.strip().lower() for name in header if name.strip()]
    if len(set(named)) < len(named):
        raise place.error("the header names a column twice")
    return dict(zip(header, cells, strict=True))


def _row(cells: Mapping[str, object], file: str, line: int) -> Node:
    nodes = {}
    for column, value in cells.items():
        if isinstance(value, bytes):  # MySQL's BIT(1) and VARBINARY
            value = {b"\0": "false", b"\1": "true"}.get(value) or value.decode(errors="replace")
        first, dot, rest = column.strip().partition(".")
        key = first.lower() + dot + rest
        text = json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
        text = text if text == " " and key in _MAY_BE_A_SPACE else text.strip(" ")
        # Spreadsheets and data frames write 5 as 5.0 in a column that has empty cells.
        if key in _COUNTS:
            text = re.sub(r"\.0+$", "", text)
        if value is not None and text:
            nodes[key] = Node(text, file, line, plain=key != "format.null_values")
    return Node(nodes, file, line)


def _cell(key: str, node: Node) -> Node:
    """A cell may hold a list or a mapping as JSON or YAML, and a list's members between commas."""
    text = node.value
    if not isinstance(text, str) or key.rpartition(".")[2] in _ALWAYS_TEXT:
        return node
    if text.startswith(("[", "{")) and not text.startswith("{date"):
        try:
            return parse(text, node.file, node.line)
        except DefinitionError:
            if text.endswith(("]", "}")):
                raise
    elif _LISTS.fullmatch(key) and "," in text.strip(","):
        return node.holding([node.holding(name.strip()) for name in text.split(",")])
    return node


def _nest(row: Node, keys: dict[str, Node]) -> Node:
    """A column named `source.table` is the key `table` inside `source`."""
    nested = {key: node for key, node in keys.items() if "." not in key}
    for key, node in keys.items():
        outer, dot, inner = key.partition(".")
        if dot:
            held = nested[outer].mapping(f"`{outer}`, beside `{key}`,") if outer in nested else {}
            nested[outer] = node.holding({**held, inner: node})
    return row.holding(nested)
