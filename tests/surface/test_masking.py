"""Secrets in the names of pairs, columns and files."""

import json
import re
from pathlib import Path

import pytest

from forebay.definition import secrets


@pytest.fixture(autouse=True)
def _tenants(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setenv("ONE", "acme-7731")
    monkeypatch.setenv("TWO", "acme-7732")


def test_a_suite_masks_the_names_of_pairs_and_columns(cli):
    Path("a.csv").write_text("id,acme-7731,acme-7732\n1,a,a\n")
    Path("b.csv").write_text("id,acme-7731,acme-7732\n1,b,b\n")
    pair = {"source": "a.csv", "target": "b.csv", "key": ["id"]}
    pairs = [{"name": f"orders ${{env:{name}}}", **pair} for name in ("ONE", "TWO")]
    Path("s.yaml").write_text(json.dumps({"pairs": pairs}))
    said = cli("compare --suite s.yaml --out d --junit j.xml --json")
    assert said.json["pairs"][0]["changed_by_column"] == {"***": 2}
    assert "acme" not in said.out + Path("j.xml").read_text() + str(list(Path("d").iterdir()))
    links = set(re.findall(r'href="(.*?html)"', Path("d/report.html").read_text()))
    assert [Path("d", link).is_file() for link in links] == [True, True]
    assert cli("compare --suite typo.yaml --out d").code == 2
    assert not list(Path("d").rglob("*.html"))


def test_to_json_is_what_json_prints(site, cli):
    site.define({"params": {"tenant": "${env:ONE}"}}, source="inbox/*.csv")
    site.deliver("acme-7731.csv", "id\n1\n")
    site.run()
    assert site.project.status().to_json() == cli("status --json").json
    assert site.statuses() == [("***.csv", "loaded")]
