"""History: versions follow from events, and events from sightings.

A version has `key`, `hash`, `start`, `end` (null while current), and its place: `part` and `row`.
With `stored`, `part` numbers a table file instead. Times are microseconds since 1970.

Whatever the table says about instants that are not being replayed is turned back into events,
mixed with the sightings, and folded into versions again. A day in order, a late day and a
retraction all take this one path.
"""

from dataclasses import dataclass

import polars as pl

from forebay.kernel.pairs import all_but, equal_pairs

BEGINNING = -(2**63)
VERSIONS = pl.Schema(
    {
        "key": pl.UInt128,
        "hash": pl.UInt128,
        "start": pl.Int64,
        "end": pl.Int64,
        "stored": pl.Boolean,
        "part": pl.UInt32,
        "row": pl.UInt32,
    }
)
_PLACE = ("stored", "part", "row")
_ORDER = ("key", "at", "rank")
_SAME_KEY_BEFORE = pl.col("key").eq_missing(pl.col("key").shift())
_SAME_KEY_AFTER = pl.col("key").eq_missing(pl.col("key").shift(-1))
_NEXT_INSTANT = pl.when(_SAME_KEY_AFTER).then(pl.col("at").shift(-1))


@dataclass(frozen=True)
class Outcome:
    edits: pl.DataFrame
    """A place with its `start` and `end`: a new version, or a stored one whose end has moved.

    A stored row with no `start` leaves the table.
    """
    counts: pl.DataFrame
    """`day`, `kind` and how many `keys`."""


@dataclass(frozen=True)
class Snapshots:
    """The days of full snapshots that are replayed."""

    days: tuple[int, ...]
    """Also those that have lost their deliveries."""
    loaded: tuple[int, ...]
    deleting: tuple[int, ...]


def apply_snapshots(
    versions: pl.DataFrame, sightings: pl.DataFrame, days: Snapshots, upsert: bool
) -> Outcome:
    if versions.is_empty() and len(days.loaded) == 1 and not (upsert and _repeats_keys(sightings)):
        return _first_day(sightings, days.loaded[0])
    steady = 0
    if not upsert:
        versions, sightings, steady = _without_steady_keys(versions, sightings, days)
    kept = _stored_events(versions, ~pl.col("at").is_in(days.days))
    # Only an upsert feed comes here with a `valid_from`, which then orders a day's rows.
    seen = _seen_events(sightings).with_columns(at="day", rank="at")
    events = _with_absences(pl.concat([kept, seen]), days.deleting)
    after, counts = _fold(events.filter(~pl.col("bad")), upsert)
    unchanged = [_count(day, "unchanged", steady) for day in days.loaded]
    return Outcome(_edits(versions, after), pl.concat([counts, *unchanged]))


def apply_changes(
    versions: pl.DataFrame, sightings: pl.DataFrame, touched: pl.Series, since: int, upsert: bool
) -> Outcome:
    """Replays the touched keys from an instant on."""
    among = pl.col("key").is_in(touched.implode())
    versions = versions.filter(among)
    seen = _seen_events(sightings.filter(among & ~pl.col("bad") & (pl.col("at") >= since)))
    after, counts = _fold(pl.concat([_stored_events(versions, pl.col("at") < since), seen]), upsert)
    return Outcome(_edits(versions, after), counts)


def apply_timed_snapshots(
    versions: pl.DataFrame, sightings: pl.DataFrame, days: Snapshots
) -> Outcome:
    """Full snapshots with `valid_from`, all later than the table's. Each day builds on the last."""
    after, final, counts = versions, [], [_count(0, "new", 0)]
    last_day = pl.col("day").max().over("key") if len(days.loaded) > 1 else pl.col("day")
    sightings = sightings.with_columns(last=last_day)
    by_day = sightings.partition_by("day", as_dict=True)
    awaited = sightings.select("key", "last").filter(pl.col("last") > min(days.loaded, default=0))
    awaited = awaited.join(versions, on="key", how="semi")
    for day in days.loaded:
        today = by_day.get((day,), sightings.clear())
        events = _timed_events(after, today, day, day in days.deleting)
        after, counted = _fold(pl.concat([_stored_events(after, pl.lit(True)), events]), False)
        counts.append(counted)
        # No later day can undo a version that began before this one, or reach past it.
        followed = _SAME_KEY_AFTER & (pl.col("start").shift(-1) < day)
        awaited = (
            pl.concat([awaited, today.select("key", "last")])
            .filter(pl.col("last") > day)
            .unique("key")
        )
        gone = pl.col("end").is_not_null() & ~pl.col("key").is_in(awaited["key"].implode())
        settled = after.select(followed | gone).to_series()
        final.append(after.filter(settled))
        after = after.filter(~settled)
    return Outcome(_edits(versions, pl.concat([*final, after])), pl.concat(counts))


