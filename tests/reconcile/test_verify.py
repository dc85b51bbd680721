"""`verify` passes every table that Forebay makes, and no other."""

import json
import os
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake

KEYED = {"key": ["id"], "order_by": ["seq"], "deleted_when": {"op": "D"}, "ignore": ["noise"]}
MODES = {
    "append": {"mode": "append"},
    "replace": {"mode": "replace", "max_deletes": "100%"},
    **{
        f"{mode} {snapshot}{' timed' * timed}": {
            **KEYED,
            "mode": mode,
            "snapshot": snapshot,
            **({"valid_from": "at"} if timed else {}),
            **({"max_deletes": "100%"} if snapshot == "full" else {}),
        }
        for mode in ("upsert", "history")
        for snapshot in ("full", "changes")
        for timed in (False, True)
    },
}
COLUMNS = {
    "id": "integer",
    "v": "integer",
    "seq": "integer",
    "op": "string",
    "noise": "string",
    "at": "date",
}


def proof(site, **options):
    (feed,) = site.project.verify(**options).to_json()["feeds"]
    assert "error" not in feed, feed
    return feed["verification"]


def found(site):
    return [
        (one["code"], one["name"], one["key"], one["column"]) for one in proof(site)["mismatches"]
    ]


def random_file(rng):
    lines = [
        f"{rng.choice([*range(12), *range(12), ''])},"
        f"{rng.choice([1, 1, 1, 2, 2, '', 'bad'])},{rng.choice('112')},"
        f"{rng.choice('UUUUUD')},{rng.choice('xy')},2026-01-0{rng.randint(1, 7)}"
        for _ in range(rng.randint(8, 18))
    ]
    return "\n".join([",".join(COLUMNS), *lines, *["broken"] * (rng.random() < 0.15)]) + "\n"


def tamper(rng, rows, own):
    at = rng.randrange(rows.height)
    kind = rng.choice(["delete", "double", *rows.columns, *own])
    if kind in ("delete", "double"):
        return pl.concat([rows[:at], *[rows[at]] * 2 * (kind == "double"), rows[at + 1 :]])
    value = rows[kind][at]
    others = {
        pl.Int64: lambda: (value or 0) + 1,
        pl.String: lambda: f"{value}!",
        pl.Binary: lambda: bytes(16),
        pl.Boolean: lambda: not value,
    }

    def shifted():
        return value + timedelta(rng.choice([-1, 1])) if value else datetime(2026, 1, 5, tzinfo=UTC)

    changed = rows[kind].to_list()
    changed[at] = others.get(rows[kind].dtype, shifted)()
    if changed[at] == value:
        changed[at] = None
    return rows.with_columns(pl.Series(kind, changed, rows[kind].dtype))


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("FOREBAY_SEEDS", "1"))))
@pytest.mark.parametrize("mode", MODES)
def test_every_honest_table_passes_and_every_edit_is_caught(site, mode, seed):
    rng = random.Random(f"{mode} {seed}")
    site.define(source="inbox/{date}.csv", columns=COLUMNS, max_rejects="100%", **MODES[mode])
    for day in [2, 3, 5, 1, 6, 3]:
        site.deliver(f"2026-01-0{day}.csv", random_file(rng))
        (feed,) = site.run(verify=True).to_json()["feeds"]
        assert feed["verification"]["mismatches"] == [], day
    site.project.retract("t", "2026-01-05.csv")
    rows = site.table()
    assert proof(site, memory="200KB") | {"deliveries": 0} == {
        "match": True,
        "deliveries": 0,
        "rows": rows.height,
        "mismatch_count": 0,
        "mismatches": [],
    }
    periods = ["_valid_from", "_valid_to"] * 3 if mode.startswith("history") else []
    for _ in range(5):
        write_deltalake(site.lake / "tables/t", tamper(rng, rows, periods), mode="overwrite")
        assert not proof(site)["match"]


@pytest.fixture
def history(site):
    site.define(
        source="inbox/{date}.csv",
        mode="history",
        key=["id"],
        columns={"id": "integer", "name": "string"},
    )
    site.deliver("2026-01-01.csv", "id,name\n1,Ann\n2,Bob\n3,Cy\n")
    site.deliver("2026-01-02.csv", "id,name\n1,Anne\n2,Bob\n")
    site.deliver("2026-01-03.csv", "id,name\n1,Anne\n2,Bob\n3,Cy\n")
    assert site.run().exit_code == 0
    return site


