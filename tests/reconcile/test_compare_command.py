"""`forebay compare`: its output, its files and its suites."""

import csv
import json
from xml.etree import ElementTree

import polars as pl
import pytest

import forebay
from forebay.cli.main import execute


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(
        "id,name,balance\n1,Ann,1.5\n2,Bob,2\n3,Cy,-3\n4,=1+1,-4.5\n4,<b>\x1b[2J,0\n"
    )
    rows = {"id": [1, 2, 3, 9], "name": ["Ann", "Bob", "Cy", "-x"], "balance": [1.5, 2, -3.25, 9]}
    pl.DataFrame(rows).write_parquet(tmp_path / "b.parquet")

    def run(*words):
        code = execute(["compare", *words])
        return code, "".join(capsys.readouterr())

    return run


def read(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def test_json_and_files(run, tmp_path):
    code, text = run("a.csv", "b.parquet", "--key", "id", "--out", "diff", "--json")
    assert code == 1
    assert json.loads(text) == {
        "match": False,
        "source": {"rows": 5, "columns": 3, "duplicates": 1, "corrupt": 0},
        "target": {"rows": 4, "columns": 3, "duplicates": 0, "corrupt": 0},
        "columns_only_in_source": [],
        "columns_only_in_target": [],
        "equal": 2,
        "changed": 1,
        "only_in_source": 2,
        "only_in_target": 1,
        "changed_by_column": {"balance": 1},
    }
    assert read("diff/changed.csv") == [
        ["_source_line", "_target_line", "id", "column", "source", "target"],
        ["4", "3", "3", "balance", "-3.0", "-3.25"],
    ]
    assert read("diff/only_in_source.csv")[:2] == [
        ["_line", "id", "name", "balance"],
        ["5", "4", "'=1+1", "-4.5"],
    ]
    assert read("diff/only_in_target.csv")[1:] == [["4", "9", "'-x", "9.0"]]
    assert [row[0] for row in read("diff/duplicates_source.csv")] == ["_line", "6"]
    assert read("diff/duplicates_target.csv") == [["_line", "id", "name", "balance"]]
    assert read("diff/corrupt.csv") == [["side", "_line", "column", "value", "reason"]]
    page = (tmp_path / "diff/report.html").read_text()
    assert "&lt;b&gt;" in page
    assert not any(part in page for part in ("<b>\x1b", "http://", "https://", "<script"))


def test_a_header_cannot_be_a_formula(run, tmp_path):
    (tmp_path / "c.csv").write_text("=cmd(),b\n1,2\n")
    assert run("c.csv", "c.csv", "--out", "diff")[0] == 0
    assert read("diff/only_in_source.csv") == [["_line", "'=cmd()", "b"]]


def test_the_summary_leads_with_the_verdict_and_cannot_steer_the_terminal(run):
    code, text = run("a.csv", "b.parquet", "--key", "id")
    assert (code, text.splitlines()[0]) == (
        1,
        "DIFFERENT: 1 changed row, 2 rows only in the source, 1 row only in the target",
    )
    assert "\x1b" not in text
    code, text = run(
        "a.csv", "b.parquet", "--key", "id", "--tolerance", "balance=0.25", "--where", "id < 4"
    )
    assert (code, text.splitlines()[0]) == (0, "MATCH: 3 rows are equal")
    assert "balance within 0.25; rows where id < 4" in text


def test_each_side_has_its_format(run, tmp_path):
    (tmp_path / "c.txt").write_bytes("1;Zoë;1.234,5\n2;NA;-\n".encode("cp1252"))
    (tmp_path / "d.csv").write_text("id,name,sum\n1,Zoë,1234.50\n2,,\n", encoding="utf-8")
    settings = [
        "header=false",
        "encoding=cp1252",
        "decimal=,",
        "thousands=.",
        "null_values=NA",
        "null_values=-",
        "separator=;",
    ]
    words = [word for setting in settings for word in ("--source-format", setting)]
    assert run("c.txt", "d.csv", *words, "--type", "sum=decimal(9,2)")[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.csv"], "Expected SOURCE and TARGET"),
        (["a.csv", "b.parquet", "--rename", "x"], "SOURCE=TARGET"),
        (["a.csv", "b.parquet", "--out", "a.csv"], "Cannot make the folder"),
        (["a.csv", "--suite", "s.yaml"], "in the suite's file"),
        (["a.csv", "postgresql://me:hunter22@127.0.0.1/db"], "--target-table"),
    ],
)
def test_a_wrong_command_exits_2(run, words, message):
    code, text = run(*words)
    assert code == 2
    assert message in text
    assert "hunter22" not in text


def test_a_suite_has_one_summary_and_junit(run, tmp_path):
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks/nightly.yaml").write_text(
        """
params: {file: b.parquet}
defaults: {key: id}
pairs:
  - {name: ../same, source: ../a.csv, target: {path: ../a.csv, format: {separator: ","}}}
  - name: loaded
    source: ../a.csv
    target: ../${file}
    tolerance: {balance: 1}
  - {name: gone, source: ../a.csv, target: nothing.csv}
"""
    )
    code, text = run("--suite", "checks/nightly.yaml", "--junit", "ci/junit.xml", "--out", "diff")
    assert (code, text.splitlines()[0]) == (2, "1 of 3 pairs match")
    suite = ElementTree.parse(tmp_path / "ci/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("name", "tests", "failures", "errors")] == [
        "nightly",
        "3",
        "1",
        "1",
    ]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error"]
    assert sorted(path.name for path in (tmp_path / "diff").iterdir()) == [
        "_same",
        "loaded",
        "report.html",
    ]
    pairs = json.loads(run("--suite", "checks/nightly.yaml", "--json")[1])["pairs"]
    assert (pairs[1]["name"], pairs[1]["equal"]) == ("loaded", 3)


