"""`maintain` changes no row, and removes only what nothing has needed for seven days."""

from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable
from faults.breaking import killed_before
from faults.lakes import (
    MODES,
    age,
    assert_nothing_is_left_over,
    clean_rows,
    day,
    define,
    deliver,
    files_in,
    load_daily,
    name_of,
    rows_of,
    succeeded,
)


@pytest.mark.parametrize(
    ("mode", "files"), [("append", 1), ("replace", 1), ("upsert", 1), ("history", 2)]
)
def test_compacting_changes_no_row(site, tmp_path, mode, files):
    load_daily(define(site, mode), 1, 2, 4, 5)
    before = rows_of(site)
    succeeded(site.project.maintain())
    assert len(DeltaTable(site.lake / "tables/t").file_uris()) == files
    assert rows_of(site) == before
    load_daily(site, 3, 6)
    assert rows_of(site) == clean_rows(tmp_path / "clean", mode, *range(1, 7))
    assert_nothing_is_left_over(site)


@pytest.mark.parametrize("mode", MODES)
def test_a_feed_with_nothing_in_it_is_left_alone(site, mode):
    succeeded(define(site, mode).project.maintain())
    assert files_in(site.folder) == [site.folder / "forebay.yaml"]


def test_the_seven_days_start_when_a_file_leaves_the_table(site):
    load_daily(define(site, "replace"), 1)
    table = site.lake / "tables/t"
    [first] = table.glob("*.parquet")
    age(site.lake, 20)
    load_daily(site, 2)
    age(table / "_delta_log", 6)
    succeeded(site.project.maintain())
    assert first.exists()
    age(table / "_delta_log", 8)
    succeeded(site.project.maintain())
    assert not first.exists()


def test_a_purge_does_not_shorten_the_seven_days(site):
    load_daily(define(site, "replace"), 1, 2)
    [second] = DeltaTable(site.lake / "tables/t").file_uris()
    age(site.lake, 20)
    load_daily(site, 3)
    succeeded(site.project.purge("t", name_of(1)))
    succeeded(site.project.maintain())
    assert Path(second).exists()


@pytest.mark.parametrize("end_of_time", [False, True])
def test_versions_that_another_tool_mixed_are_separated(site, end_of_time):
    load_daily(define(site, "history", end_of_time=end_of_time), 1, 2)
    DeltaTable(site.lake / "tables/t").optimize.compact()
    for _ in range(2):
        succeeded(site.project.maintain())
        files = DeltaTable(site.lake / "tables/t").file_uris()
        assert [pl.read_parquet(one)["_is_current"].n_unique() for one in files] == [1, 1]


def test_a_commit_that_was_interrupted_long_ago_is_finished(site, tmp_path):
    load_daily(define(site, "history"), 1)
    deliver(site, 2)
    with killed_before("tables/t/_delta_log"):
        site.run()
    age(site.lake, 40)
    succeeded(site.project.maintain())
    assert rows_of(site) == clean_rows(tmp_path / "clean", "history", 1, 2)


def test_a_stray_copy_stays_while_it_is_the_only_one(site):
    define(site, "append", source="inbox/*.csv")
    only = site.deliver("only.csv", day(1))
    site.deliver("again.csv", day(2))
    with killed_before("ledger/"):
        site.run()
    only.unlink()
    succeeded(site.run())
    assert len(files_in(site.lake / "raw")) == 3
    age(site.lake, 8)
    succeeded(site.project.maintain())
    assert sorted(path.name for path in files_in(site.lake / "raw")) == ["again.csv", "only.csv"]
    succeeded(site.project.verify())


def test_quarantined_and_superseded_deliveries_stay(site):
    load_daily(define(site, "append"), 1)
    deliver(site, 1, edition=1)
    site.deliver(name_of(2), "id,name,amount\nx,a,1\ny,b,2\n")
    succeeded(site.run(), 1)
    kept = [
        path for zone in ("raw", "quarantine", "rejects") for path in files_in(site.lake / zone)
    ]
    age(site.lake, 400)
    succeeded(site.project.maintain())
    assert all(path.exists() for path in kept)
    succeeded(site.project.retract("t", name_of(1)))
    assert site.rows("amount")[0] == (0,)


def test_sorted_history_lets_a_keys_timeline_skip_files(site):
    site.define(source="inbox/{date}.parquet", mode="history", key=["id"])
    keys = pl.int_range(4000, eager=True).alias("id")
    for number in range(1, 9):
        rows = keys.shuffle(number).to_frame().with_columns(step=(pl.col("id") + number) // 3)
        site.deliver(f"2026-01-0{number}.parquet", rows)
        succeeded(site.run(memory="12MB"))
    before, timeline = rows_of(site), site.project.show("t", key=[1234])
    succeeded(site.project.maintain(memory="12MB"))
    files = pl.DataFrame(DeltaTable(site.lake / "tables/t").get_add_actions(flatten=True))
    succeeded(site.project.maintain(memory="12MB"))
    assert len(DeltaTable(site.lake / "tables/t").file_uris()) == files.height
    assert rows_of(site) == before
    succeeded(site.project.verify())

    elsewhere = files.filter(~pl.lit(1234).is_between("min.id", "max.id"))["path"]
    assert len(elsewhere) > files.height / 2
    for path in elsewhere:
        (site.lake / "tables/t" / path).unlink()
    assert site.project.show("t", key=[1234]).equals(timeline)
    assert timeline["step"].to_list() == [411, 412, 413, 414]
