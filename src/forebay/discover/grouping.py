"""Sorts files into feeds, by their names and their columns."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from forebay.definition.pattern import Match, Pattern
from forebay.discover.names import (
    DATE,
    common_pattern,
    common_start,
    dated_patterns,
    original_of,
    outline,
    read_name,
    widened,
    with_wildcards_of,
)
from forebay.discover.proposal import some
from forebay.discover.samples import Sample, grouped_by

_GENERIC = re.compile(r"(?i)part|data|export|snapshot|snappy|c#")
_PARTITION = re.compile(r"(?i)(?<!table)(?<!entity)=[^/]*")
_ROWS_TO_COMPARE = 1000


class Group(NamedTuple):
    pattern: str
    samples: list[Sample]
    """By date, then by name."""
    rivals: tuple[str, ...] = ()
    """Patterns that read the names' dates in different ways, so that none was taken."""
    elsewhere: frozenset[str] = frozenset()
    """Columns that hold the rows of other feeds."""
    copies: tuple[str, ...] = ()
    """Files that are named as copies of its own. They are samples too if the pattern takes them."""
    choices: tuple[str, ...] = ()
    found: str = ""
    """The pattern before it took on the user's wildcards, if it did."""


def group_files(files: list[Sample], others: list[str], asked: str) -> list[Group]:
    """Each pattern matches no readable file of another group, and none of `others`.

    `asked` is the user's own pattern, below its fixed folder.
    """
    originals = {one.key: one for one in files if one.document}
    named = (one for one in files if one.key != original_of(one.key) in originals)
    copies = [one for one in named if _repeats(one, originals[original_of(one.key)])]
    copied = {one.key for one in copies}
    samples = [one for one in files if one.key not in copied]
    foreign = [*others, *(one.key for one in samples if one.document)]
    # A mistyped date, or a serial number that looks like a date, belongs with its neighbours.
    names = [(outline(one.key), read_name(one.key)) for one in samples]
    dated = {plain: name.stem for plain, name in names if name.date_formats}

    def series_of(sample: Sample) -> tuple[str, str]:
        name = read_name(sample.key)
        return name.stem if name.date_formats else dated.get(name.stem, name.stem), name.extension

    series = [part for named in grouped_by(samples, series_of) for part in _split_unrelated(named)]
    groups = []
    for kin in _join_related([one for one in series if any(file.document for file in one)]):
        joined = _fit([one for part in kin for one in part], foreign)
        if joined:
            groups.append(joined._replace(choices=_doubts_of_joining(kin)))
        else:
            groups += [one for part in kin for one in _fit_each(part, foreign)]
    if "*" in asked:
        groups = [_as_asked(one, asked, len(groups) == 1, [*foreign, *copied]) for one in groups]
    grouped = {one.key for group in groups for one in group.samples}
    spare = [one for one in files if one.key not in grouped]
    groups = [_with_copies(_with_matches(one, spare), copies) for one in groups]
    return sorted(groups, key=lambda one: one.pattern)


def _repeats(copy: Sample, original: Sample) -> bool:
    """Whether most of its first rows are the original's, or it has none."""

    def first_rows(sample: Sample) -> set[int]:
        rows = next(sample.batches(), None)
        return set(
            rows.frame.drop("part", "line").head(_ROWS_TO_COMPARE).hash_rows() if rows else ()
        )

    rows = first_rows(copy)
    return 2 * len(rows & first_rows(original)) >= len(rows)


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= 0.6 * len(one | other) > 0


