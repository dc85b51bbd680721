import json
import os
import random
from decimal import Decimal

import polars as pl
import pytest
from support import Site

DOCUMENT = {
    "station": "weir",
    "data": {"unit": "C", "readings": [{"at": {"x": 1}, "tags": ["a", 1]}, {"at": None}]},
    "page": 2,
}


def test_objects_flatten_and_values_above_the_rows_repeat(site, load):
    load("a.json", json.dumps(DOCUMENT, indent=1), format={"records": "data.readings"})
    assert site.table().drop("_delivery", "_date").sort("_line").to_dicts() == [
        {"station": "weir", "data_unit": "C", "page": 2, "at_x": 1, "tags": '["a",1]', "_line": 1},
        {"station": "weir", "data_unit": "C", "page": 2, "at_x": None, "tags": None, "_line": 2},
    ]


def test_the_path_to_the_rows_may_lead_through_arrays(site, load):
    orders = [{"id": 1, "items": [{"id": 7}, {"id": 8}]}, {"id": 2, "items": [{"id": 9}]}]
    load("a.json", json.dumps(orders), format={"records": "items"})
    assert site.rows("_line", "parent_id", "id") == [(1, 1, 7), (2, 1, 8), (3, 2, 9)]


def test_a_document_with_rows_inside_asks_for_their_path(refusal):
    assert '`records: "data.readings"`' in refusal("a.json", json.dumps(DOCUMENT))


def test_a_wrong_path_names_the_right_one(refusal):
    assert "data.readings" in refusal(
        "a.json", json.dumps(DOCUMENT), format={"records": "data.rows"}
    )


@pytest.mark.parametrize("copies", [1, 200])
def test_numbers_are_read_as_they_were_written(site, load, copies):
    line = (
        '{"money": 12345678901234567.89, "code": 1.50, "huge": 18446744073709551617, '
        '"x": 0.1, "day": "2024-01-31", "items": [{"money": 1, "code": 2.50}]}\n'
    )
    columns = {"money": "decimal(20,2)", "code": "string"}
    load("a.jsonl", line * copies, columns=columns, drift="add")
    assert set(site.rows("money", "code", "huge", "x", "day")) == {
        (Decimal("12345678901234567.89"), "1.50", "18446744073709551617", 0.1, "2024-01-31")
    }
    assert set(site.rows("items")) == {('[{"money":1,"code":2.50}]',)}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("bad", [None, '{"a": 1} {"a": 2}', '{"a": 1, "a": 2}', '{"a": "x}'])
def test_lines_that_all_look_like_objects_are_still_checked(site, load, bad, end):
    lines = [f'{{"a": {number}.50}}' for number in range(200)]
    lines[150] = bad or lines[150]
    load("a.jsonl", end.join(lines), columns={"a": "string"}, max_rejects=1)
    assert site.rows("_line", "a") == [
        (number + 1, f"{number}.50") for number in range(200) if number != 150 or not bad
    ]
    assert site.project.rejects("t")["line"].to_list() == [151] * bool(bad)


@pytest.mark.parametrize("copies", [1, 200])
def test_a_broken_line_is_a_bad_row(site, load, copies):
    bad = [
        '{"a": 1',
        "7",
        '{"a": 1, "a": 2}',
        '{"a": 1} {"a": 2}',
        '{"a": "\\ud800"}',
        '{"a": "x"}',
    ]
    text = '{"a": 1}\n' * copies + "\n" + "\n".join(bad)
    delivery = load("a.jsonl", text, columns={"a": "integer"}, max_rejects=6)
    assert delivery["rows_loaded"] == copies
    assert site.project.rejects("t")["line"].to_list() == list(range(copies + 2, copies + 8))


@pytest.mark.parametrize("text", ['[{"a": 1},\n{"a": 2', '[{"a": 1}\n{"a": 2}]', '[{"a": 1}]\n]'])
def test_a_damaged_document_is_quarantined_with_its_line(refusal, text):
    assert "invalid_json: The file is not JSON at line 2" in refusal("a.json", text)


def test_an_object_that_is_always_null_fills_its_columns_with_nulls(site, load):
    load("a.jsonl", '{"id": 1, "at": null}\n', columns={"id": "integer", "at_x": "integer"})
    assert site.rows("id", "at_x") == [(1, None)]


