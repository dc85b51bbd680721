"""Fallback sources that a file or a query lists."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from forebay.definition.control import file_rows
from forebay.definition.database import DatabaseSource
from forebay.definition.feed import Definition
from forebay.definition.nodes import read_text
from forebay.definition.source import FileSource, Lookup
from forebay.errors import DefinitionError
from forebay.sources.queries import query_rows

_ONLY_IN_PATHS = frozenset("/.*{")
"""They tell a bare list of paths from a table with a header."""


def look_up(
    lookup: Lookup, feed: str, definition: Definition, date: datetime | None
) -> tuple[FileSource, ...]:
    """In the order of the rows. A `feed` column limits a row to one feed."""
    home = lookup.lookup
    if isinstance(home, DatabaseSource):
        values = {**definition.params, "feed": feed, "date": date and date.date()}
        rows: list[Any] = query_rows(home.database, str(home.query), values, definition.folder)
    else:
        rows = _read(definition.folder / home, home)
    where = home if isinstance(home, str) else "the fallback's lookup query"
    sources = (_source(row, feed, f"{where}, row {number}") for number, row in enumerate(rows, 1))
    return tuple(filter(None, sources))


def _read(path: Path, name: str) -> list[Any]:
    lines = [line.strip() for line in read_text(path, "the lookup").splitlines() if line.strip()]
    tabular = path.suffix.lower() in (".json", ".yaml", ".yml")
    if not tabular and lines and not _ONLY_IN_PATHS.isdisjoint(lines[0]):
        return lines
    return [row.texts() for row in file_rows(path, name)]


def _source(row: Any, feed: str, where: str) -> FileSource | None:
    cells = row if isinstance(row, dict) else {"source": row}
    cells = {name.strip().lower(): value for name, value in cells.items()}
    if str(cells.pop("feed", None) or feed) != feed:
        return None
    connection = cells.pop("connection", None) or None
    paths = [cells[name] for name in ("source", "path") if name in cells] or [*cells.values()]
    if len(paths) != 1 or not isinstance(paths[0], str):
        raise DefinitionError(
            f"{where}: expected a path or URL in a column named `source` or `path`, "
            f"but found the columns {', '.join(cells) or 'empty'}."
        )
    try:
        return FileSource(path=paths[0].strip(), connection=connection)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise DefinitionError(f"{where}: {problem}.") from None
