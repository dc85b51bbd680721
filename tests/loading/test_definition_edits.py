"""A project file that is edited between runs."""

import copy
import os
import random

import pytest

import forebay

CSV = "inbox/{date}.csv"
HISTORY = {"mode": "history", "key": ["id"]}


def day(site, number, content):
    site.deliver(f"2026-01-{number:02}.csv", content)
    return site.run()


BASE = {
    "source": CSV,
    "max_rejects": 1,
    "columns": {"id": "integer", "v": {"type": "integer", "max": 9}, "s": "string"},
}


def with_column(**columns):
    return {"columns": {**BASE["columns"], **columns}}


@pytest.mark.parametrize(
    "change",
    [
        HISTORY,
        {"partition_by": ["v"]},
        with_column(v="decimal(9,2)"),
        with_column(v=None),
        {"drift": "add", "columns": {"id": "integer"}},
        with_column(v={"type": "integer", "max": 1}),
        with_column(s={"max_length": 1}),
        {"format": {"null_values": ["NA"]}},
    ],
)
def test_a_change_that_would_alter_loaded_rows_stops_until_a_rebuild(site, change):
    day(site.define(**BASE), 1, "id,v,s\n1,1,x\n2,5,NA\n")
    before = site.table()
    result = site.define(**{**BASE, **change}).run()
    assert result.exit_code == 2
    assert "forebay rebuild t" in result.feeds[0].error
    assert site.table().equals(before)
    assert site.project.rebuild("t").exit_code == site.run().exit_code == 0
    assert site.rows("id")[0] == (1,)


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (with_column(extra="date"), 1),
        (with_column(s=None), 1),
        (with_column(s={"aliases": ["text"]}), 1),
        (with_column(v={"type": "integer", "max": 100}), 2),
        (with_column(v={"type": "integer", "max": 8}), 1),
        ({"format": {"encoding": "latin-1"}}, 1),
        ({"max_rejects": "90%"}, 1),
        ({**with_column(v={"type": "integer", "max": 100}), "format": {"trim": True}}, 2),
    ],
)
def test_a_harmless_change_goes_through_and_agrees_with_a_rebuild(site, change, rows):
    day(site.define(**BASE), 1, "id,v,s\n1,1,x\n2,50,x\n")
    assert site.define(**{**BASE, **change}).run().exit_code == 0
    table = site.table().sort("id")
    assert table.height == rows
    site.project.rebuild("t")
    assert site.table().sort("id").equals(table)


def test_rebuild_stops_rather_than_unload_a_delivery(site):
    day(site.define(source=CSV), 1, "id\nx\n")
    site.define(source=CSV, columns={"id": "integer"})
    with pytest.raises(forebay.UsageError, match="--force"):
        site.project.rebuild("t")
    assert site.rows("id") == [("x",)]
    assert site.project.rebuild("t", force=True).exit_code == 1
    assert site.rows("id") == []


BARE = {"format": {"header": False}, "drift": "add"}
RECORDS = {"format": {"record_type": "D"}}
DATED = {"type": "date", "formats": ["%Y/%d/%m"]}


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ({**BARE, "columns": {"a": None}}, {"columns": {"a": None, "b": None}}, "1,2"),
        (BARE, {"columns": {"a": None, "b": None}}, "1,2"),
        ({**RECORDS, "columns": dict.fromkeys("tab")}, {"columns": dict.fromkeys("tba")}, "D,1,2"),
        ({"columns": {"a": "date"}}, {"columns": {"a": DATED}}, "a\n2024/03/04"),
        ({"mode": "replace"}, {"parts": 2}, "a\n1"),
    ],
)
def test_an_edit_that_only_looks_harmless_stops_too(site, before, after, text):
    assert day(site.define(source=CSV, **before), 1, text).exit_code == 0
    assert site.define(source=CSV, **{**before, **after}).run().exit_code == 2
    assert site.project.verify().exit_code == 0
    assert site.project.rebuild("t").exit_code == site.run().exit_code == 0


def test_mended_rows_load_even_if_the_counts_stay_the_same(site):
    feed = {**BASE, "mode": "upsert", "key": ["id"], "max_rejects": 2}
    day(site.define(**feed), 1, "id,v,s\n1,1,\n1,50,\n2,50,\n")
    site.define(**{**feed, **with_column(v="integer")}).run()
    assert site.rows("id", "v") == [(2, 50)]


