"""The JSON Schema accepts the project files that Forebay does, and flags mistakes."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import forebay
from forebay.definition.schema import json_schema

ROOT = Path(__file__).resolve().parents[2]


class Editor(yaml.SafeLoader):
    """An editor reads YAML 1.2, which has no dates."""


Editor.add_constructor("tag:yaml.org,2002:timestamp", Editor.construct_scalar)


def complaints(text, schema=None):
    validator = Draft202012Validator(schema or json_schema())
    return [error.message for error in validator.iter_errors(yaml.load(text, Editor))]


def test_the_manuals_and_the_examples_projects_pass():
    Draft202012Validator.check_schema(json_schema())
    texts = [path.read_text() for path in ROOT.glob("examples/*/forebay.yaml")]
    for page in ROOT.glob("docs/*.md"):
        blocks = re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.M | re.S)
        texts += [block for block in blocks if re.search("^lake:", block, re.M)]
    assert len(texts) > 10
    assert {text: found for text in texts if (found := complaints(text))} == {}


def test_keys_carry_their_descriptions():
    feed = json_schema()["$defs"]["Feed"]["properties"]
    assert "How many" in feed["max_rejects"]["description"]


def test_init_links_a_schema_that_its_own_file_passes(site):
    site.deliver("a_2026-01-01.csv", ";cost;day\n1;1,50;13.01.2026\n2;2,25;14.01.2026\n")
    forebay.init(site.folder / "inbox", site.folder)
    text = (site.folder / "forebay.yaml").read_text()
    linked = site.folder / re.match(r"# yaml-language-server: \$schema=(.*)", text)[1]
    assert complaints(text, json.loads(linked.read_text())) == []


@pytest.mark.parametrize(
    ("keys", "right"),
    [
        ("mode: '${mode}', key: id, max_rejects: 1%", True),
        ("columns: {a: {type: decimal(18,2), min: 0}, b: decimal(9,1)}", True),
        ("wait: {timeout: 12h, sleep: 30, child_items: ignore}, parts: 3", True),
        ("format: {null_values: [NULL, 0], sheet: 2}, deleted_when: {gone: true}", True),
        ("layouts: [{name: a, when: {header: id}, map: {id: 1}}]", True),
        ("mdoe: history", False),
        ("mode: histroy", False),
        ("columns: {a: interger}", False),
        ("format: {seperator: ';'}", False),
        ("wait: {timeuot: 1h}", False),
    ],
)
def test_feed_keys(keys, right):
    assert (not complaints(f"lake: a\nfeeds: {{t: {{source: a.csv, {keys}}}}}")) == right
