"""Sightings: the thin trace of each keyed row, which is all that judging and history move around.

A sighting has `key` and `hash` (the two digests), `part` and `row` (where its cells are), `bad`,
`deletes`, and where the feed has them `at` and the `order` columns. Whoever knows its delivery
adds `day` (the business date), `at` if it has none, and `rank` (its file's place by name).
"""

from collections.abc import Iterable

import polars as pl
import polars.selectors as cs

from forebay.definition.feed import Feed
from forebay.kernel.columns import cell
from forebay.kernel.conform import as_text
from forebay.kernel.fingerprint import digest

_INSTANT = ("key", "day", "at")
_ORDER = cs.starts_with("order ")


def with_digests(frame: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    key = [cell(name) for name in feed.key]
    return frame.with_columns(
        key=digest(frame, key), hash=digest(frame, compared(frame.columns, feed))
    )


def compared(columns: Iterable[str], feed: Feed) -> list[str]:
    """The cells whose change makes a new version."""
    spared = [*feed.key, *feed.ignore, *feed.order_by, *feed.deleted_when, *feed.own_columns]
    names = set(map(cell, [*spared, *filter(None, [feed.valid_from])]))
    return [name for name in columns if name.startswith(cell("")) and name not in names]


def sight(frame: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    """The sightings of conformed rows that have digests and a `row` number."""
    order = []
    for name in feed.order_by:
        values = frame.get_column(cell(name), default=None)
        if values is None:
            continue
        if values.dtype == pl.String and name not in (feed.columns or {}):
            # No contract gave it a type, and as text 10 would come before 9.
            number = values.str.strip_chars().cast(pl.Decimal(38, 9), strict=False)
            order.append(number.alias(f"order {feed.order_by.index(name):03} as a number"))
        order.append(values.alias(f"order {feed.order_by.index(name):03} as given"))
    deletes = pl.col("deletes") if feed.deleted_when else pl.lit(False).alias("deletes")
    at = ["at"] if feed.valid_from else []
    thin = frame.select("key", "hash", "part", "row", "bad", deletes, *at, *order)
    return thin.filter(~frame["keyless"]) if frame["keyless"].any() else thin


def settle(sightings: pl.DataFrame) -> pl.DataFrame:
    """Decides among the good rows of one key at one instant.

    Adds `repeats` for a row that an equal or a later one stands in for, and `conflicts` for rows
    that differ with nothing to choose between them.
    """
    probe = pl.col("key").cast(pl.UInt64, wrap_numerical=True)
    for name in ("day", "at"):
        if sightings[name].min() != sightings[name].max():
            probe = probe ^ pl.col(name).hash(seed=len(name))
    probes = sightings.select(probe).to_series()
    plain = sightings.with_columns(repeats=False, conflicts=False)
    if probes.n_unique() == len(probes):
        return plain
    crowded = probes.is_duplicated() & ~sightings["bad"]
    return pl.concat([plain.filter(~crowded), _settle_crowd(sightings.filter(crowded))])


def _settle_crowd(rows: pl.DataFrame) -> pl.DataFrame:
    order = sorted(rows.select(_ORDER).columns)
    descending = [False] * 3 + [True] * len(order) + [False] * 3
    rows = rows.sort(
        *_INSTANT, *order, "rank", "part", "row", descending=descending, nulls_last=True
    )
    starts = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _INSTANT)
    rows = rows.with_columns(group=starts.cum_sum(), first=starts)
    winner = pl.when("first").then(pl.int_range(pl.len())).forward_fill()

    def as_winner(name: str) -> pl.Expr:
        return pl.col(name).eq_missing(pl.col(name).gather(winner))

    tied = pl.all_horizontal(True, *map(as_winner, order))
    equal = as_winner("deletes") & (as_winner("hash") | pl.col("deletes"))
    rows = rows.with_columns(conflicts=(tied & ~equal).any().over("group"))
    repeats = ~pl.col("first") & ~pl.col("conflicts")
    return rows.select(
        pl.exclude("group", "first", "conflicts"), repeats=repeats, conflicts="conflicts"
    )


def conflict_rejects(frame: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    """Conformed rows that conflict, as rejects."""
    key = [as_text(frame[cell(name)]).fill_null("") for name in feed.key]
    advice = (
        "add a column to `order_by`" if feed.order_by else "set `order_by` to say which is last"
    )
    return frame.select(
        "part",
        "line",
        column=pl.lit(", ".join(feed.key)),
        value=pl.concat_str(key, separator=", "),
        reason=pl.lit(f"duplicate key: another row has this key with other values; {advice}"),
    )