def _repeats_keys(sightings: pl.DataFrame) -> bool:
    return sightings["key"].n_unique() < sightings.height


def _first_day(sightings: pl.DataFrame, day: int) -> Outcome:
    opened = sightings.select("part", "row").filter(~(sightings["bad"] | sightings["deletes"]))
    edits = opened.select(
        stored=False,
        part="part",
        row="row",
        start=pl.lit(day, pl.Int64),
        end=pl.lit(None, pl.Int64),
    )
    return Outcome(edits.head(opened.height), _count(day, "new", opened.height))


def _count(day: int, kind: str, keys: int) -> pl.DataFrame:
    schema = pl.Schema({"day": pl.Int64, "kind": pl.String, "keys": pl.UInt32})
    return pl.DataFrame([(day, kind, keys)], schema, orient="row")


def _without_steady_keys(
    versions: pl.DataFrame, sightings: pl.DataFrame, days: Snapshots
) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Most keys have the same row on every day. One join finds them, so that no sort sees them."""
    if versions.is_empty() or not days.loaded:
        return versions, sightings, 0
    spans = (pl.col("start") < min(days.days)) & (pl.col("end") > max(days.days)).fill_null(True)
    plain = ~pl.col("bad") & ~pl.col("deletes")
    whole_row = pl.col("key") ^ pl.col("hash")
    pairs = equal_pairs(
        versions.select(pl.when(spans).then(whole_row)).to_series(),
        sightings.select(pl.when(plain).then(whole_row)).to_series(),
    )
    if len(days.loaded) > 1:
        pairs = pairs.filter(pl.len().over("left") == len(days.loaded))
    return (
        versions.filter(all_but(pairs["left"], versions.height)),
        sightings.filter(all_but(pairs["right"], sightings.height)),
        pairs.height // len(days.loaded),
    )


def _events(frame: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    """Events have a `hash`, which is null for a delete. At one instant the highest `rank` wins."""
    none = pl.lit(None, pl.Int64)
    defaults = {"day": none, "bad": pl.lit(False), "stored": pl.lit(False)}
    absent = {name: value for name, value in defaults.items() if name not in frame.columns}
    return frame.with_columns(**(absent | columns)).select(
        "key", "hash", "at", "rank", "day", "bad", *_PLACE
    )


def _stored_events(versions: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
    opens = _events(versions, at=pl.col("start"), rank=pl.lit(BEGINNING + 1, pl.Int64))
    ended = versions.filter(pl.col("end").is_not_null())
    ends = _events(
        ended, at=pl.col("end"), rank=pl.lit(BEGINNING, pl.Int64), hash=pl.lit(None, pl.UInt128)
    )
    return pl.concat([opens, ends]).filter(wanted)


def _seen_events(sightings: pl.DataFrame) -> pl.DataFrame:
    return _events(sightings, rank=pl.col("day"), hash=pl.when(~pl.col("deletes")).then("hash"))


def _with_absences(events: pl.DataFrame, deleting: tuple[int, ...]) -> pl.DataFrame:
    """A key is deleted on the first deleting day after an event, unless it is seen by then.

    Each delete goes right after that event, which spares `_fold` most of its sorting.
    """
    days = pl.Series([*deleting], dtype=pl.Int64)
    events = events.sort(_ORDER)
    due = days.extend_constant(None, 1).gather(days.search_sorted(events["at"], side="right"))
    absent = (
        events.select(pl.lit(due) < _NEXT_INSTANT.fill_null(2**63 - 1)).to_series().fill_null(False)
    )
    day, nothing = pl.lit(due.filter(absent)), pl.lit(None, pl.UInt128)
    deletes = _events(
        events.filter(absent), at=day, day=day, rank=day, hash=nothing, bad=pl.lit(False)
    )
    places = pl.concat(
        [pl.int_range(len(events), dtype=pl.UInt32, eager=True) * 2, absent.arg_true() * 2 + 1]
    )
    return pl.concat([events, deletes])[places.arg_sort()]


def _timed_events(
    versions: pl.DataFrame, sightings: pl.DataFrame, day: int, deleting: bool
) -> pl.DataFrame:
    known = versions.group_by("key").agg(bound=pl.max_horizontal("start", "end").max())
    current = versions.filter(pl.col("end").is_null())
    rows = sightings.filter(~pl.col("bad")).join(known, on="key", how="left").sort("key", "at")
    timely = (pl.col("at") > pl.col("bound")).fill_null(True)
    # Of the rows that reach back into a key's known past, only its last one says anything new.
    rows = rows.filter(timely | ~_SAME_KEY_AFTER).with_columns(timely=timely & ~pl.col("deletes"))
    floor = pl.max_horizontal("bound", pl.when(_SAME_KEY_BEFORE).then(pl.col("at").shift()), day)
    rows = rows.with_columns(rank="at", at=pl.when("timely").then("at").otherwise(floor))
    events = _seen_events(rows).with_columns(rank=rows["rank"])
    if not deleting:
        return events
    absent = current.join(sightings, on="key", how="anti").join(known, on="key")
    today = pl.lit(day, pl.Int64)
    gone = _events(
        absent,
        at=pl.max_horizontal("bound", today),
        day=today,
        rank=today,
        hash=pl.lit(None, pl.UInt128),
    )
    return pl.concat([events, gone])


def _fold(events: pl.DataFrame, upsert: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    events = events.sort(_ORDER)
    before = pl.when(_SAME_KEY_BEFORE).then(pl.col("hash").shift())
    alters = pl.col("hash").ne_missing(before)
    counts = _counts(events.with_columns(before=before, alters=alters))
    if upsert:
        periods = events.filter(~_SAME_KEY_AFTER)
    else:
        # An equal row does nothing, and of the rest the last at an instant wins. What wins may
        # equal the version before that instant, hence the second pass.
        fresh_instant = ~_SAME_KEY_BEFORE | (pl.col("at") != pl.col("at").shift())
        periods = events.filter(alters | fresh_instant)
        periods = periods.filter(pl.col("at").ne_missing(_NEXT_INSTANT)).filter(alters)
    periods = periods.with_columns(start="at", end=_NEXT_INSTANT)
    return periods.filter(pl.col("hash").is_not_null()).select(VERSIONS.names()), counts


def _counts(events: pl.DataFrame) -> pl.DataFrame:
    """What each day did to each key, taken as a whole."""
    days = events.filter(pl.col("day").is_not_null()).select(
        "key",
        "day",
        was=pl.col("before").is_not_null(),
        now=pl.col("hash").is_not_null(),
        altered="alters",
    )
    if days.select(_SAME_KEY_BEFORE.any()).item():
        days = days.group_by("key", "day").agg(
            pl.col("was").first(), pl.col("now").last(), pl.col("altered").any()
        )
    kind = (
        pl.when(pl.col("now") & ~pl.col("was"))
        .then(pl.lit("new"))
        .when(~pl.col("now") & pl.col("altered"))
        .then(pl.lit("deleted"))
        .when("altered")
        .then(pl.lit("changed"))
        .when("now")
        .then(pl.lit("unchanged"))
    )
    return days.group_by("day", kind=kind).agg(keys=pl.len()).drop_nulls()


def _edits(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    columns = [*_PLACE, "start", "end"]
    stored = before.select(*_PLACE, was="end").join(after.filter("stored"), on=_PLACE, how="left")
    moved = stored.filter(pl.col("start").is_null() | pl.col("end").ne_missing(pl.col("was")))
    return pl.concat([moved.select(columns), after.filter(~pl.col("stored")).select(columns)])
