"""Opens a file that nobody has described, and finds the settings that it needs."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from forebay.definition.binding import bind_options
from forebay.definition.format import Format
from forebay.definition.layout import Layout
from forebay.delivery import Refusal
from forebay.discover.tables import records_in, sheets_in
from forebay.formats.document import Document, Rows
from forebay.formats.heading import made_up_name
from forebay.formats.opening import open_document
from forebay.formats.reading import read_splits
from forebay.stores.local import LocalStore
from forebay.stores.store import Blob

_SPLIT_BYTES = 2**24
_WIDE_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_RARE_SEPARATORS = ("~", "^", "\x01", "\x1f", "¦")
_VALUE = r"^\s*[-+]?[0-9][0-9.,:/ TZ+-]*$"
_PERIOD = re.compile(r"(19|20)\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")


@dataclass(frozen=True)
class Sample:
    key: str
    path: Path
    settings: dict[str, Any]
    """The `format` keys that it needs."""
    document: Document | None
    problem: str | None = None
    """Why it will be quarantined."""
    sources: tuple[str | int, ...] = ()
    """If its header has blank or repeated names: how a layout's `map` finds each column."""
    tables: dict[str, Sample] = field(default_factory=dict)
    """If it holds several tables, each by its name. The sample itself is the first."""
    unused: tuple[str, ...] = ()
    """Its arrays of objects that are no table, since other files of its series have none."""

    @cached_property
    def columns(self) -> frozenset[str]:
        return frozenset(map(letters, self.document.names)) if self.document else frozenset()

    def batches(self) -> Iterator[Rows]:
        if self.document:
            path = self.document.path
            for split in self.document.splits:
                yield read_splits([(split, Blob(LocalStore(path.parent), path.name))])

    def holds(self, marks: bytes) -> bool:
        """Whether the file has a byte that this regular expression matches."""
        with self.path.open("rb") as file:
            return any(re.search(marks, block) for block in iter(lambda: file.read(2**20), b""))


def letters(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def grouped_by(samples: list[Sample], key: Callable[[Sample], Hashable]) -> list[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return list(groups.values())


class Attempt(NamedTuple):
    sample: Sample
    rows: Rows | None = None
    """The first of them."""
    code: str = ""
    """Of the refusal, if there was one."""

    @property
    def clean(self) -> bool:
        return bool(self.sample.document) and (self.rows is None or self.rows.broken.is_empty())


def take_sample(key: str, path: Path, given: dict[str, Any], scratch: Path) -> Sample:
    """`given` holds the user's own settings, which are never changed."""
    sample, _, code = best_attempt(key, path, given, scratch)
    if code == "records":
        encoding = sample.settings.get("encoding", "utf-8")
        setting, names = "records", records_in(path, key, encoding, scratch)
    elif sample.document and sample.document.format.type == "excel" and "sheet" not in given:
        setting, names = "sheet", sheets_in(path, key, scratch)
        if len(names) == 1:
            return sample
    else:
        return sample
    tried = {name: best_attempt(key, path, given | {setting: name}, scratch) for name in names}
    tables = {name: one.sample for name, one in tried.items() if one.code != "empty"}
    if not sample.document:
        sample = next(iter(tables.values()), sample)
    return replace(sample, tables=tables if len(tables) > 1 else {})


def best_attempt(key: str, path: Path, given: dict[str, Any], scratch: Path) -> Attempt:
    def attempt(settings: dict[str, Any], sources: Sequence[str | int] = ()) -> Attempt:
        settings = settings | given
        format = bind_options(Format, settings, "format")
        pairs = {str(at): source for at, source in enumerate(sources)}
        layouts = [Layout(name=key, map=pairs)] if pairs else []
        try:
            document = open_document(
                path, key, format, layouts, split_size=_SPLIT_BYTES, scratch=scratch
            )
            sample = Sample(key, path, settings, document, sources=tuple(sources))
            return Attempt(sample, next(sample.batches(), None))
        except Refusal as refusal:
            if refusal.reason.code == "no_header":
                return attempt(settings | {"header": False})
            return Attempt(
                Sample(key, path, settings, None, str(refusal)), None, refusal.reason.code
            )

    best = attempt({})
    if (
        best.code == "encoding"
        and (other := attempt({"encoding": _encoding(path)})).code != best.code
    ):
        best = other
    if separator := _rare_separator(best.sample):
        other = attempt(best.sample.settings | {"separator": separator})
        best = other if other.clean else best
    if not best.clean and best.sample.holds(rb"\\"):
        other = attempt(best.sample.settings | {"escape": "\\"})
        best = other if other.clean else best
    nameless = best.code in ("duplicate_column", "blank_column_name")
    if nameless or _starts_with_values(best.sample):
        other = attempt(best.sample.settings | {"header": False})
        if _first_row_is_data(other.rows):
            return other
    if nameless and (document := attempt(best.sample.settings, [1]).sample.document):
        names = document.names
        by_name = [at + 1 if name == made_up_name(at) else name for at, name in enumerate(names)]
        other = attempt(best.sample.settings, by_name)
        # A name that is repeated cannot say which column it means.
        best = attempt(best.sample.settings, range(1, len(names) + 1)) if other.code else other
    return best


def _rare_separator(sample: Sample) -> str | None:
    names = sample.document.names if sample.document and not sample.document.typed else ()
    return next((mark for mark in _RARE_SEPARATORS if len(names) == 1 and mark in names[0]), None)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    marked = (name for mark, name in _WIDE_MARKS.items() if start.startswith(mark))
    return next(marked, "windows-1252")


def _starts_with_values(sample: Sample) -> bool:
    if sample.document is None or sample.document.typed or not sample.document.headed:
        return False
    values = [name for name in sample.document.names if re.match(_VALUE, name)]
    # A table may have a column for each year or day.
    periods = len(values) > 1 and all(map(_PERIOD.fullmatch, values))
    return bool(values) and not periods


def _first_row_is_data(rows: Rows | None) -> bool:
    """Whether some columns hold numbers or dates, and each of them does so in its first row too."""
    if rows is None or rows.frame.is_empty():
        return False
    firsts = []
    for cells in rows.frame.drop("part", "line").head(1000):
        text = cells.cast(pl.String) if not cells.dtype.is_nested() else cells.clear()
        valued = text.str.contains(_VALUE)
        below = valued[1:] if len(valued) > 1 else valued
        if below.any() and below.all():
            firsts.append(valued[0])
    return True in firsts and False not in firsts
