"""Databases and object stores, on real servers that `.ci/services` installs."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from timing import (
    CACHE,
    Outcome,
    check,
    dataset,
    forebay,
    from_same_start,
    median,
    peer_python,
    project,
    show,
    show_outcome,
    timed,
)
from workloads import CUSTOMERS

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from database_services import Database, running_postgres
from services import Minio, Relay, running_minio

DLT = ["dlt[deltalake,parquet,sql-database,postgres]", "pandas"]
SQL_TYPES = {"integer": "bigint", "string": "text", "float": "double precision"}
FIRST_DAY = "day_2026-01-01.csv"
SMALL_TABLES, SMALL_TABLE_ROWS = 100, 1000


def _define(folder: Path, **keys: object) -> None:
    file = folder / "forebay.yaml"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


@contextmanager
def _customers(rows: int) -> Iterator[tuple[Database, tuple]]:
    """A database whose table `t` has that many customers, and the totals that prove a copy."""
    columns = ", ".join(f"{c} {SQL_TYPES.get(t, t)}" for c, t in CUSTOMERS.columns.items())
    with running_postgres() as server:
        database = server.new_database()
        database.sql(f"CREATE TABLE t ({columns})")
        with (
            database.connect() as connection,
            connection.cursor().copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy,
            (dataset(CUSTOMERS, rows) / FIRST_DAY).open("rb") as file,
        ):
            shutil.copyfileobj(file, copy)
        database.sql("VACUUM ANALYZE t", "CHECKPOINT")
        yield database, database.sql("SELECT count(*), sum(balance), count(email) FROM t")[0]


def _totals(table: Path) -> tuple:
    totals = pl.len(), pl.col("balance").sum(), pl.col("email").count()
    return pl.scan_delta(str(table)).select(totals).collect().row(0)


def postgres(rows: int, runs: int) -> None:
    """dlt reads with its `pyarrow` backend: `connectorx` cuts decimals, `pandas` makes floats."""
    rows = rows * 5 // 3
    script = Path(__file__).resolve().with_name("dlt_from_database.py")
    with (
        _customers(rows) as (database, totals),
        project(source={"database": database.url, "table": "t"}) as folder,
    ):
        command = [str(peer_python("dlt-sql", DLT)), str(script), database.url, "t", "lake"]
        contenders = {
            "dlt": (lambda: timed(command, folder), "lake/out/t"),
            "forebay": (lambda: forebay(folder, "run"), "lake/tables/t"),
        }
        outcomes: dict[str, list[Outcome]] = {name: [] for name in contenders}
        for _ in range(runs):
            for name, (work, table) in contenders.items():
                shutil.rmtree(folder / "lake", ignore_errors=True)
                os.sync()
                outcomes[name].append(work())
                check(name, _totals(folder / table), totals)
    for name, found in outcomes.items():
        label = f"{rows:,} PostgreSQL rows to Delta, {name}"
        show_outcome(label, median(found), median(outcomes["forebay"]))


def tables(rows: int, runs: int) -> None:
    with _customers(SMALL_TABLE_ROWS) as (database, totals):
        names = [f"t{number}" for number in range(SMALL_TABLES)]
        database.sql(*(f"CREATE TABLE {name} AS TABLE t" for name in names))
        one = None
        for count, jobs in ((1, 1), (SMALL_TABLES, 1), (SMALL_TABLES, 4)):
            feeds = {n: {"source": {"database": database.url, "table": n}} for n in names[:count]}
            with project() as folder:
                _define(folder, feeds=feeds)
                outcome = from_same_start(
                    folder, lambda jobs=jobs: forebay(folder, "run", "--jobs", jobs), runs
                )
                for name in feeds:
                    check(name, _totals(folder / "lake/tables" / name), totals)
            one = one or outcome
            show_outcome(f"{count} of {SMALL_TABLE_ROWS:,} rows, --jobs {jobs}", outcome, one)


@contextmanager
def _minio() -> Iterator[Minio]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, running_minio(Path(folder)) as minio:
        yield minio


def idle_bucket(rows: int, runs: int) -> None:
    """The downloads are counted on the wire, in a run of their own that is not timed."""
    files = rows // 300
    with _minio() as minio, Relay(minio.port) as relay:
        url = minio.bucket()
        client = minio.client(url.removeprefix("s3://"))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: client.put(f"inbox/{n}.csv", b"n\n%d\n" % n), range(files)))
        with project(source={"path": f"{url}/inbox/*.csv", "connection": "c"}) as folder:
            _define(folder, connections={"c": minio.connection})
            first = from_same_start(folder, lambda: forebay(folder, "run"), runs)
            check("rows", DeltaTable(folder / "lake/tables/t").count(), files)
            idle = median([forebay(folder, "run") for _ in range(runs)])
            relayed = minio.connection | {"endpoint": f"http://127.0.0.1:{relay.port}"}
            _define(folder, connections={"c": relayed})
            forebay(folder, "run")
            idle_requests = relay.requests()
            forebay(folder, "run", "--rescan")
            check("downloads of --rescan", _downloads(relay.requests()), files)
    show_outcome(f"{files:,} S3 files, first run", first)
    show_outcome(f"{files:,} S3 files, nothing new", idle)
    show("  which took", f"{len(idle_requests)} requests", f"{_downloads(idle_requests)} downloads")


def _downloads(requests: list[str]) -> int:
    return sum(line.startswith("GET ") and ".csv " in line for line in requests)


def stores(rows: int, runs: int) -> None:
    """MinIO runs on the same cores, so its work is in these times."""
    file = dataset(CUSTOMERS, rows) / FIRST_DAY
    with _minio() as minio:
        url = minio.bucket()
        minio.put(f"{url}/{file.name}", file)
        remote = {"path": f"{url}/{file.name}", "connection": "c"}
        local = None
        for source_kind, source in (("a folder", str(file)), ("MinIO", remote)):
            for lake_kind in ("a folder", "MinIO"):
                outcomes = [_load(minio, source, lake_kind == "MinIO", rows) for _ in range(runs)]
                local = local or median(outcomes)
                show_outcome(f"from {source_kind} into {lake_kind}", median(outcomes), local)


def _load(minio: Minio, source: object, into_minio: bool, rows: int) -> Outcome:
    with project(source=source, columns=CUSTOMERS.columns) as folder:
        lake = minio.bucket() if into_minio else str(folder / "lake")
        place = {"path": lake, "connection": "c"} if into_minio else lake
        _define(folder, lake=place, connections={"c": minio.connection})
        os.sync()
        outcome = forebay(folder, "run")
        options = minio.options if into_minio else None
        check(lake, DeltaTable(f"{lake}/tables/t", storage_options=options).count(), rows)
    return outcome
