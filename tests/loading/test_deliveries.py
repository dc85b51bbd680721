"""What becomes of a file, by how it relates to those before it."""

import bz2
import gzip
import json
import lzma
import os
from datetime import date, timedelta

import polars as pl
import pytest
from deltalake import DeltaTable

import forebay

DATED = "inbox/{date}*.csv"


def ids(*keys):
    return "id\n" + "".join(f"{key}\n" for key in keys)


def lake_files(site):
    return {path: path.stat().st_mtime_ns for path in site.lake.rglob("*") if path.is_file()}


def codes(site):
    return [reason["code"] for one in site.deliveries() for reason in one["reasons"]]


def test_raw_is_a_real_copy_and_a_rerun_writes_nothing(site):
    source = site.define(source=DATED).deliver("2026-01-01.csv", ids(1))
    site.run()
    before = lake_files(site)
    assert site.run().deliveries == []
    assert lake_files(site) == before
    with source.open("r+") as file:
        file.write("XX")
    [raw] = site.lake.glob("raw/t/2026-01-01/*/2026-01-01.csv")
    assert raw.read_text() == ids(1)


def test_a_touched_file_commits_nothing_and_one_that_leaves_stays_loaded(site):
    source = site.define(source=DATED).deliver("2026-01-01.csv", ids(1))
    site.run()
    os.utime(source)
    site.run(rescan=True)
    source.unlink()
    assert site.run(date="2026-01-01").exit_code == 0
    assert DeltaTable(site.lake / "tables/t").version() == 0
    assert site.run(date="2026-01-02").exit_code == 3


def test_plan_says_what_run_does_and_writes_nothing(site):
    site.define(source=DATED, mode="history", key=["id"], columns={"id": "integer"})
    site.deliver("2026-01-01.csv", ids(1, 2))
    site.deliver("2026-01-02.csv", ids("x"))
    planned = site.project.plan()
    assert not site.lake.exists()
    done = site.run()
    assert planned.exit_code == done.exit_code == 1
    assert (
        planned.feeds[0].keys
        == done.feeds[0].keys
        == {"new": 2, "changed": 0, "deleted": 0, "unchanged": 0}
    )
    assert [(one.id, one.status, one.reasons) for one in planned.deliveries] == [
        (one.id, one.status, one.reasons) for one in done.deliveries
    ]


def test_a_then_b_then_a_again_and_retracting_brings_back_the_version_before(site):
    site.define(source=DATED)
    for key in "aba":
        site.deliver("2026-01-01.csv", ids(key))
        site.run()
        assert site.rows("id") == [(key,)]
    site.project.retract("t", "2026-01-01.csv")
    site.run(rescan=True)
    site.project.rebuild("t")
    assert site.rows("id") == [("b",)]
    site.project.release("t", "2026-01-01.csv")
    assert site.rows("id") == [("a",)]


def test_a_refused_correction_leaves_the_earlier_version_until_it_is_mended(site):
    site.define(source=DATED, mode="replace", columns={"id": "integer"})
    for content, expected, code in [(1, 1, 0), ("x", 1, 1), (3, 3, 0)]:
        site.deliver("2026-01-01.csv", ids(content))
        assert site.run().exit_code == site.run().exit_code == code
        assert site.rows("id") == [(expected,)]
    assert [status for _, status in site.statuses()] == ["superseded", "superseded", "loaded"]


def test_quarantine_keeps_the_file_with_its_reasons_and_counts_only_in_scope(site):
    site.define(source=DATED, columns={"id": "integer"})
    site.deliver("2026-01-01.csv", ids(1, "secret-cell"))
    site.deliver("2026-01-02.csv", ids(2))
    assert site.run().exit_code == 1
    assert site.run(first="2026-01-02").exit_code == 0
    [reasons] = site.lake.glob("quarantine/t/2026-01-01/*/*.reasons.json")
    assert json.loads(reasons.read_text())["reasons"][0]["code"] == "max_rejects"
    assert not any(
        b"secret-cell" in path.read_bytes() for path in site.lake.glob("ledger/t/*.json")
    )
    assert site.project.rejects("t").select("line", "column", "value").rows() == [
        (3, "id", "secret-cell")
    ]
    assert site.project.release("t", "2026-01-01.csv").exit_code == 0
    assert site.rows("id") == [(1,), (2,)]
    assert not list(site.lake.glob("quarantine/t/*/*/*"))


