"""Column names, drift, types and partitions."""

import hashlib
import json
import os
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import polars_hash as plh
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import forebay

CSV, PARQUET = "inbox/{date}.csv", "inbox/{date}.parquet"
HISTORY = {"mode": "history", "key": ["id"]}


def day(site, number, content):
    ending = "parquet" if isinstance(content, pl.DataFrame) else "csv"
    site.deliver(f"2026-01-{number:02}.{ending}", content)
    return site.run()


def reasons(result):
    return {reason.code: reason.message for one in result.deliveries for reason in one.reasons}


def paths(site):
    return set(DeltaTable(site.lake / "tables/t").file_uris())


@pytest.mark.parametrize("mode", ["append", "replace", "upsert", "history"])
def test_any_column_name_works(site, mode):
    names = ["Order Id", "1st", "a.b", "^x$", "*", "valid_from", "key", "line", "0", "ü`'"]
    keyed = {"key": ["^x$", "*"]} if mode in ("upsert", "history") else {}
    site.define(source=CSV, mode=mode, columns=dict.fromkeys(names, "integer"), **keyed)
    for number in (2, 1):
        assert day(site, number, ",".join(names) + f"\n{number},1,2,3,4,5,6,7,8,9\n").exit_code == 0
    assert site.table().columns[: len(names)] == names
    assert (2, *range(1, 10)) in site.rows(*names)
    assert site.project.show("t").columns[: len(names)] == names


def test_a_column_with_one_of_forebays_own_names_needs_an_alias(site):
    assert "reserved_column" in reasons(day(site.define(source=CSV), 1, "id,_line\n1,7\n"))
    site.define(source=CSV, columns={"id": "integer", "theirs": {"aliases": ["_line"]}}).run()
    assert site.rows("theirs", "_line") == [("7", 2)]


@pytest.mark.parametrize(
    ("drift", "header", "outcome"),
    [
        ("reject", "B , a", ["a", "b"]),
        ("reject", "a,c", {"missing_column", "unknown_column"}),
        ("exact", "b,a", {"column_order"}),
        ("add", "a,c", ["a", "b", "c"]),
        ("ignore", "a,c", ["a", "b"]),
        ("ignore", "x,y", {"missing_column"}),
    ],
)
def test_drift(site, drift, header, outcome):
    site.define(source=CSV, columns={"a": "integer", "b": "integer"}, drift=drift)
    refused = set(reasons(day(site, 1, f"{header}\n1,2\n")))
    assert (refused or site.table().columns[:-3]) == outcome


def test_a_new_column_versions_only_the_rows_that_fill_it_and_rewrites_nothing_else(site):
    day(site.define(source=CSV, **HISTORY), 1, "id,a\n1,x\n2,y\n")
    before = paths(site)
    day(site, 2, "b,id,a\n,1,x\n,2,y\n")
    assert paths(site) == before
    assert day(site, 3, "id,a,b\n1,x,\n2,y,new\n").feeds[0].keys["changed"] == 1
    site.project.retract("t", "2026-01-03.csv")
    site.project.retract("t", "2026-01-02.csv")
    assert "b" not in site.table().columns


def test_a_possible_rename_is_held_and_the_proposed_alias_loads_it(site):
    day(site.define(source=CSV), 1, "id,name\n1,x\n")
    assert (
        "name: {aliases: [full_name]}"
        in reasons(day(site, 2, "id,full_name\n2,y\n"))["possible_rename"]
    )
    assert (
        site.define(source=CSV, drift="add", columns={"name": {"aliases": ["full_name"]}})
        .run()
        .exit_code
        == 0
    )
    assert site.rows("id", "name") == [("1", "x"), ("2", "y")]


def test_the_proposed_alias_keeps_the_types_of_a_typed_source(site):
    day(site.define(source=PARQUET, **HISTORY), 1, pl.DataFrame({"id": [1], "n": [5]}))
    advice = reasons(day(site, 2, pl.DataFrame({"id": [1], "m": [5]})))["possible_rename"]
    assert "`n: {type: null, aliases: [m]}`" in advice and "`id: null`" in advice
    columns = {"id": None, "n": {"type": None, "aliases": ["m"]}}
    assert site.define(source=PARQUET, drift="add", columns=columns, **HISTORY).run().exit_code == 0
    assert site.rows("id", "n") == [(1, 5)]


