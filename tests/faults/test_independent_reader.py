"""Sail reads what Forebay writes, and the files' statistics make it skip no row."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from faults.lakes import define, in_order, load_daily, name_of, succeeded

START = datetime(2026, 1, 1, 12, 0, 0, 123456, UTC)
TYPED = pl.DataFrame(
    {
        "id": [1, 2, -(2**63), 2**63 - 1],
        "Order Id": ["a/b=c", "é 100%", None, "it's"],
        "ratio": [0.1, float("inf"), None, -1e-300],
        "price": pl.Series(
            [Decimal("0.01"), None, Decimal("-1"), Decimal("9" * 16)], dtype=pl.Decimal(18, 2)
        ),
        "flag": [True, False, None, True],
        "born": [date(1969, 12, 31), date(9999, 12, 31), None, date(1500, 3, 1)],
        "seen": [START, datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), None, START],
        "blob": [b"\x00\xff", None, b"", b"x"],
    }
)


@pytest.mark.parametrize("partition_by", [[], ["Order Id", "flag"], ["born", "seen", "price"]])
def test_sail_reads_every_type(site, sail, partition_by):
    site.define(source="inbox/*.parquet", partition_by=partition_by).deliver("a.parquet", TYPED)
    succeeded(site.run())
    found = sail(f"select * from delta.`{site.lake}/tables/t`")
    assert in_order(found.select(TYPED.columns).cast(TYPED.schema)) == in_order(TYPED)


def test_sail_reads_large_files_whose_columns_are_encoded_each_its_own_way(site, sail):
    many = TYPED[[0, 1, 2, 3] * 25_000].with_columns(
        id=pl.int_range(pl.len()), noise=pl.int_range(pl.len()).hash().cast(pl.String)
    )
    site.define(source="inbox/{date}.parquet", mode="history", key=["id"])
    for number, rows in enumerate([many, many[1:]], 1):
        site.deliver(f"2026-01-0{number}.parquet", rows)
        succeeded(site.run())
    found = sail(f"select * from delta.`{site.lake}/tables/t`")
    for table in (found, site.table()):
        assert table.select(many.columns).cast(many.schema).sort("id").equals(many)


def test_filters_on_history_lose_no_row(site, sail):
    """Versions begin within one millisecond, which is all that Delta's statistics can tell."""
    site.define(
        source="inbox/{date}.parquet",
        mode="history",
        key=["id"],
        snapshot="changes",
        valid_from="at",
    )
    instants = [START + timedelta(microseconds=300 * step) for step in range(5)]
    for step, instant in enumerate(instants):
        rows = pl.DataFrame({"id": [step % 2, 10 + step], "step": step, "at": instant})
        site.deliver(f"2026-01-0{step + 1}.parquet", rows)
        succeeded(site.run())
    table = f"delta.`{site.lake}/tables/t`"
    for _ in ("as written", "after maintain"):
        everything = sail(f"select * from {table}")
        assert in_order(everything.cast(site.table().schema)) == in_order(site.table())
        assert sorted(everything["_valid_from"]) == sorted(instants * 2)
        filters = {
            "_is_current": pl.col("_is_current"),
            "not _is_current": ~pl.col("_is_current"),
            "_valid_to is null": pl.col("_is_current"),
            "_valid_to is not null": ~pl.col("_is_current"),
        }
        for instant in instants:
            for name in ("_valid_from", "_valid_to"):
                literal, column = f"timestamp '{instant.isoformat()}'", pl.col(name)
                filters[f"{name} >= {literal}"] = column >= instant
                filters[f"{name} <= {literal}"] = column <= instant
        for where, kept in filters.items():
            found = sail(f"select * from {table} where {where}")
            assert in_order(found) == in_order(everything.filter(kept)), where
        succeeded(site.project.maintain())


def test_sail_reads_a_table_that_was_corrected_and_purged(site, sail):
    load_daily(define(site, "history"), 1, 3, 4, 2)
    succeeded(site.project.purge("t", name_of(3)))
    load_daily(site, 5)
    found = sail(f"select * from delta.`{site.lake}/tables/t`")
    assert in_order(found.cast(site.table().schema)) == in_order(site.table())
