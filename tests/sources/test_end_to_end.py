"""Whole projects on real servers, through the `forebay` command."""

import json
import os
import shutil
from decimal import Decimal

import pytest
from database_services import PASSWORD
from services import Relay, everything_in
from support import read_delta


def command(site, *words, code=0, env=None, secrets=(PASSWORD,)):
    """The command's JSON. Its exit code is checked, and so is that it shows no secret."""
    done = site.cli(*words, "--json", env=os.environ | (env or {}))
    assert done.returncode == code, done.stdout + done.stderr
    assert not [secret for secret in secrets if secret in done.stdout + done.stderr]
    return json.loads(done.stdout)


def errors(result):
    return {feed["feed"]: feed.get("error") for feed in result["feeds"]}


def test_sftp_to_an_azure_lake_to_history_to_postgres(site, sftp, azurite, postgres, tmp_path):
    (tmp_path / ".ssh").mkdir()
    shutil.copy(sftp.known_hosts, tmp_path / ".ssh/known_hosts")
    shutil.copy(sftp.private_key, tmp_path / ".ssh/id_ed25519")
    env = {**azurite.env, "HOME": str(tmp_path), "WAREHOUSE": postgres.url}
    quietly = {"env": env, "secrets": (PASSWORD, azurite.secret)}
    inbox, container = sftp.url(site.folder / "inbox"), azurite.bucket().removeprefix("az://")
    site.define(
        {"lake": f"abfss://{container}@first.dfs.core.windows.net/lake"},
        source=inbox + "/c_{date}.csv",
        columns={"id": "integer", "balance": "decimal(18,2)"},
        mode="history",
        key=["id"],
        publish={"database": "${env:WAREHOUSE}", "table": "customers"},
    )
    days = {"01": "1,1.00\n2,2.00\n3,3.00", "03": "1,1.50\n2,2.00\n4,4.00", "02": "1,1.25\n2,2.00"}
    for day, rows in days.items():
        site.deliver(f"c_2026-01-{day}.csv", f"id,balance\n{rows}\n")
        command(site, "run", "--verify", **quietly)
    assert postgres.sql("select balance, _is_current from customers where id = 1 order by 1") == [
        (Decimal("1.00"), False),
        (Decimal("1.25"), False),
        (Decimal("1.50"), True),
    ]
    current = "select id, balance from customers where _is_current"
    target = [postgres, "--target-query", current, "--key", "id"]
    assert command(site, "compare", f"{inbox}/c_2026-01-03.csv", *target, **quietly)["equal"] == 3
    stale = command(site, "compare", f"{inbox}/c_2026-01-01.csv", *target, code=1, **quietly)
    assert (stale["changed"], stale["only_in_source"], stale["only_in_target"]) == (1, 1, 1)


def test_s3_files_in_two_layouts_to_a_staging_table_and_an_error_list(site, minio, postgres):
    url = minio.bucket()
    minio.put(f"{url}/old.prd", "A1|5\nA2|6\n")
    minio.put(f"{url}/new.prd", "north|7|B1\n")
    minio.put(f"{url}/odd.prd", "a|b|c|d\n")
    site.define(
        source=f"{url}/*.prd",
        format={"separator": "|", "header": False},
        columns={"sku": "string", "units": "integer", "site": "string"},
        layouts=[
            {"name": "old", "when": {"column_count": 2}, "map": {"sku": 1, "units": 2}},
            {"name": "new", "when": {"column_count": 3}, "map": {"sku": 3, "units": 2, "site": 1}},
        ],
        publish={"database": postgres.url, "table": "staging", "deliveries_table": "files"},
    )
    command(site, "run", code=1, env=minio.env)
    rows = "select sku, units, site from staging order by 1"
    files = "select name, layout, status, reasons <> '[]' from files order by name, arrived"
    assert postgres.sql(rows) == [("A1", 5, None), ("A2", 6, None), ("B1", 7, "north")]
    assert postgres.sql(files) == [
        ("new.prd", "new", "loaded", False),
        ("odd.prd", None, "quarantined", True),
        ("old.prd", "old", "loaded", False),
    ]
    minio.put(f"{url}/odd.prd", "C1|8\n")
    command(site, "run", env=minio.env)
    assert postgres.sql(rows)[-1] == ("C1", 8, None)
    assert [row[2] for row in postgres.sql(files)] == ["loaded", "superseded", "loaded", "loaded"]


def test_a_whole_schema_from_init_to_compare(site, postgres):
    postgres.sql(
        "CREATE SCHEMA shop",
        'CREATE TABLE shop."Order Lines" (o int, l int, price numeric, PRIMARY KEY (o, l))',
        'INSERT INTO shop."Order Lines" VALUES (1, 1, 1.50), (1, 2, 2)',
        "CREATE TABLE shop.notes AS SELECT 'a' AS note",
    )
    env, lines = {"FOREBAY_PASSWORD": PASSWORD}, "shop.Order Lines"
    assert command(site, "inspect", postgres, "--table", lines)["columnCount"] == 3
    command(site, "init", postgres, "--table", "shop.*")
    command(site, "run", "--date", "2026-01-01", env=env)
    postgres.sql('UPDATE shop."Order Lines" SET price = 3 WHERE l = 2')
    compare = ["compare", lines, postgres, "--target-table", lines, "--key", "o,l"]
    assert command(site, *compare, code=1, env=env)["changed"] == 1
    command(site, "run", "--date", "2026-01-02", env=env)
    assert command(site, *compare, env=env)["equal"] == 2
    assert site.rows("price", "_is_current", feed=lines) == [
        ("1.50", True),
        ("2", False),
        ("3", True),
    ]
    assert site.rows("note", feed="shop.notes") == [("a",)]
    assert PASSWORD not in everything_in(site.folder)