def test_a_dropped_column_is_held_only_where_there_is_a_key(site):
    day(site.define(source=CSV, **HISTORY), 1, "id,a\n1,x\n")
    assert "missing_column" in reasons(day(site, 2, "id\n1\n"))
    site.project.release("t", "2026-01-02.csv")
    assert site.rows("a", "_is_current") == [(None, True), ("x", False)]


def test_types_widen_without_new_versions_and_other_changes_are_held(site):
    narrow = {
        "id": pl.Int16,
        "n": pl.Int32,
        "f": pl.Float32,
        "d": pl.Decimal(5, 1),
        "late": pl.Null,
    }
    wide = {
        "id": pl.Int64,
        "n": pl.Decimal(20, 2),
        "f": pl.Float64,
        "d": pl.Decimal(9, 3),
        "late": pl.Date,
    }
    frame = pl.DataFrame(
        {"id": [1, 2], "n": [5, None], "f": [0.5, float("nan")], "d": ["1.5", "2"], "late": None}
    ).cast(narrow)
    day(site.define(source=PARQUET, **HISTORY), 1, frame)
    digests = site.rows("_key_hash", "_non_key_hash")
    day(site, 2, frame.cast(wide))
    assert site.rows("_key_hash", "_non_key_hash") == digests
    assert dict(site.table().select(list(wide)).schema) == wide
    assert "column_type" in reasons(day(site, 3, frame.cast({"n": pl.String})))


def test_whole_json_numbers_widen_to_floats_only_while_they_fit(site):
    site.define(source="inbox/{date}.jsonl")
    site.deliver("2026-01-01.jsonl", '{"a": 1, "b": 9007199254740993}\n')
    site.deliver("2026-01-02.jsonl", '{"a": 1.5, "b": 2}\n')
    site.deliver("2026-01-03.jsonl", '{"a": 1.5, "b": 2.5}\n')
    assert set(reasons(site.run())) == {"column_type"}
    assert site.rows("a", "b") == [(1.0, 2**53 + 1), (1.5, 2)]


def test_the_digest_follows_its_documented_recipe_and_never_changes(site):
    site.define(
        source=CSV,
        **HISTORY,
        columns={
            "id": "integer",
            " Name": "string",
            **dict.fromkeys("xyz", "float"),
            "none": "date",
        }
        | {"d": "decimal(9,2)", "day": "date", "at": "timestamp", "flag": "boolean"},
    )
    row = "7,Ada,1.5,-3.0,-NaN,,-1.25,1969-12-31,1970-01-01T00:00:01,no"
    day(site, 1, f"id,name,x,y,z,none,d,day,at,flag\n{row}\n")

    def constant(role, name):
        return int.from_bytes(hashlib.sha256(f"{role}:{name}".encode()).digest()[:16], "big") | 1

    def number(name, **terms):
        return constant("present", name) + sum(constant(r, name) * n for r, n in terms.items())

    def stored(*hashes):
        total = sum(hashes) % 2**128
        return (total ^ (total >> 64)).to_bytes(16, "little")

    text = plh.col("data").nchash.xxh3_128(seed=constant("seed", "name") >> 64)
    others = stored(
        pl.DataFrame({"data": [b"Ada"]}).select(text).item(),
        number("x", float=0x3FF8000000000000),
        number("y", whole=-3),
        number("z", float=0x7FF8000000000000),
        number("d", whole=-2, fraction=75 * 10**36),
        number("day", date=-1),
        number("at", timestamp=1_000_000),
        number("flag", boolean=0),
    )
    assert site.rows("_key_hash", "_non_key_hash") == [(stored(number("id", whole=7)), others)]


def test_values_that_only_swap_columns_or_turn_null_are_changes(site):
    site.define(source=PARQUET, **HISTORY)
    for number, (a, b) in enumerate(
        [("x", "y"), ("y", "x"), ("x", "x"), ("", ""), (None, None)], 1
    ):
        day(
            site,
            number,
            pl.DataFrame({"id": 1, "a": a, "b": b}).cast({"a": pl.String, "b": pl.String}),
        )
    assert site.table().height == 5


