"""Every kind of side."""

import json
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from forebay import ForebayError, Side, UsageError, assert_same, compare

ROWS = pl.DataFrame(
    {"id": [1, 2, 3, 4], "region": ["a b/%", "a b/%", None, "c"], "day": [date(2024, 1, 31)] * 4}
)
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def delete_by_vector(folder, positions):
    """Commits an inline deletion vector for a table's one file, by the Delta protocol."""
    log = sorted((folder / "_delta_log").glob("*.json"))
    (add,) = [
        action["add"]
        for line in log[-1].read_text().splitlines()
        if "add" in (action := json.loads(line))
    ]
    bitmap = struct.pack(
        f"<IQIIIHHI{len(positions)}H",
        1681511377,
        1,
        0,
        12346,
        1,
        0,
        len(positions) - 1,
        16,
        *positions,
    )
    words = struct.iter_unpack(">I", bitmap + bytes(-len(bitmap) % 4))
    text = "".join(Z85[word // 85**power % 85] for (word,) in words for power in range(4, -1, -1))
    vector = {
        "storageType": "i",
        "pathOrInlineDv": text,
        "sizeInBytes": len(bitmap),
        "cardinality": len(positions),
    }
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": {**add, "deletionVector": vector}},
    ]
    (folder / "_delta_log" / f"{len(log):020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_frames_of_every_library():
    for other in (ROWS.lazy(), ROWS.to_arrow(), ROWS.reverse().cast({"region": pl.Categorical})):
        assert assert_same(ROWS, other, key="id").equal == 4
    assert compare(ROWS, ROWS.clear()).only_in_source == 4
    assert_same(ROWS.clear(), ROWS.clear())
    with pytest.raises(UsageError, match="expected a path"):
        compare(ROWS, 7)


def test_other_formats_are_read_in_the_typed_sides_types(tmp_path):
    ROWS.write_ndjson(tmp_path / "a.jsonl")
    ROWS.write_json(tmp_path / "a.json")
    ROWS.write_excel(tmp_path / "a.xlsx")
    ROWS.write_csv(tmp_path / "a.txt", include_header=False, separator="|")
    for name in ("a.jsonl", "a.json", "a.xlsx"):
        assert assert_same(tmp_path / name, ROWS, key="id").equal == 4
    assert (
        assert_same(Side(tmp_path / "a.txt", format={"header": False}), ROWS, key="id").equal == 4
    )
    assert assert_same(tmp_path / "a.json", tmp_path / "a.jsonl").equal == 4


def test_a_sheets_numbers_are_read_as_narrow_floats(tmp_path):
    pl.DataFrame({"v": [0.1, 0.25]}).write_excel(tmp_path / "a.xlsx")
    assert_same(tmp_path / "a.xlsx", pl.DataFrame({"v": [0.1, 0.25]}, {"v": pl.Float32}))


def test_a_folder_joins_its_files_by_name_and_names_them(tmp_path):
    (tmp_path / "a.csv").write_text("id,region,day\n1,a b/%,2024-01-31\n2,x,2024-01-31\n")
    (tmp_path / "b.csv").write_text("DAY;ID\n2024-01-31;3\nbroken\n")
    ROWS.tail(1).write_parquet(tmp_path / "c.parquet")
    (tmp_path / "_SUCCESS").touch()
    result = compare(tmp_path, ROWS, key="id")
    assert (result.equal, result.source.rows) == (3, 5)
    assert result.differences.changed.collect().rows() == [
        ("a.csv", 3, 2, 2, "region", "x", "a b/%")
    ]
    assert result.differences.corrupt.select("_file", "_line", "value").collect().rows() == [
        ("b.csv", 3, "broken")
    ]
    assert compare(tmp_path / "*.csv", ROWS, key="id").only_in_target == 1


def test_folders_that_name_a_partition_give_its_column(tmp_path):
    ROWS.write_parquet(tmp_path / "out", partition_by=["region", "day"])
    assert assert_same(tmp_path / "out", ROWS, key="id").source.columns == 3
    for path in (tmp_path / "out").rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).select("id").write_parquet(path)
    assert assert_same(tmp_path / "out", ROWS, key="id").equal == 4


def test_an_empty_file_has_no_rows_and_no_columns(tmp_path):
    (tmp_path / "a.csv").touch()
    options = {"key": "code", "rename": {"code": "id"}, "ignore": "gone"}
    result = compare(tmp_path / "a.csv", ROWS, where="id > 1", **options)
    assert (result.source.rows, result.source.columns, result.only_in_target) == (0, 0, 3)
    assert result.columns_only_in_target == ROWS.columns
    assert compare(ROWS.clear(), tmp_path / "a.csv").faults() == ["3 columns only in the source"]
    assert_same(tmp_path / "a.csv", tmp_path / "a.csv", key="id")
    ROWS.write_csv(tmp_path / "b.csv")
    assert assert_same(tmp_path, ROWS, key="id").equal == 4


@pytest.mark.parametrize("mapping", [None, {"delta.columnMapping.mode": "name"}])
def test_a_partitioned_delta_table_and_its_versions(tmp_path, mapping):
    write_deltalake(tmp_path, ROWS, partition_by=["region", "day"], configuration=mapping)
    write_deltalake(tmp_path, ROWS.head(1), mode="append")
    assert assert_same(ROWS, Side(tmp_path, version=0), key="id").equal == 4
    assert compare(ROWS, tmp_path, key="id").target.duplicates == 1
    with pytest.raises(UsageError, match=r"no version 5\. Its newest is 1"):
        compare(ROWS, Side(tmp_path, version=5))


def test_sparks_old_timestamps_reach_the_ends_of_the_calendar(tmp_path):
    rows = pl.DataFrame({"at": [datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]})
    write_deltalake(tmp_path, rows)
    (path,) = tmp_path.glob("*.parquet")
    pq.write_table(rows.to_arrow(), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert assert_same(rows, tmp_path).equal == 2


def test_older_delta_files_lack_newer_columns(tmp_path):
    write_deltalake(tmp_path, ROWS.drop("day"))
    write_deltalake(tmp_path, ROWS, mode="append", schema_mode="merge")
    assert assert_same(tmp_path, pl.concat([ROWS.drop("day"), ROWS], how="diagonal")).equal == 8


@pytest.mark.parametrize("memory", [None, "100KB"])
def test_deletion_vectors_are_honoured(tmp_path, memory):
    rows, folder = pl.DataFrame({"id": range(1000), "p": "x y%"}), tmp_path / "a table"
    write_deltalake(folder, rows, partition_by=["p"])
    delete_by_vector(folder, [1, 600, 601])
    assert DeltaTable(folder).deletion_vectors().read_all().num_rows == 1
    result = compare(rows.filter(pl.col("id") != 999), folder, key="id", memory=memory)
    assert result.differences.only_in_source.collect()["id"].to_list() == [1, 600, 601]
    assert result.differences.only_in_target.select("_line", "id").collect().rows() == [(1000, 999)]


@pytest.mark.parametrize("end_of_time", [False, True])
def test_a_feeds_current_and_past_rows(site, end_of_time):
    columns = {
        "id": "integer",
        "day": {"type": "date", "formats": ["%d/%m/%Y"], "aliases": ["when"]},
    }
    site.define(
        source="inbox/{date}.csv",
        mode="history",
        key=["id"],
        columns=columns,
        end_of_time=end_of_time,
    )
    first = site.deliver("2026-01-01.csv", "id,day\n1,03/04/2024\n2,03/04/2024\n")
    second = site.deliver("2026-01-02.csv", "id,when\n1,04/04/2024\n3,03/04/2024\n")
    with pytest.raises(UsageError, match="no table yet"):
        compare(second, "t", folder=site.folder)
    site.run()
    assert assert_same(second, "t", folder=site.folder).target.columns == 2
    assert_same(first, Side("feed:t", as_of="2026-01-01T23:59"), project=site.project)
    assert_same(first, Side(site.lake / "tables/t", as_of=date(2026, 1, 1)), formats="%d/%m/%Y")
    result = compare(first, site.lake / "tables/t", key="id", formats="%d/%m/%Y")
    assert result.differences.only_in_target.collect().rows() == [
        (site.deliveries()[1]["id"], 3, 3, date(2024, 4, 3))
    ]
    assert compare(first, Side("t", as_of="2025-01-01"), folder=site.folder).target.rows == 0


@pytest.mark.parametrize("source", ["inbox/*.txt", "inbox"])
def test_a_feeds_own_files_are_read_in_its_format(site, source):
    format = {"decimal": ",", "header": False, "separator": ";"}
    site.define(source=source, columns={"id": "integer", "amount": "float"}, format=format)
    delivered = site.deliver("a.txt", "1;1,5\n")
    site.run()
    assert assert_same("t", delivered, key="id", folder=site.folder).equal == 1
    (site.folder / "export.txt").write_text("id,amount\n1,1.5\n")
    assert assert_same("export.txt", "t", key="id", folder=site.folder).equal == 1


def test_json_numbers_meet_stored_text_as_numbers(tmp_path):
    (tmp_path / "a.json").write_text('[{"v": 1.5}, {"v": 2}]')
    assert_same(tmp_path / "a.json", pl.DataFrame({"v": ["1.50", "2"]}))


def test_text_takes_its_types_from_a_feed_or_a_schema_document(site):
    site.define(source="inbox/*.csv", columns={"id": "integer", "amount": "decimal(9,2)"})
    one, other = (
        site.deliver("a.csv", "id,amount\n1,1.5\n"),
        site.deliver("b.csv", "id,amount\n01,1.50\n"),
    )
    (site.folder / "shape.json").write_text(
        '[{"name": "id", "type": "Int64"}, {"name": "amount", "type": "Double"}]'
    )
    assert not compare(one, other).match
    assert_same(one, other, contract="t", folder=site.folder)
    assert_same(one, other, contract=site.folder / "shape.json")


def test_database_tables_and_queries(database):
    database.sql(
        "create table people (id integer, region varchar(9))",
        "insert into people values (1, 'a b/%'), (3, null)",
    )
    rows = ROWS.drop("day")
    result = compare(rows, Side(database.url, table="people"), key="id")
    assert (result.equal, result.only_in_source) == (2, 2)
    query = Side(database.url, query="select * from people where region = :region")
    assert assert_same(rows.head(1), query, params={"region": "a b/%"}).equal == 1
    with pytest.raises(UsageError, match="--target-table or --target-query"):
        compare(rows, database.url)


def test_a_databases_numbers_with_no_scale_are_numbers(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(
            "create table t (id numeric, v numeric, code text);"
            "insert into t values (1, 1.5, '1'), (2, 0, '2'), (3, 100, '3')"
        )
    (tmp_path / "a.csv").write_text("id,v,code\n01,+1.50,1\n2.0,-0.00,02\n3,10,3\n")
    result = compare("a.csv", Side("sqlite:///a.db", table="t"), key="id", folder=tmp_path)
    assert (result.equal, result.changed_by_column) == (1, {"v": 1, "code": 1})


@pytest.mark.parametrize(
    ("side", "message"),
    [
        (Side("nothing.csv"), "is no file, table or feed"),
        (Side("a.csv", version=1), "--source-version does not apply"),
        (Side("a.csv", format={"seperator": ";"}), "Did you mean 'separator'"),
        (Side("a.csv"), r"(?s)Cannot read a.csv.*encoding"),
        (Side("feed:t"), "no project file"),
    ],
)
def test_a_side_that_cannot_be_read_is_explained(tmp_path, side, message):
    (tmp_path / "a.csv").write_bytes(b"id\nGr\xfc\xdfe\n")
    with pytest.raises(UsageError, match=message):
        compare(side, ROWS, folder=tmp_path)


def test_a_pandas_index_is_data_unless_it_only_numbers_the_rows(tmp_path):
    sales = pd.DataFrame({"region": ["n", "s", "x"], "v": [5, 6, 0]})
    totals = sales.groupby("region").sum()
    assert compare(totals, totals.assign(v=[6, 5, 0]), key="region").changed == 2
    assert not compare(totals.rename_axis(None), totals.rename_axis(None).assign(v=[6, 5, 0])).match
    assert_same(sales.set_index("region", drop=False), sales.set_index(["region", "v"]))
    assert_same(sales.iloc[[2, 0, 1]], sales)
    assert not compare(*(sales.set_axis(pd.Index([n, 0, 0], name="v")) for n in (1, 2))).match
    for frame in (totals, totals.rename_axis(None), sales.iloc[[2, 0, 1]]):
        frame.to_parquet(tmp_path / "saved.parquet")
        assert_same(frame, tmp_path / "saved.parquet")
    sales.set_axis([7, 3, 9]).to_parquet(tmp_path / "renumbered.parquet")
    assert_same(tmp_path / "saved.parquet", tmp_path / "renumbered.parquet")


def test_unusual_pandas_frames():
    indian = pd.DataFrame({"t": pd.to_datetime(["2024-01-31 05:30+05:30"])})
    assert_same(indian, pl.DataFrame({"t": [datetime(2024, 1, 31, tzinfo=UTC)]}))
    months = pd.DataFrame({"v": pd.PeriodIndex(["2020-01", None], freq="M")})
    assert_same(months, pl.DataFrame({"v": ["2020-01", None]}))
    with pytest.raises(UsageError, match="column v"):
        compare(pd.DataFrame({"v": [1, "a"]}), ROWS)


def test_a_delivered_column_with_a_name_like_forebays_is_compared(site):
    site.define(source="inbox/*.csv")
    export = "id,_valid_from,_valid_to,_is_current\n1,2024-01-01,2024-02-01,false\n"
    delivered = site.deliver("export.csv", export)
    site.run()
    (site.folder / "other.csv").write_text(export.replace("02-01", "03-01"))
    for table in ("t", "lake/tables/t"):
        assert assert_same(delivered, table, folder=site.folder).equal == 1
        result = compare("other.csv", table, key="id", folder=site.folder)
        assert result.changed_by_column == {"_valid_to": 1}


def test_a_feed_is_known_by_its_folder(site):
    names = {"valid_from": "Start", "valid_to": "End", "is_current": "Active"}
    site.define(
        source="inbox/{date}.csv",
        mode="history",
        key="id",
        columns={"id": "integer", "t": "timestamp"},
        format={"timezone": "Asia/Tokyo"},
        history_columns=names,
    )
    site.deliver("2026-01-01.csv", "id,t\n1,2024-01-31 09:00\n")
    newest = site.deliver("2026-01-02.csv", "id,t\n1,2024-01-31 10:00\n")
    site.run()
    assert_same(newest, site.lake / "tables/t", folder=site.folder)
    current = pl.DataFrame({"id": [1], "t": [datetime(2024, 1, 31, 1, tzinfo=UTC)]})
    assert_same(current, site.lake / "tables/t")


def test_columns_that_are_not_renamed_still_match_by_position(tmp_path):
    (tmp_path / "bare.csv").write_text("a,1\n")
    bare = Side(tmp_path / "bare.csv", format={"header": False})
    assert_same(bare, pl.DataFrame({"id": [1], "name": ["a"]}), rename={"Prop_1": "id"})


def test_a_nested_value_that_its_table_cannot_hold_is_not_read_as_null(tmp_path):
    write_deltalake(tmp_path / "t", pl.DataFrame({"s": [{"n": 1}]}))
    (file,) = (tmp_path / "t").glob("*.parquet")
    pl.DataFrame({"s": [{"n": "one"}]}).write_parquet(file)
    nothing = pl.DataFrame({"s": [{"n": None}]}, {"s": pl.Struct({"n": pl.Int64})})
    with pytest.raises(ForebayError, match="cannot hold"):
        compare(tmp_path / "t", nothing)


def test_a_filter_sees_text_trimmed_if_the_comparison_does():
    padded, plain = pl.DataFrame({"s": ["a  ", "b"]}), pl.DataFrame({"s": ["a", "c"]})
    result = compare(padded, plain, trim=True, where="s = 'a'")
    assert (result.match, result.equal) == (True, 1)


def test_a_struct_that_gained_a_field_and_times_inside_it(tmp_path):
    noon = datetime(2024, 7, 1, 12)
    write_deltalake(tmp_path / "t", pl.DataFrame({"s": [{"t": noon}]}))
    wider = pl.DataFrame({"s": [{"b": 2, "t": noon}]})
    write_deltalake(tmp_path / "t", wider, mode="append", schema_mode="merge")
    ten = noon.replace(hour=10, tzinfo=UTC)
    expected = pl.DataFrame({"s": [{"t": ten, "b": None}, {"t": ten, "b": 2}]})
    assert_same(Side(tmp_path / "t", format={"timezone": "Europe/Paris"}), expected)


@pytest.mark.parametrize(
    "side", ["export", "export/orders/**/*.parquet", "export/orders/day=2024-01-31"]
)
def test_the_files_of_a_delta_table_are_no_side(tmp_path, side):
    write_deltalake(tmp_path / "export/orders", ROWS, partition_by="day")
    DeltaTable(tmp_path / "export/orders").delete()
    with pytest.raises(UsageError, match=r"Delta table at '.*orders/'"):
        compare(ROWS, tmp_path / side)


@pytest.mark.parametrize(
    ("text", "equal"),
    [(" [ 12 , 1.00 ] ", True), ("[12.0,1]", True), ("[1 2,1]", False), ("[12,1.0.0]", False)],
)
def test_json_text_against_a_list(text, equal):
    assert compare(pl.DataFrame({"a": [text]}), pl.DataFrame({"a": [[12, 1]]})).match == equal


def test_a_tolerance_in_seconds_reads_text_as_times():
    one, other = (pl.DataFrame({"id": [1], "at": [f"2026-01-01 09:00:0{n}"]}) for n in (0, 2))
    matches = [compare(one, other, key="id", tolerance={"at": gap}).match for gap in ("1s", "2s")]
    assert matches == [False, True]
