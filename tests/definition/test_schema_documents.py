"""What a schema document states is honoured, warned of or refused."""

import io
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter


def load(site, document, content, name="a.csv", **feed):
    (site.folder / "schema").write_text(json.dumps(document))
    site.define(source="inbox/*", contract={"file": "schema"}, max_rejects=9, **feed)
    site.deliver(name, content)
    return site.run()


def refusal(site, document):
    return load(site, document, "a\n1\n").to_json()["feeds"][0]["error"]


def rejects(site):
    return site.project.rejects("t").select("line", "column").rows()


def dataset(kind, *columns, **settings):
    columns = columns or [{"name": "a", "type": "Int64"}]
    return {"properties": {"type": kind, "typeProperties": settings, "structure": columns}}


def table(*fields, **keys):
    return {"fields": fields, **keys}


def odcs(*properties, **keys):
    return {"apiVersion": "v3.1.0", "schema": [{"name": "t", "properties": properties, **keys}]}


def field(name, kind, **keys):
    return {"name": name, "type": kind, **keys}


def prop(name, kind, options=None, **keys):
    return {"name": name, "logicalType": kind, "logicalTypeOptions": options, **keys}


def workbook(*sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for place, rows in enumerate(sheets):
            sheet = book.add_worksheet(str(len(sheets) - place))  # names that are other positions
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return content.getvalue()


# Data Factory's datasets


@pytest.mark.parametrize(("index", "value"), [(0, 1), (1, 2)])
def test_a_sheet_index_counts_from_zero(site, index, value):
    document = dataset("Excel", sheetIndex=index, firstRowAsHeader=True)
    load(site, document, workbook([["a"], [1]], [["a"], [2]]), "a.xlsx")
    assert site.rows("a") == [(value,)]


@pytest.mark.parametrize("cells", ["A3", "$A$3", "A3:A1048576"])
def test_a_range_gives_the_first_row(site, cells):
    load(site, dataset("Excel", range=cells), workbook([[1], [2], [3], [4]]), "a.xlsx")
    assert site.rows("a") == [(3,), (4,)]


def test_the_columns_of_a_range_are_found_by_their_header(site, caplog):
    document = dataset("Excel", range="B2", firstRowAsHeader=True)
    load(site, document, workbook([["title"], [None, "a"], [None, 7]]), "a.xlsx")
    assert site.rows("a") == [(7,)]
    assert "range 'B2'" in caplog.text


def test_the_feed_may_say_where_a_range_ends(site):
    book = workbook([[1], [2], [3], [4]])
    load(site, dataset("Excel", range="A2:A3"), book, "a.xlsx", format={"skip_footer": 1})
    assert site.rows("a") == [(2,), (3,)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_row_delimiter_that_is_a_line_end(site, end):
    load(site, dataset("DelimitedText", rowDelimiter=end), f"1{end}2{end}")
    assert site.rows("a") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("culture", "text", "value"),
    [("de-DE", "1.234", 1234), ("fr-fr", "1 234,5", 1234.5), ("en-GB", "1,234", 1234)],
)
def test_a_culture_gives_the_number_marks(site, culture, text, value):
    document = [field("id", "Int32"), field("a", "Double", culture=culture)]
    load(site, document, f"id;a\n1;{text}\n")
    assert site.rows("id", "a") == [(1, value)]


def test_the_culture_of_a_date_leaves_numbers_alone(site, caplog):
    day = field("day", "Datetime", culture="fr-fr", format="yyyy-MM-dd")
    load(site, [day, field("a", "Double")], "day;a\n2024-04-03;1.234\n")
    assert site.rows("a") == [(1.234,)]
    assert not caplog.text


def test_the_feed_may_give_the_marks_of_an_unknown_culture(site):
    load(site, [field("a", "Double", culture="xx")], "a\n1'5\n", format={"decimal": "'"})
    assert site.rows("a") == [(1.5,)]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (dataset("Excel", range="A2:A3"), "ends at row 3.*format.skip_footer"),
        (dataset("Excel", range="B2"), "starts at column B.*`map`"),
        (dataset("Excel", range="Totals"), "found 'Totals'"),
        (dataset("Excel", range="@pipeline().x"), "format.skip_rows"),
        (dataset("Excel", sheetIndex={"value": "@pipeline().x"}), "format.sheet"),
        (dataset("Excel", sheetIndex=-1), "sheetIndex.*found '-1'"),
        (dataset("DelimitedText", rowDelimiter="~"), "rowDelimiter is '~'"),
        ([field("a", "Double", culture="xx")], "culture 'xx'.*format.decimal"),
        ([field("a", "Double", culture="de-DE"), field("b", "Double")], "'a'.*'b'"),
        ([field("a", "Datetime", culture="th-TH")], "calendar"),
    ],
)
def test_a_dataset_that_cannot_be_followed_is_refused(site, document, words):
    assert re.search(words, refusal(site, document))


