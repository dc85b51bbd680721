"""The commands on a cluster give what they give on one machine."""

import json
import os
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import Site, read_delta

from forebay.engines import spark as spark_engine

pytestmark = pytest.mark.xdist_group("spark")

COLUMNS = {"id": "integer", "note": "string", "amount": "decimal(9,2)"}
FEED = {"source": "inbox/{date}.csv", "columns": COLUMNS, "max_rejects": 5}
HISTORY = {**FEED, "mode": "history", "key": ["id"]}
TINY = "48KB"
"""So little memory that a small file has several splits, and its keys several buckets."""


def snapshot(day, keys=150):
    """Each day some keys change, go and come. A row spans two lines, one is bad, one repeats."""
    rows = [
        f'{key},"line one\nof {key}",{key + (day if key % 7 == day else 0)}.50'
        for key in range(day, keys + day)
    ]
    rows[100] = f"{100 + day},bad,many"
    return "\n".join(["id,note,amount", *rows, rows[3], ""])


def done(result):
    assert result.exit_code == 0, result.to_json()
    return result


def verdicts(site):
    wanted = ("id", "date", "status", "rows_", "reasons")
    return [{k: v for k, v in one.items() if k.startswith(wanted)} for one in site.deliveries()]


class Twins:
    """Two projects that get the same deliveries and commands. One stays on the embedded engine."""

    def __init__(self, folder, feed, top=None, options=None):
        self.plain = Site(folder / "plain").define(**feed)
        self.tried = Site(folder / "tried").define(top, **feed)
        self.table = f"{(top or {}).get('lake', self.tried.lake)}/tables/t", options

    def deliver(self, day, content=None):
        for site in (self.plain, self.tried):
            site.deliver(f"2026-01-0{day}.csv", content or snapshot(day))

    def do(self, engine, command="run", *words, **options):
        expected = done(getattr(self.plain.project, command)("t", *words))
        found = done(getattr(self.tried.project, command)("t", *words, engine=engine, **options))
        assert found.to_json()["feeds"][0].get("keys") == expected.to_json()["feeds"][0].get("keys")
        assert verdicts(self.tried) == verdicts(self.plain)
        assert_frame_equal(read_delta(*self.table), self.plain.table(), check_row_order=False)
        assert_frame_equal(self.tried.project.rejects("t"), self.plain.project.rejects("t"))


def test_history_with_a_late_day_a_correction_and_engines_that_take_turns(spark, connect, tmp_path):
    twins = Twins(tmp_path, HISTORY)
    twins.deliver(1)
    twins.do(spark, memory=TINY)
    assert twins.tried.project.rejects("t").select("line", "value").rows() == [(202, "many")]
    assert twins.tried.table().height == 149
    twins.deliver(3)
    twins.do("embedded")
    twins.deliver(2)
    twins.deliver(3, snapshot(4))
    twins.do(connect)
    twins.do("embedded", "retract", "2026-01-02.csv")
    twins.do("spark", "release", "2026-01-02.csv")
    assert not list(twins.tried.lake.glob(".work/*"))


@pytest.mark.parametrize(
    "feed",
    [
        {"mode": "append", "partition_by": ["id"]},
        {"mode": "replace"},
        {"mode": "upsert", "key": ["id"], "deleted_when": {"note": "gone"}},
    ],
    ids=lambda feed: feed["mode"],
)
def test_the_other_modes_with_a_correction(spark, tmp_path, feed):
    twins = Twins(tmp_path, {**FEED, **feed})
    twins.deliver(1, "id,note,amount\n1,a,1\n2,b,2\n3,c,3\n")
    twins.deliver(2, "id,note,amount\n1,wrong,1\n2,b,2\n")
    twins.do("embedded")
    twins.deliver(2, "id,note,amount\n1,gone,1\n2,new,2\nx,bad,3\n4,d,4\n")
    twins.do(spark)
    assert "new" in twins.tried.table()["note"]


def test_retract_rebuild_and_verify(spark, tmp_path):
    twins = Twins(tmp_path, FEED)
    twins.deliver(1)
    twins.deliver(2)
    twins.do("embedded")
    twins.do(spark, "retract", "2026-01-01.csv")
    shutil.rmtree(twins.tried.lake / "tables")
    twins.do(spark, "rebuild")
    (file,) = twins.tried.lake.glob("tables/t/*.parquet")

    pl.read_parquet(file).with_columns(pl.col("note").replace("line one\nof 9", "x")).write_parquet(
        file
    )
    found = twins.tried.project.verify(engine=spark)
    assert found.exit_code == 1
    assert "note" in json.dumps(found.to_json()["feeds"][0]["verification"])


def test_a_lake_on_s3_through_spark_connect(connect, minio, tmp_path, monkeypatch):
    """Only the driver has the keys, and the executors get every byte from the bucket."""
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    lake = f"{minio.bucket()}/lake"
    twins = Twins(tmp_path, HISTORY, {"lake": lake}, minio.options)
    twins.deliver(2)
    twins.do("embedded")
    twins.deliver(1)
    twins.do(connect)
    done(twins.tried.project.verify(engine=connect))
    assert minio.keys(f"{lake}/.work") == []


def test_tasks_that_die_or_run_twice_double_nothing(spark, tmp_path, monkeypatch):
    """A reading and a writing process die with their work done, and every task has a rival."""
    real, deaths = spark_engine.SparkEngine.run, tmp_path / "deaths"
    deaths.mkdir()

    def troubled(task, label):
        def call(*frames):
            task(*frames)
            if label in ("reading", "writing") and not (deaths / label).exists():
                (deaths / label).touch()
                os._exit(1)
            return task(*frames)

        return call

    def run(engine, label, tasks, *inputs):
        return real(engine, label, [troubled(task, label) for task in tasks], *inputs)

    monkeypatch.setattr(spark_engine.SparkEngine, "run", run)
    twins = Twins(tmp_path, HISTORY)
    twins.deliver(1)
    twins.deliver(2)
    twins.do(spark)
    assert sorted(os.listdir(deaths)) == ["reading", "writing"]


def test_the_command_line_finds_spark_connect_in_the_environment(connect, site):
    site.define(**FEED).deliver("2026-01-01.csv", snapshot(1))
    ran = site.cli(
        "run", "--engine", "spark", "--json", env={**os.environ, "SPARK_REMOTE": connect}
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["feeds"][0]["deliveries"][0]["rows_loaded"] == 150
    assert "Warning" not in ran.stderr


def test_another_master_than_the_active_one_is_refused(spark, site):
    site.define(**FEED).deliver("2026-01-01.csv", snapshot(1))
    result = site.run(engine="local[1]")
    assert result.exit_code == 2
    assert "cannot start another on local[1]" in result.to_json()["feeds"][0]["error"]
