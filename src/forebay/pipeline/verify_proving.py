"""Holds the table against raw, key by key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from forebay.definition.feed import Feed
from forebay.engines.engine import Output
from forebay.kernel import verify_claims as claims
from forebay.kernel import verify_properties as properties

MOST_LISTED = 100


class Judged(NamedTuple):
    breaches: pl.DataFrame
    """The first few."""
    total: int
    bad: dict[int, int]
    """Rows by delivery."""
    standing: dict[int, int]


@dataclass(frozen=True)
class Judge:
    """Its task gets all that raw and the table have of some keys."""

    feed: Feed
    days: Sequence[int]
    """Those that are read again."""
    deleting: Sequence[int]
    since: int

    def __call__(self, raw: pl.DataFrame | None, held: pl.DataFrame | None) -> Output[Judged]:
        raw = claims.RAW.to_frame() if raw is None else raw
        held = properties.HELD.to_frame() if held is None else held
        raw = claims.with_fates(raw) if self.feed.keyed else raw.with_columns(stands=~pl.col("bad"))
        found = properties.of_every_row(held, raw) | self._breaches(raw, held)
        breaches = properties.first_breaches(found)
        first = breaches.sort("delivery", "line", "property").head(MOST_LISTED)
        tallies = raw.group_by("delivery").agg(
            bad=pl.col("weight").cast(pl.Int64).filter("bad").sum(), standing=pl.sum("stands")
        )
        bad, standing = (
            dict(tallies.select("delivery", name).iter_rows()) for name in ("bad", "standing")
        )
        return Output(Judged(first, breaches.height, bad, standing))

    def _breaches(self, raw: pl.DataFrame, held: pl.DataFrame) -> dict[str, pl.DataFrame]:
        feed = self.feed
        if not feed.keyed:
            return properties.of_latest_rows(held, claims.standing(raw))
        if feed.mode == "history" and feed.full_snapshots and feed.valid_from:
            return properties.of_history(
                held, claims.timed_snapshots(raw, self.deleting, self.days), self.since
            )
        made = claims.standing(raw)
        if feed.full_snapshots:
            earlier = held.filter(
                ~pl.col("checked") & (pl.col("end") >= self.since).fill_null(True)
            )
            made = pl.concat([made, claims.absences(raw, earlier, self.deleting)])
        if feed.mode == "upsert":
            return properties.of_latest_rows(
                held, claims.latest(made, ("day", "at") if feed.full_snapshots else ("at", "day"))
            )
        return properties.of_history(
            held, claims.one_for_each_instant(made) if feed.valid_from else made, self.since
        )