# One field's marks and zone

GERMAN = field("a", "number", decimalChar=",", groupChar=".")
SYDNEY = prop("a", "timestamp", {"defaultTimezone": "Australia/Sydney"})


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (table(GERMAN, field("b", "number")), "format.decimal"),
        (table(field("a", "number", decimalChar=","), field("b", "number")), "format.decimal"),
        (table(field("a", "integer", groupChar="."), field("b", "number")), "format.thousands"),
        (table(GERMAN, field("b", "integer", groupChar=" ")), "format.thousands"),
        (odcs(SYDNEY, prop("b", "timestamp")), "format.timezone"),
    ],
)
def test_fields_that_differ_are_refused_by_name(site, document, words):
    message = refusal(site, document)
    assert all(one in message for one in ("'a'", "'b'", words))


@pytest.mark.parametrize(
    ("fields", "row", "values"),
    [
        ([GERMAN, GERMAN | {"name": "b"}], "1.234;1,5", (1234, 1.5)),
        ([GERMAN, field("b", "integer")], "1.234,5;1234", (1234.5, 1234)),
        ([GERMAN, field("b", "number", decimalChar=",")], "1.234;1,5", (1234, 1.5)),
        ([field("a", "number", groupChar=","), field("b", "number")], "1,234;1.5", (1234, 1.5)),
        ([field("a", "integer", groupChar="."), field("b", "year")], "1.234;2024", (1234, 2024)),
        ([field("a", "string", decimalChar=","), field("b", "number")], "x;1.5", ("x", 1.5)),
    ],
)
def test_marks_that_change_no_other_field(site, fields, row, values):
    load(site, table(*fields), f"a;b\n{row}\n")
    assert site.rows("a", "b") == [values]


@pytest.mark.parametrize(
    ("other", "text", "value"),
    [
        (prop("b", "date"), "2024-07-01", date(2024, 7, 1)),
        (SYDNEY | {"name": "b"}, "2024-07-01 12:00", datetime(2024, 7, 1, 2, tzinfo=UTC)),
        (
            prop("b", "timestamp", {"format": "yyyy-MM-dd HH:mmXXX"}),
            "2024-07-01 12:00+01:00",
            datetime(2024, 7, 1, 11, tzinfo=UTC),
        ),
        (
            prop("b", "timestamp", {"timezone": True}),
            "2024-07-01T12:00Z",
            datetime(2024, 7, 1, 12, tzinfo=UTC),
        ),
    ],
)
def test_a_zone_that_changes_no_other_property(site, other, text, value):
    load(site, odcs(SYDNEY, other), f"a,b\n2024-07-01 12:00,{text}\n")
    assert site.rows("a", "b") == [(datetime(2024, 7, 1, 2, tzinfo=UTC), value)]


@pytest.mark.parametrize(
    ("kind", "zone"), [("timestamp", "Etc/UTC"), ("time", "Asia/Tokyo"), ("date", "Asia/Tokyo")]
)
def test_a_timestamp_with_no_zone_stays_in_utc(site, kind, zone):
    document = odcs(prop("a", kind, {"defaultTimezone": zone}), prop("b", "timestamp"))
    load(site, document, "a,b\n,2024-07-01 12:00\n")
    assert site.rows("b") == [(datetime(2024, 7, 1, 12, tzinfo=UTC),)]


def test_the_feeds_own_marks_settle_a_difference(site):
    document = table(GERMAN, field("b", "number"))
    load(site, document, "a;b\n1.234;1,5\n", format={"decimal": ","})
    assert site.rows("a", "b") == [(1234, 1.5)]


