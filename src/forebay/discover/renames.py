"""Tells which names in different files are one column."""

import re
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache, partial
from math import ceil

import polars as pl

from forebay.definition.contract import name_key
from forebay.discover.samples import Sample, letters

_VALUES_TO_COMPARE, _FILES_TO_COMPARE = 2000, 5


def find_columns(samples: list[Sample]) -> list[list[str]]:
    """Each column's names, oldest first. The columns come in the newest file's order."""
    columns: list[list[str]] = []
    headers: list[set[str]] = []
    seen_in: dict[str, list[Sample]] = {}
    headed = [one for one in samples if one.document and one.document.headed]
    named = headed or [one for one in samples if one.document]
    for sample in named:
        if (header := set(map(name_key, _names(sample)))) not in headers:
            headers.append(header)
    for sample in named:
        new = [name for name in _names(sample) if name_key(name) not in seen_in]
        heir = cache(partial(_heir, cache(partial(_values, sample, new)), seen_in))
        for name in _names(sample):
            seen_in.setdefault(name_key(name), []).append(sample)
        for name in new:
            free = [one for one in columns if not _ever_together([*one, name], headers)]
            if (former := _former(name, free, heir)) is None:
                columns.append(former := [])
            former.append(name)
    order = {name_key(name): at for at, name in enumerate(_names(named[-1]))}
    for names in columns:
        names.sort(key=lambda name: name_key(name) in order)
    return sorted(columns, key=lambda names: order.get(name_key(names[-1]), len(order)))


def _names(sample: Sample) -> tuple[str, ...]:
    return sample.document.names if sample.document else ()


def _ever_together(names: list[str], headers: list[set[str]]) -> bool:
    keys = set(map(name_key, names))
    return any(len(keys & header) > 1 for header in headers)


def _former(
    name: str, free: list[list[str]], heir: Callable[[str], str | None]
) -> list[str] | None:
    """The one column that has a name like this, or else the one that had the same values."""
    same = [one for one in free if letters(name) in map(letters, one)]
    similar = same or [one for one in free if any(_similar(name, other) for other in one)]
    if len(similar) == 1 or not free:
        return similar[0] if similar else None
    sharing = [one for one in similar or free if heir(one[-1]) == name]
    return sharing[0] if len(sharing) == 1 else None


def _heir(
    new: Callable[[], dict[str, set[str]]], seen_in: dict[str, list[Sample]], old: str
) -> str | None:
    """The new name whose values the old one had in the most files. Any one file may be odd."""
    files, values = seen_in[name_key(old)], new()
    votes: Counter[str] = Counter()
    for file in files[:: -ceil(len(files) / _FILES_TO_COMPARE)]:
        (before,) = _values(file, [old]).values()
        votes.update(name for name, now in values.items() if _shared(now, before))
    best = [name for name, count in votes.items() if count == max(votes.values())]
    return best[0] if len(best) == 1 else None


def _similar(one: str, other: str) -> bool:
    """Lat and Latitude are, and Incidence_Rate and Incident_Rate; start_date and end_date not."""
    words = [re.findall(r"[^\W\d_]+|\d+", name.casefold()) for name in (one, other)]
    if len(words[0]) != len(words[1]) or not words[0]:
        return False
    return all(map(_same_word, *words, strict=True))


def _same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if one == other or short.isdigit() or len(short) < 3:
        return one == other
    # `count` is no abbreviation of `country`.
    abbreviated = len(short) <= 4 and len(long) >= len(short) + 3 and long.startswith(short)
    close = len(short) >= 7 and one[:5] == other[:5]
    return abbreviated or (close and SequenceMatcher(None, one, other).ratio() > 0.8)


def _values(sample: Sample, names: list[str]) -> dict[str, set[str]]:
    """Some of each column's texts. Numbers say too little about where they came from."""
    rows, keys = next(sample.batches(), None), list(map(name_key, _names(sample)))
    values: dict[str, set[str]] = {name: set() for name in names}
    if rows is None:
        return values
    for name in names:
        cells = rows.frame.get_column(str(keys.index(name_key(name)))).head(_VALUES_TO_COMPARE)
        if cells.dtype == pl.String:
            values[name] = set(cells.filter(cells.str.contains(r"\pL{2}")))
    return values


def _shared(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= max(3, min(len(one), len(other)) / 2)
