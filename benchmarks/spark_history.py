"""Forebay's Spark engine beside a hand-written PySpark job, on one running cluster.

SPARK_MASTER names the cluster. By default it is two executor processes on this machine.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from deltalake import DeltaTable
from race import FIRST, SECOND
from timing import check, dataset, in_process, median, project, show_outcome
from workloads import CUSTOMERS

from forebay import Project

WARM_UP_ROWS = 50_000


@contextmanager
def cluster() -> Iterator[object]:
    import pyspark
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as home:  # the cluster's workers write below SPARK_HOME
        for name in ("bin", "jars", "python"):
            Path(home, name).symlink_to(Path(pyspark.__file__).with_name(name))
        Path(home, "RELEASE").touch()
        os.environ.update(SPARK_HOME=home, SPARK_SCALA_VERSION="2.13")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if not (master := os.environ.get("SPARK_MASTER")):
            master, os.environ["SPARK_LOCAL_IP"] = "local-cluster[2,1,4096]", "127.0.0.1"
        settings = {
            "spark.executor.memory": "4g",
            "spark.sql.shuffle.partitions": "8",  # the default of 200 would slow the job by hand
            "spark.sql.session.timeZone": "UTC",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        try:
            yield session
        finally:
            session.stop()


def two_days(spark, data: Path, runs: int) -> dict:
    """Each contender loads both days into an empty table, in turn."""
    import spark_by_hand

    spec = json.loads((data / "spec.json").read_text())
    columns, key = spec["columns"], spec["key"]
    outcomes: dict = {}
    source = str(data / "day_{date}.csv")
    with project(source=source, columns=columns, key=key, mode="history") as folder:
        theirs = folder / "lake/by_hand"

        def by_hand(day: str) -> None:
            spark_by_hand.load_day(spark, theirs, data / f"day_{day}.csv", day, columns, key)

        def forebay(day: str) -> None:
            result = Project.load(folder).run(date=day, engine=spark)
            check(json.dumps(result.to_json()), result.exit_code, 0)

        contenders = {
            "PySpark by hand": (by_hand, lambda: spark_by_hand.count_versions(spark, theirs)),
            "forebay": (forebay, lambda: DeltaTable(folder / "lake/tables/t").count()),
        }
        for _ in range(runs):
            shutil.rmtree(folder / "lake", ignore_errors=True)
            for job, day in (("history-first", FIRST), ("history-next", SECOND)):
                for name, (load, count) in contenders.items():
                    os.sync()
                    outcome = in_process(partial(load, day))
                    check(f"{name} on {job}", count(), spec["expected"][job])
                    outcomes.setdefault(job, {}).setdefault(name, []).append(outcome)
    return outcomes


def race(rows: int, runs: int) -> None:
    data, warm_up = dataset(CUSTOMERS, rows), dataset(CUSTOMERS, min(rows, WARM_UP_ROWS))
    with cluster() as spark:
        two_days(spark, warm_up, 1)
        for job, by_name in two_days(spark, data, runs).items():
            for name, outcomes in by_name.items():
                show_outcome(f"Spark {job} {name}", median(outcomes), median(by_name["forebay"]))
