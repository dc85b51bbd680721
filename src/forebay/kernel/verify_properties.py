"""The properties that a table must have, given raw's claims. Together they allow only one table.

A held row has `key`, `content`, `cells`, `delivery`, `line` and `day` as a raw row has, its period
(`start`, `end`), `flaw` (the name of one of Forebay's columns that is wrong in itself), `checked`
(false if its delivery is not being read again), and its place in the table: `slice` and `index`.
"""

from collections.abc import Mapping

import polars as pl

from forebay.kernel.verify_claims import RAW

HELD = pl.Schema(
    {
        **{name: RAW[name] for name in ("key", "content", "cells", "delivery", "line", "day")},
        "start": pl.Int64(),
        "end": pl.Int64(),
        "flaw": pl.String(),
        "checked": pl.Boolean(),
        "slice": pl.UInt32(),
        "index": pl.UInt32(),
    }
)
BREACH = pl.Schema(
    {
        "property": pl.String(),
        **{name: HELD[name] for name in ("key", "delivery", "line", "slice", "index", "flaw")},
        "at": pl.Int64(),
    }
)
_ROW = ("key", "delivery", "line")


def of_every_row(held: pl.DataFrame, raw: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """A row is held once, and has the cells of the line that it names."""
    repeats = held.filter(pl.struct(_ROW).hash().is_duplicated())
    good = raw.filter(~pl.col("bad"))
    return {
        "altered": held.filter("checked").join(good, on=[*_ROW, "cells"], how="anti"),
        "doubled": repeats.filter(~pl.struct(_ROW).is_first_distinct()),
        "flawed": held.drop_nulls("flaw"),
    }


def of_latest_rows(held: pl.DataFrame, claims: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The table holds each key's one claim, unless that is a delete, and nothing else."""
    rows = claims.drop_nulls("content")
    others = held.join(rows, on=_ROW, how="anti")
    spoken_of = pl.col("key").is_in(claims["key"].implode()) if others.height else pl.lit(False)
    return {
        "stale": others.filter(pl.col("checked") | spoken_of),
        "missing": rows.join(held, on=_ROW, how="anti"),
    }


def of_history(held: pl.DataFrame, claims: pl.DataFrame, since: int) -> dict[str, pl.DataFrame]:
    """Every claim is true at its instant, and every start and end from `since` on has a cause."""
    held = held.sort("key", "start", "end", nulls_last=True)
    start, end = pl.col("start"), pl.col("end")
    followed, follows = (pl.col("key") == pl.col("key").shift(step) for step in (-1, 1))
    overlaps = followed & (end > start.shift(-1)).fill_null(True)
    repeats = follows & (start == end.shift()) & (pl.col("content") == pl.col("content").shift())
    starting, ending = held.with_columns(at=start), held.with_columns(at=end)
    opening = claims.drop_nulls("content")
    found = _in_effect(held, claims)
    return {
        "start": starting.filter("checked").join(opening, on=[*_ROW, "at"], how="anti"),
        "overlap": ending.filter(overlaps | (end <= start)),
        "end": ending.filter(end >= since).join(claims, on=["key", "at"], how="anti"),
        "repeated": starting.filter(repeats),
        "lingering": found.filter(
            pl.col("content").is_null() & pl.col("held").is_not_null()
        ).select("key", "at", "slice", "index", delivery="its delivery", line="its line"),
        "missing": found.filter(
            pl.col("content").is_not_null() & pl.col("content").ne_missing(pl.col("held"))
        ).select(*_ROW, "at"),
    }


def _in_effect(held: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """Each claim with the version that the table has at its instant. `held` is null for none."""
    versions = held.drop_nulls("start").select(
        "key",
        "start",
        "end",
        "slice",
        "index",
        held="content",
        **{"its delivery": "delivery", "its line": "line"},
    )
    found = claims.sort("at").join_asof(
        versions.sort("start"), left_on="at", right_on="start", by="key", check_sortedness=False
    )
    return found.with_columns(
        held=pl.when((pl.col("at") < pl.col("end")).fill_null(True)).then("held")
    )


def first_breaches(found: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """One for each key, since one wrong row breaks several properties. They come by cause."""
    frames = [
        rows.select(pl.col(name) for name in BREACH if name in rows).with_columns(
            property=pl.lit(name)
        )
        for name, rows in found.items()
    ]
    breaches = pl.concat([BREACH.to_frame(), *frames], how="diagonal")
    return breaches.unique("key", keep="first", maintain_order=True)
