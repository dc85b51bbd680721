"""Tells which names in different files are one column."""

import re
from difflib import SequenceMatcher

import polars as pl

from forebay.definition.contract import name_key
from forebay.discover.samples import Sample, letters

_VALUES_TO_COMPARE = 2000


def find_columns(samples: list[Sample]) -> list[list[str]]:
    """Each column's names, oldest first. The columns come in the newest file's order."""
    columns: list[list[str]] = []
    headers: list[set[str]] = []
    last_seen: dict[str, Sample] = {}
    headed = [one for one in samples if one.document and one.document.headed]
    named = headed or [one for one in samples if one.document]
    for sample in named:
        if (header := set(map(name_key, _names(sample)))) not in headers:
            headers.append(header)
    for sample in named:
        for name in _names(sample):
            if name_key(name) not in last_seen:
                free = [one for one in columns if not _ever_together([*one, name], headers)]
                former = _former(name, sample, free, last_seen)
                if former is None:
                    columns.append(former := [])
                former.append(name)
            last_seen[name_key(name)] = sample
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
    name: str, sample: Sample, free: list[list[str]], last_seen: dict[str, Sample]
) -> list[str] | None:
    """The one column that has a name like this, or else the one that had the same values."""
    same = [one for one in free if letters(name) in map(letters, one)]
    similar = same or [one for one in free if any(_similar(name, other) for other in one)]
    if len(similar) == 1 or not free:
        return similar[0] if similar else None
    values = _values(sample, name)
    sharing = [
        one
        for one in similar or free
        if _shared(values, _values(last_seen[name_key(one[-1])], one[-1]))
    ]
    return sharing[0] if len(sharing) == 1 else None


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


def _values(sample: Sample, name: str) -> set[str]:
    """Some of a column's texts. Numbers say too little about where they came from."""
    rows = next(sample.batches(), None)
    if rows is None:
        return set()
    cells = rows.frame.get_column(str(list(map(name_key, _names(sample))).index(name_key(name))))
    if cells.dtype != pl.String:
        return set()
    cells = cells.head(_VALUES_TO_COMPARE)
    return set(cells.filter(cells.str.contains(r"\pL{2}")))


def _shared(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= max(3, min(len(one), len(other)) / 2)