@pytest.mark.parametrize(
    ("source", "copy"), [(DATED, "2026-01-01_again.csv"), ("inbox/*.csv", "again.csv")]
)
def test_a_duplicate_loads_only_once_its_original_is_gone(site, source, copy):
    site.define(source=source).deliver("2026-01-01.csv", ids(1))
    site.run()
    site.deliver(copy, ids(1))
    assert site.run().exit_code == 0
    assert dict(site.statuses())[copy] == "duplicate"
    site.project.retract("t", "2026-01-01.csv")
    assert dict(site.statuses())[copy] == "loaded"
    assert site.rows("id") == [("1",)]


def test_the_same_bytes_for_another_date_are_a_delivery(site):
    site.define(source=DATED)
    site.deliver("2026-01-01.csv", ids(1))
    site.deliver("2026-01-02.csv", ids(1))
    site.run()
    assert site.table().height == 2


def test_an_undated_file_that_grew_is_a_correction(site):
    site.define(source="inbox/*.csv")
    for content in (ids(1), ids(1, 2)):
        site.deliver("log.csv", content)
        assert site.run().exit_code == 0
    assert site.rows("id") == [("1",), ("2",)]


@pytest.mark.parametrize(("on_change", "expected"), [("append", "abc"), ("replace", "c")])
@pytest.mark.parametrize("set_late", [False, True])
def test_on_change(site, on_change, expected, set_late):
    site.define(source="inbox/*.csv", **({} if set_late else {"on_change": on_change}))
    for key in "abc":
        site.deliver("export.csv", ids(key))
        site.run()
    if set_late:
        assert codes(site) == ["on_change", "on_change"]
        site.define(source="inbox/*.csv", on_change=on_change)
    assert site.run().exit_code == 0
    assert site.rows("id") == [(key,) for key in expected]


def test_an_undated_replacement_that_is_refused_or_retracted_leaves_the_earlier_rows(site):
    site.define(source="inbox/*.csv", on_change="replace", columns={"id": "integer"})
    for content, expected in [(1, 1), ("x", 1), (3, 3)]:
        site.deliver("export.csv", ids(content))
        site.run()
        assert site.rows("id") == [(expected,)]
    assert site.run().exit_code == 0
    site.project.retract("t", "export.csv")
    assert site.rows("id") == [(1,)]


def test_a_mended_undated_file_supersedes_its_quarantined_version(site):
    site.define(source="inbox/*.csv", columns={"id": "integer"})
    for content in ("x", 1):
        site.deliver("export.csv", ids(content))
        site.run()
    assert [status for _, status in site.statuses()] == ["superseded", "loaded"]


def test_undated_snapshots_start_with_new_bytes_or_a_new_date(site):
    site.define(source="inbox/*.csv", mode="history", key=["id"], parts="all")
    site.deliver("a.csv", ids(1, 2))
    site.deliver("b.csv", ids(3, 4))
    site.run(date="2026-01-01")
    assert site.run().deliveries == site.run(date="2026-01-01").deliveries == []
    assert len(site.run(date="2026-01-02").deliveries) == 2
    site.deliver("b.csv", ids(3))
    assert site.run().feeds[0].keys == {"new": 0, "changed": 0, "deleted": 1, "unchanged": 3}


def test_a_part_that_only_a_later_snapshot_mends_deletes_nothing_on_its_own_date(site):
    site.define(
        source="inbox/*.csv", mode="history", key=["id"], parts="all", columns={"id": "integer"}
    )
    site.deliver("a.csv", ids(1, 2))
    for content in (ids(3), ids("x"), ids(3, 4)):
        site.deliver("b.csv", content)
        result = site.run()
    assert result.exit_code == 0
    assert site.rows("id", "_is_current") == [(key, True) for key in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("parts", "statuses", "keys"),
    [
        ("all", ["loaded", "loaded"], ["1", "2"]),
        (2, ["loaded", "loaded"], ["1", "2"]),
        ("latest", ["loaded", "superseded"], ["2"]),
    ],
)
def test_parts(site, parts, statuses, keys):
    site.define(source=DATED, mode="history", key=["id"], parts=parts)
    site.deliver("2026-01-01_9.csv", ids(1))
    assert site.run(date="2026-01-01").exit_code == (3 if parts == 2 else 0)
    site.deliver("2026-01-01_10.csv", ids(2))
    assert site.run().exit_code == 0
    assert [status for _, status in site.statuses()] == statuses
    assert site.rows("id") == [(key,) for key in keys]


