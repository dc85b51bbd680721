"""Which days have deliveries, which came late, and which are missing."""

from calendar import monthrange
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

from forebay.delivery import Delivery
from forebay.report import wording

_USUALLY = 0.6
_SATURDAY = 5


class Day(NamedTuple):
    number: int
    state: str = ""
    note: str = ""


class Month(NamedTuple):
    first: date
    days: list[Day]


class Calendar(NamedTuple):
    months: list[Month]
    gaps: list[date]
    late: list[date]


def calendar(deliveries: Sequence[Delivery]) -> Calendar:
    """Only months that have a delivery or a gap are included."""
    on: dict[date, list[Delivery]] = {}
    for one in deliveries:
        on.setdefault(one.date.date(), []).append(one)
    dated = sorted(day for day, found in on.items() if any(one.dated for one in found))
    gaps, late = _gaps(dated), _late(dated, on)
    marked = {day: Day(day.day, "gap", f"{day}: nothing arrived") for day in gaps}
    overtaken = set(late)
    marked |= {day: _day(day, found, day in overtaken) for day, found in on.items()}
    months = [
        Month(first, [marked.get(day) or Day(day.day) for day in _days_of(first)])
        for first in sorted({day.replace(day=1) for day in marked})
    ]
    return Calendar(months, gaps, late)


def _day(day: date, found: list[Delivery], late: bool) -> Day:
    statuses = {one.status for one in found}
    state = "withdrawn"
    if "quarantined" in statuses:
        state = "quarantined"
    elif "loaded" in statuses:
        state = "late" if late else "loaded"
    rows = wording.count(sum(one.rows_loaded for one in found if one.status == "loaded"), "row")
    return Day(day.day, state, f"{day}: {wording.tally(found)}, {rows}{', late' if late else ''}")


def _days_of(first: date) -> list[date]:
    return [first.replace(day=n + 1) for n in range(monthrange(first.year, first.month)[1])]


def _late(days: list[date], on: dict[date, list[Delivery]]) -> list[date]:
    """Days that first arrived after a later day had. A backfill in one run has none."""
    late, earliest = [], None
    for day in reversed(days):
        arrived = min(one.arrived for one in on[day])
        if earliest and arrived > earliest:
            late.append(day)
        earliest = min(arrived, earliest or arrived)
    return late[::-1]


def _gaps(days: list[date]) -> list[date]:
    """Missing days between the first and the last, by the rhythm that the feed itself shows."""
    if len(days) < 3:
        return []
    months = sorted({day.year * 12 + day.month - 1 for day in days})
    if len(months) == len(days) >= _USUALLY * (months[-1] - months[0] + 1):
        missing = (month for one, other in pairwise(months) for month in range(one + 1, other))
        return [date(month // 12, month % 12 + 1, min(days[-1].day, 28)) for month in missing]
    usual = _usual_weekdays(days)
    between = (
        one + timedelta(step)
        for one, other in pairwise(days if usual else ())
        for step in range(1, (other - one).days)
    )
    return [day for day in between if day.weekday() in usual]


def _usual_weekdays(days: list[date]) -> set[int]:
    seen = Counter(day.weekday() for day in days)
    span = (days[-1] - days[0]).days + 1
    chances = [len(range((weekday - days[0].weekday()) % 7, span, 7)) for weekday in range(7)]
    usual = {weekday for weekday in seen if seen[weekday] >= _USUALLY * chances[weekday]}
    # A few weeks say little about one weekday, so a nearly daily feed counts as daily.
    for daily in (range(7), range(_SATURDAY)):
        share = sum(seen[one] for one in daily) / max(1, sum(chances[one] for one in daily))
        if span <= 21 and share > _USUALLY and (len(daily) == _SATURDAY or max(seen) >= _SATURDAY):
            return set(daily)
    return usual