# Rules


def test_the_missing_values_of_one_field(site):
    fields = [field("a", "string", missingValues=[{"value": "NA"}]), field("b", "integer")]
    load(site, table(*fields), "a,b\nNA,1\n")
    assert site.rows("a", "b") == [(None, 1)]


def test_a_missing_value_does_not_blank_a_field_that_may_hold_it(site, caplog):
    fields = [field("a", "string", missingValues=[]), field("b", "integer")]
    load(site, table(*fields, missingValues=["NA"]), "a,b\nNA,1\nSE,NA\n")
    assert site.rows("a", "b") == [("NA", 1)]
    assert rejects(site) == [(3, "b")]
    assert "'NA' in 'b'" in caplog.text


def test_a_missing_value_that_both_fields_may_hold_is_refused(site):
    fields = [field("a", "integer", missingValues=["-99"]), field("b", "integer")]
    message = refusal(site, table(*fields))
    assert all(one in message for one in ("'-99'", "'a'", "'b'", "format.null_values"))


def test_categories_are_the_allowed_values(site):
    labelled = [{"value": 0, "label": "no"}, {"value": 1}]
    fields = [field("a", "string", categories=["x"]), field("b", "integer", categories=labelled)]
    load(site, table(*fields), "a,b\nx,0\ny,1\nx,2\n")
    assert rejects(site) == [(3, "a"), (4, "b")]


def resource(dialect, **keys):
    return {"schema": table(field("a", "string"), field("b", "string")), "dialect": dialect, **keys}


@pytest.mark.parametrize(
    ("document", "name", "content", "row"),
    [
        (resource({"delimiter": "~", "header": False}), "a.csv", "x~y\n", ("x", "y")),
        (resource({"csv": {"quoteChar": "'"}}), "a.csv", "a,b\n'x','y'\n", ("x", "y")),
        (resource({"escapeChar": "\\"}), "a.csv", "a,b\nx\\,y,z\n", ("x,y", "z")),
        (resource({"nullSequence": "\\N"}), "a.csv", "a,b\nx,\\N\n", ("x", None)),
        (resource({"headerRows": [2]}), "a.csv", "a,b\nb,a\ny,x\n", ("x", "y")),
        (resource({"header": False, "commentRows": [1]}), "a.csv", "#,#\nx,y\n", ("x", "y")),
        (resource(None, encoding="latin-1"), "a.csv", b"a,b\n\xe9,y\n", ("é", "y")),
        (resource({"property": "r"}), "a.json", '{"r": [{"a": "x", "b": "y"}]}', ("x", "y")),
        (
            resource({"sheetNumber": 2}),
            "a.xlsx",
            workbook([["a", "b"], ["p", "q"]], [["a", "b"], ["x", "y"]]),
            ("x", "y"),
        ),
    ],
    ids=lambda one: "book" if isinstance(one, bytes) else None,
)
def test_the_dialect_of_a_resource(site, document, name, content, row):
    load(site, document, content, name)
    assert site.rows("a", "b") == [row]


@pytest.mark.parametrize(
    "dialect",
    [
        {"lineTerminator": ";"},
        {"commentChar": "#"},
        {"commentRows": [3]},
        {"headerRows": [1, 2]},
    ],
)
def test_a_dialect_that_cannot_be_followed_is_refused(site, dialect):
    assert next(iter(dialect)) in refusal(site, resource(dialect))


def test_a_dialect_in_another_file_is_refused(site):
    assert "'dialect.json'" in refusal(site, resource("dialect.json"))


def test_an_odcs_primary_key_is_required(site, caplog):
    document = odcs(prop("a", "integer", primaryKey=True), prop("b", "string"))
    load(site, document, "a,b\n1,x\n,y\n")
    assert rejects(site) == [(3, "a")]
    assert "primaryKey" in caplog.text


def test_a_primary_key_that_is_the_feeds_key_needs_no_warning(site, caplog):
    load(site, table(field("a", "integer"), primaryKey="a"), "a\n1\n", mode="upsert", key="A")
    assert not caplog.text


