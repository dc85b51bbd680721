"""A project in a temporary folder, driven the way a user drives it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from deltalake import DeltaTable, QueryBuilder

import forebay

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = str(Path(sys.executable).with_name("forebay"))


def public_data(name):
    if not (PUBLIC_DATA / name).exists():
        pytest.skip(f"the public data set {name} is not beside this checkout")
    return PUBLIC_DATA / name


def read_delta(location, storage_options=None):
    """A Delta table as delta-rs reads it, with none of Forebay's code."""
    table = DeltaTable(str(location), storage_options=storage_options)
    return pl.DataFrame(QueryBuilder().register("t", table).execute("select * from t").read_all())


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for place, value in enumerate(row):
                    if value == "#N/A":
                        sheet.write_formula(number, place, "=NA()", None, value)
                    else:
                        sheet.write(number, place, value)
    return buffer.getvalue()


class Site:
    """One project with one feed, `t`, unless `define` is given other top-level keys."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.lake = self.folder / "lake"

    def define(self, top=None, **feed):
        project = {"lake": "lake", "feeds": {"t": feed}, **(top or {})}
        (self.folder / "forebay.yaml").write_text(json.dumps(project, indent=1))
        return self

    def deliver(self, name, content):
        path = self.folder / "inbox" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @property
    def project(self):
        return forebay.Project.load(self.folder / "forebay.yaml")

    def run(self, **options):
        return self.project.run(**options)

    def cli(self, *words, **options):
        command = [COMMAND, *map(str, words)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)

    def deliveries(self, feed="t"):
        """As `status --json` lists them."""
        return self.project.status(feed).to_json()["feeds"][0]["deliveries"]

    def statuses(self, feed="t"):
        return [(one["name"], one["status"]) for one in self.deliveries(feed)]

    def table(self, feed="t"):
        return read_delta(self.lake / "tables" / feed)

    def rows(self, *columns, feed="t"):
        """The table's rows in these columns, sorted."""
        table = self.table(feed)
        rows = zip(*(table.get_column(name).to_list() for name in columns), strict=True)
        return sorted(rows, key=lambda row: [(value is not None, value) for value in row])
