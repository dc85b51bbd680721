"""Spark tables, queries and DataFrames as sides of a comparison."""

import json
import os
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

import forebay
from forebay.errors import UsageError

pytestmark = pytest.mark.xdist_group("spark")

ROWS = """
    select id, cast(id / 4 as decimal(9,2)) as `amount.eur`, date'2026-01-31' as day,
           timestamp'2026-01-31 12:00:00Z' as at, if(id = 3, null, 'é') as note
    from range(1, 7, 1, 3)
"""


def target():
    """Key 1 is missing, 4 has another amount and 7 is extra."""
    keys = range(2, 8)
    return pl.DataFrame(
        {
            "id": keys,
            "amount.eur": [Decimal(f"{(key + (key == 4)) / 4:.2f}") for key in keys],
            "day": date(2026, 1, 31),
            "at": datetime(2026, 1, 31, 12, tzinfo=UTC),
            "note": [None if key == 3 else "é" for key in keys],
        }
    )


def counts(found):
    names = ("equal", "changed", "only_in_source", "only_in_target", "changed_by_column")
    return [found[name] for name in names]


def test_a_dataframe_against_a_polars_frame_in_any_time_zone(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    found = forebay.compare(session.sql(ROWS), target(), key="id").to_json()
    assert counts(found) == [4, 1, 1, 1, {"amount.eur": 1}]


def test_a_query_through_spark_connect_against_a_file_staged_on_s3(connect, minio, site):
    target().write_csv(site.folder / "target.csv")
    staging = minio.bucket()
    words = ["compare", connect, "target.csv", "--key", "id", "--out", "out", "--json"]
    words += ["--source-query", f"{ROWS} where id < :limit;", "--param", "limit=99"]
    ran = site.cli(*words, "--staging", staging, env={**os.environ, **minio.env})
    assert ran.returncode == 1, ran.stderr
    assert counts(json.loads(ran.stdout)) == [4, 1, 1, 1, {"amount.eur": 1}]
    assert pl.read_csv(site.folder / "out/only_in_source.csv")["_line", "id"].rows() == [(1, 1)]
    assert minio.keys(staging) == []


def test_variants_and_intervals_are_compared_as_text_in_any_zone(spark):
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "+05:30")
    try:
        rows = spark.sql(
            """select parse_json('{"b":2,"a":1}') as v, array(parse_json('1')) as vs,
            interval 2 years as i, timestamp_seconds(0) as t"""
        )
        expected = {"v": '{"a":1,"b":2}', "vs": "[1]", "i": "INTERVAL '2' YEAR"}
        forebay.assert_same(rows, pl.DataFrame(expected | {"t": datetime(1970, 1, 1, tzinfo=UTC)}))
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    forebay.assert_same(*[spark.sql("select array() as none")] * 2)
    with pytest.raises(forebay.UsageError, match="'none'"):
        forebay.compare(spark.sql("select map() as none"), rows)


@pytest.mark.parametrize("kind", ["timestamp", "timestamp_ntz"])
def test_a_time_beside_a_variant_keeps_its_microseconds(spark, kind):
    query = f"select struct(parse_json('1') as v, {kind} '2024-01-01 00:00:00.00000%d' as t) as s"
    assert not forebay.compare(spark.sql(query % 1), spark.sql(query % 2)).match


def test_a_struct_that_a_join_leaves_null(spark):
    rows = spark.sql(
        "select s, array(s) as l from range(2) left join (select id, struct(id) s from range(1)) "
        "using (id)"
    )
    structs = [{"id": 0}, None]
    forebay.assert_same(rows, pl.DataFrame({"s": structs, "l": [[one] for one in structs]}))


def test_a_variant_in_parquet_loads_as_it_is_stored(spark, site):
    spark.sql("select 7 as id, parse_json('1') as v").write.parquet(str(site.folder / "inbox"))
    site.define(source="inbox/*.parquet").run()
    assert site.rows("id") == [(7,)] and "metadata" in site.table()["v"][0]


def test_a_frame_is_no_delivered_file(spark):
    frame = pl.DataFrame({"a": [1], "A": [2], "": pl.Series([2**100], dtype=pl.Int128)})
    forebay.assert_same(frame, frame, engine=spark)


def test_a_table_by_name_with_nested_values_against_no_rows(spark):
    nested = "select array(1) as a, map('k', 1.5) as m, named_struct('x', X'00') as s, null as n"
    spark.sql(nested).createOrReplaceTempView("nested")
    found = forebay.compare("spark:nested", spark.table("nested").limit(0)).to_json()
    assert counts(found) == [0, 0, 1, 0, {}]
    assert found["target"] == {"rows": 0, "columns": 4, "duplicates": 0, "corrupt": 0}


@pytest.mark.parametrize(
    ("side", "text"),
    [
        ({"data": "spark:nosuch"}, "Spark cannot read the source: .*nosuch"),
        ({"data": "spark:", "query": "drop view kept"}, "Spark cannot read the source: .*SYNTAX"),
        ({"data": "spark:"}, "give exactly one of"),
        ({"data": "spark:kept", "table": "kept"}, "give exactly one of"),
    ],
)
def test_a_wrong_side_is_refused_and_changes_nothing(spark, side, text):
    spark.range(1).createOrReplaceTempView("kept")
    with pytest.raises(UsageError, match=text):
        forebay.compare(forebay.Side(**side), target())
    assert spark.table("kept").columns == ["id"]


def test_two_clusters_are_refused():
    side = forebay.Side("sc://127.0.0.1:1", table="t")
    with pytest.raises(UsageError, match="different Spark clusters"):
        forebay.compare(side, target(), engine="local[1]")
