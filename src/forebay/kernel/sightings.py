"""Sightings: the thin trace of each keyed row, which is all that judging and history move around.

A sighting has `key` and `hash` (the two digests), `part` and `row` (where its cells are), `bad`,
`deletes`, and where the feed has them `at` and its `sort_keys`. Whoever knows its delivery adds
`day` (the business date), `at` if it has none, and `rank` (its file's place by name).
"""

from collections.abc import Iterable

import polars as pl

from forebay.definition.feed import Feed
from forebay.kernel.columns import cell
from forebay.kernel.fingerprint import digest, low_half
from forebay.kernel.ordering import (
    KIND,
    ORDER,
    Kind,
    is_later_by_its_numbers,
    is_sure,
    sort_keys,
    text_of,
)
from forebay.kernel.spelling import spell

_INSTANT = ("key", "day", "at")


def with_digests(frame: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    return frame.with_columns(key=key_digest(frame, feed), hash=value_digest(frame, feed))


def key_digest(frame: pl.DataFrame, feed: Feed) -> pl.Series:
    return digest(frame, [cell(name) for name in feed.key])


def value_digest(frame: pl.DataFrame, feed: Feed) -> pl.Series:
    return digest(frame, compared(frame.columns, feed))


def compared(columns: Iterable[str], feed: Feed) -> list[str]:
    """The cells whose change makes a new version."""
    spared = [*feed.key, *feed.ignore, *feed.order_by, *feed.deleted_when, *feed.own_columns]
    names = set(map(cell, [*spared, *filter(None, [feed.valid_from])]))
    return [name for name in columns if name.startswith(cell("")) and name not in names]


def sight(frame: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    """The sightings of conformed rows that have digests and a `row` number."""
    deletes = pl.col("deletes") if feed.deleted_when else pl.lit(False).alias("deletes")
    at = ["at"] if feed.valid_from else []
    thin = frame.select("key", "hash", "part", "row", "bad", deletes, *at, *sort_keys(frame, feed))
    return thin.filter(~frame["keyless"]) if frame["keyless"].any() else thin


def thin_out(sightings: pl.DataFrame) -> pl.DataFrame:
    """Lets one or two sightings stand for all of a part's rows of one key at one instant.

    However many rows one key has, it then fills no bucket. `others` counts the rows left out.
    Where their order may be a guess, only the key's last row tells, so all of them stay.
    """
    if low_half(sightings["key"]).n_unique() == sightings.height or not is_sure(sightings):
        return sightings
    placed = sightings.with_columns(day="part", rank=0, at="at" if "at" in sightings.columns else 0)
    crowded = _crowded(placed)
    rivals = _ranked(placed.filter(crowded))
    # The first of the rows that contradict the winner keeps the conflict known.
    witness = pl.col("contradicts") & (
        pl.col("contradicts").cum_sum()
        == pl.when("first").then(pl.col("contradicts").cum_sum()).forward_fill() + 1
    )
    rivals = (
        rivals.with_row_index("place").with_columns(rows=pl.len()).filter(pl.col("first") | witness)
    )
    ends = pl.when("first").then("place").shift(-1).backward_fill().fill_null(pl.col("rows"))
    has_witness = ~pl.col("first").shift(-1, fill_value=True)
    others = pl.when("first").then(ends - pl.col("place") - 1 - has_witness.cast(pl.UInt32))
    kept = rivals.select(*sightings.columns, pl.col("^varied$"), others=others.cast(pl.UInt32))
    bad = sightings.filter("bad").unique(["key", "part"])
    return pl.concat([sightings.filter(~crowded & ~sightings["bad"]), bad, kept], how="diagonal")


def settle(sightings: pl.DataFrame) -> pl.DataFrame:
    """Decides among the good rows of one key at one instant.

    Adds `repeats` for a row that an equal or a later one stands in for, `conflicts` for rows that
    differ with nothing to choose between them, and `unsure` where the choice is a guess.
    """
    plain = sightings.with_columns(repeats=False, conflicts=False, unsure=False)
    crowded = _crowded(sightings)
    if not crowded.any():
        return plain
    conflicts = pl.col("contradicts").any().over(pl.col("first").cum_sum())
    rivals = _ranked(sightings.filter(crowded)).with_columns(conflicts=conflicts)
    repeats = ~pl.col("first") & ~pl.col("conflicts")
    return pl.concat(
        [
            plain.filter(~crowded),
            rivals.select(
                *sightings.columns, repeats=repeats, conflicts="conflicts", unsure="unsure"
            ),
        ]
    )


def tally(settled: pl.DataFrame) -> pl.DataFrame:
    """For each `rank`, how many rows repeat another, conflict, and are `unsure`."""
    others = pl.col("others").fill_null(0) if "others" in settled.columns else pl.lit(0)
    repeats = pl.when(~pl.col("conflicts")).then(others + pl.col("repeats").cast(pl.UInt32))
    conflicts = pl.when("conflicts").then(others + 1)
    crowded = settled.filter(pl.any_horizontal("repeats", "conflicts", "unsure", others > 0))
    return crowded.group_by("rank").agg(
        repeats=repeats.sum(), conflicts=conflicts.sum(), unsure=pl.col("unsure").sum()
    )


def _crowded(sightings: pl.DataFrame) -> pl.Series:
    """The good rows that may share their key and instant. One number a row is quick to check."""
    probes = low_half(sightings["key"])
    for name in ("day", "at"):
        if sightings.select(pl.col(name).min() != pl.col(name).max()).item():
            probes = probes ^ sightings[name].hash(seed=len(name))
    if probes.n_unique() == len(probes):
        return pl.Series([False]).new_from_index(0, len(probes))
    return probes.is_duplicated() & ~sightings["bad"]


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    """Each instant's rows, the winner `first`. A row `contradicts` it if it ties but differs.

    Under an untyped order, all are `varied` if their values differ, and then `unsure` if one has
    lost by a value that has no sure order.
    """
    order = sorted(name for name in rows.columns if name.startswith(ORDER))
    descending = [False] * 3 + [True] * len(order) + [False] * 3
    rows = rows.sort(
        *_INSTANT, *order, "rank", "part", "row", descending=descending, nulls_last=True
    )
    starts = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _INSTANT)
    winner = pl.when(starts).then(pl.int_range(pl.len())).forward_fill()
    rows = rows.with_columns(first=starts, winner=winner)

    def as_winner(name: str) -> pl.Expr:
        return pl.col(name).eq_missing(pl.col(name).gather("winner"))

    def tied(names: Iterable[str]) -> pl.Expr:
        return pl.all_horizontal(True, *map(as_winner, names))

    def guessed(kind: str) -> pl.Expr:
        start = ORDER + kind.removeprefix(KIND)
        decides = tied(name for name in order if name < start) & ~tied(
            name for name in order if name.startswith(start)
        )
        own, text = pl.col(kind), text_of(kind)
        by_numbers = is_later_by_its_numbers(text, text.gather("winner")).fill_null(False)
        unlike = (own != own.gather("winner")) | (own == Kind.AMBIGUOUS.value)
        return decides & (unlike | (by_numbers & (own == Kind.TEXT.value)))

    equal = as_winner("deletes") & (as_winner("hash") | pl.col("deletes"))
    rows = rows.with_columns(contradicts=tied(order) & ~equal, unsure=False)
    if not (doubts := [guessed(name) for name in rows.columns if name.startswith(KIND)]):
        return rows
    left_out_differed = pl.col("varied") if "varied" in rows.columns else pl.lit(False)
    rows = rows.with_columns(varied=~equal | left_out_differed, unsure=pl.any_horizontal(doubts))
    varied, doubted = (pl.col(name).any().over("winner") for name in ("varied", "unsure"))
    return rows.with_columns(varied=varied, unsure=varied & doubted)


def conflict_rejects(frame: pl.DataFrame, conflicts: pl.DataFrame, feed: Feed) -> pl.DataFrame:
    """The conformed rows that some conflicting sightings stand for, as rejects."""
    instant = ["part", "key", *(["at"] if feed.valid_from else [])]
    frame = frame.with_columns(key=key_digest(frame, feed))
    frame = frame.filter(~pl.col("bad")).join(conflicts, on=instant, how="semi")
    key = [spell(frame[cell(name)]).fill_null("") for name in feed.key]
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
