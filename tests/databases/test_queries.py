"""Values are bound, sources are never changed, and failures say what is wrong."""

import socket
import threading
import time
from ctypes.util import find_library
from datetime import date

import polars as pl
import pytest
from database_services import PASSWORD, refusal
from services import missing

from forebay.definition.database import DatabaseSource
from forebay.errors import SystemFault, UsageError
from forebay.sources.databases.querying import extract_to_parquet
from forebay.sources.databases.statements import value_names
from forebay.sources.queries import query_rows


@pytest.fixture(params=["small", "extract"])
def ask(request, tmp_path):
    def rows(url, sql, **values):
        if request.param == "small":
            return [tuple(row.values()) for row in query_rows(url, sql, values, tmp_path)]
        target = tmp_path / "extract.parquet"
        extract_to_parquet(DatabaseSource(database=url, query=sql), values, tmp_path, target)
        return pl.read_parquet(target).rows()

    return rows


def test_values_are_bound_and_other_colons_are_left_alone(database, ask):
    database.sql(
        "CREATE TABLE t (id int, day date, who varchar(40))",
        "INSERT INTO t VALUES (1, '2024-01-02', 'O''Neil 5%'), (2, '2024-01-03', 'x')",
    )
    sql = """SELECT id, '12:30 :date 5%' AS ":who" -- it's :gone
        FROM t /* :gone */ WHERE day = :date AND who = :who AND id <= :most; -- done"""
    values = {"date": date(2024, 1, 2), "who": "O'Neil 5%", "most": "10"}
    assert ask(database.url, sql, **values) == [(1, "12:30 :date 5%")]
    assert ask(database.url, sql, **values | {"who": "\\' OR 1=1 -- "}) == []


def test_postgres_casts_and_date_arithmetic(postgres, ask):
    sql = "SELECT (:date - 1)::text AS a, :n::int + 1 AS b, $x$:no$x$ AS c, :word AS d"
    rows = ask(postgres.url, sql, date=date(2024, 3, 1), n="4", word="")
    assert rows == [("2024-02-29", 5, ":no", "")]


