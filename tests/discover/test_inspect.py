"""`inspect` speaks Data Factory's words."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import polars as pl
from support import Site

import forebay


def named(pairs):
    return [(one["name"], one["type"]) for one in pairs]


def test_a_text_file(site):
    path = site.deliver("a[1].PRD", "id\tName\n1\tAnn\n")
    os.utime(path, (0, 86400.5))
    done = site.cli("inspect", "inbox/a[1].PRD", "--json")
    assert json.loads(done.stdout) == {
        "itemName": "a[1].PRD",
        "itemType": "File",
        "size": 14,
        "lastModified": "1970-01-02T00:00:00Z",
        "exists": True,
        "childItems": None,
        "contentMD5": "RZb0Wc82O76iM8rgWBeLsg==",
        "columnCount": 2,
        "structure": [{"name": "id", "type": "String"}, {"name": "Name", "type": "String"}],
    }
    unheaded = forebay.inspect(path, format={"header": False}).to_json()
    assert named(unheaded["structure"]) == [("Prop_0", "String"), ("Prop_1", "String")]


def test_a_file_that_starts_with_data_has_numbered_columns(site):
    found = forebay.inspect(site.deliver("a.csv", "7,Ann\n8,Bo\n")).to_json()
    assert named(found["structure"]) == [("Prop_0", "String"), ("Prop_1", "String")]


def test_parquet_and_its_delta_table(site):
    values = [1, 0.5, Decimal("1.5"), True, date(2024, 1, 1), b"x", "x", [1]]
    frame = pl.DataFrame({f"c{at}": [value] for at, value in enumerate(values)})
    path = site.deliver("a.parquet", frame.with_columns(small=pl.lit(1, pl.Int32)))
    types = ["Int64", "Double", "Decimal", "Boolean", "DateTime", "Byte[]", "String", "Object"]
    expected = list(zip([*frame.columns, "small"], [*types, "Int32"], strict=True))
    assert named(forebay.inspect(path).to_json()["structure"]) == expected
    site.define(source="inbox/*").run()
    table = forebay.inspect(site.lake / "tables" / "t").to_json()
    assert (table["itemName"], table["itemType"], table["columnCount"]) == ("t", "Table", 12)
    assert set(expected) < set(named(table["structure"]))


def test_folders_and_what_is_missing_or_empty(site):
    site.deliver("sub/b.csv", "a\n1\n")
    empty = forebay.inspect(site.deliver("a.csv", "")).to_json()
    assert (empty["exists"], empty["size"], empty["columnCount"]) == (True, 0, 0)
    assert "empty" in empty["problem"]
    folder = forebay.inspect(f"{site.folder}/inbox/").to_json()
    assert (folder["itemName"], folder["itemType"]) == ("inbox", "Folder")
    assert named(folder["childItems"]) == [("a.csv", "File"), ("sub", "Folder")]
    missing = forebay.inspect(site.folder / "nowhere" / "x.csv").to_json()
    assert (missing["itemName"], missing["exists"]) == ("x.csv", False)


def test_a_database(database):
    database.sql("CREATE TABLE people (id BIGINT PRIMARY KEY, name VARCHAR(9))")
    assert named(forebay.inspect(database.url).to_json()["childItems"]) == [("people", "Table")]
    table = forebay.inspect(database.url, table="people").to_json()
    assert named(table["structure"]) == [("id", "Int64"), ("name", "String")]
    assert forebay.inspect(database.url, table="nobody").to_json()["exists"] is False


def test_a_delta_table_with_a_hash_in_its_path(tmp_path):
    site = Site(tmp_path / "a#b").define(source="inbox/*")
    site.deliver("a.csv", "n\n1\n")
    site.run()
    assert forebay.inspect(site.lake / "tables/t").to_json()["itemType"] == "Table"


def test_a_sqlite_file_lists_its_tables(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE people (id INTEGER)")
    found = forebay.inspect(tmp_path / "shop.db").to_json()
    assert (found["itemType"], named(found["childItems"])) == ("Database", [("people", "Table")])
