"""Small feeds in every mode, and ways to look at a lake from outside."""

import os
import shutil
import time
from datetime import date, timedelta

import polars as pl
from support import Site

LONG = bool(os.environ.get("FOREBAY_LONG"))
"""Whether to run the long form: every fault at every write, and many more kills and races."""

COLUMNS = {"id": "integer", "name": "string", "amount": "integer"}
MODES = {
    "append": {"mode": "append"},
    "replace": {"mode": "replace"},
    "upsert": {"mode": "upsert", "key": ["id"]},
    "history": {"mode": "history", "key": ["id"]},
}


def define(site, mode, top=None, **more):
    feed = {"source": "inbox/{date}.csv", "columns": COLUMNS, "max_rejects": 1, **MODES[mode]}
    return site.define(top, **feed | more)


def name_of(number):
    return f"{date(2026, 1, 1) + timedelta(number - 1)}.csv"


def day(number, keys=6, edition=0):
    """Each day one key goes, one comes and half of the rest change. One row is bad."""
    rows = [
        f"{key},name {key},{(number if key % 2 else 0) + edition}"
        for key in range(number, number + keys)
    ]
    return "\n".join(["id,name,amount", *rows, "-1,bad,many"]) + "\n"


def deliver(site, *numbers, **options):
    for number in numbers:
        site.deliver(name_of(number), day(number, **options))


def succeeded(result, exit_code=0):
    assert result.exit_code == exit_code, result.to_json()
    return result


def load_daily(site, *numbers):
    for number in numbers:
        deliver(site, number)
        succeeded(site.run())


def copy_of(site, folder):
    shutil.copytree(site.folder, folder)
    return Site(folder)


def in_order(table):
    return sorted(table.select(sorted(table.columns)).rows(), key=repr)


def rows_of(site):
    """Every column of every row, as delta-rs reads them. None if there is no table."""
    has_table = any((site.lake / "tables/t/_delta_log").glob("[0-9]*.json"))
    return in_order(site.table()) if has_table else None


def verdicts_of(site):
    return [{**one, "arrived": None} for one in site.deliveries()]


def clean_rows(folder, mode, *numbers, **more):
    """The table that one undisturbed run makes of these days."""
    site = define(Site(folder), mode, **more)
    deliver(site, *numbers)
    succeeded(site.run())
    return rows_of(site)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def age(folder, days):
    then = time.time() - days * 86400
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then))


def files_that_hold(folder, text):
    """By name or by content. Parquet is decoded first, since it is compressed."""

    def content(path):
        if path.read_bytes()[:4] != b"PAR1":
            return path.read_bytes().decode(errors="replace")
        return str(pl.read_parquet(path, glob=False, hive_partitioning=False).rows())

    return [path for path in files_in(folder) if text in str(path) or text in content(path)]


def assert_nothing_is_left_over(site):
    """After eight days and `maintain`, the lake holds only what the ledger and the log name."""
    from deltalake import DeltaTable

    before = rows_of(site)
    succeeded(site.project.maintain())
    age(site.lake, 8)
    succeeded(site.project.maintain())
    table = site.lake / "tables/t"
    data = [path for path in files_in(table) if path.parent.name != "_delta_log"]
    assert len(data) == len(DeltaTable(table).file_uris())
    assert not list(site.lake.rglob("*.tmp"))
    assert not files_in(site.lake / ".work")
    deliveries = site.project.status().deliveries
    kept = {one.id for one in deliveries if one.status != "purged"}
    assert {path.parent.name for path in files_in(site.lake / "raw")} <= kept
    held = {one.id for one in deliveries if one.id in kept and one.zone == "quarantine"}
    assert {path.parent.name for path in files_in(site.lake / "quarantine")} == held
    listed = sorted(name for one in deliveries for name in one.rejects)
    assert sorted(path.name for path in files_in(site.lake / "rejects")) == listed
    assert rows_of(site) == before