def test_a_second_file_is_quarantined_until_parts_is_set(site):
    site.define(source=DATED, mode="replace")
    for name, key in [("2026-01-01.csv", 0), ("2026-01-02_a.csv", 1), ("2026-01-02_b.csv", 2)]:
        site.deliver(name, ids(key))
    site.run()
    assert (codes(site), site.rows("id")) == (["parts"], [("0",)])
    assert site.define(source=DATED, mode="replace", parts="all").run().exit_code == 0
    assert site.rows("id") == [("1",), ("2",)]


@pytest.mark.parametrize("mode", [{"mode": "history", "key": ["id"]}, {"mode": "replace"}])
def test_max_deletes_is_judged_again_when_the_day_before_changes(site, mode):
    site.define(source=DATED, **mode)
    site.deliver("2026-01-01.csv", ids(*range(8)))
    site.deliver("2026-01-03.csv", ids(*range(3)))
    assert (site.run().exit_code, codes(site)) == (1, ["max_deletes"])
    site.deliver("2026-01-02.csv", ids(*range(4)))
    assert site.run().exit_code == 0
    assert site.project.show("t").height == 3
    site.project.retract("t", "2026-01-02.csv")
    assert (codes(site), site.project.show("t").height) == (["max_deletes"], 8)


def test_an_empty_snapshot_needs_a_release(site):
    site.define(source=DATED, mode="history", key=["id"], max_deletes="100%")
    site.deliver("2026-01-01.csv", ids(1))
    site.deliver("2026-01-02.csv", ids())
    site.run()
    assert codes(site) == ["empty_snapshot"]
    site.project.release("t", "2026-01-02.csv")
    assert site.rows("_is_current") == [(False,)]


def test_an_unknown_delivery_is_a_usage_error(site):
    with pytest.raises(forebay.UsageError, match="forebay status t"):
        site.define(source=DATED).project.retract("t", "nothing.csv")


def test_hundreds_of_files_in_one_run_all_reach_raw(site):
    site.define(source="inbox/*.csv")
    for number in range(250):
        site.deliver(f"{number}.csv", f"n\n{number}\n" if number else "")
    assert site.run().exit_code == 1
    assert site.table().height == len(list(site.lake.glob("raw/t/*/*/*.csv"))) == 249
    assert site.project.verify().exit_code == 0


def stays_after_a_rebuild(site):
    before = site.statuses(), site.rows(*site.table().columns)
    site.project.rebuild("t")
    return (site.statuses(), site.rows(*site.table().columns)) == before


@pytest.mark.parametrize("released", "ab")
@pytest.mark.parametrize("parts", [{}, {"parts": "all"}])
def test_either_of_two_identical_files_can_be_released(site, released, parts):
    site.define(source=DATED, mode="replace", columns={"id": "integer"}, **parts)
    site.deliver("2026-01-01.csv", ids(1))
    for name in "ab":
        site.deliver(f"2026-01-02{name}.csv", ids(2, "x"))
    site.run()
    site.project.release("t", f"2026-01-02{released}.csv")
    assert site.statuses()[1:] == [
        (f"2026-01-02{name}.csv", "loaded" if name == released else "duplicate") for name in "ab"
    ]
    assert site.rows("id") == [(2,)]
    assert stays_after_a_rebuild(site)


def test_a_copy_of_a_refused_snapshot_does_not_load_in_its_place(site):
    site.define(source=DATED, mode="history", key=["id"], parts="all")
    site.deliver("2026-01-01.csv", ids(1, 2, 3, 4))
    for name in "ab":
        site.deliver(f"2026-01-02{name}.csv", ids(9))
    site.run()
    assert codes(site) == ["max_deletes"] * 2
    assert site.rows("id") == [("1",), ("2",), ("3",), ("4",)]


def test_a_copy_whose_name_has_a_layout_is_the_original(site):
    site.define(source=DATED, layouts=[{"name": "b", "when": {"file": "*b.csv"}}])
    for name in "ab":
        site.deliver(f"2026-01-01{name}.csv", ids(1))
    assert site.run().exit_code == 0
    assert [status for _, status in site.statuses()] == ["duplicate", "loaded"]
    assert stays_after_a_rebuild(site)


def test_a_late_day_of_another_type_does_not_block_a_rebuild(site):
    site.define(source="inbox/{date}.parquet")
    for day, value in ((2, 7), (1, "seven")):
        site.deliver(f"2026-01-0{day}.parquet", pl.DataFrame({"v": [value]}))
        site.run()
    assert codes(site) == ["column_type"]
    assert stays_after_a_rebuild(site)


