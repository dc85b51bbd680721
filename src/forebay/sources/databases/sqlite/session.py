"""A connection to a SQLite file."""

import re
import sqlite3
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from forebay.errors import UsageError
from forebay.paths import is_file
from forebay.sources.databases.session import Query, Session

_PASSING = ("BUSY", "LOCKED", "IOERR", "FULL", "NOMEM", "PROTOCOL", "INTERRUPT")
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-"
_ZONED = re.compile(r"(?P<minute>\d{4}-\d\d-\d\d \d\d:\d\d)[\d:.]* ?(?:Z|(?P<offset>[+-][\d:]+))")
_BETWEEN_ZONES = timedelta(hours=26)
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

    def look_back(self, mark: object) -> object:
        """As text, a time comes before an earlier one with no fraction, or with another offset."""
        if not (zoned := _ZONED.fullmatch(mark) if isinstance(mark, str) else None):
            return mark
        with suppress(ValueError, OverflowError):
            minute = datetime.fromisoformat(zoned["minute"])
            back = _BETWEEN_ZONES if zoned["offset"] else timedelta()
            return (minute - back).isoformat(" ", "minutes")
        return mark

    def not_earlier(self, column: str, placeholder: str) -> str:
        as_time = f"coalesce(julianday({column}) >= julianday({placeholder}), 1)"
        return f"({_spaced(column)} >= {_spaced(placeholder)} OR {as_time})"

    def advanced(self, mark: object, greatest: object) -> object:
        earlier = "SELECT 1 WHERE julianday(:greatest) < julianday(:mark)"
        if self.look_back(mark) != mark and self.run(earlier, greatest=greatest, mark=mark):
            return mark
        return super().advanced(mark, greatest)

    def at_least(self, column: str, placeholder: str, value: object) -> str:
        if not (isinstance(value, str) and re.match(_DAY, value)):
            return super().at_least(column, placeholder, value)
        on_the_day = f"{column} >= substr({placeholder}, 1, 10)"  # lets an index help
        return f"({on_the_day} AND {_spaced(column)} >= {_spaced(placeholder)})"

    def greatest(self, column: str, rows: Query) -> object:
        # Stray text sorts after every number, and words after every date: no new row would pass it.
        choices = [
            f"max(CASE WHEN {test} THEN {value} END)"
            for test, value in (
                (f"typeof({column}) IN ('integer', 'real')", column),
                (f"{column} GLOB '{_DAY}*'", _spaced(column)),
                ("1", column),
            )
        ]
        return self.one_value(f"coalesce({', '.join(choices)})", rows)


def _spaced(time: str) -> str:
    """Times are text here, and those of one column may have a T or a space after the day."""
    spaced = f"substr({time}, 1, 10) || ' ' || substr({time}, 12)"
    return f"CASE substr({time}, 11, 1) WHEN 'T' THEN {spaced} ELSE {time} END"