def test_part_of_a_key_may_be_null(site):
    site.define(source=CSV, mode="history", key=["a", "b"], max_rejects=1)
    day(site, 1, "a,b,v\n1,,x\n,1,y\n2,2,z\n")
    result = day(site, 2, "a,b,v\n1,,x\n,1,changed\n,,bad\n")
    assert result.feeds[0].keys == {"new": 0, "changed": 1, "deleted": 1, "unchanged": 1}
    assert site.project.show("t", key=[None, 1])["v"].to_list() == ["y", "changed"]


@pytest.mark.parametrize("mode", ["append", "history"])
@pytest.mark.parametrize(
    "values",
    [
        ["a/b", "a=b", "50%", "%2F", " ", "..", "ü?#", "null", "x" * 400, None],
        [date(1, 1, 1), date(2026, 1, 1), None],
        [datetime(2026, 1, 1, 1, 2, 3, 456789, tzinfo=UTC), None],
        [Decimal("-1.50"), Decimal("0.00"), None],
        [True, False, None],
    ],
)
def test_partitions(site, mode, values):
    site.define(source=PARQUET, partition_by=["p q"], **(HISTORY if mode == "history" else {}))
    frame = pl.DataFrame({"id": range(len(values)), "p q": values})
    for version in (1, 2):
        assert day(site, 1, frame.with_columns(v=version)).exit_code == 0
        assert site.rows("id", "p q", "v") == [(*row, version) for row in enumerate(values)]
    day(site, 2, frame.with_columns(v=pl.col("id")))
    assert set(site.project.show("t")["p q"]) == set(values)
    assert DeltaTable(site.lake / "tables/t").metadata().partition_columns == ["p q"]


def test_history_columns_can_be_renamed_and_end_at_the_end_of_time(site):
    site.define(
        source=CSV,
        **HISTORY,
        end_of_time=True,
        history_columns={"valid_from": "Start", "valid_to": "End", "is_current": "Active"},
    )
    day(site, 1, "id,v\n1,a\n")
    day(site, 3, "id,v\n1,b\n")
    day(site, 2, "id,v\n1,b\n")
    assert [(end.date(), active) for end, active in site.rows("End", "Active")] == [
        (date(2026, 1, 2), False),
        (date(9999, 12, 31), True),
    ]
    assert site.project.show("t", as_of="2026-01-01")["v"].to_list() == ["a"]


def test_a_day_in_order_never_reads_closed_history(site):
    site.define(source=CSV, **HISTORY)
    day(site, 1, "id,v\n1,a\n2,a\n")
    day(site, 2, "id,v\n1,b\n2,a\n")
    [closed] = [path for path in paths(site) if not pl.read_parquet(path)["_is_current"].any()]
    with open(closed, "wb") as file:
        file.write(b"unreadable")
    assert day(site, 3, "id,v\n1,c\n2,b\n").exit_code == 0
    assert closed in paths(site)


def test_every_command_takes_more_than_a_thousand_columns(site):
    site.define(source=PARQUET, **HISTORY)
    for number in (1, 2):
        frame = pl.DataFrame({"id": 1, **{f"c{place}": number for place in range(1100)}})
        assert day(site, number, frame).exit_code == 0
    assert site.project.verify().exit_code == 0
    assert json.loads(site.cli("show", "t", "--json").stdout)[0]["c1099"] == 2
    assert site.cli("compare", "inbox/2026-01-02.parquet", "t", "--out", "diff").returncode == 0


def test_unusual_parquet_values_load_exactly_or_are_bad_rows(site):
    columns = {
        "at": pa.array([0, 0], pa.timestamp("us", "+05:30")),
        "times": [[time(1, 2, 3, 4000)], None],
        "day": pa.array([0, 2**31 - 1], pa.date32()),
    }
    pq.write_table(pa.table(columns), site.deliver("2026-01-01.parquet", b""))
    assert site.define(source=PARQUET, max_rejects=1).run().exit_code == 0
    assert site.rows("at", "times") == [(datetime(1970, 1, 1, tzinfo=UTC), ["01:02:03.004"])]
    assert site.project.rejects("t").select("line", "column").rows() == [(2, "day")]


def test_a_huge_row_group_keeps_its_values_and_record_numbers(site):
    frame = pl.DataFrame({"id": range(1, 3001)}).with_columns(v=pl.concat_list(pl.col("id")))
    site.define(source=PARQUET).deliver("2026-01-01.parquet", frame)
    assert site.run(memory=200_000).exit_code == 0
    assert site.rows("id", "v", "_line") == [(n, [n], n) for n in range(1, 3001)]


