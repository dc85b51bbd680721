"""What every reader gives: a document's columns, and its rows in independent splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

import polars as pl

from forebay.definition.format import Format
from forebay.definition.layout import Layout

BROKEN = pl.Schema({"part": pl.UInt32, "line": pl.Int64, "value": pl.String, "reason": pl.String})


class SpanReader(Protocol):
    """Equal readers can read their spans together, whichever files those are in."""

    def read(self, parts: Sequence[tuple[Any, Bytes]]) -> Rows: ...


@dataclass(frozen=True)
class Split:
    """A run of whole rows that can be read alone, in any process. Small, and can be pickled."""

    reader: SpanReader
    span: Any
    """Where the rows are, in the reader's terms."""
    size: int
    """Roughly its bytes as uncompressed text, or its `least_weight`."""
    rows: int
    """At most how many rows it has."""


def least_weight(rows: int, columns: int) -> int:
    """Short cells take more memory than their text does, and so does each row's own record."""
    return rows * (8 * columns + 48)


@dataclass(frozen=True)
class Document:
    """An opened delivery."""

    path: Path
    """The file that the splits read: the delivery itself, or an unpacked or recoded copy."""
    names: tuple[str, ...]
    types: tuple[str, ...]
    """The type name that each column has when no contract says otherwise."""
    typed: bool
    """Whether the file states its types, as Parquet does."""
    headed: bool
    """False when the names are made up (`Prop_0`, ...), so a contract applies by position."""
    format: Format
    """The feed's settings, under the layout's."""
    layout: Layout | None
    splits: tuple[Split, ...]
    first_cell: str = ""
    """The file's first text, title or header record included. Layouts are chosen by it."""
    last_line: str = ""
    """The trailer record, if the format has one."""


@dataclass(frozen=True)
class Opening:
    """What a format needs to open an unpacked file."""

    path: Path
    kind: str
    """One of the values of `format.type`."""
    format: Format
    layout: Layout | None
    expected: frozenset[str]
    """The `name_key` of each name that the header may have. They help to find it."""
    places: Mapping[str, int]
    """The contract's position for the `name_key` of each of its names and aliases."""
    split_size: int
    scratch: Path

    def scratch_file(self) -> Path:
        return self.scratch / f"unpacked-{uuid4().hex}"

    def document(
        self,
        path: Path,
        names: Sequence[str],
        splits: Sequence[Split],
        *,
        types: Sequence[str] = (),
        headed: bool | None = None,
        first_cell: str | None = None,
        last_line: str = "",
    ) -> Document:
        """Without `types`, every column is text."""
        return Document(
            path=path,
            names=tuple(names),
            types=tuple(types) or ("string",) * len(names),
            typed=self.kind == "parquet",
            headed=self.format.has_header if headed is None else headed,
            format=self.format,
            layout=self.layout,
            splits=tuple(splits),
            first_cell=names[0] if first_cell is None else first_cell,
            last_line=last_line,
        )


@dataclass(frozen=True)
class Rows:
    """The rows of some splits. `part` is the position of a row's split among them."""

    frame: pl.DataFrame
    """`part` (UInt32), `line` (Int64), then the cells in columns named "0", "1", ..."""
    broken: pl.DataFrame
    """Rows that could not be cut into the document's columns, in the `BROKEN` schema."""


class Bytes(Protocol):
    """The content of `Document.path`, wherever it now lies."""

    def read(self, start: int = 0, stop: int | None = None) -> bytes: ...

    def local_path(self) -> Path | None: ...