@pytest.mark.parametrize("alike", [False, True], ids=["days over max_deletes", "identical files"])
def test_a_long_run_of_refusals_takes_few_rounds_of_reading(site, alike):
    site.define(source=DATED, mode="history", key=["id"], columns={"id": "integer"}, parts="all")
    site.deliver("2026-01-01.csv", ids(0))
    for number in range(64):
        day = date(2026, 1, 2) + timedelta(0 if alike else number)
        site.deliver(f"{day}_{number}.csv", ids("x" if alike else 1))
    rounds = []
    forebay.Project.load(site.folder, progress=lambda _, done, __: rounds.append(not done)).run()
    assert codes(site) == ["max_rejects" if alike else "max_deletes"] * 64
    assert sum(rounds) < 25


def test_nothing_starts_at_the_end_of_time(site):
    site.define(
        source=DATED, mode="history", key=["id"], valid_from="at", end_of_time=True, max_rejects=1
    )
    site.deliver("2026-01-01.csv", "id,at\n1,9999-12-30\n2,9999-12-31\n")
    site.run()
    assert site.rows("id") == [("1",)]
    assert site.project.rejects("t").select("line", "column").rows() == [(3, "at")]


def test_another_parameters_delivery_does_not_stand_in_for_a_missing_one(site):
    site.define(source="inbox/${region}/{date}.csv").deliver("eu/2026-01-01.csv", ids(1))
    for region, code in (("eu", 0), ("us", 3)):
        project = forebay.Project.load(site.folder, params={"region": region})
        assert project.run(date="2026-01-01").exit_code == code


def test_the_latest_part_may_repeat_an_earlier_one(site):
    site.define(source=DATED, mode="replace", parts="latest")
    for version, key in enumerate((1, 2, 1)):
        site.deliver(f"2026-01-01v{version}.csv", ids(key))
        site.run()
        assert site.rows("id") == [(str(key),)]
    assert stays_after_a_rebuild(site)


def test_a_released_surplus_file_takes_no_other_files_place(site):
    site.define(source=DATED, mode="replace").deliver("2026-01-01b.csv", ids(1))
    site.run()
    site.deliver("2026-01-01a.csv", ids(2))
    site.deliver("2026-01-01b.csv", ids(3))
    site.run()
    site.project.release("t", "2026-01-01a.csv")
    assert site.rows("id") == [("2",), ("3",)]
    assert stays_after_a_rebuild(site)


def test_purged_bytes_stay_out_under_another_name(site):
    source = site.define(source="inbox/*.csv").deliver("a.csv", ids("secret"))
    site.run()
    site.project.purge("t", "a.csv")
    source.rename(source.with_name("b.csv"))
    assert "purged" in site.run().feeds[0].notes[0]
    assert site.statuses() == [("a.csv", "purged")]


CONTENTS = {
    "A": "k,v\n1,a\n",
    "B": "k,v\n2,b\n",
    "C": "k,v\n1,c\n",
    "BAD": "k,v\n3,d\nx\n",
    "EMPTY": "",
}


@pytest.mark.parametrize(
    ("feed", "steps", "statuses", "values"),
    [
        (
            {"on_change": "replace"},
            "a=A b=B run a=EMPTY run b=C run",
            "a:loaded b:superseded a:quarantined b:loaded",
            "ac",
        ),
        ({}, "a=A run=2026-01-02 b=A run=2026-01-01", "b:duplicate a:loaded", "a"),
        ({}, "a=BAD run b=BAD run release=a", "a:loaded b:duplicate", "d"),
        (
            {"mode": "replace", "source": "inbox/{date}/*"},
            "b=C a=BAD run a=C b=BAD run",
            "a:superseded a:loaded b:duplicate b:quarantined",
            "c",
        ),
        (
            {"mode": "history", "key": "k", "source": "inbox/{date}/*"},
            "a=EMPTY b=A run a=A b=C run",
            "a:superseded a:loaded b:duplicate b:quarantined",
            "a",
        ),
    ],
)
def test_a_rebuild_changes_no_verdict_among_equal_and_refused_files(
    site, feed, steps, statuses, values
):
    site.define(columns={"k": "integer", "v": "string"}, **{"source": "inbox/*", **feed})
    for what, _, how in (step.partition("=") for step in steps.split()):
        if what == "run":
            site.run(date=how or None)
        elif what == "release":
            site.project.release("t", how)
        else:
            site.deliver(f"2026-01-01/{what}" if "source" in feed else what, CONTENTS[how])
    for _ in range(2):
        assert [f"{name[-1]}:{status}" for name, status in site.statuses()] == statuses.split()
        assert "".join(value for (value,) in site.rows("v")) == values
        site.project.rebuild("t")


