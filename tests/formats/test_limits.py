"""Damaged and outsized files are quarantined, and the others load."""

import gzip
import io
import json
import os
import random
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter
from support import COMMAND

GOOD = b"id,name\n" + b"".join(b"%d,row %d\n" % (n, n) for n in range(500))
MEASURE = (
    "import resource, subprocess, sys; code = subprocess.run(sys.argv[1:]).returncode; "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


def as_parquet():
    buffer = io.BytesIO()
    pl.read_csv(GOOD).write_parquet(buffer)
    return buffer.getvalue()


def as_workbook(*far):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "name"])
        sheet.write_row(1, 0, [1, "a"])
        for row, column in far:
            sheet.write(row, column, "stray")
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is counted in Linux's units")
def test_files_past_a_limit_or_damaged_are_quarantined_in_little_memory(site):
    megabyte = gzip.compress(b"0" * 2**20)
    files = {
        "columns.csv": (",".join(f"c{n}" for n in range(30_000)) + "\n", "too_many_columns"),
        "line.csv": (b"a,b\n1,2\n3," + b"x" * (65 << 20), "row_too_long"),
        "deep.jsonl": ('{"a":' * 100_000 + "1" + "}" * 100_000, "too_deep"),
        "deep.json": ("[" * 100_000 + "]" * 100_000, "too_deep"),
        "keys.jsonl": ("".join(f'{{"k{n}": 1}}\n' for n in range(30_000)), "too_many_cells"),
        "bomb.csv.gz": (megabyte * 2000, "expansion"),
        "far.xlsx": (as_workbook((1_000_000, 16_000)), "too_many_cells"),
        "cut.parquet": (as_parquet()[:-20], "corrupt"),
        "cut.csv.gz": (gzip.compress(GOOD)[:-20], "corrupt"),
        "cut.xlsx": (as_workbook()[:-200], "corrupt"),
        "noise.csv": (random.Random(0).randbytes(5000), "encoding"),
        "quote.csv": (GOOD + b'7,"open\n8,b\n', "unclosed_quote"),
        "good.csv": (GOOD, None),
    }
    site.define(source="inbox/*")
    for name, (content, _) in files.items():
        site.deliver(name, content)
    command = [sys.executable, "-c", MEASURE, COMMAND, "run"]
    run = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    assert run.returncode == 1, run.stderr
    assert int(run.stdout.splitlines()[-1]) < 600 * 1024
    found = {one["name"]: [why["code"] for why in one["reasons"]] for one in site.deliveries()}
    assert found == {name: [code] if code else [] for name, (_, code) in files.items()}
    assert len(site.table()) == 500


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", 3))))
def test_mutated_files_load_or_are_quarantined_and_never_stop_the_run(site, seed):
    dice = random.Random(seed)
    records = [
        {"id": n, "name": f"r{n}", "at": {"x": [n, 1.5]}} for n in range(dice.choice([3, 150]))
    ]
    samples = {
        "csv": b'Title\n\nid,name\n1,"a\n""b"""\n2,c\n' + GOOD[8:100],
        "jsonl": "\n".join(map(json.dumps, records)).encode(),
        "json": json.dumps(records, indent=1).encode(),
        "parquet": as_parquet(),
        "xlsx": as_workbook(),
        "csv.gz": gzip.compress(GOOD),
        "fix": b"id name\n1  Ada \n2  Bo  \nT2\n",
    }
    fixed = {"widths": [3, 4], "trailer": {"pattern": r"T(?P<rows>\S*)"}}
    layouts = [{"name": "fixed", "when": {"file": "*.fix"}, "format": fixed}, {"name": "other"}]
    site.define(source="inbox/*", layouts=layouts, max_rejects="100%")
    marks = [b'"', b",", b"\n", b"\r", b"\\", b"{", b"]", b"\0", b"\xff", b" ", b";", b""]
    for number in range(70):
        extension = dice.choice(list(samples))
        content = bytearray(samples[extension])
        for _ in range(dice.randrange(1, 4)):
            at = dice.randrange(min(len(content), dice.choice([30, 10**6])))
            content[at : at + dice.randrange(2)] = dice.choice(marks)
        site.deliver(f"{number}.{extension}", bytes(content))
    result = site.run()
    assert result.exit_code == 1, result.to_json()["feeds"][0].get("error")
    deliveries = site.deliveries()
    assert len(deliveries) == 70
    assert len(site.table()) == sum(one["rows_loaded"] for one in deliveries)
