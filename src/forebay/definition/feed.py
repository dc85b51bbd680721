"""A feed: one source, one contract, one table."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from forebay.definition.contract import Column, ContractHome
from forebay.definition.database import DatabaseSource, Publish
from forebay.definition.format import Format
from forebay.definition.layout import Layout
from forebay.definition.model import Model, Texts
from forebay.definition.source import Connection, FileSource, Hook, Lookup, Wait

DELIVERY, LINE, DATE = "_delivery", "_line", "_date"


def allowance(limit: int | str, total: int) -> int:
    """How many of `total` a limit such as 3 or "1%" allows."""
    return limit if isinstance(limit, int) else int(Fraction(limit.rstrip("% ")) * total / 100)


def _source(value: object) -> object:
    """Chooses the model here, so that a mistake is reported once, against the right one."""
    value = {"path": value} if isinstance(value, str) else value
    if isinstance(value, FileSource | DatabaseSource):
        return value
    if not isinstance(value, dict):
        raise ValueError("expected one path pattern, or {database: URL, table: NAME}")
    in_database = value.keys() & DatabaseSource.model_fields.keys() and "path" not in value
    return (DatabaseSource if in_database else FileSource).model_validate(value)


def _limit(value: object) -> object:
    text = str(value).replace(" ", "")
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{0,3}\.?[0-9]{1,18}%", text) and Fraction(text[:-1]) <= 100:
        return text
    raise ValueError('expected a count such as 10, or a share from "0%" to "100%"')


def _marks(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    if not values or None in values:
        raise ValueError("expected the value that marks a delete, or a list of them")
    return [str(one).lower() if isinstance(one, bool | int) else one for one in values]


def _fallback(value: object) -> object:
    if isinstance(value, dict) and not value.keys() & {"path", "database"}:
        return Lookup.model_validate(value)
    return [value] if isinstance(value, str | dict) else value


Source = Annotated[
    FileSource | DatabaseSource,
    BeforeValidator(_source, json_schema_input_type=str | FileSource | DatabaseSource),
]
Fallback = Annotated[
    tuple[Source, ...] | Lookup,
    BeforeValidator(_fallback, json_schema_input_type=Source | list[Source] | Lookup),
]
Limit = Annotated[int | str, BeforeValidator(_limit)]
Marks = Annotated[tuple[str, ...], BeforeValidator(_marks, json_schema_input_type=str | list[str])]


class HistoryColumns(Model):
    """The names of the columns that `history` adds."""

    valid_from: str = "_valid_from"
    """When a version starts."""
    valid_to: str = "_valid_to"
    """When it ends."""
    is_current: str = "_is_current"
    """Whether it has not ended."""
    key_hash: str = "_key_hash"
    """The digest of its key."""
    non_key_hash: str = "_non_key_hash"
    """The digest of its compared columns."""


USUAL_OWN_COLUMNS = frozenset(
    [DELIVERY, LINE, DATE, *(one.default for one in HistoryColumns.model_fields.values())]
)


class Feed(Model):
    """One source, one contract, one table."""

    source: Source
    """A path or URL pattern with *, ** and {date}, or a database table or query."""
    format: Format = Format()
    """How the files are laid out and how their values are spelled."""
    columns: dict[str, Column] | None = None
    """The contract: each column's name, with its type or its rules."""
    contract: ContractHome | None = None
    """In place of `columns`: a control file, a schema document or a row in a database."""
    layouts: tuple[Layout, ...] = ()
    """The shapes in which files come. The first that matches a file reads it."""
    drift: Literal["reject", "exact", "add", "ignore"] | None = None
    """What unknown or missing columns mean. The default is reject with a contract, else add."""
    max_rejects: Limit = 0
    """How many bad rows a delivery may have and still load: a count, or a share such as 1%."""
    mode: Literal["append", "replace", "upsert", "history"] = "append"
    """How deliveries become the table."""
    key: Texts = ()
    """The columns that identify a row, in upsert and history."""
    snapshot: Literal["full", "changes"] | None = None
    """Whether an absent key is deleted (full) or unchanged (changes)."""
    ignore: Texts = ()
    """Columns whose change makes no new version."""
    valid_from: str | None = None
    """The column that gives a version's start, in place of the business date."""
    order_by: Texts = ()
    """Columns that order one key's rows at one instant. The last row wins."""
    deleted_when: dict[str, Marks] = Field({})
    """Column to the values, as text, that mark a row as a delete."""
    max_deletes: Limit = "50%"
    """The share or count of the previous date's rows that a snapshot may lack."""
    parts: Literal["all", "latest"] | int | None = None
    """What several files of one snapshot date mean: all, latest, or a count to wait for."""
    partition_by: Texts = ()
    """The Delta table's partition columns."""
    on_change: Literal["append", "replace"] | None = None
    """What it means when the bytes of an undated, loaded file change."""
    history_columns: HistoryColumns = HistoryColumns()
    """Other names for the columns that history adds."""
    end_of_time: bool = False
    """End current rows at 9999-12-31 instead of null."""
    wait: Wait | None = None
    """What must be in the source before the run goes on."""
    fallback: Fallback = ()
    """Sources to try in turn when the wait times out, or a lookup that lists them."""
    publish: Publish | None = None
    """A database table to keep equal to the feed's table."""

    @field_validator("parts", mode="before")
    @classmethod
    def _known_parts(cls, value: object) -> object:
        if re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
            return int(str(value))
        if value not in ("all", "latest", None):
            raise ValueError("expected all, latest, or the number of files that make one snapshot")
        return value

    @field_validator("columns", mode="before")
    @classmethod
    def _named_columns(cls, value: object) -> object:
        if isinstance(value, list | str) or value == {}:
            raise ValueError("expected each column's name with its type, as in {id: integer}")
        return value

    @property
    def keyed(self) -> bool:
        return self.mode in ("upsert", "history")

    @property
    def full_snapshots(self) -> bool:
        """Whether a key that a date lacks is deleted."""
        default = "full" if self.mode == "history" else "changes"
        return self.keyed and (self.snapshot or default) == "full"

    @property
    def whole(self) -> bool:
        """Whether each date's files hold all of the source's rows."""
        return self.mode == "replace" or self.full_snapshots

    @property
    def drift_rule(self) -> str:
        return self.drift or ("reject" if self.columns else "add")

    @property
    def follows_files(self) -> bool:
        """Whether a file's columns are held to those of the delivery before it."""
        strict = self.drift == "reject" and not (self.columns or self.contract)
        return strict or self.drift_rule == "add"

    @property
    def named_columns(self) -> list[str]:
        """The files' columns that settings name. A contract has to declare them."""
        roles = (self.key, [self.valid_from], self.order_by, self.deleted_when, self.partition_by)
        return [
            name for name in dict.fromkeys(chain(*roles)) if name and name not in self.own_columns
        ]

    def declared_type(self, name: str) -> str | None:
        """`name` is spelled as the contract spells it, as the names in all settings are."""
        return self.columns[name].type if self.columns and name in self.columns else None

    @property
    def own_columns(self) -> tuple[str, ...]:
        """The columns that Forebay adds to this feed's table."""
        if self.mode == "history":
            return (DELIVERY, LINE, *self.history_columns.model_dump().values())
        return (DELIVERY, LINE) if self.keyed else (DELIVERY, LINE, DATE)


@dataclass(frozen=True)
class Definition:
    """A loaded project file, with parameters and secrets filled in."""

    folder: Path
    """Where relative paths start."""
    lake: FileSource
    feeds: dict[str, Feed]
    params: dict[str, str] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    on_failure: Hook | None = None
    source_params: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each feed, the `${parameters}` that its `source` uses. They are part of its names."""
    secret_params: frozenset[str] = frozenset()
    """Those that come from a secret, or stand for a credential. They are in no name."""

    def keeping_secret(self, params: Collection[str]) -> Definition:
        named = {
            feed: {name: value for name, value in used.items() if name not in params}
            for feed, used in self.source_params.items()
        }
        return replace(self, source_params=named, secret_params=self.secret_params.union(params))
