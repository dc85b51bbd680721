"""Matches the rows of two sides by their digests alone.

A thin row is a row's place (`piece`, `index`) and three 64-bit digests. `high` and `low` together
stand for the key, or without a key for all the shared columns. `rest` stands for the other columns.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import polars as pl

from forebay.kernel.compare_cells import comparable, digest, own_cells
from forebay.kernel.compare_columns import Rules
from forebay.kernel.pairs import lone

KEY = ("high", "low")
WHOLE = (*KEY, "rest")
PLACE = ("piece", "index")
RANK = "rank"
THIN = pl.Schema({**dict.fromkeys(WHOLE, pl.UInt64), **dict.fromkeys(PLACE, pl.UInt32)})


class Finding(IntEnum):
    ALONE = 0
    DUPLICATE = 1
    CORRUPT = 2
    PAIRED = 3
    """It shares its key with a row of the other side, but not all of its values."""


class Matching(NamedTuple):
    """Thin rows. `paired` has a source row's place, and its partner's as `*_right`."""

    duplicates: tuple[pl.DataFrame, pl.DataFrame]
    alone: tuple[pl.DataFrame, pl.DataFrame]
    paired: pl.DataFrame


def thin_rows(rows: pl.DataFrame, side: int, rules: Rules, piece: int) -> pl.DataFrame:
    shared = [comparable(rows, side, pair, rules) for pair in rules.values]
    unpaired = [own_cells(rows, read.cell) for read in rules.unpaired(side)]
    seed = 0
    if rules.key:
        key, rest = [comparable(rows, side, pair, rules) for pair in rules.key], shared
    elif shared:
        key, rest = shared, unpaired
    else:
        key, rest, seed = unpaired, [], 3 * side  # with no column in common, nothing is equal
    repeated = partial(pl.repeat, n=rows.height, eager=True)
    digests = [
        digest(cells, seed + step) if cells else repeated(seed, dtype=pl.UInt64)
        for step, cells in enumerate((key, key, rest), 1)
    ]
    places = (
        repeated(piece, dtype=pl.UInt32),
        pl.int_range(rows.height, dtype=pl.UInt32, eager=True),
    )
    return pl.DataFrame(dict(zip(THIN, [*digests, *places], strict=True)))


def repeats_by(keyed: bool) -> Sequence[str]:
    """The digests that a duplicate shares with an earlier row of its side."""
    return KEY if keyed else WHOLE


def equals_by(keyed: bool) -> Sequence[str]:
    """The digests that a row shares with an equal row of the other side."""
    return WHOLE if keyed else KEY


def ranked(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Numbers the rows that share these digests, from 0, in the order in which they were read."""
    return rows.sort(PLACE).with_columns(pl.int_range(pl.len()).over(by).alias(RANK))


def unequalled(rows: pl.DataFrame, others: pl.DataFrame, keyed: bool) -> pl.DataFrame:
    """Of ranked rows, those left when each row of the other side has cancelled one equal row."""
    return rows.join(others, on=[*equals_by(keyed), RANK], how="anti").drop(RANK)


def match(source: pl.DataFrame, target: pl.DataFrame, keyed: bool) -> Matching:
    """Needs all the rows of each key. Only keys that repeat pay for ranking."""
    crowded = pl.concat([_repeated(source["high"]), _repeated(target["high"])])
    if crowded.is_empty():
        return _pair_single(source, target, keyed)
    among = [rows["high"].is_in(crowded.implode()) for rows in (source, target)]
    single = _pair_single(source.filter(~among[0]), target.filter(~among[1]), keyed)
    crowds = source.filter(among[0]), target.filter(among[1])
    repeats = [ranked(rows, repeats_by(keyed)).filter(pl.col(RANK) > 0) for rows in crowds]
    one, other = (ranked(rows, equals_by(keyed)) for rows in crowds)
    one, other = unequalled(one, other, keyed), unequalled(other, one, keyed)
    rest = pair_up(ranked(one, KEY), ranked(other, KEY), [*KEY, RANK], keyed)
    return Matching(
        (repeats[0], repeats[1]),
        (pl.concat([single.alone[0], rest.alone[0]]), pl.concat([single.alone[1], rest.alone[1]])),
        pl.concat([single.paired, rest.paired]),
    )


def as_one(rows: pl.DataFrame, keyed: bool) -> pl.Series:
    """One digest that equal rows of the two sides share."""
    return rows["high"] ^ rows["rest" if keyed else "low"]


def _pair_single(source: pl.DataFrame, target: pl.DataFrame, keyed: bool) -> Matching:
    one, other = lone(as_one(source, keyed), as_one(target, keyed))
    return pair_up(source.filter(one), target.filter(other), ["high"], keyed)


def _repeated(digests: pl.Series) -> pl.Series:
    if digests.n_unique() == len(digests):
        return digests.clear()
    return digests.filter(digests.is_duplicated()).unique()


def pair_up(source: pl.DataFrame, target: pl.DataFrame, on: Sequence[str], keyed: bool) -> Matching:
    """Joins rows that are unique in `on`."""
    same_key = pl.col("low") == pl.col("low_right")
    equal = same_key & (pl.col("rest") == pl.col("rest_right")) if keyed else same_key
    theirs = [f"{name}_right" for name in PLACE]
    unequal = (
        source.lazy()
        .join(target.lazy(), on=on, how="full")
        .filter(~equal.fill_null(False))
        .select(*PLACE, *theirs, paired=same_key.fill_null(False))
        .collect()
    )
    alone = unequal.filter(~pl.col("paired"))
    return Matching(
        (source.clear(), target.clear()),
        (
            alone.select(PLACE).drop_nulls(),
            alone.select(theirs).drop_nulls().rename(dict(zip(theirs, PLACE, strict=True))),
        ),
        unequal.filter("paired").drop("paired"),
    )
