"""Finding one key's versions, and the first bad rows."""

import polars as pl
import pytest


def test_a_key_may_be_bytes(site):
    keys = [b"abc", b"\xff", b"", None]
    site.define(source="inbox/{date}.parquet", mode="history", key=["k", "n"])
    site.deliver("2026-01-01.parquet", pl.DataFrame({"k": keys, "n": 1}))
    site.run()
    assert [site.project.show("t", key=(key, 1))["k"].item() for key in keys] == keys


def test_an_empty_key_is_null_only_on_the_command_line(site, cli):
    site.define(source="inbox/{date}.parquet", mode="history", key=["n", "k"])
    site.deliver("2026-01-01.parquet", pl.DataFrame({"n": 1, "k": ["", None]}))
    site.run()
    assert [site.project.show("t", key=(1, key))["k"].item() for key in ("", None)] == ["", None]
    assert [row["k"] for row in cli("show t --key 1, --json").json] == [None]


def test_a_timeline_is_in_order_before_the_rebuild_that_renames_its_start(site):
    feed = {"source": "inbox/{date}.csv", "mode": "history", "key": ["id"]}
    for day in (5, 3, 1, 2):
        site.define(**feed).deliver(f"2026-01-0{day}.csv", f"id,v\n1,{day}\n")
        site.run()
    site.define(**feed, history_columns={"valid_from": "since"})
    assert site.project.show("t", key=1)["v"].to_list() == ["1", "2", "3", "5"]


@pytest.fixture
def repeats(site):
    columns = {"id": "integer", "n": "integer"}
    site.define(source="inbox/{date}.csv", mode="history", key=["id"], columns=columns)
    site.deliver("2026-01-01.csv", "id,n\n1,1\n1,2\n2,x\n3,3\n")
    return site


def test_a_count_of_bad_rows_says_that_keys_are_not_checked_yet(repeats, cli):
    for command in ("run", "status", "status --json"):
        assert "repeated keys are not checked yet" in cli(command).out
    cli("report")
    assert "repeated keys are not checked yet" in (repeats.folder / "report.html").read_text()


def test_a_limit_takes_the_first_faults_and_counts_all(repeats, cli):
    repeats.run()
    cli("release t 2026-01-01.csv")
    assert [row["line"] for row in cli("rejects t --limit 1 --json").json] == [2]
    for limit, footer in enumerate(["0 of 3 faults", "1 of 3 faults", "2 of 3 faults", "3 faults"]):
        assert cli(f"rejects t --limit {limit}").out.splitlines()[-1].startswith(footer)
