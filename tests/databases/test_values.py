"""Extracts hold each database's values exactly."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest

from forebay.definition.database import DatabaseSource
from forebay.sources.databases.querying import describe_tables, extract_to_parquet

WIDE = "1234567890123456789012345678.0123456789"
NOON = datetime(2024, 2, 29, 12, 0, 0, 123456)

# Each case: the column's type, its values in SQL, and what the extract must hold.
POSTGRES = [
    ("numeric(38,10)", [WIDE, "-0.0000000001"], [Decimal(WIDE), Decimal("-0.0000000001")]),
    ("numeric(50,10)", [f"9{WIDE}"], [f"9{WIDE}"]),
    ("numeric", ["1.50", "1e-20", "'NaN'"], ["1.50", "0.00000000000000000001", "NaN"]),
    ("numeric(5,2)", ["1.5", "'NaN'"], ["1.50", "NaN"]),
    ("numeric(2,-3)", ["12000"], [Decimal(12000)]),
    ("numeric(2,4)", ["0.0012"], [Decimal("0.0012")]),
    ("bigint", ["9223372036854775807"], [2**63 - 1]),
    ("smallint", ["-32768"], [-32768]),
    ("float8", ["0.1", "'-Infinity'", "5e-324"], [0.1, -math.inf, 5e-324]),
    ("real", ["16777216"], [16777216.0]),
    ("boolean", ["true", "false"], [True, False]),
    ("date", ["'0001-01-01'", "'9999-12-31'"], [date.min, date.max]),
    ("date", ["'2024-01-02'", "'infinity'"], ["2024-01-02", "infinity"]),
    ("date", ["'0044-03-15 BC'"], ["0044-03-15 BC"]),
    ("timestamp", [f"'{NOON}'", f"'{datetime.max}'"], [NOON, datetime.max]),
    ("timestamp", ["'-infinity'", "'294276-01-01'"], ["-infinity", "294276-01-01 00:00:00"]),
    ("timestamptz", ["'2024-02-29 14:00:00.123456+02'"], [NOON.replace(tzinfo=UTC)]),
    ("timestamptz", ["'infinity'"], ["infinity"]),
    ("time", ["'24:00:00'"], ["24:00:00"]),
    ("interval", ["'1 month 2 days'"], ["1 mon 2 days"]),
    ("json", ["""'{"b": 1.10,  "a": 1e400}'"""], ['{"b": 1.10,  "a": 1e400}']),
    ("jsonb", ["'[1.10]'", "'null'"], ["[1.10]", "null"]),
    ("uuid", [f"'{'a' * 32}'"], ["aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"]),
    ("int[]", ["'{{1,2},{3,NULL}}'", "'{}'"], ["[[1,2],[3,null]]", "[]"]),
    ("bytea", [r"'\x00ff'", "''"], [b"\x00\xff", b""]),
    ("text", ["''", "' é😀\n'"], ["", " é😀\n"]),
    ("char(3)", ["'a'"], ["a  "]),
    ("inet", ["'10.0.0.1'"], ["10.0.0.1"]),
    ("money", ["12.34"], ["12.34"]),
    ("int4range", ["'[1,3)'"], ["[1,3)"]),
]
MARIADB = [
    ("decimal(38,10)", [WIDE], [Decimal(WIDE)]),
    ("decimal(65,10)", [f"9{WIDE}"], [f"9{WIDE}"]),
    ("decimal(5,2) unsigned", ["999.99"], [Decimal("999.99")]),
    ("bigint unsigned", [str(2**64 - 1)], [Decimal(2**64 - 1)]),
    ("int unsigned", [str(2**32 - 1)], [2**32 - 1]),
    ("tinyint unsigned", ["255"], [255]),
    ("int(5) zerofill", ["12"], [12]),
    ("boolean", ["1", "2"], [1, 2]),
    ("bit(1)", ["1", "0"], [True, False]),
    ("bit(64)", [str(2**64 - 1)], [Decimal(2**64 - 1)]),
    ("float", ["16777216"], [16777216.0]),
    ("double", ["0.30000000000000004e0"], [0.1 + 0.2]),
    ("date", ["'2024-02-29'"], [NOON.date()]),
    ("date", ["'2024-02-29'", "'0000-00-00'"], ["2024-02-29", "0000-00-00"]),
    ("datetime(6)", [f"'{NOON}'"], [NOON]),
    ("datetime", ["'2024-00-10 00:00:00'"], ["2024-00-10 00:00:00"]),
    ("timestamp(6) null", [f"'{NOON}'"], [NOON.replace(tzinfo=UTC)]),
    ("time", ["'-838:59:59'"], ["-838:59:59"]),
    ("year", ["2024"], [2024]),
    ("json", ["""'{"a":  1.10}'"""], ['{"a":  1.10}']),
    ("uuid", ["'123e4567-e89b-12d3-a456-426614174000'"], ["123e4567-e89b-12d3-a456-426614174000"]),
    ("enum('a','b')", ["'b'"], ["b"]),
    ("varbinary(4)", ["x'00ff'"], [b"\x00\xff"]),
    ("text", ["''", "'é😀'"], ["", "é😀"]),
    ("text character set latin1", ["'é'"], ["é"]),
]
SQLITE = [
    ("integer", [str(2**63 - 1)], [2**63 - 1]),
    ("integer", ["1", "'n/a'", "2.5"], ["1", "n/a", "2.5"]),
    ("integer", ["1", "2.5"], ["1", "2.5"]),
    ("real", ["0.1", "9e999"], [0.1, math.inf]),
    ("real", ["0.1", "''"], ["0.1", ""]),
    ("decimal(10,2)", ["1.1", "2"], [Decimal("1.10"), Decimal("2.00")]),
    ("decimal(10,2)", ["1.005"], ["1.005"]),
    ("decimal(3,2)", ["10"], ["10"]),
    ("numeric", ["1e-7", "3"], ["0.0000001", "3"]),
    ("boolean", ["1", "0"], [True, False]),
    ("boolean", ["1", "2"], ["1", "2"]),
    ("date", ["'2024-02-29'"], [NOON.date()]),
    ("date", ["'2023-02-29'"], ["2023-02-29"]),
    ("date", [f"'{NOON}'"], [str(NOON)]),
    ("datetime", [f"'{NOON}'", f"'{NOON.isoformat()}'"], [NOON, NOON]),
    (
        "datetime",
        [f"'{NOON}Z'", "'2024-02-29T14:00:00.123456+02:00'"],
        [NOON.replace(tzinfo=UTC)] * 2,
    ),
    ("datetime", [f"'{NOON}789'"], [f"{NOON}789"]),
    ("datetime", ["1700000000"], ["1700000000"]),
    ("text", ["'007'", "''"], ["007", ""]),
    ("text", ["'a'", "x'ff'"], [b"a", b"\xff"]),
    ("blob", ["x'00'"], [b"\x00"]),
    ("", ["1", "2"], [1, 2]),
    ("", ["1", "2.5"], [1.0, 2.5]),
    ("", [str(2**53 + 1), "2.5"], [str(2**53 + 1), "2.5"]),
    ("", [], []),
]


def extracted(database, tmp_path, **source):
    source = DatabaseSource(database=database.url, **source)
    extract_to_parquet(source, {}, tmp_path, tmp_path / "extract.parquet")
    return pl.DataFrame(pq.read_table(tmp_path / "extract.parquet"))


@pytest.mark.parametrize(
    ("fixture", "cases"), [("postgres", POSTGRES), ("mariadb", MARIADB), ("sqlite", SQLITE)]
)
def test_every_type_comes_through_exactly(request, tmp_path, fixture, cases):
    database = request.getfixturevalue(fixture)
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(cases))
    rows = [", ".join([*values, *["NULL"] * 4][row] for _, values, _ in cases) for row in range(4)]
    database.sql(f"CREATE TABLE t ({columns})", *(f"INSERT INTO t VALUES ({row})" for row in rows))
    frame = extracted(database, tmp_path, table="t")
    found = [
        (kind, repr(column.to_list())) for (kind, *_), column in zip(cases, frame, strict=True)
    ]
    utc = [(kind, repr([*values, *[None] * 4][:4])) for kind, _, values in cases]
    assert [
        (kind, text.replace("zoneinfo.ZoneInfo(key='UTC')", repr(UTC))) for kind, text in found
    ] == utc


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM t", [(1, b"a", None)]),
        ("SELECT * FROM v", [(1, b"a", None)]),
        ("SELECT * FROM anything", [("b",)]),
        ("SELECT loose AS x, photo AS y FROM t", [(1, b"a")]),
        ("SELECT loose AS photo FROM t", [(1,)]),
        ("SELECT CAST(loose AS BLOB) AS x FROM t", [(b"1",)]),
        ("SELECT CAST(1 AS INTEGER) AS x UNION ALL SELECT 'a'", [("1",), ("a",)]),
        ("SELECT value FROM json_each('[1, 2]')", [(1,), (2,)]),
    ],
)
def test_sqlite_gives_bytes_only_for_blobs(sqlite, tmp_path, query, expected):
    sqlite.sql(
        "CREATE TABLE t (loose, photo blob, empty blob)",
        "INSERT INTO t VALUES (1, x'61', NULL)",
        "CREATE VIEW v AS SELECT * FROM t",
        "CREATE TABLE anything (photo ANY) STRICT",
        "INSERT INTO anything VALUES ('b')",
    )
    frame = extracted(sqlite, tmp_path, query=query)
    assert frame.rows() == expected
    assert frame.schema.get("empty", pl.Binary) == pl.Binary


def test_a_misfit_far_into_a_table_still_makes_its_column_text(sqlite, tmp_path):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9000)"
    sqlite.sql(
        "CREATE TABLE t (a integer, b)",
        f"INSERT INTO t {numbers} SELECT i, NULL FROM n",
        "INSERT INTO t VALUES ('x', 5)",
    )
    frame = extracted(sqlite, tmp_path, table="t")
    assert frame.rows() == [*((str(n), None) for n in range(1, 9001)), ("x", 5)]


def test_an_empty_table_keeps_its_columns_and_types(database, tmp_path):
    database.sql("CREATE TABLE t (id bigint, amount decimal(9,2), day date)")
    frame = extracted(database, tmp_path, table="t")
    assert (frame.height, frame.dtypes) == (0, [pl.Int64, pl.Decimal(9, 2), pl.Date])


def test_any_table_and_column_name_works(database, tmp_path):
    names = ["Order Id", "a.b", "^x$", "*", "50%s", ":date", 'q"`[]', "select"]
    columns = ", ".join('"' + name.replace('"', '""') + '" int' for name in names)
    database.sql(
        f'CREATE TABLE "My t.1" ({columns})', 'INSERT INTO "My t.1" VALUES (1,2,3,4,5,6,7,8)'
    )
    (described,) = describe_tables(database.url, tmp_path)
    assert list(described.columns) == names
    for table in (described.name, "My t.1"):
        frame = extracted(database, tmp_path, table=table)
        assert (frame.columns, frame.rows()) == (names, [(1, 2, 3, 4, 5, 6, 7, 8)])


def test_tables_are_described_with_their_primary_keys(database, tmp_path):
    database.sql(
        "CREATE TABLE items (n bigint, o bigint, price decimal(9,2), PRIMARY KEY (o, n))",
        "CREATE TABLE notes (body text)",
    )
    assert describe_tables(database.url, tmp_path) == [
        ("items", {"n": "integer", "o": "integer", "price": "decimal(9,2)"}, ("o", "n")),
        ("notes", {"body": "string"}, ()),
    ]


def test_another_schema_with_domains_and_enums(postgres, tmp_path):
    postgres.sql(
        "CREATE SCHEMA sales",
        "CREATE DOMAIN price AS numeric(6,2)",
        "CREATE TYPE mood AS ENUM ('glad')",
        "CREATE TABLE sales.orders (id int PRIMARY KEY, p price, m mood)",
        "INSERT INTO sales.orders VALUES (1, 2.5, 'glad')",
    )
    columns = {"id": "int32", "p": "decimal(6,2)", "m": "string"}
    assert describe_tables(postgres.url, tmp_path, "sales.*") == [
        ("sales.orders", columns, ("id",))
    ]
    assert extracted(postgres, tmp_path, table="SALES.Orders").rows() == [
        (1, Decimal("2.5"), "glad")
    ]


def test_a_large_result_is_written_in_several_row_groups(postgres, tmp_path):
    query = "SELECT n, repeat('x', 400) || n AS text FROM generate_series(1, 120000) n"
    frame = extracted(postgres, tmp_path, query=query)
    assert frame["n"].to_list() == list(range(1, 120001))
    assert pq.read_metadata(tmp_path / "extract.parquet").num_row_groups >= 3


def test_a_partition_is_no_table_of_its_own(postgres, tmp_path):
    postgres.sql(
        "CREATE TABLE whole (n int) PARTITION BY LIST (n)",
        "CREATE TABLE share PARTITION OF whole DEFAULT",
    )
    for table, name in ((None, "whole"), ("public.*", "public.whole"), ("share", "share")):
        assert [one.name for one in describe_tables(postgres.url, tmp_path, table)] == [name]


def test_a_zero_date_does_not_shift_the_other_instants(site, mariadb):
    mariadb.sql(
        "CREATE TABLE t (id int, at timestamp null)",
        "INSERT INTO t VALUES (1, '2026-01-01 12:00:00'), (2, '0000-00-00 00:00:00')",
    )
    format = {"timezone": "Europe/Berlin", "null_values": ["0000-00-00 00:00:00"]}
    source = {"database": mariadb.url, "table": "t"}
    site.define(source=source, format=format, columns={"id": "integer", "at": "timestamp"}).run()
    assert site.rows("id", "at") == [(1, datetime(2026, 1, 1, 12, tzinfo=UTC)), (2, None)]


def test_bytes_in_arrays_do_not_follow_the_servers_setting(site, postgres):
    name = postgres.url.rpartition("/")[2]
    postgres.sql(f"ALTER DATABASE {name} SET bytea_output = escape")
    site.define(source={"database": postgres.url, "query": "SELECT ARRAY['a'::bytea] b"}).run()
    assert site.rows("b") == [(r'["\\x61"]',)]
