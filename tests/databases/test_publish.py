"""Published tables stay equal to the lake's."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from database_services import refusal

from forebay.errors import SystemFault
from forebay.sources.databases.warehouse import Warehouse


def publishing(site, database, publish=None, **feed):
    target = {"database": database.url, "table": "copy", **(publish or {})}
    return site.define(source="inbox/{date}.*", publish=target, **feed)


def assert_equal(site, database, *columns):
    columns = [*columns, "_delivery", "_line"]
    published = database.sql(f"SELECT {', '.join(columns)} FROM copy")
    assert sorted(published, key=str) == sorted(site.rows(*columns), key=str)


def test_it_follows_new_days_corrections_and_retractions(site, database):
    publishing(site, database, partition_by=["kind"])
    site.deliver("2026-01-01.csv", "id,kind\n1,a b/c\n2,\n")
    site.run()
    assert_equal(site, database, "id", "kind")
    site.deliver("2026-01-02.csv", "id,kind,note\n3,a b/c,new\n")
    site.run()
    assert_equal(site, database, "id", "kind", "note")
    site.deliver("2026-01-01.csv", "id,kind\n9,z\n")
    site.run()
    assert database.sql("SELECT id FROM copy ORDER BY id") == [("3",), ("9",)]
    site.project.retract("t", "2026-01-02.csv")
    assert database.sql("SELECT id, kind FROM copy") == [("9", "z")]


def test_history_sends_only_the_rows_that_changed(site, postgres):
    publishing(site, postgres, mode="history", key=["id"])
    rows = "".join(f"{n},same\n" for n in range(3, 50))
    site.deliver("2026-01-01.csv", f"id,v\n1,a\n2,a\n{rows}")
    site.run()
    written = "SELECT id, xmin::text || ctid::text FROM copy"
    before = set(postgres.sql(written))
    site.deliver("2026-01-03.csv", f"id,v\n1,b\n{rows}")
    site.run()
    assert sorted(key for key, _ in set(postgres.sql(written)) - before) == ["1", "1", "2"]
    site.deliver("2026-01-02.csv", f"id,v\n1,c\n2,a\n{rows}")
    site.run()
    closed = "SELECT id, v, _valid_from, _valid_to, _is_current FROM copy"
    assert set(postgres.sql(closed)) == set(
        site.rows("id", "v", "_valid_from", "_valid_to", "_is_current")
    )
    before = postgres.sql(written)
    site.run()
    assert postgres.sql(written) == before


NAMES = ["Order Id", "a.b", "^x$", "*", "50%s", ":date", 'q"`[]', "select"]
TEXTS = ["", None, "\\N", "\\.", 'a,"b"\t\\\r\nc', "é😀", "NULL"]
WIDE = Decimal("1234567890123456789012345678.0123456789")
NOON = datetime(2024, 2, 29, 12, 0, 0, 123456)


def check_exact_values(site, database):
    count = len(TEXTS)
    values = [
        range(count),
        TEXTS,
        pl.Series([WIDE] * count, dtype=pl.Decimal(38, 10)),
        [0.1 + 0.2] * count,
        [b"\0\xff\\", b"", *[None] * (count - 2)],
        [NOON.replace(tzinfo=UTC)] * count,
        [date(1, 1, 1)] * count,
        [[True, None]] * count,
    ]
    site.deliver("2026-01-01.parquet", pl.DataFrame(dict(zip(NAMES, values, strict=True))))
    result = publishing(site, database).run()
    assert result.exit_code == 0, str(result.to_json())
    listed = ", ".join('"' + name.replace('"', '""') + '"' for name in NAMES)
    found = list(zip(*database.sql(f"SELECT {listed} FROM copy ORDER BY 1"), strict=True))
    assert (list(found[1]), list(found[4])) == (TEXTS, values[4])
    moment = NOON.replace(tzinfo=UTC) if database.vendor == "postgresql" else NOON
    expected = [WIDE, 0.1 + 0.2, moment, date(1, 1, 1), "[true,null]"]
    if database.vendor == "sqlite":
        expected = [one if isinstance(one, float) else str(one) for one in expected]
    assert [found[n][0] for n in (2, 3, 5, 6, 7)] == expected


def test_any_name_and_value_is_exact(site, database):
    check_exact_values(site, database)


def test_mysql_without_load_data(site, mariadb):
    mariadb.sql("SET GLOBAL local_infile = 0")
    try:
        check_exact_values(site, mariadb)
    finally:
        mariadb.sql("SET GLOBAL local_infile = 1")


def test_names_that_a_database_would_cut_or_refuse(site, database):
    long = "x" * 70
    site.deliver("2026-01-01.csv", f"{long}a,{long}b,xmin,😀\n1,2,3,4\n")
    publishing(site, database).run()
    site.deliver("2026-01-02.csv", f"{long}a,{long}b,xmin,😀\n5,6,7,8\n")
    site.run()
    assert sorted(row[:4] for row in database.sql("SELECT * FROM copy")) == [
        tuple("1234"),
        tuple("5678"),
    ]


def test_nan_is_kept_or_refused_but_never_null(site, database):
    site.deliver("2026-01-01.parquet", pl.DataFrame({"x": [float("nan")]}))
    publishing(site, database)
    if database.vendor == "mysql":
        assert "'x' has a NaN" in refusal(site.run())
    else:
        site.run()
        assert str(database.sql("SELECT x FROM copy")[0][0]).lower() == "nan"


def test_widened_and_rebuilt_columns(site, database):
    publishing(site, database)
    site.deliver(
        "2026-01-01.parquet",
        pl.DataFrame({"n": [1], "old": ["x"]}, {"n": pl.Int16, "old": pl.String}),
    )
    site.run()
    site.deliver("2026-01-02.parquet", pl.DataFrame({"n": [2**40], "old": ["y"]}))
    site.run()
    assert_equal(site, database, "n", "old")
    publishing(site, database, columns={"n": "string"}, drift="ignore").project.rebuild("t")
    assert sorted(row[:-3] for row in database.sql("SELECT * FROM copy")) == [("1",), (str(2**40),)]


def test_a_strangers_table_is_replaced_only_when_told(site, database):
    database.sql("CREATE TABLE copy (precious int)", "INSERT INTO copy VALUES (7)")
    site.deliver("2026-01-01.csv", "id\n1\n")
    assert re.search(r"did not make it.*overwrite: true", refusal(publishing(site, database).run()))
    assert database.sql("SELECT * FROM copy") == [(7,)]
    publishing(site, database, {"overwrite": True}).run()
    assert_equal(site, database, "id")

    database.sql("DROP TABLE copy", "CREATE TABLE copy (id text)", "INSERT INTO copy VALUES ('7')")
    assert "did not make it" in refusal(publishing(site, database).run())


def test_another_lake_may_not_take_the_table(site, sqlite):
    site.deliver("2026-01-01.csv", "id\n1\n")
    publishing(site, sqlite).run()
    assert "another lake" in refusal(publishing(site, sqlite, top={"lake": "other"}).run())


def test_it_heals_a_dropped_emptied_or_edited_table_and_a_new_lake(site, database):
    site.deliver("2026-01-01.csv", "id\n1\n2\n")
    publishing(site, database).run()
    for damage in ("DROP TABLE copy", "DELETE FROM copy"):
        database.sql(damage)
        site.run()
        assert_equal(site, database, "id")
    database.sql("DELETE FROM copy WHERE id = '1'")
    site.deliver("2026-01-02.csv", "id\n3\n")
    site.run()
    assert_equal(site, database, "id")
    shutil.rmtree(site.lake)
    site.deliver("2026-01-02.csv", "id\n4\n")
    site.run()
    assert_equal(site, database, "id")


def test_a_purge_reaches_the_published_table(site, sqlite):
    site.deliver("2026-01-01.csv", "id\n1\n")
    site.deliver("2026-01-02.csv", "id\n2\n")
    publishing(site, sqlite).run()
    site.project.purge("t", "2026-01-01.csv")
    assert sqlite.sql("SELECT id FROM copy") == [("2",)]


@pytest.mark.parametrize("first_load", [True, False])
def test_a_crash_shows_no_half_load_and_the_next_run_catches_up(
    site, database, monkeypatch, first_load
):
    publishing(site, database, mode="replace")
    if not first_load:
        site.deliver("2026-01-01.csv", "id\n1\n")
        site.run()
    site.deliver("2026-01-02.csv", "id\n2\n")
    mark = Warehouse.mark

    def die_before_the_last_marker(self, feed, marker):
        if marker.version is not None:
            raise SystemFault("the power failed")
        mark(self, feed, marker)

    with monkeypatch.context() as patch:
        patch.setattr(Warehouse, "mark", die_before_the_last_marker)
        assert site.run().exit_code == 4
    if not first_load:
        assert database.sql("SELECT id FROM copy") == [("1",)]
    site.run()
    assert database.sql("SELECT id FROM copy") == [("2",)]


def test_racing_runs_and_a_reader(site, database):
    rows = "id\n" + "".join(f"{n}\n" for n in range(2000))
    site.deliver("2026-01-01.csv", rows)
    publishing(site, database, {"deliveries_table": "files"}, mode="replace")
    counts, done = set(), threading.Event()

    def read():
        while not done.wait(0.02):
            counts.add(database.sql("SELECT count(*) FROM copy")[0][0])

    def deliver_and_run(day):
        site.deliver(f".{day}", rows).rename(site.folder / "inbox" / f"2026-01-0{day}.csv")
        run = site.cli("run")
        return run.stderr if run.returncode else None

    with ThreadPoolExecutor(3) as pool:
        assert [one.returncode for one in pool.map(site.cli, ["run"] * 2)] == [0, 0]
        reader = pool.submit(read)
        failures = list(pool.map(deliver_and_run, (2, 3)))
        done.set()
    reader.result()
    assert (failures, counts) == ([None, None], {2000})
    assert_equal(site, database, "id")
    assert database.sql("SELECT count(*) FROM files") == [(3,)]


def test_feeds_share_a_list_of_loaded_and_failed_files(site, database):
    def feed(name):
        target = {"database": database.url, "table": name, "deliveries_table": "files"}
        return {
            "source": f"inbox/{name}_{{date}}.csv",
            "publish": target,
            "columns": {"id": "integer"},
        }

    site.define({"feeds": {"a": feed("a"), "b": feed("b")}})
    site.deliver("a_2026-01-01.csv", "id\n1\n")
    site.deliver("b_2026-01-01.csv", "other\n1\n")
    assert site.run().exit_code == 1
    listed = "SELECT feed, name, status, layout, reasons FROM files ORDER BY 1, 3"
    good, bad = database.sql(listed)
    assert good == ("a", "a_2026-01-01.csv", "loaded", None, "[]")
    assert bad[2] == "quarantined" and json.loads(bad[4]) == site.deliveries("b")[0]["reasons"]
    site.deliver("b_2026-01-01.csv", "id\n2\n")
    site.run()
    assert [row[2] for row in database.sql(listed)] == ["loaded", "loaded", "superseded"]
    assert database.sql("SELECT id FROM b") == [(2,)]


def test_it_follows_a_lake_that_was_restored_from_a_backup(site, sqlite):
    publishing(site, sqlite, {"deliveries_table": "listed"}, mode="upsert", key=["id"])
    site.deliver("2026-01-01.csv", "id,v\n1,a\n2,a\n")
    site.run()
    shutil.copytree(site.lake, site.folder / "backup")
    bad = site.deliver("2026-01-02.csv", "id,v\n1,bad\n")
    site.run()
    bad.unlink()
    shutil.rmtree(site.lake)
    (site.folder / "backup").rename(site.lake)
    site.deliver("2026-01-03.csv", "id,v\n2,c\n")
    site.run()
    assert_equal(site, sqlite, "id", "v")
    assert sorted(sqlite.sql("SELECT name FROM listed")) == [
        ("2026-01-01.csv",),
        ("2026-01-03.csv",),
    ]


def test_a_name_like_a_pattern_is_a_name(site, database):
    publishing(site, database, columns={"^a$": "string", "^b$": "timestamp"})
    site.deliver("2026-01-01.csv", "^a$,^b$\nx,2026-01-01\n")
    assert site.run().exit_code == 0
    assert database.sql("SELECT * FROM copy")[0][0] == "x"


def test_a_text_column_that_becomes_nested_is_sent_again(site, sqlite):
    publishing(site, sqlite)
    for value in ("n/a", [1, 2]):
        site.deliver("2026-01-01.parquet", pl.DataFrame({"v": [value]}))
        assert site.run().exit_code == 0
    assert sqlite.sql("SELECT v FROM copy") == [("[1,2]",)]


def test_every_feed_refills_an_emptied_list(site, sqlite):
    feeds = {
        name: {
            "source": "inbox/*",
            "publish": {"database": sqlite.url, "table": name, "deliveries_table": "files"},
        }
        for name in "ab"
    }
    site.define({"feeds": feeds}).deliver("a.csv", "n\n1\n")
    site.run()
    sqlite.sql("DELETE FROM files")
    site.run()
    assert sqlite.sql("SELECT feed FROM files ORDER BY 1") == [("a",), ("b",)]


def test_a_failure_after_a_new_column_costs_no_index(site, mariadb):
    publishing(site, mariadb).deliver("2026-01-01.parquet", pl.DataFrame({"id": [1]}))
    site.run()
    mariadb.sql("CREATE INDEX mine ON copy (id)")
    for value, code in ((float("nan"), 2), (1.5, 0)):
        site.deliver("2026-01-02.parquet", pl.DataFrame({"id": [2], "v": [value]}))
        assert site.run().exit_code == code
    assert_equal(site, mariadb, "id", "v")
    assert mariadb.sql("SHOW INDEX FROM copy WHERE Key_name = 'mine'")


def test_a_new_column_that_sqlite_takes_only_in_a_new_table(site, sqlite):
    publishing(site, sqlite)
    for number, content in enumerate(["id\n1\n", "id,OID\n2,x\n"], 1):
        site.deliver(f"2026-01-0{number}.csv", content)
        assert site.run().exit_code == 0
    assert_equal(site, sqlite, "id", "OID")


def test_a_bare_name_keeps_its_marker_on_a_longer_search_path(site, postgres):
    site.deliver("2026-01-01.csv", "id\n1\n")
    publishing(site, postgres).run()
    name = postgres.url.rpartition("/")[2]
    postgres.sql(
        "CREATE SCHEMA first",
        "CREATE TABLE first._forebay_published (LIKE public._forebay_published)",
        f"ALTER DATABASE {name} SET search_path = first, public",
    )
    site.deliver("2026-01-02.csv", "id\n2\n")
    assert site.run().exit_code == 0
    assert postgres.sql("SELECT id FROM public.copy ORDER BY 1") == [("1",), ("2",)]


def test_a_database_that_replicates_all_tables(site, postgres):
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    publishing(site, postgres, mode="replace")
    for number in (1, 2):
        site.deliver(f"2026-01-0{number}.csv", f"id\n{number}\n")
        assert site.run().exit_code == 0
    assert_equal(site, postgres, "id")