def test_a_mistake_in_a_suite_has_its_line(run, tmp_path):
    (tmp_path / "s.yaml").write_text("pairs:\n  - source: a.csv\n    target: a.csv\n    keys: id\n")
    code, text = run("--suite", "s.yaml")
    assert code == 2
    assert "line 4" in text
    assert "Did you mean 'key'" in text


def test_a_suite_and_its_project_share_the_parameters(run, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "params: {file: a.csv}\npairs: [{source: '${file}', target: a.csv, ignore: name}]"
    )
    code, text = run("--suite", "s.yaml", "--param", "fiel=b.parquet")
    assert code == 2 and "Did you mean 'file'" in text

    (tmp_path / "one.csv").write_text("id\n1\n")
    (tmp_path / "forebay.yaml").write_text(
        "lake: ${env}\nparams: {env: dev}\nfeeds: {t: {source: one.csv}}"
    )
    assert execute(["run", "--param", "env=prod"]) == 0
    (tmp_path / "s.yaml").write_text(
        "params: {file: one.csv}\npairs: [{source: '${file}', target: t}]"
    )
    assert run("--suite", "s.yaml", "--param", "env=prod")[0] == 0
    code, text = run("--suite", "s.yaml", "--param", "envv=prod")
    assert code == 2 and "Did you mean 'env'" in text

    (tmp_path / "empty.db").touch()
    query = forebay.Side("sqlite:///empty.db", query="select :id as id")
    assert forebay.compare(query, "t", params={"id": "1", "env": "prod"}).match


def test_null_switches_off_a_suites_default(run, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "defaults: {key: nope, where: id > 9}\n"
        "pairs: [{source: b.parquet, target: b.parquet, key: null, where: null}]"
    )
    assert json.loads(run("--suite", "s.yaml", "--json")[1])["pairs"][0]["equal"] == 4


def test_a_pair_that_fails_leaves_no_earlier_result(run, tmp_path):
    (tmp_path / "s.yaml").write_text("pairs: [{name: p, source: b.parquet, target: b.parquet}]")
    assert run("--suite", "s.yaml", "--out", "diff")[0] == 0
    assert list((tmp_path / "diff/p").iterdir())
    (tmp_path / "b.parquet").unlink()
    assert run("--suite", "s.yaml", "--out", "diff")[0] == 2
    assert not list((tmp_path / "diff/p").iterdir())


@pytest.mark.parametrize(
    "wrong", [["inbox/a.csv", "b.csv"], ["a", "b", "--rename=x"], ["--suite=inbox/a.csv"]]
)
def test_a_comparison_that_fails_leaves_no_earlier_pass_behind(site, wrong):
    site.deliver("a.csv", "id\n1\n")
    words = ["--junit", "j.xml", "--out", "out"]
    assert site.cli("compare", "inbox/a.csv", "inbox/a.csv", *words).returncode == 0
    assert site.cli("compare", *wrong, *words).returncode == 2
    assert 'errors="1"' in (site.folder / "j.xml").read_text()
    assert not list((site.folder / "out").iterdir())


@pytest.mark.parametrize(
    "words", [["--out", "inbox"], ["--junit", "inbox/changed.csv"], ["--junit", "inbox"]]
)
def test_results_never_overwrite_a_side(site, words):
    side = site.deliver("changed.csv", "id\n1\n")
    for source in (side, "inbox"):
        assert site.cli("compare", source, source, *words).returncode == 2
    assert side.read_text() == "id\n1\n"


def test_the_files_of_a_folder_are_joined_by_their_aliases(site):
    site.define(source="inbox/*", columns={"id": "integer", "name": {"aliases": ["full_name"]}})
    site.deliver("a.csv", "id,full_name\n1,a\n")
    site.deliver("b.csv", "id,name\n2,b\n")
    site.run()
    for other in ("t", "inbox"):
        assert site.cli("compare", "inbox", other, "--contract=t", "--key=name").returncode == 0


def test_a_comparison_that_fails_removes_no_files_of_others(site):
    kept = [site.deliver(name, "mine") for name in ("report.html", "changed.csv")]
    assert site.cli("compare", "a.csv", "--out", "inbox").returncode == 2
    assert all(path.exists() for path in kept)


@pytest.mark.parametrize(
    ("one", "other", "said"),
    [
        ("1.5", "1.50", "as a number"),
        ("True", "true", "as a boolean"),
        ("2026-01-31 09:30:00", "2026-01-31T09:30:00.000", "as a timestamp"),
        ("x" * 40 + "a", "x" * 40 + "b", "...xxxxxxxxxxxxa  ...xxxxxxxxxxxxb"),
    ],
)
def test_the_summary_shows_how_two_texts_differ(run, tmp_path, one, other, said):
    for name, text in (("c.csv", one), ("d.csv", other)):
        (tmp_path / name).write_text(f"id,v\n0,{name}\n1,{text}\n")
    assert said in run("c.csv", "d.csv", "--key", "id")[1]
