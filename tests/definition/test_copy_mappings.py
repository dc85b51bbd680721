"""A Data Factory Copy mapping as a layout's `map`."""

import json
from datetime import date

import pytest

from forebay import DefinitionError

ORDER = ("a.json", json.dumps({"id": 1, "to": "x", "lines": [{"id": 10}, {"id": 20}]}))
LINES = {"collectionReference": "$['lines']"}


def copy(site, document, sources, translator, **feed):
    mappings = [{"source": one, "sink": {"name": sink}} for sink, one in sources.items()]
    layout = {"name": "a", "map": {"translator": {"mappings": mappings, **translator}}}
    site.define(source="inbox/*", layouts=[layout], **feed)
    site.deliver(*document)
    site.run()
    return site.rows(*sources)


@pytest.mark.parametrize("format", [{}, {"records": "lines"}])
@pytest.mark.parametrize("root", ["$.id", "$['id']"])
def test_a_root_path_reads_the_root(site, root, format):
    paths = {"order": {"path": root}, "line": {"path": "['id']"}, "to": {"path": "$.to"}}
    assert copy(site, ORDER, paths, LINES, format=format) == [(1, 10, "x"), (1, 20, "x")]


@pytest.mark.parametrize(
    ("source", "translator"),
    [
        ({"type": "Double", "culture": "de-DE"}, {}),
        ({"type": "String"}, {"typeConversionSettings": {"culture": "de-DE"}}),
    ],
)
def test_the_culture_of_a_mapping(site, source, translator):
    sources, file = {"a": {"name": "x", **source}}, ("a.csv", "x;y\n1.234;\n")
    assert copy(site, file, sources, translator, columns={"a": "float"}) == [(1234,)]


def test_a_root_path_is_not_hidden_by_a_key_that_is_not_mapped(site):
    file = ("a.json", json.dumps({"id": 1, "lines": [{"id": 10, "parent_id": 5}]}))
    assert copy(site, file, {"order": {"path": "$.id"}}, LINES) == [(1,)]


@pytest.mark.parametrize("names", [[None], [None, "x"]])
def test_a_root_path_through_an_object_that_is_null(site, names):
    orders = ({"to": name and {"name": name}, "lines": [{"to_name": "y"}]} for name in names)
    file = ("a.jsonl", "\n".join(map(json.dumps, orders)))
    assert copy(site, file, {"name": {"path": "$.to.name"}}, LINES) == [(one,) for one in names]


@pytest.mark.parametrize(
    ("source", "translator"),
    [
        ({"format": "dd/MM/yyyy"}, {}),
        ({}, {"typeConversionSettings": {"dateTimeFormat": "dd/MM/yyyy HH:mm"}}),
        ({}, {"typeConversionSettings": {"dateFormat": "dd/MM/yyyy", "dateTimeFormat": "MM/dd"}}),
    ],
)
def test_a_mappings_day_is_never_read_as_its_month(site, source, translator):
    def load(*formats):
        columns = {"d": {"type": "date", "formats": formats}}
        sources = {"d": {"name": "x", **source}}
        return copy(site, ("a.csv", "x,y\n03/04/2026,\n"), sources, translator, columns=columns)

    with pytest.raises(DefinitionError, match=r"reads 'd' as %d/%m/%Y.*Put"):
        load("%m/%d/%Y", "%d/%m/%Y")
    assert load("%m.%d.%Y", "%d/%m/%Y", "%m/%d/%Y") == [(date(2026, 4, 3),)]


@pytest.mark.parametrize(
    ("format", "lost"), [({}, 1), ({"header": False}, 0), ({"header": False, "skip_rows": 2}, 1)]
)
def test_an_activity_skips_lines_and_has_ordinals(site, caplog, format, lost):
    mappings = [{"source": {"ordinal": 1}, "sink": {"name": "a"}}]
    source = {"formatSettings": {"skipLineCount": 1}}
    activity = {"typeProperties": {"source": source, "translator": {"mappings": mappings}}}
    site.define(source="inbox/*", layouts=[{"name": "a", "map": activity}], format=format)
    site.deliver("a.csv", "HDR,today\nann,leeds\nbob,york\n")
    site.run()
    assert site.rows("a") == [("ann",), ("bob",)][lost:]
    assert ("Set `header`" in caplog.text) == (not format)
