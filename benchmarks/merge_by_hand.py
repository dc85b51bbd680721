"""A change file applied with delta-rs MERGE, as a data engineer writes it today.

Usage: merge_by_hand.py TABLE FILE upsert|history
"""

import sys
from datetime import datetime
from pathlib import Path

import polars as pl

TYPES = {
    "postcode": pl.String,
    "balance": pl.Decimal(18, 2),
    "opened": pl.Date,
    "seen_at": pl.Datetime("us"),
}


def merge_file(table: str, path: str, mode: str) -> None:
    new = pl.read_csv(path, schema_overrides=TYPES)
    when = f"'{Path(path).stem}'"
    if mode == "history":
        since = datetime.fromisoformat(Path(path).stem)
        new = new.with_columns(valid_from=since, valid_to=pl.lit(None, pl.Datetime("us")))
    if not Path(table).exists():
        return new.write_delta(table)
    aliases = {"source_alias": "s", "target_alias": "t"}
    if mode == "upsert":
        merge = new.write_delta(
            table, mode="merge", delta_merge_options={"predicate": "t.id = s.id", **aliases}
        )
        return merge.when_matched_update_all().when_not_matched_insert_all().execute()
    staged = pl.concat([new, new.select(close="id")], how="diagonal")
    options = {"predicate": "t.id = s.close and t.valid_to is null", **aliases}
    merge = staged.write_delta(table, mode="merge", delta_merge_options=options)
    merge = merge.when_matched_update({"valid_to": when})
    return merge.when_not_matched_insert(
        {name: f"s.{name}" for name in new.columns}, "s.close is null"
    ).execute()


if __name__ == "__main__":
    merge_file(*sys.argv[1:])
