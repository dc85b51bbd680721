"""What all benchmarks share: their data, the peers' environments, and a stopwatch."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import workloads

CACHE = Path(os.environ.get("YARDSTICK_CACHE", Path(tempfile.gettempdir()) / "yardstick"))
FOREBAY = str(Path(sys.executable).with_name("forebay"))
OLDER_PYTHONS = dict.fromkeys(["dbt", "datacompy"], ">=3.11,<3.14")  # they fail on ours


@dataclass
class Outcome:
    seconds: float
    megabytes: float
    output: str


def timed(command: list[str], folder: Path, fine: tuple[int, ...] = (0,)) -> Outcome:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        memory = folder.parent / "peak"  # GNU time, because a fork inherits this process's peak
        start = time.perf_counter()
        wrapped = ["/usr/bin/time", "-f", "%M", "-o", str(memory), *command]
        code = subprocess.call(wrapped, cwd=folder, stdout=out, stderr=err)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if code not in fine:
            raise SystemExit(f"{err.read()[-2000:]}\n{shlex.join(command)} ended with {code}")
        return Outcome(seconds, int(memory.read_text().split()[-1]) / 1024, out.read())


def dataset(shape: workloads.Shape, rows: int) -> Path:
    """As many bytes as `rows` customers have, or for narrow rows a few times their number."""
    rows = int(rows / shape.width)
    folder = CACHE / f"{shape.name}-{rows}-1"
    workloads.write(shape, rows, 1, folder)
    return folder


def peer_python(name: str, packages: list[str]) -> Path:
    home = CACHE / "environments" / name
    if not (home / "ready").exists():
        python = OLDER_PYTHONS.get(name, sys.executable)
        subprocess.check_call(["uv", "venv", "-q", "--clear", "--no-project", "-p", python, home])
        subprocess.check_call(
            ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, *packages]
        )
        (home / "ready").touch()
    return home / "bin/python"


@contextmanager
def project(**feed: object) -> Iterator[Path]:
    """A folder with an inbox and a project whose one feed is `t`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch, "project")
        (folder / "inbox").mkdir(parents=True)
        (folder / "forebay.yaml").write_text(json.dumps({"lake": "lake", "feeds": {"t": feed}}))
        yield folder


def forebay(folder: Path, *words: object, fine: tuple[int, ...] = (0,)) -> Outcome:
    return timed([FOREBAY, *map(str, words)], folder, fine)


def from_same_start(folder: Path, work: Callable[[], Outcome], runs: int = 3) -> Outcome:
    """The median run. The lake is put back before each, and is left as the last run leaves it."""
    lake, start = folder / "lake", folder.parent / "start"
    shutil.rmtree(start, ignore_errors=True)
    lake.mkdir(exist_ok=True)
    lake.rename(start)
    outcomes = []
    for _ in range(runs):
        shutil.rmtree(lake, ignore_errors=True)
        shutil.copytree(start, lake, copy_function=os.link)
        os.sync()
        outcomes.append(work())
    return median(outcomes)


def median(outcomes: list[Outcome]) -> Outcome:
    seconds = statistics.median(one.seconds for one in outcomes)
    return Outcome(seconds, max(one.megabytes for one in outcomes), outcomes[-1].output)


def in_process(work: Callable[[], object]) -> Outcome:
    start = time.perf_counter()
    work()
    return Outcome(time.perf_counter() - start, 0, "")


def check(label: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"{label}: found {found}, expected {expected}")


def show(label: str, *figures: str) -> None:
    print(f"{label:52}" + "".join(f"{figure:>12}" for figure in figures), flush=True)


def show_outcome(label: str, outcome: Outcome, against: Outcome | None = None) -> None:
    ratio = [f"{outcome.seconds / against.seconds:.2f}x"] if against else []
    peak = f"{outcome.megabytes:.0f} MB" if outcome.megabytes else ""
    show(label, f"{outcome.seconds:.2f} s", peak, *ratio)
