"""A connection to SQL Server. It has no read-only mode: a reader's work is never committed."""

from datetime import datetime
from typing import Any

import mssql_python
from mssql_python.exceptions import ConnectionStringParseError

from forebay.sources.databases.session import CONNECT_SECONDS, Query, Session

# Connection failures, deadlocks and timeouts; and Azure's "not available at the moment".
_PASSING_STATES = ("08", "40", "HYT", "01002")
_PASSING_NUMBERS = {596, 1205, 1222, 6005, 10928, 10929, 40197, 40501, 40613, 49918}
_NO_SUCH_DATABASE = 4060


class VendorSession(Session):
    vendor = "mssql"
    driver = "mssql+mssqlpython"
    quotes = "[]"
    errors = (mssql_python.Error, ConnectionStringParseError)

    def connect(self) -> Any:
        # URLs written for pyodbc name an ODBC driver. This driver brings its own.
        self.url = self.url.difference_update_query(["driver", "Driver", "DRIVER"])
        (text,), _ = self.connect_arguments()
        connection = mssql_python.connect(
            text, attrs_before={mssql_python.SQL_ATTR_LOGIN_TIMEOUT: CONNECT_SECONDS}
        )
        connection.cursor().execute("SET NOCOUNT ON; SET XACT_ABORT ON")
        return connection

    def is_passing(self, error: Exception) -> bool:
        number = getattr(error, "native_error", None)
        state = getattr(error, "sqlstate", None) or ""
        return number != _NO_SUCH_DATABASE and (
            number in _PASSING_NUMBERS or state.startswith(_PASSING_STATES)
        )

    def greatest(self, column: str, rows: Query) -> object:
        found = super().greatest(column, rows)
        if isinstance(found, datetime):
            # DATETIME counts in 300ths of a second: bound as a datetime, .00666 would be .007.
            return self.one_value(f"CONVERT(varchar(40), max({column}), 126)", rows)
        return found
