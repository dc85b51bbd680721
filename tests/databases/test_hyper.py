"""Tableau Hyper files, read back by Hyper itself."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from forebay.report.hyper import write_hyper

hyper = pytest.importorskip("tableauhyperapi")


def read_hyper(path, table):
    telemetry = hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU
    with (
        hyper.HyperProcess(telemetry, parameters={"log_config": ""}) as process,
        hyper.Connection(process.endpoint, path) as connection,
    ):
        name = hyper.TableName("Extract", table)
        columns = connection.catalog.get_table_definition(name).columns
        rows = connection.execute_list_query(f"SELECT * FROM {name}")
    return [column.name.unescaped for column in columns], rows


def test_every_type_is_written_exactly(tmp_path):
    wide = Decimal("1234567890123456789012345678.0123456789")
    noon = datetime(2024, 2, 29, 12, 0, 0, 123456)
    frame = pl.DataFrame(
        {
            'a "b".c': ["é😀", None],
            "^x$": pl.Series([-5, None], dtype=pl.Int8),
            "*": [math.inf, None],
            "wide": pl.Series([wide, None], dtype=pl.Decimal(38, 10)),
            "narrow": pl.Series([Decimal("1.50"), None], dtype=pl.Decimal(5, 2)),
            "flag": [True, None],
            "day": [date(2024, 2, 29), None],
            "at": [noon.replace(tzinfo=UTC), None],
            "bytes": [b"\0\xff", None],
            "list": [[1, 2], None],
            "nothing": [None, None],
        }
    )
    path = tmp_path / "it's.hyper"
    path.write_text("an older file")
    write_hyper([frame[:0], frame[:1], frame[1:]], path, "my table")
    names, (row, nulls) = read_hyper(path, "my table")
    assert names == frame.columns
    assert row[:6] == ["é😀", -5, math.inf, wide, Decimal("1.50"), True]
    assert (row[6].to_date(), row[7].to_datetime()) == (noon.date(), noon)
    assert row[8:] == [b"\0\xff", "[1,2]", None]
    assert nulls == [None] * frame.width
    assert list(tmp_path.iterdir()) == [path]


def test_a_failure_leaves_the_older_file(tmp_path):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise OSError("the lake went away")

    path = tmp_path / "out.hyper"
    path.write_text("an older file")
    with pytest.raises(OSError, match="went away"):
        write_hyper(batches(), path, "t")
    assert path.read_text() == "an older file"
    assert list(tmp_path.iterdir()) == [path]
