"""Years of use: an idle run and a small run after 2,000 runs and 100,000 deliveries."""

from datetime import date, timedelta
from pathlib import Path

from timing import Outcome, check, forebay, median, project, show, show_outcome

from forebay import Project

FILES_TO_A_RUN = 50
ROWS_TO_A_FILE = 10
COLUMNS = {"id": "integer", "amount": "integer"}
FEEDS = {"append": {}, "history": {"mode": "history", "key": ["id"], "parts": "all"}}


def deliver(folder: Path, day: int) -> None:
    """A day's files take the place of the last day's, so the listing does not grow."""
    for old in (folder / "inbox").iterdir():
        old.unlink()
    for part in range(FILES_TO_A_RUN):
        keys = range(part * ROWS_TO_A_FILE, (part + 1) * ROWS_TO_A_FILE)
        rows = "".join(f"{key},{(day + key) // 50}\n" for key in keys)
        name = f"{date(2020, 1, 1) + timedelta(day)}_{part}.csv"
        (folder / "inbox" / name).write_text(f"id,amount\n{rows}")


def idle_and_small(mode: str, days: int, runs: int) -> tuple[Outcome, Outcome]:
    with project(source="inbox/{date}_*.csv", columns=COLUMNS, **FEEDS[mode]) as folder:
        for day in range(days):
            deliver(folder, day)
            check("exit code", Project.load(folder).run().exit_code, 0)
        idle, small = [], []
        for day in range(days, days + runs):
            deliver(folder, day)
            small.append(forebay(folder, "run"))
            idle.append(forebay(folder, "run"))
        loaded = [one for one in Project.load(folder).status().deliveries if one.status == "loaded"]
        check("deliveries", len(loaded), (days + runs) * FILES_TO_A_RUN)
        current = FILES_TO_A_RUN * ROWS_TO_A_FILE * (days + runs if mode == "append" else 1)
        check("current rows", Project.load(folder).show("t").height, current)
        for checkpoint in folder.glob("lake/ledger/t/checkpoints/*"):
            show(f"{mode}: the ledger's checkpoint", f"{checkpoint.stat().st_size / 1e6:.0f} MB")
        return median(idle), median(small)


def years(rows: int, runs: int) -> None:
    """`maintain` never runs, so the table keeps at least one small file for each run."""
    days = max(2, rows // 1500)
    for mode in FEEDS:
        young, old = idle_and_small(mode, 1, runs), idle_and_small(mode, days, runs)
        for kind, new, aged in zip(("idle", "small"), young, old, strict=True):
            show_outcome(f"{mode}: {kind} run, new lake", new)
            show_outcome(f"{mode}: {kind} run after {days:,} runs", aged, new)
