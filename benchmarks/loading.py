"""Formats, start-up, the Python API, other comparisons, and bounded memory."""

import gzip
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from deltalake import DeltaTable
from history import FEED, deliver, snapshots
from timing import (
    check,
    dataset,
    forebay,
    from_same_start,
    in_process,
    median,
    project,
    show_outcome,
    timed,
)
from workloads import CUSTOMERS, SHAPES

import forebay as api_of_forebay

DAYS = "2026-01-01", "2026-01-02"
# Each library's bare read, with the types that it finds by itself, and then a Parquet write.
BARE = {
    "csv": "import pyarrow.csv as c; d = pl.from_arrow(c.read_csv(path))",
    "csv.gz": "import pyarrow.csv as c; d = pl.from_arrow(c.read_csv(path))",
    "parquet": "d = pl.read_parquet(path)",
    "jsonl": "import pyarrow.json as j; d = pl.from_arrow(j.read_json(path))",
    "json": "d = pl.read_json(path)",
    "xlsx": "import python_calamine as c; "
    "names, *rows = c.load_workbook(path).get_sheet_by_index(0).to_python(); "
    "d = pl.DataFrame(dict(zip(names, map(list, zip(*rows)))), strict=False)",
}


def _write(frame: pl.DataFrame, path: Path, ending: str) -> int:
    text = frame.with_columns(pl.col("seen_at").dt.strftime("%Y-%m-%dT%H:%M:%S"))
    if ending == "json":
        frame = text = text.head(len(text) // 3)  # the bare read holds it many times over
    if ending == "xlsx":
        frame = frame.head(len(frame) // 20)
        frame.write_excel(path)
    elif ending == "csv.gz":
        path.write_bytes(gzip.compress(text.write_csv().encode(), 1))
    else:
        writers = {
            "csv": text.write_csv,
            "parquet": frame.write_parquet,
            "jsonl": text.write_ndjson,
            "json": text.write_json,
        }
        writers[ending](path)
    return len(frame)


def _in_turns(runs: int, *works):
    """Each one's median. They take turns, since the machine's speed drifts."""
    rounds = [[work() for work in works] for _ in range(runs)]
    return [median(list(outcomes)) for outcomes in zip(*rounds, strict=True)]


def _load(folder: Path, expected: int):
    shutil.rmtree(folder / "lake", ignore_errors=True)
    outcome = from_same_start(folder, lambda: forebay(folder, "run"), 1)
    check(str(folder), DeltaTable(folder / "lake/tables/t").count(), expected)
    return outcome


def formats(rows: int, runs: int) -> None:
    frame = next(snapshots(rows))
    for ending, read in BARE.items():
        with project(source="inbox/*", columns=CUSTOMERS.columns) as folder:
            path = folder / f"inbox/a.{ending}"
            count = _write(frame, path, ending)
            code = (
                f"import polars as pl; path = {str(path)!r}; {read}; "
                "d.write_parquet('bare.parquet', compression='snappy')"
            )
            bare, ours = _in_turns(
                runs,
                partial(timed, [sys.executable, "-c", code], folder),
                partial(_load, folder, count),
            )
            show_outcome(f"{ending}, against {bare.seconds:.2f} s bare", ours, bare)
    feed = {"source": "inbox/*", "columns": CUSTOMERS.columns, "max_rejects": "2%"}
    with project(**feed) as folder, project(**feed) as other:
        count = _write(frame, other / "inbox/a.csv", "csv")
        fate = pl.Series(np.random.default_rng(1).random(len(frame)))
        spoilt = frame.with_columns(
            score=pl.when(fate < 0.005)
            .then(pl.lit("n/a"))
            .otherwise(pl.col("score").cast(pl.String))
        )
        path = folder / "inbox/a.csv"
        _write(
            spoilt.with_columns(city=pl.when(fate > 0.995).then(pl.lit("a~b")).otherwise("city")),
            path,
            "csv",
        )
        path.write_bytes(path.read_bytes().replace(b"~", b","))
        good = fate.is_between(0.005, 0.995).sum()
        outcomes = _in_turns(runs, partial(_load, folder, good), partial(_load, other, count))
        show_outcome("csv with 1% bad rows, against a clean one", *outcomes)


def start_up(rows: int, runs: int) -> None:
    with project(**FEED, mode="history") as folder:
        for number, frame in zip((1, 2), snapshots(1000), strict=False):
            deliver(folder, number, frame)
            outcome = from_same_start(folder, lambda: forebay(folder, "run"), runs)
        show_outcome("a history day of 1,000 rows", outcome)
        for words in (["--help"], ["run"], ["status"]):
            show_outcome(
                f"idle {words[0]}", median([forebay(folder, *words) for _ in range(3 * runs)])
            )


def _history_project(data: Path):
    return project(
        source=str(data / "day_{date}.csv"), columns=CUSTOMERS.columns, key=["id"], mode="history"
    )


def _expected(data: Path, job: str) -> int:
    return json.loads((data / "spec.json").read_text())["expected"][job]


def _sides(data: Path) -> list[Path]:
    return [data / f"day_{DAYS[0]}.csv", data / "target.parquet"]


def api(rows: int, runs: int) -> None:
    """In a process that has already imported Forebay."""
    for size in (1000, rows):
        data = dataset(CUSTOMERS, size)
        with _history_project(data) as folder:
            run = api_of_forebay.Project.load(folder).run
            for job, day in zip(("history-first", "history-next"), DAYS, strict=True):
                outcome = from_same_start(
                    folder, lambda run=run, day=day: in_process(lambda: run(date=day)), runs
                )
                check(job, DeltaTable(folder / "lake/tables/t").count(), _expected(data, job))
                show_outcome(f"{job}, {size:,} rows", outcome)
        work = lambda data=data: api_of_forebay.compare(*_sides(data), key=["id"])  # noqa: E731
        show_outcome(f"compare, {size:,} rows", median([in_process(work) for _ in range(runs)]))


def _compare(folder: Path, sides: list[Path], *options: str):
    shutil.rmtree(folder / "diff", ignore_errors=True)
    outcome = forebay(folder, "compare", *sides, *options, "--out", "diff", "--json", fine=(1,))
    return outcome, json.loads(outcome.output)


def comparing(rows: int, runs: int) -> None:
    data, wide = dataset(CUSTOMERS, rows), dataset(SHAPES["wide"], rows)
    with project(source="inbox") as folder:
        different = folder / "different.parquet"
        pl.scan_parquet(data / "target.parquet").with_columns(pl.col("score") + 1).sink_parquet(
            different
        )
        cases = {
            "with a key": (_sides(data), "--key", "id"),
            "with no key": (_sides(data),),
            "all rows different": ([_sides(data)[0], different], "--key", "id"),
            "200 columns": (_sides(wide), "--key", "id"),
        }
        for label, arguments in cases.items():
            outcomes, results = zip(
                *(_compare(folder, *arguments) for _ in range(runs)), strict=True
            )
            check(label, results[0]["equal"] == 0, label == "all rows different")
            show_outcome(f"compare, {label}", median(list(outcomes)))


def memory(rows: int, runs: int) -> None:
    """Ten times the usual size in 2 GB, against the usual size in the same."""
    usual, limit = {}, ("--memory", "2GB")
    for size in (rows, 10 * rows):
        data = dataset(CUSTOMERS, size)
        with _history_project(data) as folder:
            found = {}
            for job, day in zip(("history-first", "history-next"), DAYS, strict=True):
                found[job] = from_same_start(
                    folder, lambda day=day: forebay(folder, "run", "--date", day, *limit), 1
                )
                check(job, DeltaTable(folder / "lake/tables/t").count(), _expected(data, job))
            found["verify"] = forebay(folder, "verify", *limit)
            found["compare"], result = _compare(folder, _sides(data), "--key", "id", *limit)
            differences = result["changed"] + result["only_in_source"] + result["only_in_target"]
            check("compare", differences, _expected(data, "compare"))
        for job, outcome in found.items():
            show_outcome(f"{job}, {size:,} rows", outcome, usual.setdefault(job, outcome))