def random_record(dice, odd):
    record = {
        "id": dice.randrange(2**60),
        "price": dice.choice([1, 2.5, 1e-7, dice.random(), None]),
        "when": dice.choice(["2024-01-31", "2024-01-31 10:00:00"]),
        "note": dice.choice(["", 'say "price": 3, [x] {y}', "é\n😀", None]),
        "tags": dice.choice([[], [{"k": 1.5}, {"j": "a b"}], None]),
        "at": dice.choice([{"x": True, "y": {"z": 1}, "price": dice.random()}, {}, None]),
    }
    if dice.random() < odd:
        record |= dice.choice([{"price": "n/a"}, {"tags": [1, "é\n"]}, {"rare": 1}, {"at": 5}])
    return record


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", 4))))
def test_lines_and_arrays_give_one_table_however_they_are_cut(tmp_path, seed):
    dice = random.Random(seed)
    records = [random_record(dice, odd=0.002 * (seed % 2)) for _ in range(1500)]
    lines = "\n".join(json.dumps(one, ensure_ascii=seed % 3 == 0) for one in records)
    forms = [("a.jsonl", lines, "1GB"), ("a.jsonl", lines, "300KB")]
    forms += [("a.json", json.dumps(records, indent=2), size) for size in ("1GB", "3MB")]
    tables = []
    for number, (name, text, memory) in enumerate(forms):
        site = Site(tmp_path / str(number)).define(source="inbox/*")
        site.deliver(name, text)
        assert site.run(memory=memory).exit_code == 0
        table = site.table().drop("_delivery", "_date").sort("_line")
        tables.append(table.select(sorted(table.columns)))
    assert all(table.equals(tables[0]) for table in tables)
    for name in ("id", "when", "note"):
        assert tables[0][name].to_list() == [one[name] for one in records]
    assert [one and json.loads(one) for one in tables[0]["tags"]] == [
        one["tags"] for one in records
    ]
    assert tables[0]["at_price"].to_list() == [
        one["at"].get("price") if isinstance(one["at"], dict) else None for one in records
    ]
    assert tables[0]["at_y_z"].dtype == pl.Int64


def test_records_with_few_of_many_keys_keep_their_values_and_lines(site, load):
    records = [{"n": n, f"k{n % 90}": n / 2 if n % 2 else ["é"]} for n in range(1, 3001)]
    load("a.jsonl", "\n".join(map(json.dumps, records)), memory="16MB")
    for row in site.table().iter_rows(named=True):
        n = row["_line"]
        cells = {name: value for name, value in row.items() if value and name[0] != "_"}
        assert cells == {"n": n, f"k{n % 90}": n / 2 if n % 2 else '["é"]'}
    assert site.table().height == len(records)


def test_an_escape_in_an_array_is_spelled_alike_in_a_long_file(site, load):
    load("a.jsonl", '{"v": ["a"]}\n' * 200 + r'{"v": ["\u00e9\/", "\""]}')
    assert set(site.table()["v"]) == {'["a"]', r'["é/","\""]'}


def tree(depth):
    return {"name": f"n{depth}", "children": [tree(depth - 1)] if depth else []}


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize(
    ("record", "column", "value"),
    [
        ({"items": {"count": 2, "items": [1, 2]}}, "items_items", [1, 2]),
        (tree(4), "children", [tree(3)]),
        ({"a": [[[[[[[{"a": {}}]]]]]]]}, "a", [[[[[[[{"a": {}}]]]]]]]),
    ],
)
def test_an_array_is_not_taken_for_another_member_of_its_name(
    site, load, rows, record, column, value
):
    load("a.jsonl", f"{json.dumps(record)}\n" * rows)
    assert [json.loads(text) for (text,) in site.rows(column)] == [value] * rows


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("neighbour", ["1", "1.5", "null", '"-999"'])
def test_null_values_leave_whole_numbers_alone_whatever_is_beside_them(
    site, load, neighbour, repeats
):
    lines = f'{{"v": -999}}\n{{"v": {neighbour}}}\n{{"v": 2}}\n' * repeats
    load("a.jsonl", lines, columns={"v": "float"}, format={"null_values": ["-999"]})
    second = float(neighbour) if neighbour[0] == "1" else None
    assert [value for _, value in site.rows("_line", "v")] == [-999, second, 2] * repeats


@pytest.mark.parametrize("repeats", [1, 100])
def test_null_values_take_a_fraction_or_nan(site, load, repeats):
    lines = '{"v": -9.9}\n{"v": NaN}\n{"v": 2}\n' * repeats
    load("a.jsonl", lines, format={"null_values": ["-9.9", "NaN"]})
    assert [value for _, value in site.rows("_line", "v")] == [None, None, 2] * repeats


@pytest.mark.parametrize("path", ["a['b.c']", "$['a']['b.c'][*]", "a.['b.c']"])
def test_records_under_a_key_with_a_dot(site, load, path):
    load("a.json", '{"a": {"b.c": [{"x": 1}, {"x": 2}]}}', format={"records": path})
    assert site.rows("x") == [(1,), (2,)]


def test_records_whose_key_starts_with_a_dollar(site, load):
    load("a.json", '{"$values": [{"id": 1}]}', format={"records": "$values"})
    assert site.rows("id") == [(1,)]


def test_a_nul_in_a_name_needs_an_alias(site, refusal):
    assert "NUL" in refusal("a.jsonl", '{"a\\u0000b": 1}')
    site.define(source="inbox/*", columns={"ab": {"type": "integer", "aliases": ["a\0b"]}}).run()
    assert site.rows("ab") == [(1,)]


@pytest.mark.parametrize("beside", [1.5, "text"])
@pytest.mark.parametrize("repeats", [1, 100])
def test_null_values_take_a_number_as_written_under_any_decimal_mark(site, load, beside, repeats):
    lines = "".join(json.dumps({"n": one}) + "\n" for one in [-9.9, beside] * repeats)
    load("a.jsonl", lines, format={"null_values": ["-9.9"], "decimal": ","})
    assert site.table()["n"].null_count() == repeats