@pytest.mark.parametrize(
    ("vendor", "sql"),
    [
        ("postgresql", r"E'\' :a' /* /* :b */ :c */ x[1:n] $$:d$$ a::b '\' :yes"),
        ("mysql", "'\\' :a' `:b` # :c\n @x:=1 5--:yes"),
        ("sqlite", "[:a] `:b` /* /* */ :yes"),
        ("oracle", "q'[it's :a]' q'!:b'!' :yes"),
        ("mssql", "[a]]:b] geography::Point /* /* */ :c */ :yes"),
    ],
)
def test_each_vendors_literals_hide_their_colons(vendor, sql):
    assert value_names(sql, vendor) == ["yes"]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t",
        "DELETE FROM t RETURNING id",
        "DROP TABLE t",
        "SELECT 1; COMMIT; DELETE FROM t; COMMIT",
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone",
    ],
)
def test_a_query_cannot_change_the_source(database, ask, sql):
    database.sql("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
    with pytest.raises(UsageError):
        ask(database.url, sql)
    assert database.sql("SELECT id FROM t") == [(1,)]


def test_a_missing_sqlite_file_is_not_created(ask, tmp_path):
    with pytest.raises(UsageError, match="no SQLite file"):
        ask("sqlite:///typo.db", "SELECT 1")
    assert not (tmp_path / "typo.db").exists()


def test_a_wrong_query_names_its_fault(database, ask):
    database.sql("CREATE TABLE t (id int)")
    with pytest.raises(UsageError, match="nowhere"):
        ask(database.url, "SELECT * FROM nowhere")
    with pytest.raises(UsageError, match=r":region.*params"):
        ask(database.url, "SELECT * FROM t WHERE id = :region")
    with pytest.raises(UsageError, match="2 columns named 'id'"):
        ask(database.url, "SELECT a.id, b.id FROM t a, t b")


def test_an_error_in_a_late_row_is_the_querys_fault(postgres, ask):
    with pytest.raises(UsageError, match="division by zero"):
        ask(postgres.url, "SELECT 1 / (5000 - n) AS x FROM generate_series(1, 5000) n")


@pytest.mark.parametrize("fixture", ["postgres", "mariadb"])
def test_a_wrong_password_or_database_is_the_users_to_fix(request, ask, fixture):
    url = request.getfixturevalue(fixture).url
    for wrong in (url.replace(PASSWORD, "wr0ng%40guess"), f"{url}_gone"):
        with pytest.raises(UsageError, match="refused") as caught:
            ask(wrong, "SELECT 1")
        assert "wr0ng" not in str(caught.value) and PASSWORD not in str(caught.value)


@pytest.mark.parametrize("vendor", ["postgresql", "mariadb", "oracle", "mssql"])
def test_a_server_that_is_down_is_a_system_fault(tmp_path, monkeypatch, vendor):
    if vendor == "mssql":
        if not find_library("ltdl"):
            missing("libltdl, which the SQL Server driver loads,")
        # This driver tries again until its time is up.
        monkeypatch.setattr("forebay.sources.databases.mssql.session.CONNECT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"{vendor}://loader:{PASSWORD}@127.0.0.1:{unused.getsockname()[1]}/d"
        with pytest.raises(SystemFault, match=r"127\.0\.0\.1") as caught:
            query_rows(url, "SELECT 1", {}, tmp_path)
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    "password", ["to/p@s:ecret", "p@127.0.0.1:1/secret", "p@127.0.0.1:1?secret"]
)
def test_an_unreadable_url_is_not_repeated(tmp_path, password):
    with pytest.raises(UsageError, match="percent-encode") as caught:
        query_rows(f"postgresql://me:{password}@127.0.0.1/d", "SELECT 1", {}, tmp_path)
    assert "ecret" not in str(caught.value)


@pytest.mark.parametrize(
    ("fixture", "slow", "sleeper", "kill"),
    [
        (
            "postgres",
            "SELECT n, pg_sleep((n / 50000) * 20)::text AS s FROM generate_series(1, 50000) n",
            "SELECT pid FROM pg_stat_activity"
            " WHERE wait_event = 'PgSleep' AND datname = current_database()",
            "SELECT pg_terminate_backend({})",
        ),
        (
            "mariadb",
            "SELECT seq, sleep((seq = 50000) * 20) AS s FROM seq_1_to_50000",
            "SELECT id FROM information_schema.processlist"
            " WHERE state = 'User sleep' AND db = database()",
            "KILL {}",
        ),
    ],
)
def test_a_connection_that_dies_mid_transfer_is_a_system_fault(
    request, ask, fixture, slow, sleeper, kill
):
    database = request.getfixturevalue(fixture)

    def cut():
        for _ in range(200):
            if found := database.sql(sleeper):
                database.sql(kill.format(found[0][0]))
                return
            time.sleep(0.05)

    cutter = threading.Thread(target=cut)
    cutter.start()
    with pytest.raises(SystemFault, match="run again"):
        ask(database.url, slow)
    cutter.join()


def test_a_result_that_the_server_cuts_short_is_refused(site, mariadb):
    steps = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 5000)"
    source = {"database": mariadb.url, "query": f"{steps} SELECT n FROM s"}
    message = refusal(site.define(source=source).run())
    assert "only part of the result" in message
    site.define(source=source | {"database": mariadb.url + message.rpartition(" ")[2]}).run()
    assert len(site.table()) == 5000


@pytest.mark.parametrize("option", ["sslmode=require", "connect_timeout=x", "ssl_ca=none.pem"])
def test_a_wrong_option_in_a_mysql_url_is_named(tmp_path, mariadb, option):
    with pytest.raises(UsageError, match=option.partition("=")[0]):
        query_rows(f"{mariadb.url}?{option}", "SELECT 1", {}, tmp_path)
