"""Settings that name a column which no contract types or spells."""

import pytest

CSV = "inbox/{date}.csv"
ORDERED = {"source": CSV, "mode": "upsert", "key": "id", "order_by": "at"}


def day(site, number, content):
    site.deliver(f"2026-01-{number:02}.csv", content)
    return site.run()


@pytest.mark.parametrize("mode", [{}, {"mode": "history", "key": "id"}])
def test_a_partition_column_in_any_letter_case(site, mode):
    site.define(source=CSV, partition_by="region", **mode)
    assert day(site, 2, "id,Region\n1,a\n2,b\n").exit_code == 0
    assert site.rows("id", "Region") == [("1", "a"), ("2", "b")]
    assert day(site, 1, "ID,REGION\n1,a\n").exit_code == 0
    assert set(site.rows("ID", "REGION")) == {("1", "a"), ("2", "b")}
    assert site.project.retract("t", "2026-01-01.csv").exit_code == 0
    assert day(site, 3, "id,region\n1,a\n2,b\n3,b\n").exit_code == 0
    assert site.project.maintain().exit_code == site.project.verify().exit_code == 0
    assert set(site.rows("id", "Region")) == {("1", "a"), ("2", "b"), ("3", "b")}


@pytest.mark.parametrize(
    ("mark", "deleting", "others"),
    [
        (True, ["true", "True", "TRUE", "t", "Y", "1"], ["False", "0", "", "truly"]),
        (False, ["False", "n"], ["True", ""]),
        ("D", ["D", "d", "D "], ["DD", "U", ""]),
        ("T", ["t"], ["true", "1"]),
        (1, ["1", "1.0"], ["10", "1.5", "true"]),
    ],
)
def test_a_delete_mark_in_text_as_any_writer_spells_it(site, mark, deleting, others):
    site.define(source=CSV, mode="upsert", key="id", deleted_when={"op": mark})
    rows = "".join(f"{number},{op}\n" for number, op in enumerate([*others, *deleting]))
    assert day(site, 1, f"id,op\n{rows}").exit_code == site.project.verify().exit_code == 0
    assert site.rows("id") == [(str(number),) for number in range(len(others))]


@pytest.mark.parametrize("declared", [{}, {"columns": {"id": None, "v": None, "at": None}}])
def test_order_by_goes_by_the_number_or_the_time_that_text_holds(site, declared):
    pairs = [
        ("9", "10"),
        ("2026-01-01 9:00:00", "2026-01-01 10:00:00"),
        ("2026-01-01T10:00:00Z", "2026-01-01T10:00:00.500Z"),
        ("2026-01-01T10:00:00.0000001Z", "2026-01-01T10:00:00.0000002Z"),
        ("2025-10-26T02:30:00+02:00", "2025-10-26T02:10:00+01:00"),
        ("2025-10-26 01:59", "2025-10-26 02:30"),
        ("31 Dec 2025", "1 Jan 2026"),
        ("9:05", "10:00"),
        ("11:00 AM", "1:00 PM"),
        ("0/16B3748", "0/16C0000"),
    ]
    rows = "".join(f"{n},new,{new}\n{n},old,{old}\n" for n, (old, new) in enumerate(pairs))
    site.define(**ORDERED, **declared, format={"timezone": "Europe/Paris"})
    assert day(site, 1, f"id,v,at\n{rows}").exit_code == site.project.verify().exit_code == 0
    assert site.rows("v") == [("new",)] * len(pairs)


def test_the_next_order_by_column_decides_between_two_spellings_of_one_value(site):
    site.define(**{**ORDERED, "order_by": ["at", "seq"]}, format={"decimal": ",", "thousands": "."})
    pairs = [("5,0", "5"), ("2026-01-01T11:00+01:00", "2026-01-01T10:00Z"), ("999", "1.000")]
    rows = "".join(f"{n};new;{new};2\n{n};old;{old};1\n" for n, (old, new) in enumerate(pairs))
    assert day(site, 1, f"id;v;at;seq\n{rows}").exit_code == site.project.verify().exit_code == 0
    assert site.rows("v") == [("new",)] * len(pairs)