def _split_unrelated(samples: list[Sample]) -> list[list[Sample]]:
    """table1.csv and table2.csv may be two tables. Dated files are one, however they change."""
    shapes = {one.columns for one in samples if one.document}
    if DATE in read_name(samples[0].key).marked or not shapes or frozenset.intersection(*shapes):
        return [samples]
    return grouped_by(samples, lambda one: one.columns)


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
        # Folders such as region=eu and region=us are partitions of one table.
        if len({_PARTITION.sub("=", name.stem) for name in names}) == 1:
            return True
        # north/sales.csv and south/sales.csv, but not customers/{date}.csv and suppliers/{date}.csv
        return files[0] == files[1] and bool(re.search(r"[^\W\d_]", _GENERIC.sub("", files[0])))
    # customers_{date} and suppliers_{date} stay apart, unlike sales_north and sales_south.
    words = [re.findall(r"[^\W_]+|\0", file) for file in files]
    return not names[0].date_formats or any(word != DATE for word in common_start(words))


def _doubts_of_joining(kin: list[list[Sample]]) -> tuple[str, ...]:
    firsts = {read_name(part[0].key).series: part[0].key for part in kin}
    doubt = (
        f"Files named like {some(list(firsts.values()))} load into one table, since their columns "
        "are alike. If they hold different things, give each a feed."
    )
    return (doubt,) if len(firsts) > 1 else ()


def _fit(samples: list[Sample], foreign: list[str]) -> Group | None:
    """The widest pattern that takes no other file, and a dated one before any undated."""
    keys = [one.key for one in samples]
    outside = set(foreign).difference(keys)
    wide, narrow = (_faults(dated_patterns(keys, one), keys, outside) for one in (True, False))
    fewest = min([*wide.values(), *narrow.values(), (len(keys) - 1) // 2])
    faults = wide if fewest in wide.values() else narrow
    dated = [text for text, count in faults.items() if count == fewest]
    if len(dated) == 1:
        return Group(dated[0], samples)
    for plain in (common_pattern(list(map(widened, keys))), common_pattern(keys)):
        if _takes_only(plain, keys, outside):
            return Group(plain, samples, tuple(dated))
    return None


def _faults(patterns: list[str], keys: list[str], outside: set[str]) -> dict[str, int]:
    """For each pattern that takes just these paths, how many of them it cannot date."""
    return {
        text: sum(bool(found and found.problem) for found in map(_matcher(text), keys))
        for text in patterns
        if _takes_only(text, keys, outside)
    }


def _as_asked(group: Group, asked: str, alone: bool, foreign: list[str]) -> Group:
    keys = [one.key for one in group.samples]
    wider = (with_wildcards_of(asked, group.pattern, whole) for whole in (alone, False))
    faults = _faults([*wider, group.pattern], keys, set(foreign).difference(keys))
    best = min(faults, key=faults.__getitem__, default=group.pattern)
    return group._replace(pattern=best, found=group.pattern)


def _fit_each(samples: list[Sample], foreign: list[str]) -> Iterator[Group]:
    if group := _fit(samples, foreign):
        yield group
    elif len(packings := grouped_by(samples, lambda one: PurePosixPath(one.key).suffix)) > 1:
        # A pattern for both a.csv and b.csv.gz would take c.csv.md5 too.
        readable = (part for part in packings if any(one.document for one in part))
        yield from (one for part in readable for one in _fit_each(part, foreign))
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


def _with_copies(group: Group, copies: list[Sample]) -> Group:
    keys = {one.key for one in group.samples}
    own = [one.key for one in copies if original_of(one.key) in keys]
    choices = list(group.choices)
    if left := [key for key in own if key not in keys]:
        choices.append(
            f"Left out as copies: {some(left)}. If one corrects its original, give it that name."
        )
    if taken := [key for key in own if key in keys]:
        choices.append(
            f"`source` also takes what look like copies: {some(taken)}. Move them away before "
            "the first run, or their rows may load twice."
        )
    return group._replace(copies=tuple(own), choices=tuple(choices))


def _with_matches(group: Group, spare: list[Sample]) -> Group:
    match = _matcher(group.pattern)
    samples = group.samples + [one for one in spare if match(one.key)]
    found = {one.key: match(one.key) or Match() for one in samples}
    samples = [replace(one, problem=one.problem or found[one.key].problem) for one in samples]
    samples.sort(key=lambda one: (str(found[one.key].date), one.key))
    return group._replace(samples=samples)
