"""Each write of each command fails, is the last before a kill, or lands and reports a failure.

The short form gives each write one of the three, in turn. The long form gives it all three.
"""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from faults.breaking import KINDS, breaking
from faults.lakes import (
    LONG,
    MODES,
    assert_nothing_is_left_over,
    copy_of,
    day,
    define,
    deliver,
    files_that_hold,
    in_order,
    load_daily,
    name_of,
    rows_of,
    succeeded,
    verdicts_of,
)

from forebay.lake import commit, ledger

WAREHOUSE = {"database": "sqlite:///warehouse.db", "table": "t", "deliveries_table": "deliveries"}
TOO_BAD = day(3) + "-2,worse,more\n"


def first_run(site, mode):
    deliver(define(site, mode), 1, 2)
    return lambda project: project.run()


def next_day(site, mode):
    load_daily(define(site, mode), 1, 2)
    deliver(site, 3)
    return lambda project: project.run()


def correction(site, mode):
    load_daily(define(site, mode), 1, 2, 3)
    deliver(site, 2, 3, edition=5)
    return lambda project: project.run()


def quarantine(site, mode):
    load_daily(define(site, mode), 1)
    deliver(site, 2)
    site.deliver(name_of(3), TOO_BAD)
    return lambda project: project.run()


def release(site, mode):
    quarantine(site, mode)(site.project)
    return lambda project: project.release("t", name_of(3))


def retract(site, mode):
    load_daily(define(site, mode), 1, 2, 3)
    return lambda project: project.retract("t", name_of(3))


def rebuild(site, mode):
    load_daily(define(site, mode), 1, 2)
    define(site, mode, columns={"id": "integer", "name": "string", "amount": "string"})
    return lambda project: project.rebuild("t")


def publish(site, mode):
    load_daily(define(site, mode, publish=WAREHOUSE), 1, 2)
    deliver(site, 3)
    return lambda project: project.run()


def maintain(site, mode):
    load_daily(define(site, mode), 1, 2, 3)
    return lambda project: project.maintain()


def purge(site, mode):
    load_daily(define(site, mode), 1)
    site.deliver(name_of(2), day(2) + "99,Zelda,987654321987\n")
    succeeded(site.run())
    return lambda project: project.purge("t", name_of(2))


def undated(site, mode):
    define(site, mode, source="inbox/*.csv").deliver("a.csv", day(1))
    succeeded(site.run(date="2026-01-01"))
    site.deliver("a.csv" if mode in ("replace", "history") else "b.csv", day(2))
    return lambda project: project.run(date="2026-01-02")


STORIES = [first_run, next_day, correction, quarantine, release, retract]
STORIES += [rebuild, publish, maintain, purge, undated]
CASES = [
    (story, mode)
    for story in STORIES
    for mode in MODES
    if LONG or mode == "history" or story is next_day
]


def warehouse_of(site, query="select * from t"):
    if not (site.folder / "warehouse.db").exists():
        return None
    with closing(sqlite3.connect(site.folder / "warehouse.db")) as database:
        return sorted(database.execute(query), key=repr)


def everything(site):
    rejects = in_order(site.project.rejects("t"))
    listed = warehouse_of(site, "select id, status, rows_loaded from deliveries")
    return rows_of(site), verdicts_of(site), rejects, warehouse_of(site), listed


@pytest.fixture(autouse=True)
def _checkpoints_are_among_the_writes(monkeypatch):
    monkeypatch.setattr(ledger, "_ENTRIES_TO_A_CHECKPOINT", 3)
    monkeypatch.setattr(commit, "_COMMITS_TO_A_CHECKPOINT", 2)


@pytest.mark.parametrize(("story", "mode"), CASES)
def test_a_fault_at_any_write_heals(site, tmp_path, count, story, mode):
    command = story(site, mode)
    clean = copy_of(site, tmp_path / "clean")
    with breaking() as undisturbed:
        exit_code = command(clean.project).exit_code
    assert exit_code == (story is quarantine)
    assert len(undisturbed.writes) >= 4
    old, expected = (rows_of(site), warehouse_of(site)), everything(clean)

    for at, write in enumerate(undisturbed.writes):
        for kind in KINDS if LONG else [KINDS[(at + CASES.index((story, mode))) % 3]]:
            print(f"write {at} {kind}: {write}")
            hurt, result = copy_of(site, tmp_path / f"{at}-{kind}"), None
            with breaking(at, kind) as breaker:
                result = command(hurt.project)
            assert breaker.struck
            assert rows_of(hurt) in (old[0], expected[0])
            assert warehouse_of(hurt) in (old[1], expected[3])
            if result and result.exit_code != 4:  # it said that it had finished
                assert (result.exit_code, everything(hurt)) == (exit_code, expected)

            succeeded(command(hurt.project), exit_code)
            assert everything(hurt) == expected
            if story is purge:
                assert files_that_hold(hurt.lake, "987654321987") == []
            if LONG or at % 4 == 0:
                succeeded(hurt.project.verify())
                assert_nothing_is_left_over(hurt)
            count(f"faults injected ({kind})")


@pytest.mark.parametrize("story", [retract, rebuild, release])
def test_a_plain_run_finishes_what_another_command_began(site, tmp_path, story):
    command = story(site, "history")
    clean = copy_of(site, tmp_path / "clean")
    with breaking() as undisturbed:
        succeeded(command(clean.project))
    claims = [at for at, write in enumerate(undisturbed.writes) if write[0] == "put_new"]
    with breaking(claims[1], "kills"):
        command(site.project)
    assert rows_of(site) != rows_of(clean)
    succeeded(site.run())
    assert everything(site) == everything(clean)


@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_a_fault_at_any_statement_of_publishing_heals(site, tmp_path, count, monkeypatch, mode):
    """SQLite's own authorizer refuses each statement that writes, and the commit, in turn."""
    command = publish(site, mode)
    clean = copy_of(site, tmp_path / "clean")
    succeeded(command(clean.project))
    old, expected = warehouse_of(site), everything(clean)
    writing = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
    real, seen = sqlite3.connect, []

    def authorize(at, action, first, *_):
        if action in writing or (action, first) == (sqlite3.SQLITE_TRANSACTION, "COMMIT"):
            seen.append(action)
            return sqlite3.SQLITE_DENY if len(seen) > at else sqlite3.SQLITE_OK
        return sqlite3.SQLITE_OK

    def connect(at, database, *given, **options):
        connection = real(database, *given, **options)
        if "warehouse.db" in str(database):
            connection.set_authorizer(partial(authorize, at))
        return connection

    for at in range(100):
        hurt = copy_of(site, tmp_path / str(at))
        seen.clear()
        with monkeypatch.context() as patch:
            for module in (sqlite3, sqlite3.dbapi2):
                patch.setattr(module, "connect", partial(connect, at))
            result = command(hurt.project)
        if len(seen) <= at:
            break
        assert result.exit_code in (2, 4)
        assert warehouse_of(hurt) in (old, expected[3])
        succeeded(command(hurt.project))
        assert everything(hurt) == expected
        count("faults injected (database statements)")
    assert 5 < at < 99
