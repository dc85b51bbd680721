"""History in plain Python, written from the manual and sharing nothing with the kernel.

A day is (date, rows, deletes). A row is a `Row`. A version is (key, values, start, end, origin).
"""

from collections import defaultdict
from typing import NamedTuple


class Row(NamedTuple):
    key: object
    values: object
    origin: object
    """The delivery and the line."""
    bad: bool = False
    delete: bool = False
    at: object = None
    order: object = None


def settle(rows):
    """One date's rows as (those that stand, how many repeat, those that conflict)."""
    groups = defaultdict(list)
    for row in rows:
        if not row.bad:
            groups[row.key, row.at].append(row)
    standing, repeats, conflicts = [], 0, []
    for group in groups.values():
        top = max((row.order is not None, row.order) for row in group)
        leaders = [row for row in group if (row.order is not None, row.order) == top]
        if len({None if row.delete else (row.values,) for row in leaders}) > 1:
            conflicts += group
        else:
            standing.append(leaders[0])
            repeats += len(group) - 1
    return standing, repeats, conflicts


def from_snapshots(days):
    closed, current = [], {}
    for date, rows, deletes in days:
        standing = {row.key: row for row in settle(rows)[0]}
        seen = {row.key for row in rows}
        for key, (values, start, origin) in list(current.items()):
            row = standing.get(key)
            gone = key not in seen and deletes
            if gone or (row and (row.delete or row.values != values)):
                closed.append((key, values, start, date, origin))
                del current[key]
        for key, row in standing.items():
            if key not in current and not row.delete:
                current[key] = (row.values, date, row.origin)
    return closed + [(key, v, start, None, origin) for key, (v, start, origin) in current.items()]


def from_timed_snapshots(days):
    """Full snapshots with `valid_from`, with one row for each key on a date."""
    lives = defaultdict(list)
    for date, rows, deletes in days:
        standing = {row.key: row for row in settle(rows)[0]}
        absent = lives.keys() - {row.key for row in rows} if deletes else set()
        for key in standing.keys() | absent:
            life, row = lives[key], standing.get(key)
            alive = life and life[-1][2] is None
            new = row if row and not row.delete else None
            if (alive and new and life[-1][0] == new.values) or not (alive or new):
                continue
            last = (life[-1][2] or life[-1][1]) if life else None
            timely = new and (last is None or new.at > last)
            at = new.at if timely else max(date, last)
            if alive:
                life[-1][2] = at
                if life[-1][1] == at:
                    life.pop()
            if new and life and life[-1][2] == at and life[-1][0] == new.values:
                life[-1][2] = None
            elif new:
                life.append([new.values, at, None, new.origin])
    return [(key, *version) for key, life in lives.items() for version in life]


def from_changes(days):
    events = defaultdict(dict)
    for date, rows, _ in days:
        for row in settle(rows)[0]:
            earlier = events[row.key].get(row.at or date)
            if not (
                earlier and not earlier.delete and not row.delete and earlier.values == row.values
            ):
                events[row.key][row.at or date] = row
    versions = []
    for key, timeline in events.items():
        current = None
        for at, row in sorted(timeline.items(), key=lambda event: event[0]):
            if current and (row.delete or row.values != current[0]):
                versions.append((key, current[0], current[1], at, current[2]))
                current = None
            if not current and not row.delete:
                current = (row.values, at, row.origin)
        if current:
            versions.append((key, current[0], current[1], None, current[2]))
    return versions


def latest(days, full):
    """What `upsert` holds, as versions without periods."""
    newest = {}
    for date, rows, deletes in days:
        if full and deletes:
            seen = {row.key for row in rows}
            newest = {key: found for key, found in newest.items() if key in seen}
        for row in settle(rows)[0]:
            when = (date, row.at or date) if full else (row.at or date, date)
            if row.key not in newest or when > newest[row.key][0]:
                newest[row.key] = when, row
    return [
        (row.key, row.values, None, None, row.origin)
        for _, row in newest.values()
        if not row.delete
    ]
