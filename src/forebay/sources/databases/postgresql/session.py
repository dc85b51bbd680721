"""A connection to PostgreSQL."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from forebay.sources.databases.session import CONNECT_SECONDS, Query, Session

# Connection, rollback, resources, operator intervention, system and internal errors.
_PASSING_STATES = ("08", "40", "53", "55P03", "57", "58", "XX")
_SOMETHING_DEPENDS = ("0A000", "2BP01")
# libpq gives no state for a failure to connect.
_WRONG_LOGIN = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied"
    r"|not permitted to log in|invalid .*(option|value)|certificate|does not support SSL"
)
_SETTINGS = (
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; "
    "SET standard_conforming_strings = on; SET bytea_output = hex"
)


class VendorSession(Session):
    vendor = "postgresql"
    driver = "postgresql+psycopg"
    placeholder = "%s"
    errors = (psycopg.Error,)
    settings = _SETTINGS

    def conninfo(self) -> str:
        named = self.connect_arguments()[1]
        named.pop("context", None)
        usual = {
            "connect_timeout": CONNECT_SECONDS,
            "keepalives_idle": 60,
            "fallback_application_name": "forebay",
        }
        return make_conninfo(**{**usual, **named, "client_encoding": "UTF8"})

    def connect(self) -> Any:
        connection = psycopg.connect(self.conninfo(), prepare_threshold=None)
        connection.execute(self.settings)
        connection.commit()
        connection.read_only = not self.writable
        return connection

    def execute(self, query: Query, cursor: Any = None) -> Any:
        # A pipeline takes one statement at a time, so none can follow a COMMIT and write.
        with self.connection.pipeline():
            return super().execute(query, cursor)

    def is_passing(self, error: Exception) -> bool:
        if state := getattr(error, "sqlstate", None):
            return bool(state.startswith(_PASSING_STATES))
        wrong = (psycopg.ProgrammingError, psycopg.DataError)
        return not isinstance(error, wrong) and not _WRONG_LOGIN.search(str(error))

    def message(self, error: Exception) -> str:
        details = getattr(error, "diag", None)
        if details and details.message_primary:
            # Other details may quote a row.
            depending = details.message_detail if details.sqlstate in _SOMETHING_DEPENDS else None
            return ". ".join(
                filter(None, [details.message_primary, depending, details.message_hint])
            )
        return str(error)

    def folded(self, part: str) -> str:
        return part.lower()

    def partitions(self, schema: str | None = None) -> set[str]:
        rows = self.run(
            "SELECT relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n"
            " ON n.oid = relnamespace WHERE relispartition"
            " AND coalesce(nspname = :schema, pg_table_is_visible(c.oid))",
            schema=schema,
        )
        return {name for (name,) in rows}

    def greatest(self, column: str, rows: Query) -> object:
        """By sorting, since some types with an order, such as uuid, have no `max`."""
        top = f"SELECT {column}::text FROM ({rows.sql}\n) q WHERE {column} IS NOT NULL"
        order = f"ORDER BY {column} DESC LIMIT 1"
        found = self.run(f"{top} {order}", **rows.values)
        # No later row could ever be greater than these.
        if found and found[0][0] in ("infinity", "Infinity", "NaN"):
            finite = f"{column}::text NOT IN ('infinity', 'Infinity', 'NaN')"
            found = self.run(f"{top} AND {finite} {order}", **rows.values)
        return found[0][0] if found else None
