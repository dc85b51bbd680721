"""A feed: one source, one contract, one table."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal

from forebay.definition.contract import Column, ContractHome
from forebay.definition.database import DatabaseSource, Publish
from forebay.definition.format import Format
from forebay.definition.layout import Layout
from forebay.definition.model import Model
from forebay.definition.source import Connection, FileSource, Hook, Lookup, Wait

DELIVERY, LINE, DATE = "_delivery", "_line", "_date"


def allowance(limit: int | str, total: int) -> int:
    """How many of `total` a limit such as 3 or "1%" allows."""
    return limit if isinstance(limit, int) else int(Fraction(limit.rstrip("% ")) * total / 100)


class HistoryColumns(Model):
    """The names of the columns that `history` adds."""

    valid_from: str = "_valid_from"
    valid_to: str = "_valid_to"
    is_current: str = "_is_current"
    key_hash: str = "_key_hash"
    non_key_hash: str = "_non_key_hash"


class Feed(Model):
    source: FileSource | DatabaseSource
    format: Format = Format()
    columns: dict[str, Column] | None = None
    contract: ContractHome | None = None
    layouts: tuple[Layout, ...] = ()
    drift: Literal["reject", "exact", "add", "ignore"] | None = None
    max_rejects: int | str = 0
    mode: Literal["append", "replace", "upsert", "history"] = "append"
    key: tuple[str, ...] = ()
    snapshot: Literal["full", "changes"] | None = None
    ignore: tuple[str, ...] = ()
    valid_from: str | None = None
    order_by: tuple[str, ...] = ()
    deleted_when: dict[str, tuple[str, ...]] = {}
    """Column to the values, as text, that mark a row as a delete."""
    max_deletes: int | str = "50%"
    parts: Literal["all", "latest"] | int | None = None
    partition_by: tuple[str, ...] = ()
    on_change: Literal["append", "replace"] | None = None
    history_columns: HistoryColumns = HistoryColumns()
    end_of_time: bool = False
    """End current rows at 9999-12-31 instead of null."""
    wait: Wait | None = None
    fallback: tuple[FileSource | DatabaseSource, ...] | Lookup = ()
    publish: Publish | None = None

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