@pytest.mark.parametrize("memory", [None, "20KB"])
@pytest.mark.parametrize(
    ("old", "new", "declared"),
    [
        ("12/31/2025", "01/01/2026", {"type": "date", "formats": ["%m/%d/%Y"]}),
        ("09-JAN-26", "01-FEB-26", {"type": "date", "formats": ["%d-%b-%y"]}),
        ("20260101", "2026-01-02", "date"),
        ("00000999", "0000099A", "string"),
        ("00001E05", "00002000", "string"),
        ("2e5", "1e6", "float"),
        ("2026-01-01T10:00:00+01:00", "2026-01-01T09:30:00", "timestamp"),
    ],
)
def test_an_unsure_order_is_held_only_where_it_would_choose_a_row(site, old, new, declared, memory):
    feed = {**ORDERED, "order_by": ["n", "at"]}
    site.define(**feed)
    harmless = f"1,a,1,{old}\n1,a,1,{new}\n2,old,1,{new}\n2,old,1,{old}\n"
    between = "".join(f"{number},x,1,\n" for number in range(3, 99))
    site.deliver("2026-01-01.csv", f"id,v,n,at\n{harmless}{between}2,new,2,{old}\n")
    assert site.run(memory=memory).exit_code == 0
    site.deliver("2026-01-02.csv", f"id,v,n,at\n1,old,1,{old}\n{between}1,new,1,{new}\n")
    assert site.run(memory=memory).exit_code == 1
    assert [one["code"] for one in site.deliveries()[1]["reasons"]] == ["order_by"]
    site.define(**feed, columns={"id": "integer", "v": None, "n": None, "at": declared})
    assert site.project.rebuild("t").exit_code == 0
    assert site.rows("id", "v")[:2] == [(1, "new"), (2, "new")]


def test_true_marks_a_delete_among_numbers(site):
    site.define(source="inbox/{date}.jsonl", mode="upsert", key="id", deleted_when={"gone": True})
    site.deliver("2026-01-01.jsonl", '{"id": 1, "gone": 0}\n{"id": 2, "gone": 1}')
    assert site.run().exit_code == 0
    assert site.rows("id") == [(1,)]


def test_a_full_load_without_the_column_of_marks_loads_as_advised(site):
    feed = {"source": CSV, "mode": "upsert", "key": "id", "deleted_when": {"Op": "D"}}
    assert day(site.define(**feed), 1, "id,v\n1,a\n").exit_code == 1
    assert "`columns: {id: null, Op: null}`" in site.deliveries()[0]["reasons"][0]["message"]
    assert site.define(**feed, drift="add", columns={"id": None, "Op": None}).run().exit_code == 0


def test_a_removed_type_is_held_to_every_loaded_file(site):
    feed = {"source": "inbox/{date}.jsonl", "drift": "add"}
    site.deliver("2026-01-01.jsonl", '{"v": 5}')
    site.deliver("2026-01-02.jsonl", '{"v": "a"}')
    assert site.define(**feed, columns={"v": "string"}).run().exit_code == 0
    assert site.define(**feed).run().exit_code == 2


def test_the_advice_for_a_rename_declares_every_column_that_a_setting_names(site):
    site.define(**ORDERED)
    day(site, 1, "id,v,at\n1,old,9\n1,new,10\n")
    day(site, 2, "id,w,at\n2,old,9\n2,new,10\n")
    assert "`id: null, at: null`" in site.deliveries()[1]["reasons"][0]["message"]
    columns = {"id": None, "v": {"aliases": ["w"]}}
    assert (
        site.define(**ORDERED, drift="add", columns={**columns, "at": "string"}).run().exit_code
        == 2
    )
    assert site.define(**ORDERED, drift="add", columns={**columns, "at": None}).run().exit_code == 0
    assert site.rows("id", "v") == [("1", "new"), ("2", "new")]


def test_a_new_time_zone_is_noticed_in_valid_from(site):
    feed = {
        "source": CSV,
        "mode": "history",
        "key": "id",
        "snapshot": "changes",
        "valid_from": "at",
    }
    day(site.define(**feed), 1, "id,v,at\n1,a,2026-01-01 10:00\n")
    assert site.define(**feed, format={"timezone": "Asia/Tokyo"}).run().exit_code == 2


@pytest.mark.parametrize("required", [None, False, True])
def test_a_file_of_bare_deletes_loads_and_any_other_so_narrow_is_held(site, required):
    columns = {"id": "integer", "op": "string", "v": {"required": required}}
    feed = {"source": "inbox/{date}.jsonl", "mode": "upsert", "key": "id"}
    feed |= {"deleted_when": {"op": "D"}} | ({} if required is None else {"columns": columns})
    site.define(**feed)
    for number, lines in (
        (2, '{"id": 1, "op": "I", "v": "a"}\n{"id": 2, "op": "I", "v": "b"}'),
        (4, '{"id": 1, "op": "D"}'),
        (3, '{"id": 3, "op": "I", "v": "c"}'),
        (1, '{"id": 4, "op": "I", "v": "d"}'),
    ):
        site.deliver(f"2026-01-0{number}.jsonl", lines)
        assert site.run().exit_code == 0
    assert site.define(**feed, max_rejects=1).run().exit_code == 0
    assert site.project.rebuild("t").exit_code == site.project.verify().exit_code == 0
    site.deliver("2026-01-04.jsonl", '{"id": 1, "op": "D"}\n{"id": 2, "op": "U"}')
    assert site.run().exit_code == 1
    assert site.rows("id", "v") == [(2, "b"), (3, "c"), (4, "d")]


