"""Files as a side: one, or many whose columns are joined by name."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.definition.types import widest
from forebay.delivery import Refusal
from forebay.engines.engine import Engine
from forebay.errors import UsageError
from forebay.formats.document import Document, Rows, Split
from forebay.formats.opening import open_document
from forebay.formats.reading import read_splits
from forebay.kernel.compare_columns import Field
from forebay.kernel.compare_reading import BROKEN, BROKEN_TEXT, LINE, ORIGIN
from forebay.reconcile.side import OpenSide
from forebay.stores.store import Blob


class _Part(NamedTuple):
    name: str
    split: Split
    blob: Blob


@dataclass(frozen=True)
class _FilePiece:
    parts: tuple[_Part, ...]
    places: tuple[int | None, ...]
    """For each column of the side, its place in these files."""
    named: bool

    def read(self) -> pl.DataFrame:
        rows = _read(self.parts)
        frame = rows.frame.select(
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
    expected: Collection[str],
    engine: Engine,
    scratch: Path,
) -> OpenSide:
    documents = []
    for name, path in files:
        try:
            documents.append(
                open_document(
                    path,
                    name,
                    format,
                    expected=expected,
                    split_size=engine.split_size,
                    scratch=scratch,
                )
            )
        except Refusal as refusal:
            raise _unreadable(name, refusal) from None
    fields = _joined(documents)
    alike: dict[tuple[Any, ...], list[_Part]] = defaultdict(list)
    for (name, _), one in zip(files, documents, strict=True):
        blob = engine.share(one.path)
        kind = (one.names, one.types, one.typed, one.format, *map(type, one.splits[:1]))
        alike[kind] += [_Part(name, split, blob) for split in one.splits]
    pieces = [
        _FilePiece(pack, tuple(map(places.get, fields)), len(files) > 1)
        for (names, *_), parts in alike.items()
        for places in [{name_key(name): at for at, name in enumerate(names)}]
        for pack in _packs(parts, engine.split_size)
    ]
    return OpenSide(
        label,
        list(fields.values()),
        pieces,
        format,
        origin="_file" if len(files) > 1 else None,
        headed=all(one.headed for one in documents),
        slow=not all(one.typed for one in documents),
    )


def _joined(documents: Sequence[Document]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for names, types, typed in dict.fromkeys(
        (one.names, one.types, one.typed) for one in documents
    ):
        for name, type_name in zip(names, types, strict=True):
            new = Field(name, type_name, typed)
            fields[name_key(name)] = _holding_both(fields.get(name_key(name), new), new)
    return fields


def _holding_both(old: Field, new: Field) -> Field:
    return Field(old.name, widest(old.type, new.type) or "string", old.typed and new.typed)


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
