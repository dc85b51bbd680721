"""Contracts that are kept outside the project file."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from support import public_data

from forebay.definition.feed import Feed
from forebay.definition.loader import load_definition
from forebay.errors import DefinitionError
from forebay.pipeline.contracts import resolve_contract


def resolve(site, document, **feed):
    text = document if isinstance(document, str) else json.dumps(document)
    (site.folder / "schema").write_text(text)
    site.define(source="inbox/*", contract={"file": "schema"}, **feed)
    return resolved(site)


def resolved(site):
    feed = resolve_contract("t", load_definition(site.folder / "forebay.yaml", {}, None))
    recorded = feed.model_dump(mode="json", exclude_unset=True)
    assert Feed.model_validate(recorded).columns == feed.columns
    return feed


def types(feed):
    return {name: column.type for name, column in feed.columns.items()}


def rejects(site):
    return site.project.rejects("t").select("line", "column").rows()


def test_a_text_control_file_gives_names_and_may_change(site):
    (site.folder / "control.csv").write_text("id;Name\n")
    site.define(source="inbox/*", contract={"like": "control.csv"})
    site.deliver("a.csv", "name,id\nAnn,007\n")
    site.deliver("b.csv", "id,name,age\n2,Bo,30\n")
    assert site.run().exit_code == 1
    assert site.rows("id", "Name") == [("007", "Ann")]
    (site.folder / "control.csv").write_text("id;Name;age\n")
    assert site.run().exit_code == 0
    assert site.rows("id", "age") == [("007", None), ("2", "30")]


def test_a_parquet_control_file_gives_types(site):
    frame = pl.DataFrame({"id": [1], "tags": [["a"]]})
    frame.write_parquet(site.folder / "control.parquet")
    site.define(source="inbox/*", contract={"like": "control.parquet"}, drift="exact")
    assert types(resolved(site))["id"] == "integer"
    site.deliver("a.parquet", frame)
    site.deliver("b.parquet", frame.cast({"id": pl.String}))
    site.run()
    assert site.statuses() == [("a.parquet", "loaded"), ("b.parquet", "quarantined")]


def test_a_pasted_structure(site):
    resolve(
        site,
        "[{“name”: “id”, “type”: “int32”}, {“name”: “cost”, “type”: “Decimal”},\n"
        "{“name”: “at”, “type”: “DateTime”, “format”: “dd/MM/yyyy HH:mm”},\n"
        "{“name”: “share”, “type”: “Single”}]",
    )
    site.deliver("a.csv", "id,cost,at,share\n1,1.005,03/04/2024 10:30,0.1\n")
    assert site.run().exit_code == 0
    at = datetime(2024, 4, 3, 10, 30, tzinfo=UTC)
    assert site.rows("id", "cost", "at", "share") == [(1, Decimal("1.005"), at, 0.1)]


def test_a_dataset_has_data_factorys_defaults(site):
    schema = [{"type": "Int64"}, {"type": "String"}]
    resolve(site, {"properties": {"type": "DelimitedText", "typeProperties": {}, "schema": schema}})
    site.deliver("a.txt", '1,"say \\"hi\\""\n2,b\n')
    assert site.run().exit_code == 0
    assert site.rows("Prop_0", "Prop_1") == [(1, 'say "hi"'), (2, "b")]


def test_an_expression_needs_a_value(site):
    settings = {"columnDelimiter": {"value": "@dataset().mark", "type": "Expression"}}
    properties = {"type": "DelimitedText", "typeProperties": settings, "schema": [{"name": "a"}]}
    with pytest.raises(DefinitionError, match=r"format\.separator"):
        resolve(site, {"properties": properties})
    assert resolve(site, properties, format={"separator": "|"}).format.separator == "|"
    properties["parameters"] = {"mark": {"defaultValue": ";"}}
    assert resolve(site, properties).format.separator == ";"


def test_published_datasets(site):
    known = {"String": "string", "UTF8": "string", "INT32": "int32", "INT64": "integer"}
    known |= {"DOUBLE": "float", "BOOLEAN": "boolean"}
    paths = sorted((public_data("adf") / "datasets").iterdir())
    assert paths
    for path in paths:
        text = path.read_text(encoding="utf-8-sig")
        feed, stated = resolve(site, text), json.loads(text)["properties"]
        expected = {one["name"]: known[one["type"]] for one in stated["schema"]}
        assert (types(feed) if feed.columns else {}) == expected
        assert feed.format.separator == stated["typeProperties"].get("columnDelimiter")


def test_table_schema(site, caplog):
    fields = [
        {"name": "id", "type": "integer", "constraints": {"exclusiveMinimum": 0, "unique": True}},
        {"name": "day", "type": "date", "format": "%d.%m.%Y"},
        {"name": "cost", "type": "number", "decimalChar": ",", "constraints": {"maximum": 9.5}},
        {"name": "code", "constraints": {"enum": ["a", "bbb"], "maxLength": 2}},
    ]
    schema = {"fields": fields, "primaryKey": "id", "missingValues": ["", "-"]}
    resolve(site, {"resources": [{"name": "u"}, {"name": "t", "schema": schema}]}, max_rejects=9)
    assert "unique of 'id'" in caplog.text
    site.deliver("a.csv", "id;day;cost;code\n1;03.04.2024;1,5;-\n0;;;a\n;;;a\n4;;9,6;\n5;;;bbb\n")
    site.run()
    assert site.rows("id", "day", "cost", "code") == [(1, date(2024, 4, 3), 1.5, None)]
    assert rejects(site) == [(3, "id"), (4, "id"), (5, "cost"), (6, "code")]


ODCS = """
apiVersion: v3.0.2
kind: DataContract
schema:
  - name: orders
    properties:
      - {name: id, physicalName: order_no, logicalType: integer, required: true}
      - name: total
        logicalType: number
        physicalType: NUMERIC(9, 2)
        logicalTypeOptions: {minimum: 0, exclusiveMinimum: true}
      - name: at
        logicalType: date
        physicalType: timestamp
        logicalTypeOptions: {format: "dd/MM/yyyy'T'HH:mm"}
      - name: ship
        logicalType: object
        properties:
          - {name: zip, logicalType: string, logicalTypeOptions: {pattern: "[0-9]{2}"}}
          - {name: to, logicalType: string, quality: [{rule: validValues, validValues: [NO, SE]}]}
