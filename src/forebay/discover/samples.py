"""Opens a file that nobody has described, and finds the settings that it needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.document import Document, Rows
from forebay.formats.opening import open_document
from forebay.formats.reading import read_splits
from forebay.stores.local import LocalStore
from forebay.stores.store import Blob

_SPLIT_BYTES = 2**24
_WIDE_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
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
    """Why there is no document."""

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


def take_sample(key: str, path: Path, given: dict[str, Any], scratch: Path) -> Sample:
    """`given` holds the user's own settings, which are never changed."""

    def attempt(settings: dict[str, Any]) -> tuple[Sample, Rows | None, str]:
        settings = settings | given
        try:
            format = Format.model_validate(settings)
            document = open_document(path, key, format, split_size=_SPLIT_BYTES, scratch=scratch)
            sample = Sample(key, path, settings, document)
            return sample, next(sample.batches(), None), ""
        except Refusal as refusal:
            return Sample(key, path, settings, None, str(refusal)), None, refusal.reason.code

    sample, rows, code = attempt({})
    if code == "encoding" and (other := attempt({"encoding": _encoding(path)}))[2] != "encoding":
        sample, rows, code = other
    if _faults(sample, rows) and sample.holds(rb"\\"):
        other = attempt(sample.settings | {"escape": "\\"})
        if not _faults(*other[:2]):
            sample, rows, code = other
    if code in ("duplicate_column", "blank_column_name") or _starts_with_values(sample):
        other = attempt(sample.settings | {"header": False})
        if _first_row_is_data(other[1]):
            sample = other[0]
    return sample


def _faults(sample: Sample, rows: Rows | None) -> bool:
    return sample.document is None or (rows is not None and not rows.broken.is_empty())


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
    if rows is None or len(rows.frame) < 2:
        return False
    firsts = []
    for cells in rows.frame.drop("part", "line").head(1000):
        text = cells.cast(pl.String) if not cells.dtype.is_nested() else cells.clear()
        valued = text.str.contains(_VALUE)
        if valued[1:].any() and valued[1:].all():
            firsts.append(valued[0])
    return True in firsts and False not in firsts
