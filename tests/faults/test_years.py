"""What a run does must not grow with the lake's past."""

import sqlite3
import subprocess
import sys
from collections import Counter

import pytest
from faults.lakes import define, deliver, load_daily, name_of, rows_of, succeeded, verdicts_of
from support import Site

from forebay.lake import commit, ledger
from forebay.stores.local import LocalStore

FEEDS = {
    "append": ("append", {}),
    "undated": ("append", {"source": "inbox/*.csv"}),
    "snapshots": ("history", {}),
    "changes": ("history", {"snapshot": "changes"}),
}


def work_of(action):
    """Storage operations, bytes read through the store, and steps of the ledger's index."""
    work, connect = Counter(), sqlite3.connect

    def counted(name):
        real = getattr(LocalStore, name)

        def method(*given, **options):
            work["operations"] += 1
            found = real(*given, **options)
            work["bytes"] += len(found) if name == "get" else 0
            return found

        return method

    def stepping(*given, **options):
        database = connect(*given, **options)
        database.set_progress_handler(lambda: work.update(steps=1), 1)
        return database

    with pytest.MonkeyPatch.context() as patch:
        for name in ("get", "stat", "list", "put", "put_new", "upload", "download", "delete"):
            patch.setattr(LocalStore, name, counted(name))
        patch.setattr(sqlite3, "connect", stepping)
        succeeded(action())
    return work


@pytest.mark.parametrize("feed", FEEDS)
def test_a_run_does_no_more_in_an_old_lake(tmp_path, monkeypatch, feed):
    mode, settings = FEEDS[feed]

    def idle_and_small(days):
        site = define(Site(tmp_path / str(days)), mode, **settings)
        with monkeypatch.context() as patch:
            patch.setattr(ledger, "_ENTRIES_TO_A_CHECKPOINT", 1)
            for first in range(1, days, 30):
                for number in range(first, min(first + 30, days + 1)):
                    site.deliver(name_of(number), f"id,name,amount\n1,a,{number}\n")
                succeeded(site.run())
        for old in sorted((site.folder / "inbox").iterdir())[:-3]:
            old.unlink()
        idle = work_of(site.run)
        site.deliver(name_of(days + 1), "id,name,amount\n1,b,0\n")
        return idle, work_of(site.run)

    for young, old in zip(idle_and_small(5), idle_and_small(300), strict=True):
        assert old["operations"] == young["operations"]
        assert old["bytes"] < 2 * young["bytes"]
        assert old["steps"] < 1.1 * young["steps"]


def test_checkpoints_happen_by_themselves(site):
    assert (ledger._ENTRIES_TO_A_CHECKPOINT, commit._COMMITS_TO_A_CHECKPOINT) == (25, 20)
    load_daily(define(site, "append"), *range(1, 27))
    assert [path.name for path in site.lake.glob("tables/t/_delta_log/*.parquet")] == [
        f"{20:020}.checkpoint.parquet"
    ]
    [checkpoint] = site.lake.glob("ledger/t/checkpoints/*")
    assert checkpoint.name == f"{25:012}.v1.sqlite"

    verdicts = verdicts_of(site)
    for damaged in (checkpoint.read_bytes()[:5000], b"noise" * 1000, b""):
        checkpoint.write_bytes(damaged)
        assert verdicts_of(site) == verdicts
    load_daily(site, 27)
    assert len(rows_of(site)) == 27 * 6
    assert [path.name for path in checkpoint.parent.iterdir()] == [f"{27:012}.v1.sqlite"]


def test_an_idle_run_does_not_load_the_table_libraries(site):
    deliver(define(site, "history"), 1, 2)
    succeeded(site.run())
    script = (
        "import sys, forebay; assert forebay.Project.load().run().exit_code == 0;"
        "print(*{'polars', 'pyarrow', 'deltalake'} & sys.modules.keys())"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=site.folder)
    assert loaded.split() == []
