"""Other projects' test files, read to their own expected values."""

import csv
import json

import polars as pl
import pyarrow.parquet as pq
import pytest
from support import public_data

TWO_ROWS = [(1, "english"), (2, "中国人")]


def load_each(site, paths, **feed):
    """One feed for each file. Gives the code for which each was quarantined, if it was."""
    feeds = {path.name: {"source": str(path), **feed} for path in paths}
    assert feeds
    result = site.define({"feeds": feeds}).run().to_json()["feeds"]
    assert not any(one.get("error") for one in result), result
    found = {one["feed"]: one["deliveries"][0]["reasons"] for one in result}
    return {name: reasons[0]["code"] for name, reasons in found.items() if reasons}


def own_columns(site, path):
    return site.table(path.name).sort("_line").drop("_delivery", "_line", "_date")


def test_csv_spectrum(site):
    paths = sorted(public_data("csv_spectrum").glob("csvs/*.csv"))
    assert load_each(site, paths) == {}
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert own_columns(site, path).fill_null("").to_dicts() == expected


def test_frictionless_table_in_every_format(site):
    paths = sorted(public_data("frictionless").glob("table.*"))
    columns, format = {"id": "integer", "name": "string"}, {"null_values": "\\N"}
    assert load_each(site, paths, columns=columns, format=format) == {}
    for path in paths:
        third = [(3, None)] if path.suffix == ".tsv" else []
        assert own_columns(site, path).rows() == TWO_ROWS + third, path.name


def test_frictionless_odd_files_are_refused_for_the_right_reason(site):
    paths = sorted(public_data("frictionless").glob("*.[cx]*"))
    assert load_each(site, [path for path in paths if not path.name.startswith("table.")]) == {
        "blank-headers.csv": "blank_column_name",
        "capital-invalid.csv": "duplicate_column",
        "defective-rows.csv": "max_rejects",
        "duplicate-headers.csv": "duplicate_column",
        "empty.csv": "empty",
        "escaping.csv": "max_rejects",
        "latin1.csv": "encoding",
        "multiline-headers.xlsx": "max_rejects",
        "skip-blank-at-the-end.csv": "max_rejects",
        "structure-errors.csv": "max_rejects",
        "table-infer-iso-8859-7.csv": "encoding",
        "without-headers.csv": "no_header",
    }
    for name in ("bom.csv", "skip-rows-before-headers.csv", "sheet2.xlsx"):
        rows = own_columns(site, paths[0].with_name(name)).cast({"id": pl.Int64}).rows()
        assert rows == TWO_ROWS, name


def test_parquet_testing(site):
    folder = public_data("parquet_testing")
    paths = sorted(folder.glob("*.parquet"))
    assert load_each(site, paths) == {"int96_from_spark.parquet": "max_rejects"}
    rejects = site.project.rejects("int96_from_spark.parquet")
    assert rejects["line"].to_list() == [6]
    assert "year" in rejects["reason"][0]
    for path in paths:
        if "int96" not in path.name:
            expected = pl.DataFrame(pq.read_table(path))
            found = own_columns(site, path)
            assert found.columns == [name.strip() for name in expected.columns]
            expected.columns = found.columns
            assert found.cast(expected.schema).equals(expected), path.name
    for stated in folder.glob("expected/*_expect.csv"):
        found = own_columns(site, folder / stated.name.replace("_expect.csv", ".parquet"))
        assert found.cast(pl.String).rows() == pl.read_csv(stated, infer_schema=False).rows()


@pytest.mark.parametrize(
    "name", ["penguins", "political-contributions", "unemployment-across-industries"]
)
def test_real_json(site, name):
    path = public_data("json_real") / f"{name}.json"
    assert load_each(site, [path]) == {}
    found = own_columns(site, path)
    texts = {name for name, dtype in found.schema.items() if dtype == pl.String}
    assert found.to_dicts() == [
        {key: str(one) if key in texts and one is not None else one for key, one in row.items()}
        for row in json.loads(path.read_bytes())
    ]


def test_fixed_width_census(site):
    folder = public_data("fixed_width_census")
    with (folder / "census2010_geo_schema.csv").open() as file:
        places = [
            (one["column"], int(one["start"]), int(one["length"])) for one in csv.DictReader(file)
        ]
    fields = [{"name": name, "start": at + 1, "length": size} for name, at, size in places]
    path = folder / "ilgeo2010_excerpt.txt"
    assert load_each(site, [path], format={"fields": fields, "encoding": "latin-1"}) == {}
    assert own_columns(site, path).rows() == [
        tuple(line[at : at + size].strip() or None for _, at, size in places)
        for line in path.read_text("latin-1").splitlines()
    ]
