"""What every reader gives: a document's columns, and its rows in independent splits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from forebay.definition.format import Format
from forebay.definition.layout import Layout

BROKEN = pl.Schema({"part": pl.UInt32, "line": pl.Int64, "value": pl.String, "reason": pl.String})


class Split(Protocol):
    """A run of whole rows that can be read alone, in any process. Small, and can be pickled."""

    @property
    def size(self) -> int:
        """Roughly its bytes as uncompressed text or Arrow data."""

    @property
    def rows(self) -> int:
        """At most how many rows it has."""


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