def test_the_format_of_an_integer_limits_it(site):
    document = odcs(prop("a", "integer", {"format": "u8", "minimum": 5, "maximum": 999}))
    load(site, document, "a\n255\n256\n4\n")
    assert rejects(site) == [(3, "a"), (4, "a")]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (odcs(prop("a", None, {"pattern": "x"})), "pattern of 'a'"),
        (odcs(prop("a", None, {"minimum": 0})), "minimum of 'a'"),
        (odcs(prop("a", None, enum=["x"])), "enum of 'a'"),
        (odcs(prop("a", None, quality=[{"validValues": ["x"]}])), "quality rule of 'a'"),
        (odcs(prop("a", "string", {"format": "email"})), "format of 'a'"),
        (odcs(prop("a", "array", {"maxItems": 2})), "maxItems of 'a'"),
        (odcs(prop("a", "array", items=prop("", "string", {"maxLength": 1}))), "items of 'a'"),
        (odcs(prop("a", "string", relationships=[{"to": "u.a"}])), "relationships of 'a'"),
        (odcs(prop("a", "string"), relationships=[{"to": "u.a"}]), "relationships"),
        (odcs(prop("o", "object", unique=True, properties=[prop("a", "string")])), "unique of 'o'"),
        (table(field("a", "string", format="email")), "format of 'a'"),
        (table(field("a", "any", categories=["x"])), "categories of 'a'"),
        (table(field("a", "number", bareNumber=False)), "bareNumber of 'a'"),
        (table(field("a", "string", constraints={"jsonSchema": {"a": 1}})), "jsonSchema of 'a'"),
        (table(field("a", "string"), primaryKey=["a"]), "primaryKey"),
        (resource({"skipInitialSpace": True}), "skipInitialSpace"),
        ({"schema": table(field("a", "integer")), "dialect": {"commentChar": "#"}}, "commentChar"),
        (dataset("DelimitedText", rowDelimiter="@pipeline().x"), "rowDelimiter"),
        ([field("a", "Datetime", culture="de-DE")], "culture of 'a'"),
    ],
)
def test_a_rule_that_is_not_checked_is_named(site, caplog, document, words):
    load(site, document, "a\n1\n")
    assert words in caplog.text


# Objects

SHIPPED = '{"id": 1, "ship": {"zip": "x"}}\n{"id": 2}\n{"id": 3, "ship": null}\n'


def test_an_optional_object_may_be_absent(site, caplog):
    ship = prop("ship", "object", properties=[prop("zip", "string", required=True)])
    load(site, odcs(prop("id", "integer"), ship), SHIPPED, "a.jsonl")
    assert site.rows("id", "ship_zip") == [(1, "x"), (2, None), (3, None)]
    assert "required of 'ship_zip'" in caplog.text


@pytest.mark.parametrize(("options", "required"), [(None, True), ({"required": ["zip"]}, False)])
def test_a_required_child_of_a_required_object(site, caplog, options, required):
    child = prop("zip", "string", required=required)
    ship = prop("ship", "object", options, required=True, properties=[child])
    load(site, odcs(prop("id", "integer"), ship), SHIPPED, "a.jsonl")
    assert rejects(site) == [(2, "ship_zip"), (3, "ship_zip")]
    assert not caplog.text


def test_datasets_as_their_databases_and_templates_give_them(site):
    columns = [field("a", "timestamp"), field("b", "NUMBER", precision=0, scale=0)]
    document = {"apiVersion": "2018-06-01", **dataset("AzureSqlTable", *columns)}
    frame = pl.DataFrame({"a": [b"\0\7"], "b": [Decimal("1.5")]})
    load(site, document, frame, name="a.parquet")
    assert site.rows("a", "b") == [(b"\0\7", Decimal("1.5"))]


@pytest.mark.parametrize("document", [table(field("a", "time")), odcs(prop("a", "time"))])
def test_a_type_that_stays_text_is_named_as_unchecked(site, caplog, document):
    load(site, document, "a\nnoon\n")
    assert "does not check that 'a' is a time" in caplog.text


def test_a_big_number_is_exact(site):
    load(site, odcs(prop("a", "number", physicalType="BIGNUMERIC")), f"a\n{2**53}.25\n")
    assert site.rows("a") == [(Decimal(f"{2**53}.25"),)]