def delta(site):
    return DeltaTable(site.lake / "tables/t")


def test_an_edited_cell_in_a_closed_version(history):
    delta(history).update({"name": "'Mallory'"}, predicate="name = 'Ann'")
    (mismatch,) = proof(history)["mismatches"]
    assert mismatch == {
        "code": "altered",
        "message": "raw has 'Ann', and the table has 'Mallory'",
        "delivery": history.deliveries()[0]["id"],
        "name": "2026-01-01.csv",
        "line": 2,
        "key": {"id": "1"},
        "column": "name",
        "expected": "Ann",
        "found": "Mallory",
    }
    done = history.cli("verify")
    assert done.returncode == 1
    assert "line 2, key id=1, column 'name': raw has 'Ann'" in done.stdout
    assert history.project.record("t").verification["match"] is False
    assert not any(
        "Mallory" in path.read_text() for path in (history.lake / "ledger/t").glob("*.json")
    )
    history.project.rebuild("t")
    assert proof(history)["match"]


def test_an_edited_key_is_named_once(history):
    delta(history).update({"id": "9"}, predicate="id = 2")
    assert ("altered", "2026-01-01.csv", {"id": "2"}, "id") in found(history)


def test_a_deleted_row(history):
    delta(history).delete("name = 'Ann'")
    assert found(history) == [("missing", "2026-01-01.csv", {"id": "1"}, None)]


def test_a_doubled_row(history):
    write_deltalake(history.lake / "tables/t", history.table().filter(name="Bob"), mode="append")
    assert found(history) == [("doubled", "2026-01-01.csv", {"id": "2"}, None)]


def test_a_restored_table(history):
    history.deliver("2026-01-04.csv", "id,name\n1,Anne\n2,Rob\n3,Cy\n")
    before = delta(history).version()
    history.run()
    delta(history).restore(before)
    assert found(history) == [("missing", "2026-01-04.csv", {"id": "2"}, None)]


def test_a_gap_that_was_papered_over(history):
    delta(history).update(
        {"_valid_to": "'2026-01-03T00:00:00Z'"}, predicate="id = 3 and not _is_current"
    )
    delta(history).delete("id = 3 and _is_current")
    assert found(history) == [("lingering", "2026-01-01.csv", {"id": "3"}, "_valid_to")]


def test_a_data_file_edited_behind_the_log(history):
    path = next(
        path for path in delta(history).file_uris() if "Bob" in pl.read_parquet(path)["name"]
    )
    rows = pl.read_parquet(path)
    pl.concat([rows, rows.filter(name="Bob")]).write_parquet(path)
    assert [one[0] for one in found(history)] == ["doubled"]
    with open(path, "wb") as file:
        file.write(b"not parquet")
    assert [one[0] for one in found(history)] == ["table_unreadable"]


def test_a_changed_and_a_missing_raw_file(history):
    first, second, _ = sorted((history.lake / "raw").rglob("*.csv"))
    first.unlink()
    first.write_text("id,name\n1,Ann\n2,Bob\n3,Di\n")
    second.unlink()
    assert found(history) == [
        ("raw_changed", "2026-01-01.csv", None, None),
        ("raw_missing", "2026-01-02.csv", None, None),
    ]


def test_an_added_column_and_a_dropped_table(history):
    rows = history.table().with_columns(extra=1)
    write_deltalake(history.lake / "tables/t", rows, mode="overwrite", schema_mode="overwrite")
    assert found(history) == [("columns", None, None, "extra")]
    shutil.rmtree(history.lake / "tables/t")
    assert [one[0] for one in found(history)] == ["table_missing"]


def test_compaction_and_a_changed_project_file_are_no_mismatch(history):
    delta(history).optimize.compact()
    history.define(source="inbox/{date}.csv", mode="append")
    assert proof(history) == {
        "match": True,
        "deliveries": 3,
        "rows": 5,
        "mismatch_count": 0,
        "mismatches": [],
    }


def test_many_mismatches_are_counted_and_few_listed(site):
    site.define(source="inbox/*.csv").deliver(
        "a.csv", "n\n" + "".join(f"{n}\n" for n in range(500))
    )
    site.run()
    delta(site).update({"n": "'x'"})
    result = proof(site)
    assert (result["mismatch_count"], len(result["mismatches"])) == (500, 100)


