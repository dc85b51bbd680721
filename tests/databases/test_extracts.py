"""Feeds whose source is a database."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from database_services import PASSWORD, refusal
from services import everything_in

from forebay import Side, compare
from forebay.errors import UsageError


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def statuses(site):
    return [one["status"] for one in site.deliveries()]


@pytest.fixture
def orders(database):
    database.sql(
        "CREATE TABLE orders (id int, day date, region varchar(9))",
        "INSERT INTO orders VALUES (1, '2026-01-01', 'e/u'), (2, '2026-01-02', 'e/u'),"
        " (3, '2026-01-02', 'us')",
    )
    return database


def test_each_date_is_extracted_once_until_refreshed(site, orders):
    query = "SELECT id FROM orders WHERE day = :date"
    site.define(source={"database": orders.url, "query": query})
    site.run(first="2026-01-01", last="2026-01-02")
    assert site.rows("id", "_date") == [(1, day(1)), (2, day(2)), (3, day(2))]

    orders.sql("DELETE FROM orders WHERE id = 3")
    assert site.run(date="2026-01-02").exit_code == 0
    assert site.rows("id") == [(1,), (2,), (3,)]

    site.run(first="2026-01-01", last="2026-01-02", refresh=True)
    assert site.rows("id") == [(1,), (2,)]
    assert statuses(site) == ["loaded", "superseded", "loaded"]
    assert len(list(site.lake.glob("raw/t/2026-01-02/*/t.parquet"))) == 2
    files = [path for path in site.lake.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


def test_a_bound_parameter_is_part_of_the_name(site, orders):
    query = "SELECT id FROM orders WHERE region = :region"
    top = {"params": {"region": "e/u", "unused": "x"}}
    site.define(top, source={"database": orders.url, "query": query})
    site.run(date="2026-01-05")
    assert site.cli("run", "--date", "2026-01-05", "--param", "region=us").returncode == 0
    assert site.rows("id") == [(1,), (2,), (3,)]
    assert site.statuses() == [
        ("region=e%2Fu/t.parquet", "loaded"),
        ("region=us/t.parquet", "loaded"),
    ]


def test_a_table_has_only_todays_rows(site, orders):
    site.define(source={"database": orders.url, "table": "orders"}, mode="history", key=["id"])
    site.run(first="2026-01-01", last="2026-01-03")
    assert [(one["name"], one["date"]) for one in site.deliveries()] == [
        ("orders.parquet", "2026-01-03T00:00:00Z")
    ]
    assert "only today's rows" in refusal(site.run(date="2026-01-02"))

    orders.sql("UPDATE orders SET region = 'uk' WHERE id = 3")
    site.run(date="2026-01-04")
    assert site.run(date="2026-01-03").exit_code == 0
    assert "only today's rows" in refusal(site.run(date="2026-01-03", refresh=True))
    assert site.rows("id", "region", "_valid_from")[2:] == [(3, "uk", day(4)), (3, "us", day(3))]


def test_row_order_is_no_change_but_a_repeated_row_is(site, sqlite):
    sqlite.sql("CREATE TABLE t (a int)", "INSERT INTO t VALUES (1), (2)")
    site.define(source={"database": sqlite.url, "table": "t"}, mode="replace")
    site.run()
    sqlite.sql("UPDATE t SET a = 3 - a")
    site.run()
    assert len(site.deliveries()) == 1
    sqlite.sql("INSERT INTO t VALUES (2), (2)")
    site.run()
    assert site.rows("a") == [(1,), (2,), (2,), (2,)]


def test_new_columns_flow_through(site, orders):
    site.define(source={"database": orders.url, "table": "orders"}, mode="replace")
    site.run(date="2026-01-01")
    orders.sql("ALTER TABLE orders ADD price decimal(6,2)", "UPDATE orders SET price = 1.5 * id")
    site.run(date="2026-01-02")
    assert site.rows("price") == [(Decimal("1.50"),), (Decimal("3.00"),), (Decimal("4.50"),)]


def test_under_a_contract_a_misfit_is_one_bad_row(site, postgres):
    postgres.sql(
        "CREATE TABLE t (id int, n numeric(5,2), at timestamptz)",
        "INSERT INTO t VALUES (1, 1.5, '2026-01-01Z'), (2, 'NaN', NULL), (3, 1, 'infinity')",
    )
    columns = {"id": "integer", "n": "decimal(5,2)", "at": "timestamp"}
    site.define(source={"database": postgres.url, "table": "t"}, columns=columns, max_rejects=2)
    site.run()
    assert site.rows("id", "n", "at") == [(1, Decimal("1.50"), day(1))]
    assert site.deliveries()[0]["rows_rejected"] == 2


def test_a_column_that_was_loaded_as_text_stays_text(site, mariadb):
    mariadb.sql("CREATE TABLE t (day date)", "INSERT INTO t VALUES ('0000-00-00')")
    site.define(source={"database": mariadb.url, "table": "t"})
    site.run(date="2026-01-01")
    mariadb.sql("UPDATE t SET day = '2025-05-05'")
    site.run(date="2026-01-02")
    assert site.rows("day") == [("0000-00-00",), ("2025-05-05",)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"database": "sqlite:///a.db"}, "either 'table' or 'query'"),
        ({"database": "sqlite:///a.db", "table": "a", "query": "b"}, "it has both"),
        ({"database": "mongodb://h/d", "table": "a"}, "starts with postgresql"),
    ],
)
def test_a_wrong_source_is_refused(site, source, message):
    with pytest.raises(UsageError, match=message):
        site.define(source=source).run()


def test_a_whole_table_is_appended_once_a_day(site, sqlite):
    sqlite.sql("CREATE TABLE t (a int)", "INSERT INTO t VALUES (1)")
    site.define(source={"database": sqlite.url, "table": "t"}).run()
    sqlite.sql("INSERT INTO t VALUES (2)")
    assert site.run().exit_code == 0
    assert site.rows("a") == [(1,)]
    site.run(refresh=True)
    assert site.rows("a") == [(1,), (2,)]


def test_a_url_given_as_a_parameter_leaves_no_password(site, postgres):
    postgres.sql("CREATE TABLE n AS SELECT 'x' AS id")
    site.define(source={"database": "${url}", "table": "n"}, columns={"id": "integer"})
    done = site.cli("run", "--json", "--param", f"url={postgres.url}")
    assert done.returncode == 1 and postgres.url.rpartition("/")[2] in done.stdout
    assert PASSWORD not in done.stdout + done.stderr + everything_in(site.lake)


def test_numbers_kept_as_text_are_compared_as_numbers(site, database):
    wide = "numeric(50,5)" if database.vendor == "mysql" else "numeric"
    database.sql(f"CREATE TABLE n (id int, v {wide})", "INSERT INTO n VALUES (1, 1.5), (2, 2)")
    file = site.deliver("a.csv", "id,v\n1,1.50\n2,2.01\n")
    done = site.cli("compare", file, database, "--target-table", "n", "--key", "id", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["equal"], found["changed"]) == (1, 1, 1)


def test_another_time_of_a_loaded_day_adds_no_rows(site, orders):
    site.define(source={"database": orders.url, "query": "SELECT id FROM orders WHERE day = :date"})
    for date in ("2026-01-01T06:00", "2026-01-01", "2026-01-01T07:00"):
        assert site.run(date=date).exit_code == 0
    assert site.rows("id") == [(1,)]


def test_a_database_as_a_fallback_fills_only_gaps(site, orders):
    fallback = {"database": orders.url, "query": "SELECT id FROM orders WHERE day = :date"}
    site.define(source="inbox/{date}.csv", columns={"id": "integer"}, fallback=[fallback])
    site.deliver("2026-01-01.csv", "id\n9\n")
    site.run(date="2026-01-01")
    assert site.run(first="2026-01-01", last="2026-01-02").exit_code == 0
    assert site.rows("id") == [(2,), (3,), (9,)]


def test_a_key_files_password_stays_out_of_the_lake(site, sqlite):
    sqlite.sql("CREATE TABLE orders (id int)")
    site.define(source={"database": "${db}", "table": "orders"})
    assert site.cli("run", "--param", f"db={sqlite.url}?sslpassword=Hunter33").returncode == 0
    assert "Hunter33" not in everything_in(site.lake)


def test_compare_checks_the_dates_that_had_to_be_extracted_as_text(sqlite):
    sqlite.sql("CREATE TABLE t (v date)", "INSERT INTO t VALUES ('2024-02-30'), ('0004-01-01')")
    side = Side(sqlite.url, table="t")
    assert compare(side, side).source.corrupt == 2


def test_compare_reads_a_feeds_own_database_in_its_time_zone(site, database):
    naive = "timestamp" if database.vendor == "postgresql" else "datetime"
    database.sql(
        f"CREATE TABLE visits (id int, seen {naive})",
        "INSERT INTO visits VALUES (1, '2026-07-01 12:00:00')",
    )
    feed = {
        "source": {"database": database.url, "table": "visits"},
        "format": {"timezone": "Europe/Paris"},
        "mode": "replace",
    }

    def matches(**side):
        return compare("t", Side(database.url, **side), key="id", project=site.project).match

    site.define(**feed).run()
    assert site.rows("seen") == [(datetime(2026, 7, 1, 10, tzinfo=UTC),)]
    assert matches(table="visits") and matches(query="SELECT id, seen FROM visits")
    assert not matches(table="visits", format={"timezone": "UTC"})
    by_name = Side(database.url.replace("127.0.0.1", "LocalHost"), table="visits")
    assert compare("t", by_name, key="id", project=site.project).match
    site.define(**feed, publish={"database": database.url, "table": "copied"}).run()
    assert matches(table="visits") and matches(query="SELECT id, seen FROM copied")
