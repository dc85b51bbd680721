"""Housekeeping by other Delta tools leaves Forebay right. A change of rows is noticed."""

import shutil

import pytest
from deltalake import DeltaTable, Field, write_deltalake
from faults.breaking import just_before, killed_before
from faults.lakes import (
    LONG,
    MODES,
    clean_rows,
    define,
    deliver,
    files_in,
    load_daily,
    name_of,
    rows_of,
    succeeded,
)
from support import Site

SOME_MODES = MODES if LONG else ["history"]


def vacuum(table):
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def expire_the_log(table):
    delta = DeltaTable(table)
    delta.create_checkpoint()
    for commit in sorted(table.glob("_delta_log/*.json"))[: delta.version()]:
        commit.unlink()


def all_of_it(table):
    DeltaTable(table).optimize.z_order(["amount"])
    vacuum(table)
    DeltaTable(table).alter.set_table_description("Customers")
    expire_the_log(table)


HARMLESS = {
    "optimize": lambda table: DeltaTable(table).optimize.compact(),
    "z-order": lambda table: DeltaTable(table).optimize.z_order(["amount", "id"]),
    "vacuum": vacuum,
    "checkpoint": lambda table: DeltaTable(table).create_checkpoint(),
    "expired log": expire_the_log,
    "change data feed": lambda table: DeltaTable(table).alter.set_table_properties(
        {"delta.enableChangeDataFeed": "true"}
    ),
    "all of it": all_of_it,
}


@pytest.mark.parametrize(
    ("chore", "mode"),
    [
        (chore, mode)
        for chore in HARMLESS
        for mode in MODES
        if mode in SOME_MODES or chore == "all of it"
    ],
)
def test_housekeeping_by_other_tools_is_harmless(site, tmp_path, chore, mode):
    load_daily(define(site, mode), 1, 2, 4)
    table = site.lake / "tables/t"
    for number in (5, 3):  # a day in order, and a late one
        HARMLESS[chore](table)
        assert succeeded(site.run()).deliveries == []
        load_daily(site, number)
    HARMLESS[chore](table)
    succeeded(site.project.retract("t", name_of(2)))
    succeeded(site.project.maintain())
    assert rows_of(site) == clean_rows(tmp_path / "clean", mode, 1, 3, 4, 5)


def append_a_row(table):
    write_deltalake(table, Site(table.parents[2]).table().head(1).to_arrow(), mode="append")


def drop_and_write_again(table):
    rows = Site(table.parents[2]).table().head(1).to_arrow()
    shutil.rmtree(table)
    write_deltalake(table, rows)


def update_unseen(table):
    DeltaTable(table).update({"amount": "77"}, predicate="id = 4")
    all_of_it(table)


HARMFUL = {
    "update": lambda table: DeltaTable(table).update({"amount": "77"}, predicate="id = 4"),
    "delete": lambda table: DeltaTable(table).delete("id = 4"),
    "restore": lambda table: DeltaTable(table).restore(1),
    "append": append_a_row,
    "new column": lambda table: DeltaTable(table).alter.add_columns([Field("extra", "string")]),
    "drop": shutil.rmtree,
    "drop the log": lambda table: shutil.rmtree(table / "_delta_log"),
    "drop the last commit": lambda table: max(table.glob("_delta_log/*.json")).unlink(),
    "drop and write again": drop_and_write_again,
    "update, and expire the log": update_unseen,
}


def assert_noticed_and_repaired(site, expected):
    ledger = files_in(site.lake / "ledger")
    for result in (site.run(), site.project.maintain()):
        assert "forebay rebuild t" in succeeded(result, 2).feeds[0].error
    assert files_in(site.lake / "ledger") == ledger
    succeeded(site.project.rebuild("t"))
    load_daily(site, 4)
    assert rows_of(site) == expected
    succeeded(site.project.verify())


@pytest.mark.parametrize("mode", SOME_MODES)
@pytest.mark.parametrize("change", HARMFUL)
def test_a_foreign_change_is_noticed_and_rebuild_repairs_it(site, tmp_path, change, mode):
    load_daily(define(site, mode), 1, 2, 3)
    HARMFUL[change](site.lake / "tables/t")
    assert_noticed_and_repaired(site, clean_rows(tmp_path / "clean", mode, 1, 2, 3, 4))