@pytest.mark.parametrize("before", ["inbox/*.csv", "inbox/o_{date:%Y%d%m}.csv"])
def test_a_file_that_an_edited_pattern_dates_anew_is_the_same_file(site, before):
    site.define(source=before).deliver("o_20260102.csv", "n\n1\n")
    site.run()
    site.define(source="inbox/o_{date}.csv").run(rescan=True)
    assert site.rows("n") == [("1",)]
    site.deliver("o_20260102.csv", "n\n2\n")
    site.run()
    assert site.rows("n") == [("2",)]
    assert site.project.rebuild("t").exit_code == site.project.verify().exit_code == 0
    assert site.rows("n") == [("2",)]


@pytest.mark.parametrize("feed", [{}, {"mode": "upsert", "key": "id"}])
def test_a_slow_upload_of_a_loaded_file_changes_nothing(site, feed):
    site.define(source="inbox/*.csv", **feed)
    for name, text in [("a.csv", "id,v\n1,old\n"), ("b.csv", "id,v\n1,new\n")]:
        site.deliver(name, text)
        site.run()
    before = site.rows("id", "v", "_delivery")
    for text, code in [("", 1), ("id,v\n1", 1), ("id,v\n1,old\n", 0)]:
        site.deliver("a.csv", text)
        assert site.run().exit_code == code
    assert site.rows("id", "v", "_delivery") == before
    assert site.project.rebuild("t").exit_code == 0
    assert site.rows("id", "v", "_delivery") == before


@pytest.mark.parametrize("pattern", ["*", "{date}.*"])
def test_a_file_that_is_repacked_where_it_lies_loads_once(site, pattern):
    site.define(source=f"inbox/{pattern}")
    packings = {".gz": gzip.compress, "": bytes, ".bz2": bz2.compress, ".xz": lzma.compress}
    for day, endings in enumerate([("", ".gz", ".bz2"), (".gz", ""), (".xz", ".gz")], 1):
        for ending in endings:
            path = site.deliver(f"2026-01-0{day}.csv{ending}", packings[ending](b"n\n%d\n" % day))
            assert site.run().exit_code == site.run(rescan=True).exit_code == 0
            path.unlink()
    assert site.rows("n") == [("1",), ("2",), ("3",)]


@pytest.mark.parametrize(("pattern", "keys"), [("*", {"on_change": "replace"}), ("{date}.*", {})])
def test_a_repacked_file_is_corrected_like_any_other(site, pattern, keys):
    path = site.define(source=f"inbox/{pattern}", **keys).deliver("2026-01-01.csv", "n\n1\n")
    site.run()
    path.unlink()
    for value in "121":
        site.deliver("2026-01-01.csv.gz", gzip.compress(f"n\n{value}\n".encode()))
        assert site.run().exit_code == 0 and site.rows("n") == [(value,)]


def test_a_repacked_file_stays_out_when_its_old_name_is_used_again(site):
    path = site.define(source="inbox/*", on_change="append").deliver("a.csv", "n\n1\n")
    site.run()
    path.unlink()
    site.deliver("a.csv.gz", gzip.compress(b"n\n1\n"))
    site.run()
    site.deliver("a.csv", "n\n2\n")
    for _ in range(2):
        assert site.run(rescan=True).exit_code == 0 and site.rows("n") == [("1",), ("2",)]


def test_a_file_after_a_quiet_day_has_its_own_date(site):
    site.define(source="inbox/changes.csv", mode="history", key="id", snapshot="changes")
    for day, rows in enumerate(["1,a\n", "", "1,b\n"], 1):
        site.deliver("changes.csv", f"id,v\n{rows}")
        assert site.run(date=f"2026-01-0{day}").exit_code == 0
    assert [(v, start.day) for v, start in site.rows("v", "_valid_from")] == [("a", 1), ("b", 3)]


def test_a_packed_file_that_repeats_an_older_version_is_news(site):
    site.define(source="inbox/*", mode="upsert", key="id")
    for value in ("on", "off"):
        path = site.deliver("a.csv", f"id,v\n1,{value}\n")
        site.run()
    path.unlink()
    site.deliver("a.csv.gz", gzip.compress(b"id,v\n1,on\n"))
    assert site.run().exit_code == 0 and site.rows("v") == [("on",)]