def test_a_key_that_returns_unchanged_to_timed_snapshots(site):
    site.define(
        source="inbox/{date}.csv",
        mode="history",
        key=["id"],
        valid_from="at",
        columns={"id": "integer", "at": "date"},
    )
    for day, ids in enumerate(["12", "2", "12", "2", "2", "12"], 1):
        site.deliver(f"2026-01-0{day}.csv", "id,at\n" + "".join(f"{n},2025-12-31\n" for n in ids))
    site.run()
    assert (proof(site)["match"], proof(site)["rows"]) == (True, 4)


def test_a_key_with_very_many_rows_is_counted_in_full(site):
    site.define(
        source="inbox/{date}.csv", mode="upsert", key=["id"], order_by=["n"], max_rejects="100%"
    )
    crowds = [f"1,{n},a" for n in range(700)] + ["2,1,a"] * 500 + ["2,1,b"] + ["3,1,a"] * 300
    site.deliver("2026-01-01.csv", "\n".join(["id,n,v", *crowds]))
    site.run()
    (delivery,) = site.deliveries()
    assert (delivery["rows_loaded"], delivery["rows_rejected"]) == (2, 501)
    assert proof(site, memory="100KB")["match"]
    delta(site).update({"n": "'698'", "_line": "700"}, predicate="id = '1'")
    assert found(site) == [("surplus", "2026-01-01.csv", {"id": "1"}, None)]


def test_run_verifies_only_what_is_new(site):
    site.define(source="inbox/{date}.csv").deliver("2026-01-01.csv", "a\n1\n2\n")
    site.run()
    site.deliver("2026-01-02.csv", "a,b\n3,4\n")
    verification = site.run(verify=True).to_json()["feeds"][0]["verification"]
    assert (verification["match"], verification["deliveries"], verification["rows"]) == (True, 1, 1)


def test_typed_drifting_and_partitioned_tables_pass(site):
    site.define(
        source="inbox/{date}.parquet",
        mode="history",
        key=["^k$"],
        partition_by=["p"],
        end_of_time=True,
    )
    first = pl.DataFrame(
        {
            "^k$": pl.Series([1, 2], dtype=pl.Int16),
            "p": ["a/b", None],
            "*": [[1.5], None],
            "late": None,
        }
    )
    second = pl.DataFrame(
        {
            "^k$": [1, 2],
            "p": ["a/b", "c"],
            "*": [[1.5], []],
            "late": [None, 0.5],
            "new": [None, b"\xff"],
        }
    )
    site.deliver("2026-01-01.parquet", first)
    site.deliver("2026-01-02.parquet", second)
    assert site.run().exit_code == 0
    assert proof(site) == {
        "match": True,
        "deliveries": 2,
        "rows": 3,
        "mismatch_count": 0,
        "mismatches": [],
    }


def test_a_feed_with_nothing_loaded_passes(site):
    site.define(source="inbox/*.csv")
    assert proof(site)["match"]
    site.deliver("empty.csv", "")
    site.run()
    assert (proof(site)["match"], proof(site)["deliveries"]) == (True, 1)


def test_the_proof_does_not_use_the_loaders_history():
    code = "import json, sys, forebay.pipeline.verify; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"forebay.kernel.history", "forebay.kernel.sightings"} & set(loaded)


def test_a_table_without_its_ledger_is_not_verified(site):
    site.define(source="inbox/*.csv").deliver("a.csv", "id\n1\n")
    site.run()
    shutil.rmtree(site.lake / "ledger")
    assert [code for code, *_ in found(site)] == ["ledger_missing"]


@pytest.mark.parametrize("value", [5.7, "junk"])
def test_a_data_file_in_another_type_does_not_pass_for_the_same(site, value):
    site.define(source="inbox/*.parquet").deliver("a.parquet", pl.DataFrame({"v": [5]}))
    site.run()
    [file] = site.lake.glob("tables/t/*.parquet")
    pl.read_parquet(file).with_columns(v=pl.lit(value)).write_parquet(file)
    assert [code for code, *_ in found(site)] == ["table_unreadable"]


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("2026-01-01T", "2027-01-01T"),
        ('"size": ', '"size": 1'),
        ('numRecords\\": ', 'numRecords\\": 1'),
    ],
)
def test_a_log_that_would_mislead_readers(history, true, false):
    for path in (history.lake / "tables/t/_delta_log").glob("*.json"):
        path.write_text(path.read_text().replace(true, false))
    assert {code for code, *_ in found(history)} == {"table_log"}
    assert history.project.rebuild("t").exit_code == 0
    assert proof(history)["match"]