@pytest.mark.parametrize("columns", [{}, {"columns": {"v": "string"}}])
@pytest.mark.parametrize(("mode", "kept"), [("append", ["c", "b"]), ("replace", ["b"])])
def test_partitions_by_the_business_date(site, mode, kept, columns):
    site.define(source="inbox/{date}.csv", mode=mode, partition_by="_date", **columns)
    for day, value in ((1, "a"), (2, "b"), (1, "c")):
        site.deliver(f"2026-01-0{day}.csv", f"v\n{value}\n")
        assert site.run(verify=True).exit_code == 0
    assert site.project.maintain().exit_code == 0
    table = site.table().sort("_date")
    assert table["v"].to_list() == kept and table["_date"][-1].day == 2
    assert site.project.show("t", as_of=None).sort("_date").equals(table)


@pytest.mark.parametrize("name", ["_line", "_is_current"])
def test_no_other_added_column_is_a_partition(site, name):
    site.define(source="inbox/*", mode="history", key="id", partition_by=name)
    with pytest.raises(forebay.DefinitionError, match="only _date"):
        site.run()


def test_interleaved_partitions_get_one_file_each(site):
    rows = "".join(f"{n},{n % 50}\n" for n in range(20_000))
    site.define(source=CSV, partition_by="p").deliver("2026-01-01.csv", f"n,p\n{rows}")
    assert site.run(memory=(os.cpu_count() + 1) * 24 * 40_000, verify=True).exit_code == 0
    assert len(DeltaTable(site.lake / "tables/t").file_uris()) == 50


def test_a_misspelled_ignore_is_named(site):
    site.define(source="inbox/{date}.csv", mode="history", key="id", ignore=["SEEN", "laoded"])
    site.deliver("2026-01-01.csv", "id,seen,loaded\n1,a,b\n")
    (note,) = site.run().feeds[0].notes
    assert note == "`ignore` names 'laoded', which no loaded file has. Did you mean 'loaded'?"


@pytest.mark.parametrize(("header", "code"), [("B,a,c", "unknown_column"), ("a", "missing_column")])
def test_without_a_contract_drift_is_from_the_delivery_before(site, header, code):
    site.define(source="inbox/{date}.csv", drift="reject")
    for day, names in enumerate(["a,b", "b,a", header, header], 1):
        site.deliver(f"2026-01-0{day}.csv", f"{names}\n{re.sub(r'\w', '1', names)}\n")
    site.run()
    found = [[reason["code"] for reason in one["reasons"]] for one in site.deliveries()]
    assert found == [[], [], [code], [code]]
    site.project.release("t", "2026-01-03.csv")
    assert site.table().height == 4 and site.project.rebuild("t").exit_code == 0


def test_files_that_loaded_stand_under_a_stricter_drift(site):
    for drift, value in (("ignore", 1), ("reject", 2)):
        site.define(source="inbox/{date}.csv", drift=drift)
        site.deliver("2026-01-01.csv", f"a,b\n{value},1\n")
        site.deliver("2026-01-02.csv", "a,c\n3,1\n")
        assert site.run().exit_code == site.project.rebuild("t").exit_code == 0
    assert site.rows("a") == [("2",), ("3",)]


@pytest.mark.parametrize("mark", ["true", "True", "YES"])
def test_any_word_for_true_marks_a_delete_among_numbers(site, mark):
    site.define(source="inbox/*", mode="upsert", key="id", deleted_when={"gone": mark})
    site.deliver("a.parquet", pl.DataFrame({"id": [1, 2], "gone": [1, 0]}))
    site.run()
    assert site.rows("id") == [(2,)]


def test_a_renamed_mark_of_deletes_is_not_ignored(site):
    feed = {"mode": "upsert", "key": "id", "deleted_when": {"op": "D"}, "drift": "ignore"}
    site.define(source="inbox/{date}.csv", columns={"id": "integer", "op": "string"}, **feed)
    site.deliver("2026-01-01.csv", "id,shop\n1,a\n")
    site.deliver("2026-01-02.csv", "id,__op\n1,D\n")
    first, second = site.run().deliveries
    assert (first.status, second.status) == ("loaded", "quarantined")
    assert "aliases: [__op]" in second.reasons[0].message