"""


def test_odcs(site):
    feed = resolve(site, ODCS, max_rejects=9, mode="upsert", key="ORDER_NO")
    assert feed.key == ("id",)
    rows = ["1,0.01,03/04/2024T10:30,N-01,NO", "2,0,,,", "3,1,,N,", "4,1,,,DK"]
    site.deliver("a.csv", "\n".join(["order_no,total,at,ship_zip,ship_to", *rows]))
    site.run()
    at = datetime(2024, 4, 3, 10, 30, tzinfo=UTC)
    assert site.rows("id", "total", "at") == [(1, Decimal("0.01"), at)]
    assert rejects(site) == [(3, "total"), (4, "ship_zip"), (5, "ship_to")]


def keep_in_database(site, query, **documents):
    with closing(sqlite3.connect(site.folder / "control.db")) as database, database:
        database.execute("CREATE TABLE schemas (name, structure)")
        rows = [(name, json.dumps(one)) for name, one in documents.items()]
        database.executemany("INSERT INTO schemas VALUES (?, ?)", rows)
    site.define(source="inbox/*", contract={"database": "sqlite:///control.db", "query": query})


def test_a_row_in_a_database(site):
    query = "SELECT structure FROM schemas WHERE name = :feed"
    keep_in_database(site, query, t=[{"name": "id", "type": "Int64"}], u=[])
    site.deliver("a.csv", "id\n007\n")
    assert site.run().exit_code == 0
    assert site.rows("id") == [(7,)]


def test_a_row_for_each_delivery_name(site):
    id, name = {"name": "id", "type": "Int64"}, {"name": "name", "type": "String"}
    query = "SELECT structure FROM schemas WHERE name || '.csv' = :name"
    keep_in_database(site, query, a=[id], b=[id, name], c=[id, name])
    for file, text in {"a": "id\n1", "b": "id,name\n2,x", "c": "id\n3", "d": "id\n4"}.items():
        site.deliver(f"{file}.csv", text)
    assert site.run().exit_code == 1
    assert site.rows("id", "name") == [(1, None), (2, "x")]
    assert [status for _, status in site.statuses()] == ["loaded"] * 2 + ["quarantined"] * 2


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("id,name\n1,a", "write `like`"),
        ("[]", "lists no column"),
        ('[{"name": "a", "type": "Strng"}]', "the column 'a' has the type 'Strng'"),
        ('[{"name": "a"}, {"name": "A"}]', "already stands for"),
        ('[{"name": "b"}]', "'a' is not a column of the contract"),
        ('["a"]', "to be an object"),
        ('{"fields": [{"name": "a", "constraints": {"pattern": "("}}]}', "regular expression"),
        ('{"fields": [{"name": "a", "type": "boolean", "trueValues": ["ja"]}]}', "trueValues"),
        ('{"fields": [{"name": ["a"]}]}', "has no name"),
        ("{apiVersion: v2.2.2}", "version 3"),
        ("{apiVersion: v3.1.0, schema: [{name: x}, {name: y}]}", "found: x, y"),
        ('[{"name": "a"', "line"),
    ],
)
def test_a_wrong_document_is_refused(site, document, words):
    with pytest.raises(DefinitionError) as raised:
        resolve(site, document, mode="upsert", key="a")
    assert words in str(raised.value)