def test_mended_rows_that_would_unload_their_delivery_stop_the_run(site):
    day(site.define(**BASE, **HISTORY), 1, "id,v,s\n1,1,\n1,50,\n2,2,\n")
    assert site.define(**{**BASE, **HISTORY, **with_column(v="integer")}).run().exit_code == 2
    assert site.rows("id") == [(1,), (2,)]


def test_the_day_after_a_mended_one_is_judged_again(site):
    feed = {**BASE, **HISTORY, "max_rejects": 3}
    day(site.define(**feed), 1, "id,v,s\n1,1,\n2,50,\n3,50,\n4,50,\n")
    day(site, 2, "id,v,s\n1,1,\n")
    site.define(**{**feed, **with_column(v="integer")}).run()
    assert [status for _, status in site.statuses()] == ["loaded", "quarantined"]
    assert site.project.verify().exit_code == 0


def test_mending_rows_takes_none_away(site):
    feed = {**BASE, "drift": "ignore", "max_rejects": 2}
    day(site.define(**feed), 1, "id,v,s,n\n1,1,,x\n2,50,,x\n?,1,,x\n")
    edit = {**with_column(v="integer", n="integer"), "max_rejects": 0}
    assert site.define(**{**feed, **edit}).run().exit_code == 0
    assert site.rows("id") == [(1,), (2,)]


def test_a_footer_that_was_a_bad_row_can_be_skipped_later(site):
    day(site.define(**BASE), 1, "id,v,s\n1,1,x\n2,2,x\nTotal,3,\n")
    site.define(**BASE, format={"skip_footer": 1}).run()
    assert [(one["rows_read"], one["rows_rejected"]) for one in site.deliveries()] == [(2, 0)]
    assert site.project.verify().exit_code == 0


def random_edit(dice, feed):
    columns, whole = feed["columns"], "parts" in feed
    match dice.randrange(8):
        case 0:
            columns[dice.choice("xXy")] = dice.choice(["string", "integer"])
            if "x" in columns:
                columns.pop("X", None)
        case 1:
            columns.pop(dice.choice("xXy"), None)
        case 2:
            feed["columns"] = dict(dice.sample(list(columns.items()), len(columns)))
        case 3:
            columns["v"]["max"] = dice.choice([1, 5, 9])
        case 4:
            columns["s"] = dice.choice([{}, {"max_length": 1}, {"aliases": ["z"]}])
        case 5:
            feed["drift"] = dice.choice(["add", "ignore", "reject"])
        case 6:
            feed["max_rejects"] = dice.choice([0, 5])
        case 7 if whole:
            feed["parts"] = dice.choice(["all", "latest", 1, 2])


def random_file(dice):
    names = ["id", "v", "s", *["x"] * (dice.random() < 0.3)]
    keys = [key for key in (1, 2, 2, 3, 4) if dice.random() < 0.8] or [1]
    rows = [(key, dice.choice("1111127"), dice.choice(["p"] * 6 + ["qq"]), 1) for key in keys]
    return "".join(",".join(map(str, row[: len(names)])) + "\n" for row in [names, *rows])


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", 2))))
@pytest.mark.parametrize(
    "mode",
    [
        {},
        {"mode": "replace", "parts": "all"},
        {**HISTORY, "mode": "upsert"},
        {**HISTORY, "parts": "all"},
    ],
)
def test_after_any_edit_the_table_agrees_with_raw(site, mode, seed):
    dice = random.Random(f"{seed}{mode}")
    feed = copy.deepcopy({**BASE, **mode, "source": "inbox/{date}_*.csv", "max_rejects": 5})
    for step in range(1, 8):
        for _ in range(dice.randrange(3)):
            date = dice.choice([step, step, dice.randint(1, step)])
            site.deliver(f"2026-01-0{date}_{dice.choice('aab')}.csv", random_file(dice))
        result = site.define(**feed).run()
        if result.exit_code == 2:
            site.project.rebuild("t", force=True)
            result = site.run()
        assert result.feeds[0].error is None
        assert site.project.verify().exit_code == 0
        for _ in range(dice.randrange(4)):
            random_edit(dice, feed)
