"""What raw claims of each key. Stated afresh from the rules: none of the loader's code is used.

A raw row has `key`, `content` (a digest of its compared cells; null for a delete), `cells` (a
digest of them all), `delivery` (numbered by date, then name), `line`, `day`, `at`, `bad`, `weight`
(how many rows it speaks for) and any `order` columns. A claim is a row that stands, or an absence,
which has no delivery.
"""

from collections.abc import Sequence

import polars as pl

CLAIM = pl.Schema(
    {
        "key": pl.UInt128,
        "content": pl.UInt64,
        "delivery": pl.UInt32,
        "line": pl.Int64,
        "day": pl.Int64,
        "at": pl.Int64,
    }
)
RAW = pl.Schema([*CLAIM.items(), ("cells", pl.UInt64), ("bad", pl.Boolean), ("weight", pl.UInt32)])
_INSTANT = ("key", "day", "at")
_SAMPLE = 500


def thinned(rows: pl.DataFrame) -> pl.DataFrame:
    """Leaves two rows to speak for each crowd, so that no key can flood a task with repeats.

    They are its leader, which takes the `weight` of all, and the first that contradicts it.
    """
    sample = rows.gather_every(1 + rows.height // _SAMPLE).select(_INSTANT)
    if not sample.is_duplicated().any():
        return rows
    crowd = (*_INSTANT, "delivery", "bad")
    leads = pl.struct(crowd).is_first_distinct()
    weighed = _by_precedence(rows, crowd).with_columns(
        weight=pl.col("weight").sum().over(crowd) * leads
    )
    return weighed.unique([*crowd, "dissents"], keep="first").drop("dissents")


def with_fates(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `stands`, and makes `bad` the rows of one key and instant that contradict each other."""
    good = ~pl.col("bad")
    crowded = rows.select(good & pl.struct(*_INSTANT, "bad").hash().is_duplicated()).to_series()
    alone = rows.filter(~crowded).with_columns(stands=good)
    if not crowded.any():
        return alone
    crowd = _by_precedence(rows.filter(crowded), _INSTANT)
    crowd = crowd.with_columns(bad=pl.col("dissents").any().over(_INSTANT)).drop("dissents")
    return pl.concat(
        [alone, crowd.with_columns(stands=good & pl.struct(_INSTANT).is_first_distinct())]
    )


def _by_precedence(rows: pl.DataFrame, crowd: Sequence[str]) -> pl.DataFrame:
    """Each crowd's leader comes first. A row `dissents` if it ties with it, and yet differs."""
    order = sorted(name for name in rows.columns if name.startswith("order"))
    descending = [True] * len(order) + [False, False]
    rows = rows.sort(*order, "delivery", "line", descending=descending, nulls_last=True)
    ties = (pl.col(name).eq_missing(pl.col(name).first().over(crowd)) for name in order)
    differs = pl.col("content").ne_missing(pl.col("content").first().over(crowd))
    return rows.with_columns(dissents=pl.all_horizontal(differs, *ties))


def standing(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter("stands").select(CLAIM.names())


def absences(rows: pl.DataFrame, held: pl.DataFrame, deleting: Sequence[int]) -> pl.DataFrame:
    """After each day on which a key was seen or `held`, the next deleting day, if that lacks it."""
    seen = rows.select("key", "day")
    days = pl.Series(deleting, dtype=pl.Int64)
    known = pl.concat([seen, held.select("key", "day").drop_nulls()])
    following = days.extend_constant(None, 1).gather(days.search_sorted(known["day"], "right"))
    due = known.with_columns(day=following).drop_nulls()
    return _deletes(due.join(seen, on=["key", "day"], how="anti").unique().with_columns(at="day"))


def _deletes(instants: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([CLAIM.to_frame(), instants.select(_INSTANT)], how="diagonal")


def latest(claims: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    return claims.sort(by).unique("key", keep="last")


def one_for_each_instant(claims: pl.DataFrame, by: Sequence[str] = ("day",)) -> pl.DataFrame:
    """The last by `by` wins, though it leaves an equal one just before it in place."""
    claims = claims.sort("key", "at", *by)
    claims = claims.filter(~(_same("key", 1) & _same("at", 1) & _same("content", 1)))
    return claims.filter(~(_same("key", -1) & _same("at", -1)))


def _same(name: str, step: int) -> pl.Expr:
    return pl.col(name).eq_missing(pl.col(name).shift(step))


def timed_snapshots(
    rows: pl.DataFrame, deleting: Sequence[int], days: Sequence[int]
) -> pl.DataFrame:
    """The starts and ends that full snapshots with `valid_from` give.

    When a row takes effect depends on its key's last start or end, so days are taken in turn.
    """
    past, settled = CLAIM.to_frame(), []
    by_day = rows.partition_by("day", as_dict=True)
    farewells = rows.group_by("key").agg(pl.col("day").max()).partition_by("day", as_dict=True)
    leaving = rows["key"].clear()
    for day in days:
        today = by_day.get((day,), rows.clear())
        last = past.filter(~_same("key", -1)).select(
            "key", since="at", live=pl.col("content").is_not_null()
        )
        claims = [past.with_columns(stated="at"), _taking_effect(standing(today), last, day)]
        if day in deleting:
            gone = last.filter("live").join(today, on="key", how="anti")
            gone = gone.with_columns(day=pl.lit(day, pl.Int64), at=pl.col("since").clip(day))
            claims.append(_deletes(gone).with_columns(stated="at"))
        past = one_for_each_instant(pl.concat(claims), ("day", "stated")).drop("stated")
        before = pl.when(_same("key", 1)).then(pl.col("content").shift())
        past = past.filter(pl.col("content").ne_missing(before))
        # No later day can undo a start up to this one, and so reach the claims before it.
        lasting = (pl.col("at") <= day) & pl.col("content").is_not_null()
        floor = pl.when(lasting).then("at").max().over("key")
        # Nor does anything more happen to a deleted key that no later day has.
        leaving = pl.concat([leaving, farewells.get((day,), rows.clear())["key"]])
        dead = past.filter(~_same("key", -1) & pl.col("content").is_null())["key"]
        done = pl.col("key").is_in(dead.filter(dead.is_in(leaving.implode())).implode())
        beyond_reach = past.select((pl.col("at") < floor).fill_null(False) | done).to_series()
        settled.append(past.filter(beyond_reach))
        past = past.filter(~beyond_reach)
        leaving = leaving.filter(leaving.is_in(past["key"].implode()))
    return pl.concat([*settled, past])


def _taking_effect(claims: pl.DataFrame, last: pl.DataFrame, day: int) -> pl.DataFrame:
    """A delete takes the business date, and so does a row that is not after its key's last change.

    Of a key's rows that are not, only the one that has the last word counts.
    """
    claims = claims.join(last, on="key", how="left").sort("key", "at").with_columns(stated="at")
    after = (pl.col("at") > pl.col("since")).fill_null(True)
    claims = claims.filter(after | ~_same("key", -1))
    earlier_row = pl.when(_same("key", 1)).then(pl.col("at").shift())
    late = pl.max_horizontal(pl.lit(day, pl.Int64), "since", earlier_row)
    at = pl.when(after & pl.col("content").is_not_null()).then("at").otherwise(late)
    return claims.with_columns(at=at).select(*CLAIM, "stated")
