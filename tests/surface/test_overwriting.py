"""No result takes the place of something that Forebay reads."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import forebay


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def sides(cli):
    for name in ("a.csv", "b.csv", "changed.csv", "p/changed.csv", "src/a.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"id,v\n1,{name}\n")
    Path("link.csv").symlink_to("p/changed.csv")
    Path("s.yaml").write_text("pairs: [{name: p, source: a.csv, target: p/changed.csv}]")
    with closing(sqlite3.connect("x.db")) as database:
        database.execute("create table t(id, v)")


@pytest.mark.parametrize(
    "words",
    [
        "a.csv --junit b.csv",
        "--suite s.yaml --out .",
        "--suite s.yaml --junit a.csv",
        "--suite s.yaml --junit s.yaml",
        "sqlite:///x.db b.csv --source-table t --junit x.db",
        "a.csv ch*.csv --out .",
        "src/*.csv a.csv --out src",
        "src a.csv --out src/diff",
        "src a.csv --junit src/j.xml",
        "a.csv link.csv --out p",
    ],
)
def test_compare_refuses_to_write_among_its_sides(cli, sides, words):
    before = contents()
    assert cli(f"compare {words}").code == 2
    assert contents() == before


@pytest.mark.parametrize(
    "words",
    ["src/*.csv a.csv --out src/diff", "src a.csv --out src/_diff", "--suite s.yaml --out d"],
)
def test_compare_replaces_its_earlier_results(cli, sides, words):
    Path("j.xml").touch()
    first, second = (cli(f"compare {words} --junit j.xml") for _ in range(2))
    assert first.code == 1 and first == second


def test_python_refuses_too(sides):
    before, result = contents(), forebay.compare("a.csv", Path("changed.csv"))
    with pytest.raises(forebay.UsageError, match="part of the side"):
        forebay.write_comparison(result, ".")
    assert contents() == before


def test_a_suite_that_reads_earlier_results_keeps_them(cli, sides):
    cli("compare --suite s.yaml --out d")
    Path("s.yaml").write_text(
        "pairs: [{name: p, source: a.csv, target: b.csv}, {source: d/p/changed.csv, target: b.csv}]"
    )
    before = contents()
    assert cli("compare --suite s.yaml --out d").code == 2
    assert contents() == before


def test_a_suite_that_fails_removes_only_its_own_results(cli, sides):
    cli("compare a.csv b.csv --out audit/january")
    Path("audit/changed.csv").write_text("mine")
    before = contents()
    assert cli("compare --suite s.yaml --out audit").code == 1
    assert cli("compare --suite typo.yaml --out audit").code == 2
    assert contents() == before


def test_an_export_spares_the_lake_the_source_and_the_project_file(shop, cli):
    shop.run()
    Path("forebay.yaml").rename("p.csv")
    before = contents()
    for pattern in ("inbox/*", "lake/raw/**/*.csv", "lake/tables/**/*.parquet", "p.csv"):
        for command in ("show t", "rejects t", "report"):
            said = cli(f"{command} --project p.csv --out {next(Path().glob(pattern))}")
            assert said.code == 2 and "Write it elsewhere" in said.err
    assert cli("show t --project p.csv --out lake/ledger/t/new.csv").code == 2
    assert contents() == before


@pytest.mark.parametrize("out", ["lake/exports/t.csv", "inbox/other.csv", "next/t.csv"])
def test_an_export_replaces_an_earlier_one(site, cli, out):
    site.define({"feeds": {"t": {"source": "inbox/t*.csv"}, "next": {"source": "next/*.csv"}}})
    site.deliver("t.csv", "id\n1\n")
    cli("run t")
    assert [cli(f"show t --out {out}").code for _ in range(2)] == [0, 0]
