"""Files as a side: one, or many whose columns are joined by name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from forebay.definition.contract import Column, name_key, places_by_name
from forebay.definition.format import Format
from forebay.definition.types import widest
from forebay.delivery import Refusal
from forebay.engines.engine import Engine
from forebay.errors import UsageError
from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Document, Rows, Split
from forebay.formats.excerpts import Outline
from forebay.formats.opening import open_document
from forebay.formats.reading import read_splits
from forebay.formats.trailer import check_trailer
from forebay.kernel.compare_columns import TIMES, Field, common_type, is_number
from forebay.kernel.compare_reading import BROKEN, BROKEN_TEXT, LINE, ORIGIN
from forebay.reconcile.side import OpenSide
from forebay.stores.store import Blob

_PARTITION_FOLDER = re.compile(r"(?<![^/])([^/=]+)=([^/]*)/")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class _Part(NamedTuple):
    name: str
    split: Split
    blob: Blob
    partition: tuple[str | None, ...]
    """The values that its path gives to the columns after its own."""


@dataclass(frozen=True)
class _FilePiece:
    parts: tuple[_Part, ...]
    places: tuple[int | None, ...]
    """For each column of the side, its place in these files."""
    named: bool

    def read(self) -> pl.DataFrame:
        rows = _read(self.parts)
        frame = rows.frame
        partitions = zip(*(part.partition for part in self.parts), strict=True)
        for place, values in enumerate(partitions, frame.width - 2):
            frame = frame.with_columns(pl.Series(str(place), values, pl.String)[frame["part"]])
        frame = frame.select(
            "part",
            LINE,
            *(
                (pl.lit(None) if at is None else pl.col(str(at))).alias(str(cell))
                for cell, at in enumerate(self.places)
            ),
        )
        if rows.broken.height:
            broken = rows.broken.rename({"reason": BROKEN, "value": BROKEN_TEXT})
            frame = pl.concat([frame, broken], how="diagonal").sort("part", LINE)
        if self.named:
            names = pl.Series(ORIGIN, [part.name for part in self.parts])
            frame = frame.with_columns(names.gather(frame["part"]))
        return frame.drop("part")


class _LinedPiece(_FilePiece):
    """One split of delimited text."""

    def read_some(self, lines: pl.Series, at: pl.Series) -> pl.DataFrame | None:
        (part,) = self.parts
        outline = Outline.of(part.split, part.blob, lines - part.split.span.line)
        if outline is None:
            return None
        rows = replace(self, parts=(part._replace(split=outline.excerpt(at)),)).read()
        return rows if rows[LINE].equals(lines.gather(at)) else None


def _piece(parts: tuple[_Part, ...], places: tuple[int | None, ...], named: bool) -> _FilePiece:
    lined = len(parts) == 1 and isinstance(parts[0].split.reader, DelimitedReader)
    return (_LinedPiece if lined else _FilePiece)(parts, places, named)


def _read(parts: Sequence[_Part]) -> Rows:
    try:
        return read_splits([(part.split, part.blob) for part in parts])
    except Refusal as refusal:
        for part in parts if len(parts) > 1 else ():
            _read([part])
        raise _unreadable(parts[0].name, refusal) from None


def _unreadable(name: str, refusal: Refusal) -> UsageError:
    return UsageError(
        f"Cannot read {name}: {refusal}\n"
        "Format settings go in --source-format KEY=VALUE and --target-format KEY=VALUE."
    )


def open_files(
    label: str,
    files: Sequence[tuple[str, Path]],
    format: Format,
    contract: Mapping[str, Column],
    engine: Engine,
    scratch: Path,
) -> OpenSide:
    opening = partial(
        open_document,
        places=(declared := places_by_name(contract)),
        split_size=engine.split_size,
        scratch=scratch,
        check_trailer=partial(check_trailer, contract=contract),
    )
    documents = []
    for name, path in files:
        try:
            documents.append((name, opening(path, name, format)))
        except Refusal as refusal:
            if refusal.reason.code != "empty" or format.trailer:
                raise _unreadable(name, refusal) from None
    fields: dict[str | int, Field] = {}
    alike: dict[tuple[Any, ...], list[_Part]] = defaultdict(list)
    for name, one in documents:
        blob, partition = engine.share(one.path), _partition(name, one)
        reader = tuple(map(type, one.splits[:1]))
        kind = (one.names, one.types, one.typed, tuple(partition), one.format, reader)
        alike[kind] += [_Part(name, split, blob, (*partition.values(),)) for split in one.splits]
    shapes = []
    for (names, types, typed, in_path, *_), parts in alike.items():
        own = [Field(*column, typed) for column in zip(names, types, strict=True)]
        own += [Field(name, "string", False) for name in in_path]
        keys = _joined_by([new.name for new in own], declared)
        shapes.append(({key: at for at, key in enumerate(keys)}, parts))
        for key, new in zip(keys, own, strict=True):
            fields[key] = _holding_both(fields.get(key, new), new)
    pieces = [
        _piece(pack, tuple(map(places.get, fields)), len(files) > 1)
        for places, parts in shapes
        for pack in _packs(parts, engine.split_size)
    ]
    return OpenSide(
        label,
        list(fields.values()),
        pieces,
        format,
        origin="_file" if len(files) > 1 else None,
        headed=all(one.headed for _, one in documents),
        slow=not all(one.typed for _, one in documents),
    )


def _joined_by(names: Sequence[str], declared: Mapping[str, int]) -> Sequence[str | int]:
    """A column and its aliases are one, unless one file has several of them."""
    keys = list(map(name_key, names))
    known = [declared.get(key, key) for key in keys]
    return known if len(set(known)) == len(known) else keys


def _partition(name: str, document: Document) -> dict[str, str | None]:
    """Spark and Hive keep a partition's values only in its folders' names, as `region=north`."""
    found = {unquote(column): value for column, value in _PARTITION_FOLDER.findall(name)}
    stored = set(map(name_key, document.names)) if found else set()
    return {
        column: None if value in ("", _NULL_PARTITION) else unquote(value)
        for column, value in found.items()
        if name_key(column) not in stored
    }


def _holding_both(old: Field, new: Field) -> Field:
    alike = (is_number(old.type) and is_number(new.type)) or {old.type, new.type} == set(TIMES)
    both = common_type(old.type, new.type) if alike else widest(old.type, new.type)
    return Field(old.name, both or "string", old.typed and new.typed)


def _packs(parts: Sequence[_Part], size: int) -> Iterator[tuple[_Part, ...]]:
    pack: list[_Part] = []
    room = size
    for part in parts:
        if pack and part.split.size > room:
            yield tuple(pack)
            pack, room = [], size
        pack.append(part)
        room -= part.split.size
    if pack:
        yield tuple(pack)
