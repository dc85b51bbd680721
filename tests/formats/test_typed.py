"""Parquet and Excel, whose cells have types."""

import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import accumulate

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import workbook


def parquet(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def test_parquet_types_that_delta_lacks_keep_their_values(site, load):
    columns = {
        "u8": pa.array([255], pa.uint8()),
        "u64": pa.array([2**64 - 1], pa.uint64()),
        "wide": pa.array([Decimal("1" * 45 + ".5")], pa.decimal256(50, 1)),
        "nothing": pa.nulls(1),
        "clock": pa.array([time(1, 2, 3)]),
        "label": pa.array(["a"]).dictionary_encode(),
        "items": pa.array([[{"n": 2**32 - 1}]], pa.list_(pa.struct({"n": pa.uint32()}))),
        "pairs": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    load("a.parquet", parquet(columns), mode="history", key="u8")
    assert site.table().select(list(columns)).rows() == [
        (255, 2**64 - 1, "1" * 45 + ".5", None, "01:02:03", "a", [{"n": 2**32 - 1}], {"k": 1})
    ]


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2)])
def test_nested_types_widen_without_new_versions(site, order):
    def day(items, number, label):
        point = pa.struct({"type": number, "void": label})
        return {"id": [1], "items": pa.array([[]], pa.list_(items))} | {
            "point": pa.array([{"type": 7}], point)
        }

    days = {
        1: day(pa.null(), pa.int8(), pa.null()),
        2: day(pa.int16(), pa.int64(), pa.null()),
        3: day(pa.int32(), pa.int32(), pa.date32()),
    }
    site.define(source="inbox/{date}.parquet", mode="history", key="id")
    for number in order:
        site.deliver(f"2026-01-0{number}.parquet", parquet(days[number]))
        assert site.run().exit_code == 0
    table = site.table().select("items", "point")
    assert table.dtypes == [pl.List(pl.Int32), pl.Struct({"type": pl.Int64, "void": pl.Date})]
    assert table.rows() == [([], {"type": 7, "void": None})]
    assert site.project.verify().exit_code == 0


@pytest.mark.parametrize("feed", [{}, {"contract": {"like": "inbox/2026-01-02.parquet"}}])
def test_an_empty_list_takes_any_type(site, feed):
    site.define(source="inbox/{date}.parquet", **feed)
    site.deliver("2026-01-01.parquet", parquet({"v": [[]]}))
    site.deliver("2026-01-02.parquet", parquet({"v": [[{"sku": "x"}]]}))
    assert site.run(verify=True).exit_code == 0
    assert site.table().sort("_date")["v"].to_list() == [[], [{"sku": "x"}]]


def test_a_nested_value_loads_if_its_declared_type_holds_it(site, load):
    control = site.folder / "control.parquet"
    control.write_bytes(parquet({"v": pa.array([[1]], pa.list_(pa.int8()))}))
    values = [[1.0, None], [1.5], [300.0], None]
    load("a.parquet", parquet({"v": values}), contract={"like": str(control)}, max_rejects=2)
    assert site.table().sort("_line")["v"].to_list() == [[1, None], None]


@pytest.mark.parametrize("later", [{"x": 1.5}, {"x": 1, "y": 2}, {"y": 1}, "text"])
def test_another_nested_type_is_held_and_loads_as_json_text(site, later):
    site.define(source="inbox/{date}.parquet")
    control = site.deliver("2026-01-01.parquet", parquet({"v": [{"x": 1}]}))
    site.deliver("2026-01-02.parquet", parquet({"v": [later]}))
    site.run()
    assert "JSON text" in site.deliveries()[1]["reasons"][0]["message"]
    site.define(source="inbox/{date}.parquet", contract={"like": str(control)})
    assert site.run().exit_code == 1
    assert site.project.rejects("t")["column"].to_list() == ["v"]
    site.define(source="inbox/{date}.parquet", columns={"v": "string"})
    assert site.project.rebuild("t").exit_code == 0
    text = later if later == "text" else json.dumps(later, separators=(",", ":"))
    assert set(site.table()["v"]) == {'{"x":1}', text}
    assert site.project.verify().exit_code == 0


def test_int96_times_are_not_cut_in_silence(site, load):
    times = pa.array([10**18, 10**18 + 1001], pa.timestamp("ns"))
    load("a.parquet", parquet({"at": times}, use_deprecated_int96_timestamps=True), max_rejects=1)
    assert site.rows("at") == [(datetime(2001, 9, 9, 1, 46, 40, tzinfo=UTC),)]
    (reject,) = site.project.rejects("t").to_dicts()
    assert (reject["line"], reject["column"]) == (2, "at")
    assert "truncate" in reject["reason"]


def test_a_large_row_group_is_cut_and_keeps_its_record_numbers(site, load):
    load("a.parquet", parquet({"n": range(1, 5001)}, row_group_size=3000), memory="200KB")
    assert site.rows("n", "_line") == [(n, n) for n in range(1, 5001)]


