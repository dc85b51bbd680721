"""A connection to Oracle."""

from datetime import datetime
from typing import Any

import oracledb

from forebay.sources.databases.session import CONNECT_SECONDS, Query, Session

# Busy, killed, deadlocked, starting or stopping, out of undo or space, and network failures.
_PASSING = {18, 20, 28, 54, 60, 1033, 1034, 1089, 1555, 1652, 1653, 3113, 3114, 3135, 12170, 12541}
_UNREACHABLE = ("DPY-1001", "DPY-4011", "DPY-4024", "DPY-6000", "DPY-6005")
_NO_SUCH_SERVICE = ("DPY-6001", "DPY-6003")


class VendorSession(Session):
    vendor = "oracle"
    driver = "oracle+oracledb"
    placeholder = ":v{}"
    errors = (oracledb.Error,)

    def connect(self) -> Any:
        named = {"tcp_connect_timeout": CONNECT_SECONDS, **self.connect_arguments()[1]}
        connection = oracledb.connect(**named)
        with connection.cursor() as cursor:
            cursor.execute("ALTER SESSION SET TIME_ZONE = '+00:00' NLS_NUMERIC_CHARACTERS = '.,'")
        return connection

    def begin_reading(self) -> None:
        if not self.writable:
            self.connection.rollback()
            self.connection.cursor().execute("SET TRANSACTION READ ONLY")

    def selecting(self, sql: str) -> str:
        # Oracle runs DDL even in a read-only transaction, but never from inside brackets.
        return f"SELECT * FROM ({sql}\n)"

    def execute(self, query: Query, cursor: Any = None) -> Any:
        self.begin_reading()
        cursor = cursor or self.connection.cursor()
        cursor.outputtypehandler = _whole_lobs
        return super().execute(query, cursor)

    def is_passing(self, error: Exception) -> bool:
        details = error.args[0]
        if any(code in str(details) for code in _NO_SUCH_SERVICE):
            return False
        return getattr(details, "code", 0) in _PASSING or str(details).startswith(_UNREACHABLE)

    def folded(self, part: str) -> str:
        return part.upper()

    def greatest(self, column: str, rows: Query) -> object:
        cursor = self.execute(
            Query(f"SELECT {column} FROM ({rows.sql}\n) q WHERE 1 = 0", rows.values)
        )
        native = cursor.description[0].type_code
        if native is oracledb.DB_TYPE_NUMBER:
            return self.one_value(f"TO_CHAR(max({column}), 'TM9')", rows)
        if native is oracledb.DB_TYPE_TIMESTAMP_TZ:
            found = self.one_value(f"SYS_EXTRACT_UTC(max({column}))", rows)
        else:
            found = super().greatest(column, rows)
        # The driver binds a datetime as a DATE, which has whole seconds.
        return found.replace(microsecond=0) if isinstance(found, datetime) else found


def _whole_lobs(cursor: Any, column: Any) -> Any:
    """A LOB's locator would be of no use once the connection is closed."""
    whole = {
        oracledb.DB_TYPE_CLOB: oracledb.DB_TYPE_LONG,
        oracledb.DB_TYPE_NCLOB: oracledb.DB_TYPE_LONG_NVARCHAR,
        oracledb.DB_TYPE_BLOB: oracledb.DB_TYPE_LONG_RAW,
    }.get(column.type_code)
    return whole and cursor.var(whole, arraysize=cursor.arraysize)
