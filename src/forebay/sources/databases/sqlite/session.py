"""A connection to a SQLite file."""

import re
import sqlite3
from datetime import date
from pathlib import Path
from typing import Any

from forebay.errors import UsageError
from forebay.paths import is_file
from forebay.sources.databases.session import Query, Session

_PASSING = ("BUSY", "LOCKED", "IOERR", "FULL", "NOMEM", "PROTOCOL", "INTERRUPT")
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-"
_IN_UTC = r".{10} .{8}\.\d{3}\+00:00"
_READ_WAIT_SECONDS, _WRITE_WAIT_SECONDS = 60, 3600


class VendorSession(Session):
    vendor = "sqlite"
    driver = "sqlite"
    # In double quotes, the name of a missing column would be read as a string.
    quotes = "``"
    errors = (sqlite3.Error,)

    def connect(self) -> Any:
        file = Path(self.url.database or "")
        if self.writable:
            file.parent.mkdir(parents=True, exist_ok=True)
        elif not is_file(file):
            raise UsageError(
                f"There is no SQLite file at {file}. Three slashes start from the project's "
                "folder (sqlite:///data.db), and four from the root."
            )
        usual = _WRITE_WAIT_SECONDS if self.writable else _READ_WAIT_SECONDS
        connection = sqlite3.connect(
            f"{file.as_uri()}?mode={'rwc' if self.writable else 'ro'}",
            uri=True,
            timeout=float(self.url.normalized_query.get("timeout", [usual])[0]),
            isolation_level=None,
        )
        # ATTACH and VACUUM INTO would make files, even from a read-only connection.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return connection

    def bound(self, query: Query) -> list[object]:
        return [str(one) if isinstance(one, date) else one for one in super().bound(query)]

    def is_passing(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(_PASSING)

    def message(self, error: Exception) -> str:
        said, undecodable, _ = str(error).partition(" with text '")
        return f"{said}; select it as CAST(... AS BLOB)" if undecodable else said

    def at_least(self, column: str, placeholder: str, value: object) -> str:
        if not (isinstance(value, str) and re.match(_DAY, value)):
            return super().at_least(column, placeholder, value)
        day_before = f"coalesce(date({placeholder}, '-2 days'), substr({placeholder}, 1, 10))"
        near = f"{column} >= {day_before}"  # lets an index help
        return f"({near} AND {_in_utc(column)} >= {_in_utc(placeholder)})"

    def is_own_mark(self, mark: str) -> bool:
        return not re.match(_DAY, mark) or bool(re.fullmatch(_IN_UTC, mark))

    def greatest(self, column: str, rows: Query) -> object:
        # Stray text sorts after every number, and words after every date: no new row would pass it.
        choices = [
            f"max(CASE WHEN {test} THEN {value} END)"
            for test, value in (
                (f"typeof({column}) IN ('integer', 'real')", column),
                (f"{column} GLOB '{_DAY}*'", _in_utc(column)),
                ("1", column),
            )
        ]
        return self.one_value(f"coalesce({', '.join(choices)})", rows)


def _in_utc(time: str) -> str:
    """Times are text here, with a T or a space, and with or without a fraction or an offset."""
    spaced = f"substr({time}, 1, 10) || ' ' || substr({time}, 12)"
    unread = f"CASE substr({time}, 11, 1) WHEN 'T' THEN {spaced} ELSE {time} END"
    read = f"strftime('%Y-%m-%d %H:%M:%f+00:00', {time})"
    return f"coalesce(CASE WHEN {time} GLOB '{_DAY}*' THEN {read} END, {unread})"
