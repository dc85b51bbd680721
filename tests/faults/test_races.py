"""Runs of one feed at the same time."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import pytest
from deltalake import DeltaTable
from faults.breaking import just_before
from faults.lakes import (
    LONG,
    MODES,
    assert_nothing_is_left_over,
    clean_rows,
    day,
    define,
    deliver,
    in_order,
    load_daily,
    name_of,
    rows_of,
    succeeded,
    verdicts_of,
)
from support import Site, read_delta

from forebay.stores.local import LocalStore


@pytest.fixture(scope="module")
def race():
    """Has four processes start a command each, and returns what each printed."""
    script = [sys.executable, Path(__file__).with_name("racer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(script, **pipes)) for _ in range(4)]

        def start(site, commands=("run",) * 4):
            for racer, command in zip(racers, commands, strict=True):
                print(json.dumps([str(site.folder), command]), file=racer.stdin)
            results = [json.loads(racer.stdout.readline()) for racer in racers]
            assert [one["exit_code"] for one in results] == [0] * 4, results
            return [one["feeds"][0] for one in results]

        yield start


@pytest.fixture(params=["local", "minio", "azurite"])
def place(request, site):
    """The project's top-level keys, and the table's location and options."""
    if request.param == "local":
        return {}, site.lake / "tables/t", None
    service = request.getfixturevalue(request.param)
    lake = f"{service.bucket()}/lake"
    top = {"lake": {"path": lake, "connection": "c"}, "connections": {"c": service.connection}}
    return top, f"{lake}/tables/t", service.options


@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_four_racing_runs_count_each_delivery_once(site, tmp_path, count, race, place, mode):
    top, table, options = place
    clean = define(Site(tmp_path / "clean"), mode)
    define(site, mode, top)
    for number in range(1, 30 if LONG else 7, 2):
        for one in (site, clean):
            deliver(one, number, number + 1)
            if number % 3 == 0:
                deliver(one, number - 1, edition=1)
        news = [one.id for one in succeeded(clean.run()).deliveries]
        beside = "maintain" if number % 4 == 3 else "run"
        feeds = race(site, ["run", "run", "run", beside])
        assert sorted(one["id"] for feed in feeds for one in feed["deliveries"]) == sorted(news)
        assert in_order(read_delta(table, options)) == rows_of(clean)
        assert verdicts_of(site) == verdicts_of(clean)
        count("races of four processes")
    succeeded(site.project.verify())
    if not top:
        assert_nothing_is_left_over(site)


def test_racing_runs_stamp_an_undated_file_once(site, count, race, place):
    top, table, options = place
    define(site, "append", top, source="inbox/*.csv")
    rounds = 15 if LONG else 2
    for number in range(rounds):
        site.deliver(f"{number}.csv", day(number))
        race(site)
        count("races of four processes")
    assert site.statuses() == [(f"{number}.csv", "loaded") for number in range(rounds)]
    assert read_delta(table, options).height == 6 * rounds
    succeeded(site.project.verify())


INTRUDERS = {
    "run": lambda site: succeeded(site.run()),
    "maintain": lambda site: succeeded(site.project.maintain()),
    "rebuild": lambda site: succeeded(site.project.rebuild("t")),
    "purge": lambda site: succeeded(site.project.purge("t", name_of(2))),
    "optimize": lambda site: DeltaTable(site.lake / "tables/t").optimize.z_order(["id"]),
}


@pytest.mark.parametrize("before", ["ledger/", "tables/t/_delta_log"])
@pytest.mark.parametrize("intruder", INTRUDERS)
@pytest.mark.parametrize("command", ["run", "maintain"])
@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_anything_may_happen_just_before_a_commit(
    site, tmp_path, count, mode, command, intruder, before
):
    if command == "maintain" and mode in ("replace", "upsert"):
        pytest.skip("such a small table is one file, so there is nothing to compact")
    load_daily(define(site, mode), 1, 2, 3)
    deliver(site, 4)
    with just_before(before, lambda: INTRUDERS[intruder](site)):
        succeeded(getattr(site.project, command)())
    succeeded(site.run())
    days = [1, 3, 4] if intruder == "purge" else [1, 2, 3, 4]
    assert rows_of(site) == clean_rows(tmp_path / "clean", mode, *days)
    count("staged races")


@pytest.mark.parametrize(
    ("feed", "options"), [({}, {"date": "2026-01-09"}), ({"wait": {"timeout": "0s"}}, {})]
)
def test_a_run_that_loses_a_race_still_reports_that_nothing_arrived(site, feed, options):
    load_daily(define(site, "append"), 1)
    define(site, "append", max_rejects=2, **feed)  # a new definition is an entry to race for
    with just_before("ledger/", lambda: site.run(**options)):
        succeeded(site.run(**options), 3)


def test_a_folder_that_one_run_empties_is_still_there_for_another(tmp_path):
    store = LocalStore(tmp_path)

    def come_and_go(name):
        for _ in range(150):
            assert store.put_new(f"shared/folder/{name}", b"x")
            store.delete([f"shared/folder/{name}"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(come_and_go, "abcd"))
    assert list(tmp_path.iterdir()) == []


def test_runs_that_read_the_clock_at_once_keep_the_raw_copy(site, monkeypatch):
    class StoppedClock:
        now = staticmethod(lambda zone: datetime(2026, 1, 1, 12, tzinfo=zone))

    monkeypatch.setattr("forebay.pipeline.landing.datetime", StoppedClock)
    define(site, "append", source="inbox/*.csv").deliver("a.csv", day(1))
    with just_before("ledger/", lambda: succeeded(site.run())):
        succeeded(site.run())
    succeeded(site.project.verify())
