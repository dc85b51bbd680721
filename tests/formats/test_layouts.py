import json

import pytest
from support import public_data

COLUMNS = {"id": "integer", "name": "string", "amount": "decimal(9,2)"}
TRAILER = {"pattern": r"T,(?P<rows>\d+),(?P<sum>[\d.]+)", "sum_of": "amount"}


def test_each_file_takes_the_first_layout_that_matches(site):
    layouts = [
        {"name": "named", "when": {"file": "EU_*"}, "format": {"decimal": ","}},
        {"name": "some", "when": {"header": ["Nr", "Who"]}, "map": {"id": "nr", "name": "who"}},
        {"name": "all", "when": {"header": ["Nr", "Who", "Sum"]}, "map": {"id": 1, "amount": 3}},
        {
            "name": "record",
            "when": {"first_cell": "HDR$"},
            "format": {"header": False, "skip_rows": 1},
            "map": {"name": 1, "id": 2},
        },
        {
            "name": "bare",
            "when": {"column_count": 4},
            "format": {"header": False},
            "map": {"id": 4},
        },
    ]
    site.define(source="inbox/*", columns=COLUMNS, layouts=layouts)
    site.deliver("eu_1.csv", "id;name;amount\n1;Ada;1,50\n")
    site.deliver("b.csv", "who,nr,note\nBo,2,x\n")
    site.deliver("c.csv", "Nr,Who,Sum\n3,Cy,2\n")
    site.deliver("d.csv", "HDR,2026\nDi,4\n")
    site.deliver("e.csv", "a,b,c,5\n")
    site.deliver("f.csv", "x,y\n1,2\n")
    assert site.run().exit_code == 1
    found = {one["name"]: one["layout"] or one["reasons"][0]["code"] for one in site.deliveries()}
    assert found == {
        "eu_1.csv": "named",
        "b.csv": "some",
        "c.csv": "all",
        "d.csv": "record",
        "e.csv": "bare",
        "f.csv": "no_layout",
    }
    assert site.rows("id", "name", "amount") == [
        (1, "Ada", 1.5),
        (2, "Bo", None),
        (3, None, 2),
        (4, "Di", None),
        (5, None, None),
    ]


@pytest.mark.parametrize("spell", [lambda mapping: mapping, json.dumps])
def test_a_map_may_be_a_data_factory_mapping(site, load, spell):
    mappings = [
        {"source": {"ordinal": 2}, "sink": {"name": "id", "type": "Int32"}},
        {"source": {"name": "Who"}, "sink": {"name": "name"}},
    ]
    translator = {"translator": {"type": "TabularTranslator", "mappings": mappings}}
    load(
        "a.csv",
        "Who,Nr\nAda,1\n",
        columns=COLUMNS,
        layouts=[{"name": "a", "map": spell(translator)}],
    )
    assert site.rows("id", "name") == [(1, "Ada")]


def test_the_mapping_of_a_real_copy_activity(site, load):
    pipeline = public_data("adf") / "pipelines" / "LOAD-CASEDATES.json"
    activity = json.loads(pipeline.read_text("utf-8-sig"))["properties"]["activities"][0]
    pairs = activity["typeProperties"]["translator"]["mappings"]
    sources = [pair["source"]["name"] for pair in pairs]
    cells = [f"a {name}" for name in sources]
    load(
        "a.csv",
        f"{','.join(sources)}\n{','.join(cells)}\n",
        layouts=[{"name": "a", "map": activity}],
    )
    assert site.rows(*(pair["sink"]["name"] for pair in pairs)) == [tuple(cells)]


@pytest.mark.parametrize(
    ("last", "code"),
    [
        ("T,2,3.75\n\n", None),
        ("T,3,3.75\n", "control_total"),
        ("T,2,3.7\n", "control_total"),
        ("", "trailer"),
    ],
)
def test_a_trailer_holds_the_file_to_its_control_totals(site, load, last, code):
    text = f"H,2026-01-01\nid,name,amount\n1,Ada,1.50\n2,Bo,2.25\n{last}"
    delivery = load("a.csv", text, columns=COLUMNS, format={"skip_rows": 1, "trailer": TRAILER})
    assert [reason["code"] for reason in delivery["reasons"]] == ([code] if code else [])
    assert delivery["rows_loaded"] == (0 if code else 2)


def test_one_record_type_of_real_meter_files(site):
    folder = public_data("feeds_nem12")
    meters = {
        "name": "nem12",
        "when": {"first_cell": "100$"},
        "format": {"record_type": 200, "trailer": {"pattern": "900"}},
        "map": {"meter": 2, "unit": 8},
    }
    site.define(source="inbox/*", layouts=[meters])
    expected = []
    for path in [*folder.glob("valid/*NEM12*"), *folder.glob("invalid/*missing_header*")]:
        site.deliver(path.name, path.read_bytes())
        rows = (line.split(",") for line in path.read_text().splitlines())
        expected += [
            (row[1], row[7]) for row in rows if row[0] == "200" and "missing" not in path.name
        ]
    site.run()
    assert site.rows("meter", "unit") == sorted(expected)
    assert [name for name, status in site.statuses() if status != "loaded"] == [
        "Example_NEM12_missing_header.csv"
    ]


@pytest.mark.parametrize("when", [{"file": "de_*"}, {"first_cell": "konto"}])
def test_a_file_that_its_layout_cannot_read_does_not_load_under_the_next(refusal, when):
    german = {"decimal": ",", "thousands": ".", "encoding": "windows-1252"}
    layouts = [{"name": "de", "when": when, "format": german}, {"name": "usual"}]
    assert "marked as UTF-8" in refusal("de_1.csv", "\ufeffkonto;n\na;1.250\n", layouts=layouts)


def test_layouts_for_the_same_files_may_try_encodings_in_turn(site, load):
    old = {"name": "old", "when": {"file": "a*"}, "format": {"encoding": "latin-1"}}
    layouts = [{"name": "new", "when": {"file": "a*"}}, old]
    load("a.csv", "id,name\n1,Zoë\n".encode("latin-1"), layouts=layouts)
    assert site.rows("name") == [("Zoë",)]
