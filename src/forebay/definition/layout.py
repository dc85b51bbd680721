"""One of several shapes in which a feed's files come."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import PositiveInt, field_validator, model_validator

from forebay.definition.format import Format, Regex
from forebay.definition.model import Model, Texts
lazy from forebay.definition.schemas.mapping import asks_of, format_of, is_mapping, read_mapping

ROOT = "$."
"""Starts a source in `map` that is a value above a JSON document's rows, never a key of theirs."""


@dataclass(frozen=True)
class CopyAsks:
    """What a Data Factory mapping says that only its whole feed can settle."""

    ordinals: bool = field(default=False, compare=False)
    """Whether it has no other kind of source."""
    skipped: int = field(default=0, compare=False)
    """The lines above the header."""
    date_formats: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By sink."""


class When(Model):
    """What a file must show to have this layout. With no key, every file does."""

    column_count: PositiveInt | None = None
    """How many columns it has."""
    first_cell: Regex | None = None
    """A regular expression for the start of its first cell, title or header record included."""
    file: str | None = None
    """A glob for its name."""
    header: Texts | None = None
    """Names that its header has."""


class Layout(Model):
    """One shape of file, and how its columns fill the table's."""

    name: str
    """What `status` calls it."""
    when: When = When()
    """Which files have it. The first layout that matches is used."""
    format: Format = Format()
    """Settings in place of the feed's."""
    map: dict[str, str | int] | None = None
    """For each column, its name or its position from 1 in the file; or a Data Factory mapping."""

    _copy_asks: CopyAsks = CopyAsks()

    @property
    def copy_asks(self) -> CopyAsks:
        return self._copy_asks

    @model_validator(mode="wrap")
    @classmethod
    def _take_copy_settings(cls, keys: object, build: Callable[[object], Self]) -> Self:
        if not (isinstance(keys, dict) and is_mapping(keys.get("map"))):
            return build(keys)
        own = keys.get("format", {})
        if isinstance(own, dict) and (format := format_of(keys["map"], frozenset(own))):
            keys = keys | {"format": format | own}
        layout = build(keys)
        layout._copy_asks = asks_of(keys["map"])
        return layout

    @field_validator("map", mode="before", json_schema_input_type=dict[str, Any] | list[Any] | str)
    @classmethod
    def _take_data_factory(cls, pairs: object) -> object:
        return read_mapping(pairs) if is_mapping(pairs) else pairs

    @model_validator(mode="after")
    def _check_map(self) -> Self:
        if self.map is not None and not self.map:
            raise ValueError("`map` names no column")
        if any(isinstance(source, int) and source < 1 for source in (self.map or {}).values()):
            raise ValueError("positions in `map` start at 1")
        return self
