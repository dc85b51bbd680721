"""Real feeds: fourteen years of the S&P 500, and the Johns Hopkins daily reports."""

import csv
import random
import re
from collections import Counter
from datetime import UTC, datetime

import model
import polars as pl
import pytest
from support import public_data

SP500 = {
    "mode": "history",
    "key": ["Symbol"],
    "drift": "add",
    "columns": {
        "Symbol": "string",
        "Name": {"aliases": ["Security", "Company"]},
        "Sector": {"aliases": ["GICS Sector"]},
    },
}
VALUES = [
    "Name",
    "Sector",
    "GICS Sub-Industry",
    "Headquarters Location",
    "Date added",
    "CIK",
    "Founded",
]


def read_plainly(path):
    """The rows, and the lines of the ragged ones."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        width = len(next(reader))
        records = [(reader.line_num, cells) for cells in reader]
    rows = [
        model.Row(
            cells[0], tuple(cell or None for cell in [*cells[1:], *[""] * 5][:7]), (path.name, line)
        )
        for line, cells in records
    ]
    return rows, [line for line, cells in records if len(cells) != width]


def assert_equals_the_model(site, paths):
    read = {path: read_plainly(path) for path in sorted(paths)}
    days = [
        (datetime.fromisoformat(path.stem).replace(tzinfo=UTC), rows, True)
        for path, (rows, ragged) in read.items()
        if not ragged
    ]
    names = {one["id"]: one["name"] for one in site.deliveries()}
    found = [
        (
            row["Symbol"],
            tuple(map(row.get, VALUES)),
            row["_valid_from"],
            row["_valid_to"],
            (names[row["_delivery"]], row["_line"]),
        )
        for row in site.table().to_dicts()
    ]
    assert Counter(found) == Counter(model.from_snapshots(days))
    ragged = [(path.name, line) for path, (_, lines) in read.items() for line in lines]
    assert site.project.rejects("t").select("name", "line").rows() == ragged
    assert {name for name, status in site.statuses() if status != "loaded"} == {
        name for name, _ in ragged
    }


def test_sp500_in_one_run(site):
    folder = public_data("sp500_snapshots")
    assert site.define(source=f"{folder}/{{date}}.csv", **SP500).run().exit_code == 1
    assert len(site.deliveries()) == 186
    assert_equals_the_model(site, folder.glob("*.csv"))


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_sp500_one_run_at_a_time(site, order):
    paths = sorted(public_data("sp500_snapshots").glob("*.csv"), reverse=order == "newest first")
    if order == "shuffled":
        random.Random(1).shuffle(paths)
    site.define(source="inbox/{date}.csv", **SP500)
    for path in paths:
        site.deliver(path.name, path.read_bytes())
        assert site.run().exit_code in (0, 1)
    assert_equals_the_model(site, paths)


def test_jhu_daily_loads_into_one_table_and_its_redelivery_corrects_its_day(site):
    folder = public_data("jhu_daily")
    spellings = ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"]
    columns = {
        "Province_State": {"aliases": ["Province/State"]},
        "Country_Region": {"aliases": ["Country/Region"]},
        "Last_Update": {"type": "timestamp", "aliases": ["Last Update"], "formats": spellings},
        "Lat": {"type": "float", "aliases": ["Latitude"]},
        "Long_": {"type": "float", "aliases": ["Longitude"]},
        "Confirmed": "integer",
        "Incident_Rate": {"aliases": ["Incidence_Rate"]},
        "Case_Fatality_Ratio": {"aliases": ["Case-Fatality_Ratio"]},
    }
    site.define(source="inbox/{date:%m-%d-%Y}.csv", columns=columns, drift="add")
    table = [
        line.split(" | ")
        for line in re.findall(r"\| (\S+\.csv \| L.*)", (folder / "FACTS.md").read_text())
    ]
    facts = {cells[0]: (int(cells[3]), int(cells[12])) for cells in table}
    correction = facts.pop("redelivery/11-09-2020.csv")

    def totals():
        days = site.table().group_by(pl.col("_date").dt.strftime("%m-%d-%Y.csv"))
        return {
            name: tuple(rest)
            for name, *rest in days.agg(pl.len(), pl.col("Confirmed").sum()).rows()
        }

    for name in facts:
        site.deliver(name, (folder / name).read_bytes())
    assert site.run().exit_code == 0
    assert len(facts) == 14
    assert totals() == facts
    assert site.table()["Last_Update"].dt.year().min() == 2020
    site.deliver("11-09-2020.csv", (folder / "redelivery/11-09-2020.csv").read_bytes())
    assert site.run().exit_code == 0
    assert totals() == {**facts, "11-09-2020.csv": correction}
