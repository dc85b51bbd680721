"""History as it ages: day 60 against day 2, late days, change files, and what readers get."""

import shutil
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import merge_by_hand
import numpy as np
import polars as pl
from deltalake import DeltaTable, QueryBuilder
from timing import (
    Outcome,
    check,
    forebay,
    from_same_start,
    in_process,
    median,
    project,
    show,
    show_outcome,
    timed,
)
from workloads import CUSTOMERS

from forebay import Project

FEED = {"source": "inbox/{date}.csv", "columns": CUSTOMERS.columns, "key": ["id"]}
LATE = 10


def day(number: int) -> date:
    return date(2026, 1, 1) + timedelta(days=number - 1)


def deliver(folder: Path, number: int, frame: pl.DataFrame) -> None:
    frame.write_csv(folder / f"inbox/{day(number)}.csv", datetime_format="%Y-%m-%dT%H:%M:%S")


def changed(frame: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    step = pl.Series(rng.random(len(frame)) < share).cast(pl.Int8)
    return frame.with_columns((pl.col("balance") + step).cast(frame["balance"].dtype))


def snapshots(keys: int) -> Iterator[pl.DataFrame]:
    """Each day 2% of the rows change, 0.5% go and 0.5% come."""
    rng = np.random.default_rng(2)
    frame, made = CUSTOMERS.rows(np.arange(keys), rng), keys
    while True:
        frame = frame.sample(fraction=1, shuffle=True, seed=made)
        yield frame
        new = CUSTOMERS.rows(np.arange(made, made + keys // 200), rng)
        frame, made = pl.concat([changed(frame[len(new) :], 0.02, rng), new]), made + len(new)


def days(rows: int, runs: int) -> None:
    keys = rows // 3
    with project(**FEED, mode="history") as folder:

        def run():
            return from_same_start(folder, lambda: forebay(folder, "run"), runs)

        for number, frame in zip(range(1, 61), snapshots(keys), strict=False):
            if number == LATE:
                late = frame
                continue
            deliver(folder, number, frame)
            if number == 2:
                show_outcome("day 2", second := run())
            elif number == 60:
                show_outcome("day 60, against day 2", last := run(), second)
            else:
                Project.load(folder).run()
            (folder / f"inbox/{day(number)}.csv").unlink()
        deliver(folder, LATE, late)
        show_outcome("a late day with 50 after it, against day 60", run(), last)
        deliver(folder, LATE, changed(late, 0.01, np.random.default_rng(3)))
        show_outcome("that day corrected, against day 60", run(), last)
        check("current rows", Project.load(folder).show("t").height, keys)
        readers(folder, "")
        forebay(folder, "maintain")
        readers(folder, " after maintain")


def readers(folder: Path, when: str) -> None:
    """Files are counted from the log's statistics, as any Delta reader would skip them."""
    table = DeltaTable(folder / "lake/tables/t")
    files = pl.DataFrame(table.get_add_actions(flatten=True))
    moment, key = datetime.combine(day(30), datetime.min.time(), UTC), 12345
    open_ended = pl.col("null_count._valid_to") > 0
    at = f"timestamp '{moment.isoformat()}'"
    queries = {
        "current rows": ("_is_current", pl.col("max._is_current")),
        "as of day 30": (
            f"_valid_from <= {at} and (_valid_to is null or _valid_to > {at})",
            (pl.col("min._valid_from") <= moment)
            & (open_ended | (pl.col("max._valid_to") > moment)),
        ),
        "one key's timeline": (f"id = {key}", pl.lit(key).is_between("min.id", "max.id")),
    }
    engine = QueryBuilder().register("t", table)
    for label, (where, kept) in queries.items():
        query = f"select count(*), max(email) from t where {where}"
        outcome = median(
            [in_process(lambda query=query: engine.execute(query).read_all()) for _ in range(3)]
        )
        show(
            f"{label}{when}",
            f"{outcome.seconds:.2f} s",
            f"{files.filter(kept).height}/{files.height} files",
        )


def changes(rows: int, runs: int) -> None:
    """A file that changes 1% of the keys."""
    first = next(snapshots(rows // 3))
    update = changed(first.sample(len(first) // 100, seed=1), 1, np.random.default_rng(1))
    for mode in ("history", "upsert"):
        with project(**FEED, mode=mode, snapshot="changes") as folder:
            _against_merge(folder, mode, first, update, runs)


def _against_merge(
    folder: Path, mode: str, first: pl.DataFrame, update: pl.DataFrame, runs: int
) -> None:
    ours, theirs = folder / "lake/tables/t", str(folder / "lake/by_hand")
    one, two = (str(folder / f"inbox/{day(number)}.csv") for number in (1, 2))
    deliver(folder, 1, first)
    forebay(folder, "run")
    merge_by_hand.merge_file(theirs, one, mode)
    deliver(folder, 2, update)

    def once(table: Path | str, work: Callable[[], Outcome]) -> Outcome:
        outcome = from_same_start(folder, work, 1)
        check(mode, DeltaTable(table).count(), len(first) + len(update) * (mode == "history"))
        shutil.rmtree(folder / "lake")
        (folder.parent / "start").rename(folder / "lake")
        return outcome

    merging = [theirs, two, mode]
    contenders = [
        (ours, lambda: forebay(folder, "run")),
        (theirs, lambda: timed([sys.executable, merge_by_hand.__file__, *merging], folder)),
        (ours, lambda: in_process(Project.load(folder).run)),
        (theirs, lambda: in_process(lambda: merge_by_hand.merge_file(*merging))),
    ]
    turns = [[once(*contender) for contender in contenders] for _ in range(runs)]
    command, script, api, call = (median(list(its)) for its in zip(*turns, strict=True))
    sizes = (
        sum(path.stat().st_size for path in Path(one).rglob("*.parquet")) for one in (ours, theirs)
    )
    show(f"1% changes, {mode}: our table, and theirs", *(f"{size >> 20} MB" for size in sizes))
    show_outcome(f"1% changes, {mode}: command", command)
    show_outcome(f"1% changes, {mode}: MERGE as a script", script, command)
    show_outcome(f"1% changes, {mode}: API", api)
    show_outcome(f"1% changes, {mode}: MERGE in process", call, api)
