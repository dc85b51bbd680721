"""Sorts files into feeds, by their names and their columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from forebay.definition.pattern import Match, Pattern
from forebay.discover.names import (
    DATE,
    common_pattern,
    common_start,
    dated_patterns,
    outline,
    read_name,
)
from forebay.discover.samples import Sample

_GENERIC = re.compile(r"(?i)part|data|export|snapshot|snappy|c#")


class Group(NamedTuple):
    pattern: str
    samples: list[Sample]
    """By date, then by name."""
    rivals: tuple[str, ...] = ()
    """Patterns that read the names' dates in different ways, so that none was taken."""
    elsewhere: frozenset[str] = frozenset()
    """Columns that hold the rows of other feeds."""


def group_files(samples: list[Sample], others: list[str]) -> list[Group]:
    """Each pattern matches no readable file of another group, and none of `others`."""
    foreign = [*others, *(one.key for one in samples if one.document)]
    # A mistyped date, or a serial number that looks like a date, belongs with its neighbours.
    names = [(outline(one.key), read_name(one.key)) for one in samples]
    dated = {plain: name.stem for plain, name in names if name.date_formats}

    def series_of(sample: Sample) -> tuple[str, str]:
        name = read_name(sample.key)
        return name.stem if name.date_formats else dated.get(name.stem, name.stem), name.extension

    series = [part for named in _by(samples, series_of) for part in _split_unrelated(named)]
    groups = []
    for kin in _join_related([one for one in series if any(file.document for file in one)]):
        joined = _fit([one for part in kin for one in part], foreign)
        groups += [joined] if joined else [one for part in kin for one in _fit_each(part, foreign)]
    grouped = {one.key for group in groups for one in group.samples}
    unread = [one for one in samples if one.key not in grouped]
    return sorted((_with_matches(one, unread) for one in groups), key=lambda one: one.pattern)


def _by(samples: list[Sample], key: Callable[[Sample], Hashable]) -> list[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return list(groups.values())


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= 0.6 * len(one | other) > 0


def _split_unrelated(samples: list[Sample]) -> list[list[Sample]]:
    """table1.csv and table2.csv may be two tables. Dated files are one, however they change."""
    shapes = {one.columns for one in samples if one.document}
    if DATE in read_name(samples[0].key).marked or not shapes or frozenset.intersection(*shapes):
        return [samples]
    return _by(samples, lambda one: one.columns)


def _join_related(series: list[list[Sample]]) -> list[list[list[Sample]]]:
    """Series that have much the same columns, and names that allow them to be one feed."""
    families: list[list[list[Sample]]] = []
    for one in series:
        first = next(file for file in one if file.document)
        for family in families:
            other = next(file for file in family[0] if file.document)
            if _alike(first.columns, other.columns) and _named_alike(first.key, other.key):
                family.append(one)
                break
        else:
            families.append([one])
    return families


def _named_alike(one: str, other: str) -> bool:
    names = read_name(one), read_name(other)
    if bool(names[0].date_formats) != bool(names[1].date_formats):
        return False
    if names[0].date_formats and names[0].stem.casefold() == names[1].stem.casefold():
        return True
    if names[0].extension != names[1].extension:
        return False
    folders, _, files = zip(*(name.stem.rpartition("/") for name in names), strict=True)
    if folders[0] != folders[1]:
        # north/sales.csv and south/sales.csv, but not customers/{date}.csv and suppliers/{date}.csv
        return files[0] == files[1] and bool(re.search(r"[^\W\d_]", _GENERIC.sub("", files[0])))
    # customers_{date} and suppliers_{date} stay apart, unlike sales_north and sales_south.
    words = [re.findall(r"[^\W_]+|\0", file) for file in files]
    return not names[0].date_formats or any(word != DATE for word in common_start(words))


def _fit(samples: list[Sample], foreign: list[str]) -> Group | None:
    keys = [one.key for one in samples]
    outside = set(foreign).difference(keys)
    faults = {
        text: sum(bool(found and found.problem) for found in map(_matcher(text), keys))
        for text in dated_patterns(keys)
        if _takes_only(text, keys, outside)
    }
    fewest = min([*faults.values(), (len(keys) - 1) // 2])
    dated = [text for text, count in faults.items() if count == fewest]
    if len(dated) == 1:
        return Group(dated[0], samples)
    plain = common_pattern(keys)
    return Group(plain, samples, tuple(dated)) if _takes_only(plain, keys, outside) else None


def _fit_each(samples: list[Sample], foreign: list[str]) -> Iterator[Group]:
    if group := _fit(samples, foreign):
        yield group
    else:
        yield from (Group(common_pattern([one.key]), [one]) for one in samples if one.document)


def _matcher(text: str) -> Callable[[str], Match | None]:
    """Gives the date and the problem of a path that starts where the pattern starts."""
    pattern = Pattern(text)
    start = len(pattern.folder)
    return lambda key: pattern.match(key[start:]) if key.startswith(pattern.folder) else None


def _takes_only(text: str, keys: list[str], outside: set[str]) -> bool:
    try:
        match = _matcher(text)
    except ValueError:
        return False
    return all(match(key) is not None for key in keys) and not any(map(match, outside))


def _with_matches(group: Group, unread: list[Sample]) -> Group:
    match = _matcher(group.pattern)
    samples = group.samples + [one for one in unread if match(one.key)]
    found = {one.key: match(one.key) or Match() for one in samples}
    samples = [replace(one, problem=one.problem or found[one.key].problem) for one in samples]
    samples.sort(key=lambda one: (str(found[one.key].date), one.key))
    return group._replace(samples=samples)