@pytest.mark.parametrize("order", [(1, 2, 3), (2, 3, 1)])
@pytest.mark.parametrize(
    "third", ["id,op,name\n1,U,b\n", "id,op,name,town\n1,U,b,c\n", "id,op\n1,U\n"]
)
def test_a_file_after_bare_deletes_is_held_to_the_one_before_them(site, order, third):
    site.define(source=CSV, mode="upsert", key="id", deleted_when={"op": "D"})
    days = {1: "id,op,name,city\n1,I,a,York\n2,I,a,Hull\n", 2: "id,op\n2,D\n", 3: third}
    for number in order:
        day(site, number, days[number])
    assert [status for _, status in site.statuses()] == ["loaded", "loaded", "quarantined"]
    assert site.rows("id", "name", "city") == [("1", "a", "York")]


@pytest.mark.parametrize("memory", [None, "20KB"])
def test_a_differing_row_counts_for_an_unsure_order_wherever_the_file_is_cut(site, memory):
    between = "".join(f"{number},x,\n" for number in range(3, 300))
    site.deliver("2026-01-01.csv", f"id,v,at\n1,b,0008\n1,a,0009\n{between}1,a,000A\n")
    assert site.define(**ORDERED).run(memory=memory).exit_code == 1


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("0/9FFFFFF", "0/10000000"),
        ("bin.3:999", "bin.3:1000"),
        ("9F", "10A"),
        ("9/FF", "10/00"),
        ("v9", "v10"),
    ],
)
def test_numbers_of_several_lengths_inside_text_have_no_sure_order(site, older, newer):
    site.define(**ORDERED)
    assert day(site, 1, f"id,v,at\n1,old,{older}\n1,new,{newer}\n").exit_code == 1
    assert site.deliveries()[0]["reasons"][0]["code"] == "order_by"


def test_numbers_in_the_same_places_of_a_text_do(site):
    site.define(**ORDERED)
    assert day(site, 1, "id,v,at\n1,new,0/1A\n1,old,0/19\n2,new,1/100\n").exit_code == 0
    assert (
        day(site, 2, "id,v,at\n3,new,W2 a\n3,old,W1 abc\n4,new,abcf\n4,old,ab1f\n").exit_code == 0
    )
    assert (
        day(site, 3, "id,v,at\n5,new,2_shipped\n5,old,1_new\n6,new,0/FA\n6,old,0/F9\n").exit_code
        == 0
    )
    assert day(site, 4, "id,v,at\n7,new,B\n7,old,Approved\n").exit_code == 0
    assert site.rows("v") == [("new",)] * 7


def test_deletes_with_a_null_object_do_not_excuse_a_dropped_column(site):
    site.define(source="inbox/{date}.jsonl", mode="upsert", key="id", deleted_when={"op": "D"})
    for number, (op, after) in enumerate([("I", '{"v":1,"w":2}'), ("D", "null"), ("I", '{"v":1}')]):
        site.deliver(f"2026-01-0{number + 1}.jsonl", f'{{"id":1,"op":"{op}","after":{after}}}')
        site.run()
    assert [status for _, status in site.statuses()] == ["loaded", "loaded", "quarantined"]


@pytest.mark.parametrize("mode", ["upsert", "history"])
def test_a_bare_delete_needs_no_partition(site, mode):
    feed = {"snapshot": "changes", "deleted_when": {"op": "D"}, "partition_by": "r"}
    site.define(source=CSV, mode=mode, key="id", **feed)
    day(site, 1, "id,op,r,v\n1,I,eu,a\n2,I,us,b\n")
    assert day(site, 2, "id,op\n1,D\n").exit_code == 0
    for check in (site.project.verify, lambda: site.project.rebuild("t"), site.project.verify):
        assert check().exit_code == 0
        assert site.project.show("t")["id"].to_list() == ["2"]


@pytest.mark.parametrize("mode", ["upsert", "history"])
def test_a_corrected_snapshot_is_counted_against_the_day_before(site, mode):
    site.define(source=CSV, mode=mode, key="id", snapshot="full")
    day(site, 1, "id,v\n1,a\n2,a\n3,a\n")
    day(site, 2, "id,v\n1,a\n2,b\n3,a\n")
    keys = day(site, 2, "id,v\n1,a\n2,c\n").to_json()["feeds"][0]["keys"]
    assert keys == {"new": 0, "changed": 1, "deleted": 1, "unchanged": 1}
