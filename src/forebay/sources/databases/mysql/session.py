"""A connection to MySQL or MariaDB."""

from datetime import date
from typing import Any

import pymysql

from forebay.definition.secrets import scrub
from forebay.errors import UsageError
from forebay.sources.databases.session import CONNECT_SECONDS, Query, Session

# Full disks, too many connections, shutdowns, lock waits, deadlocks and killed statements.
_PASSING = {0, 1021, 1030, 1037, 1040, 1041, 1053, 1114, 1203, 1205, 1213, 1317, 1927, 1969, 3024}
_NETWORK = {*range(1152, 1162), 2002, 2003, 2006, 2013, 2055}


class VendorSession(Session):
    vendor = "mysql"
    driver = "mysql+pymysql"
    quotes = "``"
    placeholder = "%s"
    errors = (pymysql.MySQLError,)

    def connect(self) -> Any:
        try:
            named = {"connect_timeout": CONNECT_SECONDS, **self.connect_arguments()[1]}
            fixed = {"charset": "utf8mb4", "local_infile": self.writable, "defer_connect": True}
            connection = pymysql.connect(**named | fixed)
        except (TypeError, ValueError, AttributeError, OSError) as error:
            raise UsageError(
                f"The options in the URL of {self.place} ({', '.join(self.url.query)}) cannot be "
                f"used: {scrub(str(error))}.\nExpected PyMySQL's, such as ssl_ca=FILE."
            ) from None
        connection.connect()
        # As plain text, a date would count as the number of its year.
        connection.encoders = {**connection.encoders, date: lambda day, _: f"DATE '{day}'"}
        with connection.cursor() as cursor:
            # TIMESTAMP cells come in the session's zone, and carry no offset.
            cursor.execute("SET time_zone = '+00:00', net_write_timeout = 3600")
            cursor.execute("SET sql_safe_updates = 0, group_concat_max_len = 1073741824")
            if self.writable:
                cursor.execute("SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'")
            else:
                cursor.execute("SET SESSION TRANSACTION READ ONLY")
        return connection

    def is_passing(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in _PASSING | _NETWORK

    def message(self, error: Exception) -> str:
        return str(error.args[-1] if error.args else "") or "the connection is closed"

    def greatest(self, column: str, rows: Query) -> object:
        found = super().greatest(column, rows)
        # The server spells a FLOAT in six digits, and may round it up.
        return super().greatest(f"{column} + 0e0", rows) if isinstance(found, float) else found
