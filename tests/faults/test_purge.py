"""After `purge`, no file in the lake holds any value of the delivery."""

import pytest
from deltalake import DeltaTable
from faults.breaking import killed_before
from faults.lakes import (
    MODES,
    day,
    define,
    deliver,
    files_that_hold,
    load_daily,
    name_of,
    rows_of,
    succeeded,
)
from support import Site

from forebay.errors import SystemFault

SECRET, NUMBER, BAD = "Zelda", "987654321987", "unutterable"
PRIVATE = day(2).replace("-1,bad,many", f"-1,bad,{BAD}") + f"99,{SECRET},{NUMBER}\n"


def traces(site):
    return [path for text in (SECRET, NUMBER, BAD) for path in files_that_hold(site.lake, text)]


@pytest.mark.parametrize("partition_by", [[], ["name"]])
@pytest.mark.parametrize("mode", MODES)
def test_purge_erases_every_value(site, tmp_path, mode, partition_by):
    define(site, mode, partition_by=partition_by)
    load_daily(site, 1)
    site.deliver(name_of(2), PRIVATE)
    succeeded(site.run())
    succeeded(site.project.maintain())
    load_daily(site, 3)
    places = {path.relative_to(site.lake).parts[0] for path in traces(site)}
    assert places == {"raw", "rejects", "tables"}
    assert any(path.name.endswith("checkpoint.parquet") for path in traces(site))

    succeeded(site.project.purge("t", name_of(2)))
    assert traces(site) == []
    assert [status for _, status in site.statuses()] == ["loaded", "purged", "loaded"]

    clean = define(Site(tmp_path / "clean"), mode, partition_by=partition_by)
    deliver(clean, 1, 3)
    succeeded(clean.run())
    assert rows_of(site) == rows_of(clean)
    for one in (site, clean):
        deliver(one, 4)
        succeeded(one.run(rescan=True))
    succeeded(site.project.verify())
    assert rows_of(site) == rows_of(clean)
    assert traces(site) == []


def test_a_header_that_was_data_leaves_the_ledger(site):
    define(site, "append")
    site.deliver(name_of(1), f"id,{SECRET},amount\n1,a,1\n")
    for number in range(2, 28):  # enough entries for a checkpoint
        site.deliver(name_of(number), "")
        succeeded(site.run(), 1)
    assert {".json", ".sqlite"} <= {path.suffix for path in traces(site) if "ledger" in path.parts}
    succeeded(site.project.purge("t", name_of(1)))
    assert traces(site) == []
    assert site.statuses()[0] == (name_of(1), "purged")


def test_a_header_that_was_data_and_loaded_leaves_the_ledger(site):
    site.define(source="inbox/{date}.csv").deliver(name_of(1), f"{SECRET},b\nc,d\n")
    succeeded(site.run())
    for number in range(2, 28):
        site.deliver(name_of(number), f"name,mail\n{number},x\n")
        succeeded(site.run(), 1)
    succeeded(site.project.purge("t", name_of(1)))
    assert traces(site) == []
    succeeded(site.run(verify=True))
    assert site.table().height == 26


def test_a_header_that_was_data_leaves_the_reasons_of_a_retracted_file(site):
    site.define(source="inbox/{date}.csv").deliver(name_of(1), f"{SECRET},b\nc,d\n")
    site.deliver(name_of(2), "name,mail\na,x\n")
    succeeded(site.run(), 1)
    succeeded(site.project.retract("t", name_of(2)))
    succeeded(site.project.purge("t", name_of(1)))
    assert traces(site) == []


def test_its_own_column_leaves_the_old_files_of_other_deliveries(site):
    site.define(source="inbox/{date}.csv", mode="history", key="id")
    for number, text in enumerate(["id,v\n1,a\n2,a\n", f"id,v,{SECRET}\n1,a,x\n2,a,\n"], 1):
        site.deliver(name_of(number), text)
        succeeded(site.run())
    succeeded(site.project.purge("t", name_of(2)))
    assert not any(SECRET.encode() in path.read_bytes() for path in site.lake.rglob("*.parquet"))


def test_a_damaged_entry_costs_no_checkpoint(site):
    load_daily(define(site, "append"), *range(1, 28))
    (site.lake / "ledger/t/000000000003.json").write_text("")
    with pytest.raises(SystemFault, match="000000000003"):
        site.project.purge("t", name_of(5))
    succeeded(site.run())


def test_a_time_that_ended_another_version_is_erased(site):
    feed = {"mode": "history", "key": "id", "snapshot": "changes", "valid_from": "at"}
    site.define(
        source="inbox/{date}.csv", columns={"id": "string", "at": "date", "v": "string"}, **feed
    )
    for number, at in ((1, "2020-01-01"), (2, "2021-03-04")):
        site.deliver(name_of(number), f"id,at,v\n1,{at},{number}\n")
        succeeded(site.run())
    succeeded(site.project.purge("t", name_of(2)))
    assert files_that_hold(site.lake, "1614816000000000") == []
    assert len(list(site.lake.glob("tables/t/*.parquet"))) == 1


def test_what_other_programs_left_is_erased_too(site):
    define(site, "history").deliver(name_of(2), PRIVATE)
    succeeded(site.run())
    for left in ("tables/t/half.parquet", ".work/spark/t/killed/copy"):
        (site.lake / left).parent.mkdir(parents=True, exist_ok=True)
        (site.lake / left).write_text(SECRET)
    succeeded(site.project.purge("t", name_of(2)))
    assert traces(site) == []


def test_a_snapshot_waits_for_a_part_in_place_of_a_purged_one(site):
    site.define(source="inbox/*.csv", mode="replace", parts=2)
    site.deliver("a.csv", "n\n1\n"), site.deliver("b.csv", "n\n2\n")
    succeeded(site.run(date="2026-01-01"))
    succeeded(site.project.purge("t", "b.csv"))
    site.deliver("a.csv", "n\n3\n")
    assert site.run(date="2026-01-02").exit_code == 3


@pytest.mark.parametrize("source", ["inbox/{date}.csv", "inbox/*.csv"])
def test_what_a_killed_run_left_is_erased_too(site, source):
    define(site, "append", source=source)
    site.deliver(name_of(2), PRIVATE)
    with killed_before("ledger/"):
        site.run()
    succeeded(site.run())
    succeeded(site.project.purge("t", name_of(2)))
    assert traces(site) == []
    assert rows_of(site) == []


def test_files_that_another_tool_rewrote_are_erased_too(site):
    define(site, "append")
    site.deliver(name_of(2), PRIVATE)
    load_daily(site, 1, 3)
    DeltaTable(site.lake / "tables/t").optimize.compact()
    succeeded(site.project.purge("t", name_of(2)))
    assert traces(site) == []
    assert len(rows_of(site)) == 12


def test_a_copy_under_another_name_is_pointed_out(site):
    define(site, "append", source="inbox/*.csv")
    site.deliver("a.csv", PRIVATE)
    site.deliver("b.csv", PRIVATE)
    succeeded(site.run())
    [note] = site.project.purge("t", "a.csv").feeds[0].notes
    assert note.startswith("b.csv") and "same bytes" in note
    succeeded(site.project.purge("t", "b.csv"))
    assert traces(site) == []
