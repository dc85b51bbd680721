"""A snapshot that repeats most of the day before's lines gives what reading it whole would."""

import os
import random

import pytest
from support import Site

from forebay import Project

FEED = {
    "source": "inbox/{date}.csv",
    "columns": {"id": "integer", "v": "float", "note": "string", "seen": "integer"},
    "mode": "history",
    "key": ["id"],
    "ignore": ["seen"],
    "max_rejects": 3,
}
HEADER = "id,v,note,seen"
TRICKS = {
    "a line twice": lambda lines: [*lines, lines[0]],
    "a carried key again": lambda lines: [*lines, lines[0].split(",")[0] + ",-1,,"],
    "a new key twice": lambda lines: [*lines, "900,1,,", "900,2,,"],
    "another spelling": lambda lines: ["0" + lines[0], *lines[1:]],
    "an ignored change": lambda lines: [lines[0] + "7", *lines[1:]],
    "a bad value": lambda lines: [*lines, "901,?,,"],
    "a short row": lambda lines: [*lines, "902,1"],
    "empty rows": lambda lines: ["", *lines, ",,,", ""],
    "an empty line": lambda lines: [*lines[:3], "", *lines[3:]],
    "a quote around old lines": lambda lines: ['903,1,"a', *lines[:2], 'z",', *lines[2:]],
    "a stray quote around old lines": lambda lines: ['905,1,"a', *lines[:2], 'z"z,', *lines[2:]],
    "a bare CR": lambda lines: [f"{lines[0]}\r{lines[1]}", *lines[2:], "904,1,,"],
    "too many deletes": lambda lines: lines[:5],
}


def outcome(site):
    counts = ("name", "status", "rows_read", "rows_loaded", "rows_rejected", "rows_duplicate")
    deliveries = [[one[name] for name in (*counts, "reasons")] for one in site.deliveries()]
    rejects = site.project.rejects("t").rows()
    return site.rows(*site.table().columns), deliveries, rejects


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", 1))))
@pytest.mark.parametrize("trick", [None, *TRICKS])
@pytest.mark.parametrize("note", ["n{}", '"n\n{},1,n,1\n\n"'], ids=["one line", "several"])
def test_day_by_day_equals_all_at_once(site, tmp_path, seed, trick, note):
    dice, at_once = random.Random(f"{seed}{trick}"), Site(tmp_path / "at once").define(**FEED)
    site.define(**FEED)
    rows, end, steps, keys = dict.fromkeys(range(40), 0), dice.choice(["\n", "\r\n"]), [], []
    for day in range(1, 6):
        for key in dice.sample(range(45), dice.choice([0, 6])):
            rows[key] = dice.choice([None, 1, 2])
        lines = [f"{key},{v},{note.format(key)},1" for key, v in rows.items() if v is not None]
        dice.shuffle(lines)
        lines = TRICKS[trick](lines) if trick and day == 3 else lines
        for one in (site, at_once):
            one.deliver(f"2026-01-0{day}.csv", end.join([HEADER, *lines]) + end * (day % 2))
        project = Project.load(
            site.folder, progress=lambda label, *_, day=day: steps.append((day, label))
        )
        keys.append(project.run().feeds[0].keys)
    together = at_once.run().feeds[0].keys
    assert outcome(site) == outcome(at_once)
    assert together == {kind: sum(one[kind] for one in keys) for kind in together}
    assert (2, "t: reading changed lines") in steps
    assert site.project.verify().exit_code == 0


@pytest.mark.parametrize("damage", ["edited", "missing"])
def test_damage_to_the_day_before_in_raw_does_not_reach_the_table(site, damage):
    site.define(**FEED).deliver("2026-01-01.csv", f"{HEADER}\n1,1,,\n2,2,,\n3,3,,\n")
    site.run()
    [raw] = site.lake.glob("raw/t/*/*/*.csv")
    if damage == "edited":
        raw.write_text(f"{HEADER}\n1,1,,\n2,5,,\n3,3,,\n")
    else:
        raw.unlink()
    site.deliver("2026-01-02.csv", f"{HEADER}\n1,1,,\n2,5,,\n3,3,,\n")
    assert site.run().feeds[0].keys == {"new": 0, "changed": 1, "deleted": 0, "unchanged": 2}


@pytest.mark.parametrize("damage", [None, "edited", "rotten"])
def test_damage_to_a_large_day_before_does_not_reach_the_table(site, damage):
    def day(second):
        lines = (f"{key},{second if key == 2 else 1},{'n' * 400},1\n" for key in range(25_000))
        return f"{HEADER}\n{''.join(lines)}"

    site.define(**FEED).deliver("2026-01-01.csv", day(1))
    site.run()
    [raw] = site.lake.glob("raw/t/*/*/*.csv")
    if damage:
        was = raw.stat()
        raw.write_text(day(5 if damage == "edited" else 7))
        if damage == "rotten":
            os.utime(raw, ns=(was.st_atime_ns, was.st_mtime_ns))
    site.deliver("2026-01-02.csv", day(5))
    assert site.run().feeds[0].keys == {"new": 0, "changed": 1, "deleted": 0, "unchanged": 24_999}
    assert [row for row in site.rows("id", "v", "_is_current") if row[0] == 2] == [
        (2, 1, False),
        (2, 5, True),
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda columns: {name.replace("v", "V"): kind for name, kind in columns.items()},
        lambda columns: {name: kind for name, kind in columns.items() if name != "spare"},
        lambda columns: {**columns, "spare": "integer"},
    ],
    ids=["letter case", "an unused column removed", "an unused column retyped"],
)
def test_an_edit_that_remakes_the_table_keeps_the_unchanged_rows(site, edit):
    feed = {**FEED, "drift": "ignore", "columns": {**FEED["columns"], "spare": "string"}}
    site.define(**feed).deliver("2026-01-01.csv", f"{HEADER}\n1,1,,\n2,2,,\n3,3,,\n")
    site.run()
    site.define(**{**feed, "columns": edit(feed["columns"])})
    site.deliver("2026-01-02.csv", f"{HEADER}\n1,1,,\n2,5,,\n3,3,,\n")
    assert site.run().feeds[0].keys == {"new": 0, "changed": 1, "deleted": 0, "unchanged": 2}
    assert site.table()["_is_current"].sum() == 3
    assert site.project.verify().exit_code == 0
