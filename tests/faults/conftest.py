import json
import subprocess
import uuid
from pathlib import Path

import polars as pl
import pytest
from services import PREFIX, missing


@pytest.fixture(scope="session")
def sail(tmp_path_factory):
    """Runs SQL in Sail, a Delta reader and writer that shares no code with Forebay."""
    python, folder = PREFIX / "sail/bin/python", tmp_path_factory.mktemp("sail")
    if not python.exists():
        missing("Sail")
    command = [python, Path(__file__).with_name("sail_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:

        def sql(query):
            answer = folder / uuid.uuid4().hex
            print(json.dumps([query, str(answer)]), file=process.stdin)
            assert json.loads(process.stdout.readline()) is None
            return pl.read_ipc(answer)

        yield sql


@pytest.fixture
def count(record_property):
    """Adds to the totals that the run prints at its end."""
    return lambda what, number=1: record_property(f"count: {what}", number)


def pytest_terminal_summary(terminalreporter):
    totals = {}
    for report in terminalreporter.stats.get("passed", ()):
        for name, number in report.user_properties:
            if name.startswith("count: "):
                totals[name] = totals.get(name, 0) + number
    for name, number in sorted(totals.items()):
        terminalreporter.write_line(f"{name.removeprefix('count: ')}: {number}")
