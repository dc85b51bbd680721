"""Schema documents that go by a delivery's name, and control files."""

import json
import sqlite3
from contextlib import closing

import pytest

GOOD = json.dumps([{"name": "id", "type": "Int64"}])
BY_NAME = {"database": "sqlite:///control.db", "query": "SELECT doc FROM docs WHERE name = :name"}
TRAILER = {"pattern": r"T,(?P<rows>\d+)"}


def keep(site, *rows):
    with closing(sqlite3.connect(site.folder / "control.db")) as database, database:
        database.execute("DROP TABLE IF EXISTS docs")
        database.execute("CREATE TABLE docs (name, doc)")
        database.executemany("INSERT INTO docs VALUES (?, ?)", rows)


@pytest.mark.parametrize(
    "documents",
    [
        [],
        [None],
        [""],
        ['[{"name": "id"'],
        ['[{"name": "id", "type": "Strng"}]'],
        ['[{"name": "other"}]'],
        [GOOD, GOOD],
    ],
)
def test_a_bad_document_holds_only_its_delivery(site, documents):
    site.define(source="inbox/*", contract=BY_NAME, mode="upsert", key="id", snapshot="changes")
    keep(site, ("a.csv", GOOD), *(("b.csv", one) for one in documents))
    site.deliver("a.csv", "id\n1\n")
    site.deliver("b.csv", "id\n2\n")
    assert site.run().exit_code == 1
    assert site.statuses() == [("a.csv", "loaded"), ("b.csv", "quarantined")]
    keep(site, ("a.csv", GOOD), ("b.csv", GOOD))
    assert site.run().exit_code == 0
    assert site.rows("id") == [(1,), (2,)]


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_a_database_that_fails_gives_no_verdict(site, content):
    site.define(source="inbox/*", contract=BY_NAME).deliver("a.csv", "id\n1\n")
    if content is not None:
        (site.folder / "control.db").write_bytes(content)
    assert site.run().exit_code > 1
    assert site.statuses() == []


def test_a_loaded_delivery_that_lost_its_document_stays_loaded(site):
    site.define(source="inbox/{date}.csv", contract=BY_NAME, mode="history", key="id")
    keep(site, ("2026-01-02.csv", GOOD))
    site.deliver("2026-01-02.csv", "id\n1\n")
    site.run()
    keep(site, ("2026-01-01.csv", GOOD), ("2026-01-03.csv", GOOD))
    site.deliver("2026-01-03.csv", "id\n1\n")
    assert site.run().exit_code == 0
    site.deliver("2026-01-01.csv", "id\n1\n")
    assert "Put its schema document back" in site.cli("run").stderr
    assert {status for _, status in site.statuses()} == {"loaded"}


@pytest.mark.parametrize(
    ("format", "control"),
    [
        ({"trailer": TRAILER}, "id,name\n"),
        ({"trailer": TRAILER}, "id,name\n1,Ada\n"),
        ({"trailer": TRAILER}, "id,name\nT,0\n"),
        ({"trailer": TRAILER}, "id,name\nT,500\n"),
        ({"skip_footer": 1}, "id,name\n"),
        ({"skip_footer": 1}, "id,name\nThe end\n"),
        ({"skip_footer": 1}, "Staff list\n\nid,name\n"),
        ({"skip_footer": 1, "trailer": TRAILER}, "id,name\n"),
        ({"skip_footer": 1, "trailer": TRAILER}, "id,name\nT,0\n"),
        ({"skip_rows": 1, "trailer": TRAILER}, "H,2026\nid,name\n"),
        ({"skip_rows": 1, "trailer": TRAILER}, "id,name\n"),
    ],
)
def test_a_control_file_needs_only_its_header(site, format, control):
    (site.folder / "control.csv").write_text(control)
    site.define(source="inbox/*", contract={"like": "control.csv"}, format=format)
    around = {"skip_rows": "H,2026\n", "skip_footer": "The end\n", "trailer": "T,1\n"}
    top, *ends = (line * (key in format) for key, line in around.items())
    site.deliver("a.csv", f"{top}id,name\n1,Ada\n{''.join(ends)}")
    assert site.run().exit_code == 0
    assert site.rows("id", "name") == [("1", "Ada")]


def test_an_empty_control_file_is_an_error(site):
    (site.folder / "control.csv").write_text("\n")
    site.define(source="inbox/*", contract={"like": "control.csv"}, format={"skip_footer": 1})
    assert "The file is empty" in site.cli("run").stderr
