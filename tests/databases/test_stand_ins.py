"""Oracle and SQL Server, of which no server can be had.

The real drivers are loaded, but their connections are stand-ins. So these tests run Forebay's side
of the talk, and cannot show that a server takes its SQL.
"""

import re
import sqlite3
from contextlib import nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import oracledb
import polars as pl
import pyarrow as pa
import pytest

URLS = {
    "oracledb": "oracle://u:p@127.0.0.1/?service_name=s",
    "mssql_python": "mssql://u:p@127.0.0.1/d",
}
AS_SQLITE = {
    r"^(ALTER SESSION|SET |LOCK TABLE|DELETE FROM \S+ WITH).*": "",
    r"^SELECT CAST\(SERVERPROPERTY.*": "SELECT 3",
    r"^SELECT OBJECT_ID.*": "SELECT max(name) FROM sqlite_master WHERE '[' || name || ']' = ?",
    r"^SELECT 1 FROM all_objects.*": "SELECT 1 FROM sqlite_master WHERE name = ? AND ? IS NULL",
    r"^TRUNCATE TABLE": "DELETE FROM",
    r"\(max\)| CHAR(?=\))|TOP 1|WHERE ROWNUM = 1|(?<=count)_big": "",
    r" ADD \((.*)\)$": r" ADD \1",
    r":v?\d+": "?",
}


class Connection:
    """Also its own cursor. It keeps tables in SQLite, and answers a source's queries by script."""

    def __init__(self, file, columns=(), batch=None):
        self._sqlite = sqlite3.connect(file, isolation_level=None)
        self._columns, self._batch = columns, batch

    def cursor(self):
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    commit = rollback = close = __exit__

    def execute(self, sql, values=()):
        self.description, self._rows = self._columns, []
        if "sp_describe_first_result_set" in sql:
            heads = ["name", "system_type_name", "precision", "scale"]
            self.description, self._rows = [[head] for head in heads], self._columns
        elif "sp_rename" in sql:
            self.execute("ALTER TABLE {} RENAME TO [{}]".format(*values))
        elif not self._columns:
            for theirs, ours in AS_SQLITE.items():
                sql = re.sub(theirs, ours, sql)
            cursor = self._sqlite.execute(sql, values)
            self.description, self._rows = cursor.description, cursor.fetchall()

    def fetchall(self):
        return self._rows

    def arrow_reader(self, size):
        return nullcontext([self._batch])

    def fetch_df_batches(self, sql, values, size, fetch_decimals):
        assert fetch_decimals and values == [date(2026, 1, 1)]
        return [oracledb.from_arrow(pa.table(self._batch))]

    def executemany(self, sql, table):
        # The driver's own check of the Arrow types.
        for row in pl.DataFrame(oracledb.from_arrow(table)).cast(pl.String).rows():
            self.execute(sql, row)

    def bulkcopy_arrow(self, name, table, timeout, keep_nulls, table_lock):
        assert keep_nulls
        self.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * table.num_columns)})", table)


def _oracle_column(name, kind, precision=0, scale=-127):
    code = getattr(oracledb, f"DB_TYPE_{kind}")
    return SimpleNamespace(name=name, type_code=code, precision=precision, scale=scale)


PRICE = pa.array([Decimal("1.50")], pa.decimal128(9, 2))
SOURCES = {
    "oracledb": (
        [
            _oracle_column("price", "NUMBER", 9, 2),
            _oracle_column("exact", "NUMBER"),
            _oracle_column("at", "TIMESTAMP_TZ"),
            _oracle_column("fine", "TIMESTAMP"),
        ],
        [PRICE, [".5"], [" 2026-01-01 10:00:00.000000000Z"], [" 2026-01-01 10:00:00.1234567"]],
    ),
    "mssql_python": (
        [
            ("price", "decimal(9,2)", 9, 2),
            ("exact", "varchar(9)", 0, 0),
            ("at", "datetimeoffset(7)", 34, 7),
            ("fine", "datetime2(7)", 27, 7),
        ],
        [PRICE, ["0.5"], ["2026-01-01 12:00:00.0000000 +02:00"], ["2026-01-01 10:00:00.1234567"]],
    ),
}


@pytest.mark.parametrize("driver", URLS)
def test_a_source_is_read_exactly(site, monkeypatch, driver):
    columns, cells = SOURCES[driver]
    batch = pa.record_batch(cells, names=list("abcd"))
    monkeypatch.setattr(f"{driver}.connect", lambda *_, **__: Connection("", columns, batch))
    site.define(source={"database": URLS[driver], "query": "SELECT * FROM t WHERE d = :date"})
    result = site.run(date="2026-01-01")
    assert result.exit_code == 0, result.to_json()
    assert site.rows("price", "exact", "at", "fine") == [
        (
            Decimal("1.50"),
            "0.5",
            datetime(2026, 1, 1, 10, tzinfo=UTC),
            "2026-01-01 10:00:00.1234567",
        )
    ]


@pytest.mark.parametrize("driver", URLS)
def test_publishing_follows_corrections_and_new_columns(site, monkeypatch, sqlite, driver):
    file = sqlite.url.removeprefix("sqlite:///")
    monkeypatch.setattr(f"{driver}.connect", lambda *_, **__: Connection(file))
    site.define(
        source="inbox/{date}.csv",
        columns={"id": "integer", "ok": "boolean", "price": "decimal(9,2)", "day": "date"},
        drift="add",
        publish={"database": URLS[driver], "table": "copy", "deliveries_table": "files"},
    )
    for day, text in (
        ("01", "id,ok,price,day\n1,true,1.50,2026-01-01\n"),
        ("02", "id,ok,price,day,note\n2,,,,new\n"),
        ("01", "id,ok,price,day\n3,false,1.50,2026-01-01\n"),
    ):
        site.deliver(f"2026-01-{day}.csv", text)
        result = site.run()
        assert result.exit_code == 0, result.to_json()
    assert sqlite.sql("SELECT id, note FROM copy ORDER BY id") == [(2, "new"), (3, None)]
    assert sorted(sqlite.sql("SELECT status FROM files")) == [("loaded",)] * 2 + [("superseded",)]
