"""Which columns a file fills under layouts, and by position when a feed's width changes."""

import re

import pytest
import yaml

import forebay

CSV = "inbox/{date}.csv"
PEOPLE = dict.fromkeys(["id", "name", "city"], "string")
WIDER = dict.fromkeys(["id", "age", "name", "city"], "string")
BARE = {"source": CSV, "format": {"header": False}}


def day(site, number, content):
    site.deliver(f"2026-01-{number:02}.csv", content)
    return site.run()


def reasons(result):
    return {reason.code: reason.message for one in result.deliveries for reason in one.reasons}


def advised_layouts(message):
    return [yaml.safe_load(one) for one in re.findall(r"`(\{name: .*?\})`", message)]


@pytest.mark.parametrize("drift", ["reject", "exact"])
@pytest.mark.parametrize("when", [{}, {"file": "*.csv"}, {"header": ["id"]}])
def test_a_layout_without_a_map_excuses_no_column(site, drift, when):
    site.define(source=CSV, columns=PEOPLE, drift=drift, layouts=[{"name": "a", "when": when}])
    assert "`map`" in reasons(day(site, 1, "id,name\n1,Ada\n"))["missing_column"]
    mapped = {"name": "a", "when": when, "map": {"id": "id", "name": "name"}}
    assert (
        site.define(source=CSV, columns=PEOPLE, drift=drift, layouts=[mapped]).run().exit_code == 0
    )
    assert site.rows(*PEOPLE) == [("1", "Ada", None)]


def test_a_column_declared_later_is_excused_under_a_layout(site):
    feed = {"source": CSV, "layouts": [{"name": "a"}]}
    day(site.define(columns=PEOPLE, **feed), 1, "id,name,city\n1,Ada,York\n")
    assert site.define(columns=WIDER, **feed).project.rebuild("t").exit_code == 0
    assert site.rows(*WIDER) == [("1", None, "Ada", "York")]


def test_a_rename_is_noticed_within_each_layout(site):
    layouts = [{"name": name, "when": {"file": f"{name}*"}} for name in ("bank", "till")]
    site.define(source="inbox/*_{date}.csv", layouts=layouts)
    site.deliver("bank_2026-01-01.csv", "id,name\n1,Ada\n")
    site.deliver("till_2026-01-01.csv", "id,shop\n2,York\n")
    assert site.run().exit_code == 0
    site.deliver("bank_2026-01-02.csv", "id,full_name\n3,Bo\n")
    site.deliver("till_2026-01-02.csv", "id,shop\n4,Hull\n")
    assert "lacks 'name'" in reasons(site.run())["possible_rename"]
    assert site.rows("id") == [("1",), ("2",), ("4",)]


def test_a_snapshot_in_another_layout_may_not_drop_a_column(site):
    layouts = [{"name": "odd", "when": {"file": "*02.csv"}}, {"name": "usual"}]
    day(site.define(source=CSV, mode="history", key="id", layouts=layouts), 1, "id,name\n1,Ada\n")
    assert "every row would change" in reasons(day(site, 2, "id\n1\n"))["missing_column"]


@pytest.mark.parametrize("drift", ["reject", "add"])
@pytest.mark.parametrize(
    ("columns", "text", "rows"),
    [
        (WIDER, "2,40,Bo,Hull", [("1", None, "Ada", "York"), ("2", "40", "Bo", "Hull")]),
        (
            dict.fromkeys(["id", "name", "age", "city"], "string"),
            "2,Bo,40,Hull",
            [("1", "Ada", None, "York"), ("2", "Bo", "40", "Hull")],
        ),
        (dict.fromkeys(["id", "city"], "string"), "2,Hull", [("1", "York"), ("2", "Hull")]),
    ],
)
def test_rebuild_does_not_shift_files_of_an_earlier_width(site, drift, columns, text, rows):
    day(site.define(columns=PEOPLE, drift=drift, **BARE), 1, "1,Ada,York\n")
    day(site, 2, text)
    site.define(columns=columns, drift=drift, **BARE)
    with pytest.raises(forebay.UsageError) as raised:
        site.project.rebuild("t")
    layouts = advised_layouts(str(raised.value).partition("2026-01-02")[0])
    site.define(columns=columns, drift=drift, layouts=layouts, **BARE)
    assert site.project.rebuild("t").exit_code == site.run().exit_code == 0
    assert site.rows(*columns) == rows
    assert site.project.verify().exit_code == 0


def test_a_trailing_separator_is_not_taken_for_the_new_column(site):
    day(site.define(columns=PEOPLE, **BARE), 1, "1,Ada,York,\n")
    with pytest.raises(forebay.UsageError) as raised:
        site.define(columns=WIDER, **BARE).project.rebuild("t")
    layouts = advised_layouts(str(raised.value).replace("GLOB", "'*-01.csv'"))
    assert site.define(columns=WIDER, layouts=layouts, **BARE).project.rebuild("t").exit_code == 0
    assert site.rows(*WIDER) == [("1", None, "Ada", "York")]


def test_a_new_last_column_needs_no_layout(site):
    day(site.define(columns=PEOPLE, **BARE), 1, "1,Ada,York\n")
    assert "by position" in reasons(day(site, 2, "2,Bo,Hull,40\n"))["unknown_column"]
    site.define(columns={**PEOPLE, "age": "integer"}, **BARE)
    assert site.run().exit_code == site.project.rebuild("t").exit_code == 0
    assert site.rows(*PEOPLE, "age") == [("1", "Ada", "York", None), ("2", "Bo", "Hull", 40)]


def test_a_narrower_file_is_not_advised_to_load_shifted(site):
    found = reasons(day(site.define(columns=PEOPLE, **BARE), 1, "1,York\n"))["missing_column"]
    assert "by position" in found
    assert "`map`" in found


def test_a_first_contract_does_not_guess_what_a_narrower_file_lacks(site):
    day(site.define(**BARE), 1, "1,Ada,York\n")
    with pytest.raises(forebay.UsageError, match="Expected 4, found 3"):
        site.define(columns=WIDER, **BARE).project.rebuild("t")