@pytest.mark.parametrize("expired", [False, True])
def test_a_delete_by_deletion_vector_is_noticed_and_repaired(site, tmp_path, sail, expired):
    load_daily(define(site, "history"), 1, 2, 3)
    table, rows = site.lake / "tables/t", len(rows_of(site))
    DeltaTable(table).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    succeeded(site.run())
    sail(f"delete from delta.`{table}` where id = 4")
    assert '"deletionVector"' in max(table.glob("_delta_log/*.json")).read_text()
    assert sail(f"select * from delta.`{table}`").height == rows - 1
    if expired:
        DeltaTable(table).alter.set_table_description("Customers")
        expire_the_log(table)
    expected = clean_rows(tmp_path / "clean", "history", 1, 2, 3, 4)
    assert_noticed_and_repaired(site, expected)
    assert sail(f"select * from delta.`{table}`").height == len(expected)


@pytest.mark.parametrize("mode", ["append", "history"])
def test_a_foreign_change_in_the_middle_of_a_run_is_noticed(site, tmp_path, mode):
    load_daily(define(site, mode), 1, 2)
    deliver(site, 3)
    with just_before("ledger/", lambda: HARMFUL["update"](site.lake / "tables/t")):
        site.run()
    assert_noticed_and_repaired(site, clean_rows(tmp_path / "clean", mode, 1, 2, 3, 4))


@pytest.mark.parametrize("chore", ["vacuum", "optimize", "all of it"])
def test_housekeeping_after_an_interrupted_commit_is_harmless(site, tmp_path, chore):
    load_daily(define(site, "history"), 1, 2)
    deliver(site, 3)
    with killed_before("tables/t/_delta_log"):
        site.run()
    HARMLESS[chore](site.lake / "tables/t")
    succeeded(site.run())
    assert rows_of(site) == clean_rows(tmp_path / "clean", "history", 1, 2, 3)


def test_a_rule_that_forebay_cannot_enforce_stops_it(site):
    load_daily(define(site, "append"), 1)
    DeltaTable(site.lake / "tables/t").alter.add_constraint({"small": "amount < 2"})
    deliver(site, 2)
    assert "delta.constraints.small" in succeeded(site.run(), 2).feeds[0].error
    DeltaTable(site.lake / "tables/t").alter.drop_constraint("small")
    succeeded(site.run())
    assert len(rows_of(site)) == 12


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("mode", SOME_MODES)
def test_a_lake_works_elsewhere_without_its_sources(site, tmp_path, carry, mode):
    load_daily(define(site, mode, partition_by=["name"]), 1, 3, 4)
    elsewhere = define(Site(tmp_path / "else where 100% é"), mode, partition_by=["name"])
    carry(site.lake, elsewhere.lake)
    shutil.rmtree(site.folder)
    load_daily(elsewhere, 2, 5)
    expected = clean_rows(tmp_path / "clean", mode, 1, 2, 3, 4, 5)
    for command in (elsewhere.project.verify, lambda: elsewhere.project.rebuild("t")):
        succeeded(command())
        assert rows_of(elsewhere) == expected


def test_verify_finds_a_missing_data_file_and_rebuild_repairs_it(site):
    load_daily(define(site, "append"), 1, 2)
    expected = rows_of(site)
    next((site.lake / "tables/t").glob("*.parquet")).unlink()
    succeeded(site.project.verify(), 1)
    succeeded(site.project.rebuild("t"))
    assert rows_of(site) == expected


@pytest.mark.parametrize(
    ("command", "restored"), [("rebuild", True), ("late day", False), ("release", True)]
)
def test_damaged_bytes_never_reach_the_table(site, command, restored):
    site.define(
        source="inbox/{date}.csv",
        columns={"id": "integer", "n": "integer"},
        mode="history",
        key="id",
    )
    site.deliver("2026-01-01.csv", "id,n\n1,1\n")
    site.deliver("2026-01-03.csv", "id,n\n1,3\n")
    site.deliver("2026-01-04.csv", "id,n\n1,3\n2,x\n")
    site.run()
    name = "2026-01-04.csv" if command == "release" else "2026-01-03.csv"
    (copy,) = site.lake.glob(f"[rq]*/**/{name}")
    delivered = copy.read_text()
    copy.unlink()
    copy.write_text(delivered.replace("1,3", "1,9"))
    if command == "late day":
        site.deliver("2026-01-02.csv", "id,n\n1,2\n")
    words = {"rebuild": ["rebuild", "t"], "late day": ["run"], "release": ["release", "t", name]}
    done = site.cli(*words[command])
    assert done.returncode == 4 and "no longer has the delivered bytes" in done.stdout + done.stderr
    assert site.rows("n") == [(1,), (3,)]
    if restored:
        copy.write_text(delivered)
    else:
        site.project.retract("t", name)
    assert site.cli(*words[command]).returncode in (0, 1)
    assert site.rows("n") == [(1,), (3 if restored else 2,)]
