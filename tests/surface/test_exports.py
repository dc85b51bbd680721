import csv
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from openpyxl.utils.escape import unescape
from polars.testing import assert_frame_equal

from forebay.report import excel

ROWS = pl.DataFrame(
    {
        "*": [7, 2**63 - 1, None],
        "^x$": ["=1+1", "00123", "<r>a & b</r>"],
        'a"b': pl.Series(["0.10", "12345678901234567890.01", None]).cast(pl.Decimal(30, 2)),
        "^float$": [0.5, float("nan"), 0.1 + 0.2],
        "^day$": [date(2026, 1, 31), date(1815, 6, 18), None],
        "^at$": [
            datetime(2026, 1, 31, 9, 30, tzinfo=UTC),
            datetime(2026, 1, 31, 9, 30, 0, 1, tzinfo=UTC),
            None,
        ],
        "flag": [True, False, None],
        "^bytes$": [b"\x00\xff", b"", None],
        "^list$": [[1, None], [], None],
    }
)


@pytest.fixture(autouse=True)
def _loaded(site):
    site.define(source="inbox/*.parquet").deliver("rows.parquet", ROWS)
    assert site.run().exit_code == 0


def test_json_is_exact(cli):
    rows = cli("show t --json").json
    assert {name: [row[name] for row in rows] for name in ROWS.columns} == {
        "*": [7, 2**63 - 1, None],
        "^x$": ["=1+1", "00123", "<r>a & b</r>"],
        'a"b': ["0.10", "12345678901234567890.01", None],
        "^float$": [0.5, "NaN", 0.1 + 0.2],
        "^day$": ["2026-01-31", "1815-06-18", None],
        "^at$": ["2026-01-31T09:30:00Z", "2026-01-31T09:30:00.000001Z", None],
        "flag": [True, False, None],
        "^bytes$": ["0x00ff", "0x", None],
        "^list$": [[1, None], [], None],
    }
    assert "12345678901234567890.01" in cli("show t").out


def test_parquet_keeps_every_value(cli):
    assert cli("show t --out new/rows.parquet --json").json["rows"] == 3
    written = pl.read_parquet("new/rows.parquet")
    plain = [pl.nth(place).alias(str(place)) for place in range(ROWS.width)]
    assert written.columns[: ROWS.width] == ROWS.columns
    assert_frame_equal(
        pl.DataFrame(one.alias(str(at)) for at, one in enumerate(written)).select(plain),
        pl.DataFrame(one.alias(str(at)) for at, one in enumerate(ROWS)),
    )


def test_csv_holds_no_formula(site, cli):
    cli("show t --out rows.csv")
    first, second, _ = csv.DictReader((site.folder / "rows.csv").read_text().splitlines())
    assert (first["^x$"], Decimal(second['a"b'])) == ("'=1+1", ROWS['a"b'][1])


def test_excel_alters_no_value(site, cli):
    (site.folder / "[1]").mkdir()
    assert cli("show t --out [1]/rows.xlsx").out == "Wrote 3 rows to [1]/rows.xlsx\n"
    sheet = openpyxl.load_workbook("[1]/rows.xlsx")["t"]
    columns = {name: values for name, *values in sheet.iter_cols(max_col=9, values_only=True)}
    assert columns == {
        "*": [7, "9223372036854775807", None],
        "^x$": ["=1+1", "00123", "<r>a & b</r>"],
        'a"b': [0.1, "12345678901234567890.01", None],
        "^float$": [0.5, "NaN", "0.30000000000000004"],
        "^day$": [datetime(2026, 1, 31), "1815-06-18", None],
        "^at$": [datetime(2026, 1, 31, 9, 30), "2026-01-31T09:30:00.000001Z", None],
        "flag": [True, False, None],
        "^bytes$": ["0x00ff", "0x", None],
        "^list$": ["[1,null]", "[]", None],
    }
    assert sheet["B2"].data_type == "s"


def test_excel_keeps_text_that_looks_like_its_escapes(site, cli):
    texts = ["<r>a\r\nb</r>", "<r>a_x0041_</r>", "_x0041_x0042_", "_x0041\r", "\x01\uffff"]
    site.deliver("more.parquet", pl.DataFrame({"^x$": texts}))
    cli("run")
    cli("show t --out rows.xlsx")
    cells = openpyxl.load_workbook("rows.xlsx")["t"]["B"]
    assert set(texts) <= {unescape(cell.value) for cell in cells}


def test_excel_refuses_text_that_it_would_cut(site, cli):
    site.deliver("more.parquet", pl.DataFrame({"^x$": ["\U0001f600" * 20_000]}))
    cli("run")
    assert "longer value" in cli("show t --out rows.xlsx").err


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_COLUMNS", "MOST_CHARACTERS"])
def test_past_excels_limits_the_old_file_stays(site, cli, monkeypatch, limit):
    monkeypatch.setattr(excel, limit, 2)
    (site.folder / "rows.xlsx").write_text("old")
    said = cli("show t --out rows.xlsx")
    assert (said.code, (site.folder / "rows.xlsx").read_text()) == (2, "old")
    assert ".parquet instead" in said.err
    assert not list(site.folder.glob(".forebay-*"))


def test_hyper_gets_every_row(cli):
    pytest.importorskip("tableauhyperapi")
    assert cli("show t --out rows.hyper --json").json == {"out": "rows.hyper", "rows": 3}
