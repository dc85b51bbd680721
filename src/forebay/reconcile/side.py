"""One side of a comparison: how a user names it, and what every kind of side opens to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date
from typing import Any, Protocol, runtime_checkable

import polars as pl

from forebay.definition.contract import Column
from forebay.definition.format import Format
from forebay.kernel.compare_columns import Field

SIDES = ("source", "target")


@dataclass(frozen=True)
class Side:
    """A source or a target, with the options that belong to it alone.

    `data` is a path, a URL, a pattern, a feed's name, a database URL, or a frame.
    """

    data: Any
    _: KW_ONLY
    format: Mapping[str, Any] = field(default_factory=dict)
    """The keys of a feed's `format`."""
    table: str | None = None
    query: str | None = None
    version: int | None = None
    """Of a Delta table."""
    as_of: str | date | None = None
    """Of a history table."""
    where: str | pl.Expr | None = None


class Piece(Protocol):
    """Rows that one task reads. Small, and can be pickled."""

    def read(self) -> pl.DataFrame:
        """The same rows in the same order each time.

        The columns are `line`, `origin` if the side has one, and the cells as "0", "1", ...
        Broken rows are marked as `kernel.compare_reading` says.
        """


@runtime_checkable
class Lined(Protocol):
    """A piece of which a few rows can be read without the rest."""

    def read_some(self, lines: pl.Series, at: pl.Series) -> pl.DataFrame | None:
        """Given every row's line, the rows at these ascending positions. None: read them all."""


@dataclass(frozen=True)
class OpenSide:
    label: str
    """Its name in reports, with no secret in it."""
    fields: Sequence[Field]
    pieces: Sequence[Piece]
    format: Format = field(default_factory=Format)
    origin: str | None = None
    """Where lines alone do not find a row, the name of the column that helps, such as `_file`."""
    contract: Mapping[str, Column] = field(default_factory=dict)
    """A feed's contract, whose aliases and date formats then serve for the other side."""
    own_columns: Sequence[str] = ()
    """Forebay's columns, in a feed's table."""
    headed: bool = True
    slow: bool = False
    """Reading it again costs enough that its rows are worth keeping in memory."""

    @property
    def cost_of_fetching(self) -> int:
        """A rank for what it takes to read a few of its rows again."""
        lined = sum(isinstance(piece, Lined) for piece in self.pieces)
        return 0 if 2 * lined > len(self.pieces) else 1 + self.slow
