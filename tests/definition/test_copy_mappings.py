"""A Data Factory Copy mapping as a layout's `map`."""

import json

import pytest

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