def test_a_control_tables_failing_feeds_stop_no_other(site, postgres, minio):
    postgres.sql(
        "CREATE TABLE good AS SELECT 1 AS id",
        "CREATE TABLE control (name text, source jsonb, wait jsonb, env text)",
    )
    wrong = postgres.url.replace(PASSWORD, "wr0ng-guess")
    sources = {
        "good": {"database": "${env:URL}", "table": "good"},
        "locked_out": {"database": wrong, "table": "good"},
        "no_bucket": "s3://not-there/*.csv",
        "late": "inbox/*.csv",
    }
    for name, source in sources.items():
        wait = """'{"timeout": "0s"}'""" if name == "late" else "NULL"
        postgres.sql(f"INSERT INTO control VALUES ('{name}', '{json.dumps(source)}', {wait}, 'p')")
    query = "SELECT name, source, wait FROM control WHERE env = :env"
    top = {"feeds": {}, "params": {"env": "none"}, "on_failure": {"command": "tee told.json"}}
    site.define(top | {"feeds_from": {"database": "${env:URL}", "query": query}})
    secrets = (PASSWORD, "wr0ng-guess", minio.secret)
    words, env = ["run", "--jobs", 3, "--param", "env=p"], {"URL": postgres.url, **minio.env}
    result = command(site, *words, code=3, env=env, secrets=secrets)
    found = errors(result)
    assert found["good"] is None and site.rows("id", feed="good") == [(1,)]
    assert "password authentication failed" in found["locked_out"]
    assert "no such bucket" in found["no_bucket"] and "timed out" in found["late"]
    assert json.loads((site.folder / "told.json").read_text()) == result
    assert not [secret for secret in secrets if secret in everything_in(site.folder)]


@pytest.mark.parametrize("fixture", ["postgres", "mariadb"])
def test_a_database_that_dies_mid_extract_loses_nothing(site, request, fixture):
    database, port = map(request.getfixturevalue, (fixture, f"{fixture}_server"))
    numbers = "generate_series(1, 50000) seq" if fixture == "postgres" else "seq_1_to_50000"
    database.sql(f"CREATE TABLE n AS SELECT seq AS id, md5(concat(seq)) AS v FROM {numbers}")
    with Relay(port.port) as relay:
        url = database.url.replace(f":{port.port}/", f":{relay.port}/")
        site.define(source={"database": url, "table": "n"})
        relay.budget, relay.recovers = 1_000_000, True
        assert "run again" in errors(command(site, "run", code=4))["t"]
        assert site.statuses() == []
        command(site, "run")
    assert site.table()["id"].n_unique() == site.table().height == 50_000


def test_a_warehouse_that_is_down_is_caught_up_with(site, postgres, postgres_server):
    with Relay(postgres_server.port) as relay:
        url = postgres.url.replace(f":{postgres_server.port}/", f":{relay.port}/")
        site.define(source="inbox/{date}.csv", publish={"database": url, "table": "copy"})
        site.deliver("2026-01-01.csv", "n\n1\n")
        relay.budget = 0
        (feed,) = command(site, "run", code=4)["feeds"]
        assert [one["status"] for one in feed["deliveries"]] == ["loaded"]
        assert "run again" in feed["error"]
        relay.budget = float("inf")
        command(site, "run")
    assert postgres.sql("SELECT n FROM copy") == [("1",)]


def test_a_lake_that_dies_mid_run_loses_nothing(site, minio):
    lake = minio.bucket()
    site.define({"lake": lake}, source="inbox/{date}.csv")
    for day in "123":
        site.deliver(f"2026-01-0{day}.csv", f"n\n{day}\n")
    with Relay(minio.port) as relay:
        env = minio.env | {"AWS_ENDPOINT": f"http://127.0.0.1:{relay.port}"}
        relay.budget = 4000
        result = command(site, "run", code=4, env=env, secrets=[minio.secret])
    assert lake in errors(result)["t"] and minio.keys(lake)
    command(site, "run", "--verify", env=minio.env)
    assert sorted(read_delta(f"{lake}/tables/t", minio.options)["n"]) == ["1", "2", "3"]


def test_an_azure_lake_by_a_connection_string_takes_many_commits(site, azurite):
    text = f"AccountName=first;AccountKey={azurite.secret};BlobEndpoint={azurite.endpoint}"
    lake, env = azurite.bucket(), {"AZURE_STORAGE_CONNECTION_STRING": text}
    site.define({"lake": lake}, source="inbox/{date}.csv")
    for day in "123":
        site.deliver(f"2026-01-0{day}.csv", f"n\n{day}\n")
        command(site, "run", env=env, secrets=[azurite.secret])
    assert len(command(site, "show", "t", env=env)) == 3


def test_init_on_sftp_once_the_host_is_trusted(site, sftp, tmp_path):
    (tmp_path / ".ssh").mkdir()
    shutil.copy(sftp.private_key, tmp_path / ".ssh/id_ed25519")
    inbox, env = sftp.url(site.folder / "inbox"), {"HOME": str(tmp_path)}
    for day in "12":
        site.deliver(f"c_2026-01-0{day}.csv", f"id\n{day}\n")
    assert "host key" in command(site, "inspect", inbox, code=2, env=env)["error"]
    shutil.copy(sftp.known_hosts, tmp_path / ".ssh/known_hosts")
    assert len(command(site, "inspect", inbox, env=env)["childItems"]) == 2
    command(site, "init", inbox, env=env)
    command(site, "run", "--date", "2026-01-03", code=3, env=env)
    command(site, "run", "--from", "2026-01-02", "--to", "2026-01-03", env=env)
    assert site.rows("id", feed="c") == [(2,)]
