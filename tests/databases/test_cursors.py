"""A cursor takes every row once."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from database_services import refusal

from forebay.errors import UsageError
from forebay.sources.databases.sqlite import session as sqlite_session


def follow(site, database, **feed):
    return site.define(source={"database": database.url, "table": "t", "cursor": "at"}, **feed)


def test_no_row_is_lost_or_doubled_at_equal_and_null_values(site, database):
    database.sql("CREATE TABLE t (at int, word varchar(9))")
    follow(site, database)
    chance, clock, written = random.Random(7), 0, []
    for _ in range(8):
        for _ in range(chance.randrange(4)):
            clock += chance.random() < 0.3
            row = (None if chance.random() < 0.2 else clock, chance.choice("ab"))
            database.sql(
                f"INSERT INTO t VALUES ({'NULL' if row[0] is None else clock}, '{row[1]}')"
            )
            written.append(row)
        assert site.run().exit_code == 0
    assert sorted(site.rows("at", "word"), key=str) == sorted(written, key=str)
    count = len(site.deliveries())
    site.run()
    assert len(site.deliveries()) == count


@pytest.mark.parametrize(
    ("fixture", "kind", "first", "later"),
    [
        ("postgres", "numeric", ["9", "10"], ["10", "11"]),
        ("postgres", "timestamptz", ["'2026-01-01 10:00:00.5Z'"], ["'2026-01-01 10:00:00.5Z'"]),
        ("postgres", "date", ["'2026-01-01'", "'infinity'"], ["'2026-01-02'"]),
        ("mariadb", "timestamp(6)", ["'2026-01-01 10:00:00.5'"], ["'2026-01-01 10:00:00.5'"]),
        ("mariadb", "varchar(5)", ["'a'", "'B'"], ["'b'", "'c'"]),
        ("sqlite", "datetime", ["'2026-01-01T10:00:00'"], ["'2026-01-01T10:00:00'"]),
        ("sqlite", "integer", ["9", "10", "'n/a'"], ["10", "11"]),
    ],
)
def test_the_database_orders_the_cursor(request, site, fixture, kind, first, later):
    database = request.getfixturevalue(fixture)
    database.sql(f"CREATE TABLE t (id int, at {kind})")
    follow(site, database)
    rows = iter(range(99))
    for values in (first, later, []):
        for value in values:
            database.sql(f"INSERT INTO t VALUES ({next(rows)}, {value})")
        site.run()
    assert site.rows("id") == [(n,) for n in range(len(first) + len(later))]


def test_the_same_row_again_and_again(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int)")
    follow(site, sqlite)
    for _ in range(3):
        sqlite.sql("INSERT INTO t VALUES (1)")
        site.run()
    assert site.rows("at") == [(1,)] * 3


def test_a_key_that_changes_back_at_one_value(site, sqlite):
    sqlite.sql(
        "CREATE TABLE t (id int, state text, at int)",
        "INSERT INTO t VALUES (1, '', 5), (2, 'x', 5)",
    )
    follow(site, sqlite, mode="upsert", key=["id"])
    for state in "abba":
        sqlite.sql(f"UPDATE t SET state = '{state}' WHERE id = 1")
        site.run()
        assert site.rows("id", "state") == [(1, state), (2, "x")]
    assert [one["rows_read"] for one in site.deliveries()] == [2, 1, 1]


def test_a_new_column_does_not_bring_old_rows_again(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int)", "INSERT INTO t VALUES (1), (NULL)")
    follow(site, sqlite).run()
    sqlite.sql("ALTER TABLE t ADD word text DEFAULT 'x'", "INSERT INTO t VALUES (2, 'y')")
    site.run()
    site.run()
    assert site.rows("at", "word") == [(None, None), (1, None), (2, "y")]


def test_a_quarantined_extract_is_taken_again_once_mended(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int, n int)", "INSERT INTO t VALUES (1, 1)")
    follow(site, sqlite, columns={"at": "integer", "n": {"type": "integer", "min": 0}}).run()
    sqlite.sql("INSERT INTO t VALUES (2, -1), (3, 3)")
    assert [site.run().exit_code for _ in range(2)] == [1, 1]
    sqlite.sql("UPDATE t SET n = 2 WHERE at = 2")
    assert site.run().exit_code == 0
    assert site.rows("n") == [(1,), (2,), (3,)]
    assert [status for _, status in site.statuses()] == ["loaded", "superseded", "loaded"]


def test_a_looser_limit_loads_a_quarantined_extracts_rows_once(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int)", "INSERT INTO t VALUES (-1), (1)")
    assert follow(site, sqlite, columns={"at": {"type": "integer", "min": 0}}).run().exit_code == 1
    sqlite.sql("INSERT INTO t VALUES (2)")
    follow(site, sqlite, columns={"at": "integer"}).run()
    site.run()
    assert site.rows("at") == [(-1,), (1,), (2,)]


def test_refresh_finds_rows_behind_the_cursor_and_retracted_ones(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int)", "INSERT INTO t VALUES (5)")
    follow(site, sqlite).run()
    sqlite.sql("INSERT INTO t VALUES (1), (6)")
    site.run()
    site.project.retract("t", site.deliveries()[-1]["id"])
    sqlite.sql("INSERT INTO t VALUES (7)")
    site.run()
    assert site.rows("at") == [(5,), (7,)]
    site.run(refresh=True)
    site.run()
    assert site.rows("at") == [(1,), (5,), (6,), (7,)]


def test_a_purged_extract_does_not_come_back(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int)", "INSERT INTO t VALUES (1)")
    follow(site, sqlite).run()
    sqlite.sql("INSERT INTO t VALUES (2)")
    site.run()
    site.project.purge("t", site.deliveries()[-1]["id"])
    site.run()
    assert site.rows("at") == [(1,)]
    sqlite.sql("DELETE FROM t WHERE at = 2", "INSERT INTO t VALUES (3)")
    site.run()
    assert site.rows("at") == [(1,), (3,)]


def test_racing_runs_take_each_row_once(site, postgres):
    postgres.sql("CREATE TABLE t (at serial)")
    follow(site, postgres)

    def write_and_run(_):
        postgres.sql("INSERT INTO t DEFAULT VALUES")
        return site.cli("run").returncode

    with ThreadPoolExecutor(3) as runs:
        assert set(runs.map(write_and_run, range(6))) == {0}
    site.run(refresh=True)
    assert site.rows("at") == [(n,) for n in range(1, 7)]


def test_a_cursor_that_would_delete_rows_or_names_no_column_is_refused(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int)")
    with pytest.raises(UsageError, match="cursor"):
        follow(site, sqlite, mode="history", key=["id"]).run()
    assert "cursor 'at' is not a column" in refusal(follow(site, sqlite).run())


def test_refreshing_a_date_corrects_that_dates_extract(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int, v text, at int)", "INSERT INTO t VALUES (1, 'a', 1)")
    follow(site, sqlite, mode="history", snapshot="changes", key=["id"]).run(date="2026-01-01")
    sqlite.sql("INSERT INTO t VALUES (2, 'wrong', 2)")
    site.run(date="2026-01-02")
    site.run(date="2026-01-02", refresh=True)
    assert len(site.deliveries()) == 2
    sqlite.sql("UPDATE t SET v = 'right' WHERE id = 2")
    site.run(date="2026-01-02")
    assert site.rows("id", "v") == [(1, "a"), (2, "wrong")]
    site.run(date="2026-01-02", refresh=True)
    site.run(date="2026-01-03")
    assert site.rows("id", "v") == [(1, "a"), (2, "right")]
    assert [status for _, status in site.statuses()] == ["loaded", "superseded", "loaded"]


def test_a_cursor_and_a_date_are_refused_together(site, sqlite):
    site.define(source={"database": sqlite.url, "query": "SELECT :date AS at", "cursor": "at"})
    assert "cursor and :date" in refusal(site.run())


def test_times_with_a_space_and_with_a_t_are_one_order(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int, at datetime)")
    follow(site, sqlite)
    for key, time in enumerate(["T08:00:00", "T09:00:00", " 10:00:00", "T11:00:00", " 11:00:00"]):
        sqlite.sql(f"INSERT INTO t VALUES ({key}, '2026-01-01{time}')")
        site.run()
    assert site.rows("id") == [(key,) for key in range(5)]


def test_refresh_sees_changes_in_widened_and_new_columns(site, postgres):
    postgres.sql(
        "CREATE TABLE t (id int, at int, v numeric(9,2))", "INSERT INTO t VALUES (1, 1, 10)"
    )
    follow(site, postgres, mode="upsert", key=["id"]).run()
    postgres.sql("ALTER TABLE t ALTER v TYPE numeric(12,2)", "UPDATE t SET v = 77")
    site.run(refresh=True)
    assert site.rows("v") == [(77,)]
    postgres.sql("ALTER TABLE t ADD note text DEFAULT 'filled'")
    site.run(refresh=True)
    assert site.rows("note") == [("filled",)]


def test_todays_rows_are_not_filed_behind_a_later_date(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int, at int)", "INSERT INTO t VALUES (1, 1)")
    follow(site, sqlite, mode="upsert", key=["id"]).run(date="2999-01-01")
    result = site.run()
    assert result.exit_code == 2
    assert "2999-01-01 is already loaded" in result.feeds[0].error


@pytest.mark.parametrize(
    ("fixture", "kind", "change"),
    [
        (
            "postgres",
            "timestamp",
            "ALTER TABLE t ALTER at TYPE timestamptz USING at AT TIME ZONE 'UTC'",
        ),
        ("postgres", "timestamp", "INSERT INTO t VALUES ('infinity', 'egg')"),
        ("mariadb", "datetime", "SET time_zone = '+00:00'; ALTER TABLE t MODIFY at timestamp NULL"),
    ],
)
def test_a_cursor_that_changes_type_loses_no_row(site, request, fixture, kind, change):
    database = request.getfixturevalue(fixture)
    database.sql(
        f"CREATE TABLE t (at {kind}, word varchar(9))",
        "INSERT INTO t VALUES ('2024-01-01', 'tea'), ('2024-01-02', 'jam')",
    )
    columns = {"at": "timestamp", "word": "string"}
    follow(site, database, columns=columns, format={"null_values": ["infinity"]}).run()
    database.sql(*change.split("; "), "INSERT INTO t VALUES ('2024-01-03', 'tea')")
    assert site.run().exit_code == site.run().exit_code == 0
    assert site.rows("word") == sorted(database.sql("SELECT word FROM t"))


def test_a_float_cursor_keeps_all_its_digits(site, mariadb):
    mariadb.sql("CREATE TABLE t (at float)")
    for value in (1234567, 1234568):
        mariadb.sql(f"INSERT INTO t VALUES ({value})")
        follow(site, mariadb).run()
    assert site.rows("at") == [(1234567,), (1234568,)]


def test_a_date_is_no_text_to_mariadb(site, mariadb):
    mariadb.sql("CREATE TABLE t (day int)", "INSERT INTO t VALUES (20240305), (2024)")
    site.define(source={"database": mariadb.url, "query": "SELECT * FROM t WHERE day = :date"})
    site.run(date="2024-03-05")
    assert site.rows("day") == [(20240305,)]


def test_columns_that_change_letter_case_bring_no_row_again_and_lose_none(site, sqlite):
    sqlite.sql("CREATE TABLE t (at int, word text)", "INSERT INTO t VALUES (1, 'a'), (2, 'z')")
    follow(site, sqlite).run()
    for number, (old, new) in enumerate([("word", "Word"), ("at", "AT")]):
        sqlite.sql(f"ALTER TABLE t RENAME {old} TO {new}", f"INSERT INTO t VALUES (2, '{number}')")
        assert site.run().exit_code == site.run(refresh=True).exit_code == 0
    assert site.rows("word") == [("0",), ("1",), ("a",), ("z",)]


@pytest.mark.parametrize(
    "times",
    [
        ["T02:50:00Z", "T02:50:00.250Z", "T02:51:00Z"],
        ["T00:00:00+02:00", "T02:50:00+02:00", "T02:10:00+01:00", "T09:00:00+01:00"],
        [" 08:00:00", " 09:00:00", " 09:30:00", " 10:00:00-05:00", " 11:30:00-0500"],
    ],
)
def test_sqlite_times_that_are_later_but_not_as_text(site, sqlite, times):
    sqlite.sql("CREATE TABLE t (id int, at datetime)")
    follow(site, sqlite, columns={"id": "integer", "at": "timestamp"})
    for number, time in enumerate(times):
        sqlite.sql(f"INSERT INTO t VALUES ({number}, '2026-10-25{time}')")
        assert site.run().exit_code == site.run().exit_code == 0
    assert site.rows("id") == [(number,) for number in range(len(times))]


def test_a_lake_whose_runs_never_looked_back_doubles_no_row(site, sqlite, monkeypatch):
    sqlite.sql("CREATE TABLE t (id int, at datetime)")
    follow(site, sqlite)
    with monkeypatch.context() as earlier:
        earlier.delattr(sqlite_session.VendorSession, "look_back")
        for number in range(4):
            sqlite.sql(f"INSERT INTO t VALUES ({number}, '2026-10-25 02:1{number}+02:00')")
            site.run()
    sqlite.sql("INSERT INTO t VALUES (4, '2026-10-25 02:05+01:00')")
    assert site.run().exit_code == site.run().exit_code == 0
    assert site.rows("id") == [(number,) for number in range(5)]


@pytest.mark.parametrize("feed", [{}, {"columns": {"at": "integer", "v": None}}])
def test_a_column_with_no_type_that_fills_later(site, sqlite, feed):
    sqlite.sql("CREATE TABLE t (at int, v)", "INSERT INTO t VALUES (1, NULL)")
    follow(site, sqlite, **feed).run()
    sqlite.sql("DELETE FROM t", "INSERT INTO t VALUES (1, 1.5), (1, NULL)")
    site.run()
    sqlite.sql("DELETE FROM t", "INSERT INTO t VALUES (2, 6)")
    assert site.run().exit_code == 0
    assert site.rows("v") == [(None,), (1.5,), (6.0,)]


def add_rows(database, *rows):
    database.sql(*(f"INSERT INTO t VALUES ({number}, '{at}')" for number, at in rows))


@pytest.mark.parametrize("feed", [{}, {"mode": "upsert", "key": ["id"]}])
def test_a_cursor_that_gains_a_zone_loses_no_row(site, postgres, feed):
    postgres.sql("CREATE TABLE t (id int, at timestamp)")
    add_rows(postgres, (0, "2026-01-01 09:00"), (1, "2026-01-01 10:00"))
    follow(site, postgres, format={"timezone": "Asia/Tokyo"}, **feed).run()
    postgres.sql("ALTER TABLE t ALTER at TYPE timestamptz USING at AT TIME ZONE 'Asia/Tokyo'")
    for number in (2, 3):
        add_rows(postgres, (number, f"2026-01-01 1{number}:00+09"))
        assert site.run().exit_code == 0
    assert site.rows("id") == [(0,), (1,), (2,), (3,)]


def test_a_cursor_that_gains_an_unknown_zone_doubles_no_row(site, postgres):
    postgres.sql("CREATE TABLE t (id int, at timestamp)")
    add_rows(postgres, (1, "2026-01-01 10:00"))
    follow(site, postgres).run()
    postgres.sql("ALTER TABLE t ALTER at TYPE timestamptz USING at AT TIME ZONE 'Asia/Tokyo'")
    assert "format.timezone" in refusal(site.run())
    assert site.rows("id") == [(1,)]


@pytest.mark.parametrize("other", [{"table": "main.t"}, {"query": "SELECT * FROM t"}])
def test_a_source_under_another_name_adds_no_row_twice(site, sqlite, other):
    sqlite.sql("CREATE TABLE t (id int, at int)")
    usual = {"database": sqlite.url, "cursor": "at"}
    for number, source in enumerate([{"table": "T"}, other, other, {"table": "T"}]):
        add_rows(sqlite, (number, number // 2))
        assert site.define(source=usual | source).run().exit_code == 0
    site.run(refresh=True)
    assert site.rows("id") == [(0,), (1,), (2,), (3,)]


def test_sqlite_times_with_offsets_go_by_their_instants(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int, at text)")
    add_rows(sqlite, (1, "2026-01-01T14:00:00+01:00"), (2, "2026-01-01T15:00:00+01:00"))
    follow(site, sqlite).run()
    sqlite.sql("UPDATE t SET id = -1 WHERE id = 1")
    for number in (3, 4):
        add_rows(sqlite, (number, f"2026-01-01T10:0{number}:00-05:00"))
        site.run()
    assert site.rows("id") == [(1,), (2,), (3,), (4,)]


def test_a_uuid_can_be_the_cursor(site, postgres):
    postgres.sql("CREATE TABLE t (id int, at uuid)")
    for number in (1, 2):
        add_rows(postgres, (number, f"{number:032}"))
        assert follow(site, postgres).run().exit_code == 0
    assert site.rows("id") == [(1,), (2,)]


def test_a_late_time_that_is_greater_as_text_does_not_turn_the_cursor_back(site, sqlite):
    sqlite.sql("CREATE TABLE t (id int, at text)")
    times = ["13:00+00:00", "14:00+00:00", "15:00+00:00", "16:00+09:00", "15:30+00:00"]
    for number, time in enumerate(times):
        add_rows(sqlite, (number, f"2026-01-01 {time}"))
        follow(site, sqlite).run()
    assert site.rows("id") == [(number,) for number in range(5)]


def test_another_table_with_other_columns_is_not_taken_for_the_old_one(site, sqlite):
    for table, column in (("a", "x"), ("b", "y")):
        sqlite.sql(f"CREATE TABLE {table} AS SELECT 1 AS at, 'v' AS {column}")
        source = {"database": sqlite.url, "table": table, "cursor": "at"}
        site.define(source=source, drift="ignore", columns={"at": "integer"}).run()
    assert site.rows("at") == [(1,), (1,)]


def test_but_one_whose_columns_go_by_their_aliases_is(site, sqlite):
    sqlite.sql("CREATE TABLE t AS SELECT 1 AS at, 'v' AS x")
    for read in ({"table": "T"}, {"query": "SELECT at, x AS y FROM main.t"}):
        source = {"database": sqlite.url, "cursor": "at", **read}
        columns = {"at": "integer", "x": {"aliases": ["y"]}}
        assert site.define(source=source, columns=columns).run().exit_code == 0
    assert site.rows("at") == [(1,)]