@pytest.mark.parametrize("int96", [False, True])
def test_row_groups_of_any_sizes_keep_their_record_numbers(site, load, int96):
    sizes = [1, 0, 7, 3000, 5, 5, 0, 200, 200, 200, 1]
    rows = pa.table({"n": range(1, sum(sizes) + 1), "at": [datetime(2026, 1, 1)] * sum(sizes)})
    with pq.ParquetWriter(
        buffer := io.BytesIO(), rows.schema, use_deprecated_int96_timestamps=int96
    ) as writer:
        for stop, size in zip(accumulate(sizes), sizes, strict=True):
            writer.write_table(rows[stop - size : stop])
    load("a.parquet", buffer.getvalue(), memory="2MB")
    assert site.rows("n", "_line") == [(n, n) for n in range(1, sum(sizes) + 1)]


def test_one_feed_mixes_formats(site):
    site.define(source="inbox/*", columns={"id": "integer", "day": "date", "sum": "decimal(9,2)"})
    day = date(2024, 1, 31)
    site.deliver("a.csv", "id,day,sum\n1,31 Jan 2024,0.30\n")
    site.deliver("b.jsonl", '{"id": 2, "day": "2024-01-31", "sum": 0.3}\n')
    site.deliver("c.parquet", parquet({"id": [3.0], "day": [day], "sum": [Decimal("0.3")]}))
    site.deliver("d.xlsx", workbook(a=[["ID", "Day", "Sum"], [4, day, 0.1 + 0.2]]))
    site.deliver("e.parquet", parquet({"id": [5.0], "day": [day], "sum": [Decimal("0.3")]}))
    assert site.run().exit_code == 0
    assert site.rows("id", "day", "sum") == [(n, day, Decimal("0.3")) for n in range(1, 6)]


def test_a_sheet_keeps_its_types_and_its_row_numbers(site, load):
    noon = datetime(2024, 1, 31, 12)
    rows = [
        [None, "Readings for January"],
        [],
        [None, "id", "tiny", "at", "ok", "mixed"],
        [None, 1, 1e-12, noon, True, "007"],
        [],
        [None, 2, 2, date(2024, 2, 1), False, 1.5],
    ]
    load("a.xlsx", workbook(empty=[], data=rows))
    assert site.rows("_line", "id", "tiny", "at", "ok", "mixed") == [
        (4, 1, 1e-12, noon.replace(tzinfo=UTC), True, "007"),
        (6, 2, 2.0, datetime(2024, 2, 1, tzinfo=UTC), False, "1.5"),
    ]
    assert site.table()["id"].dtype == pl.Int64


def test_an_error_cell_or_a_row_of_totals_is_a_bad_row(site, load):
    rows = [["name", "n"], ["a", 1], ["b", "#N/A"], ["c", 1.5], ["Total", 2.5]]
    load("a.xlsx", workbook(a=rows), columns={"name": "string", "n": "integer"}, max_rejects=3)
    assert site.rows("name") == [("a",)]
    rejects = site.project.rejects("t").select("line", "value").rows()
    assert rejects == [(3, "#N/A"), (4, "1.5"), (5, "Total,2.5")]


def test_a_sheet_is_chosen_by_name_or_position(site, refusal):
    book = workbook(first=[["a"], [1]], second=[["a"], [2]])
    assert "'first', 'second'" in refusal("a.xlsx", book, format={"sheet": "third"})
    site.define(source="inbox/*", format={"sheet": 2}).run()
    assert site.rows("a") == [(2,)]


def test_a_cover_sheet_is_passed_over(site, load):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Staff list for May"])
    for row in (["ID", "name"], [1, "Ada"]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(buffer)
    load("a.xlsx", buffer.getvalue(), columns={"id": "integer", "name": "string"})
    assert site.rows("id", "name") == [(1, "Ada")]


def test_a_value_does_not_depend_on_the_other_files_of_its_run(site):
    site.define(
        source="inbox/*", columns={"t": "string"}, format={"null_values": ["2020-01-01T00:00:00Z"]}
    )
    for unit in ("ms", "us"):
        times = pl.Series("t", [datetime(2020, 1, 1, tzinfo=UTC)]).dt.cast_time_unit(unit)
        site.deliver(f"{unit}.parquet", times.to_frame())
    assert site.run().exit_code == 0
    assert site.rows("t") == [("2020-01-01T00:00:00+00:00",)] * 2


def test_an_extension_type_inside_a_list(site, load):
    texts = pa.array(['{"a": 1}'], pa.json_())
    pq.write_table(pa.table({"v": pa.ListArray.from_arrays([0, 1], texts)}), file := io.BytesIO())
    load("a.parquet", file.getvalue())
    assert site.rows("v") == [(['{"a": 1}'],)]


def test_old_instants_in_files_of_several_zones_keep_their_seconds(site):
    site.define(source="inbox/*")
    times = pl.Series("t", [datetime(1880, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)])
    for name, zone in enumerate(["UTC", "Europe/Paris"]):
        site.deliver(f"{name}.parquet", times.dt.convert_time_zone(zone).to_frame())
    assert site.run().exit_code == 0
    assert site.rows("t") == sorted([(one,) for one in times] * 2)
