"""What the ledger knows of one file or database extract."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

type Status = Literal["loaded", "quarantined", "superseded", "duplicate", "retracted", "purged"]


class Reason(NamedTuple):
    """Why a delivery was refused. The message holds no cell values, since the ledger keeps it."""

    code: str
    message: str


class Refusal(Exception):
    """Carries a reason out of a reader. Whoever opens a delivery turns it into a verdict."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.reason = Reason(code, message)

    def __str__(self) -> str:
        return self.reason.message


type Shape = tuple[tuple[str, str], ...]
"""Column names, each with its type name."""


@dataclass(frozen=True)
class Delivery:
    """One version of one name on one business date, and what became of it."""

    id: str
    name: str
    date: datetime
    dated: bool
    """False when `date` is a stamp that a run gave it."""
    digest: str
    """What identifies its content: `sha256` for a file, a digest of the rows for an extract."""
    sha256: str
    size: int
    arrived: datetime
    sequence: int
    """Its place in the order of arrival."""
    slot: str
    """Versions that share a slot correct each other: at most one of them is loaded."""
    contested: bool = False
    """It changed an undated file that was already loaded, and `on_change` has not said how."""
    defect: Reason | None = None
    """What is wrong with it whatever it holds, such as an impossible date in its name."""
    released: bool = False
    status: Status = "quarantined"
    zone: Literal["raw", "quarantine"] | None = None
    reasons: tuple[Reason, ...] = ()
    layout: str | None = None
    shape: Shape | None = None
    """The table columns that it fills. None until it has been loaded once."""
    rows_read: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0
    rows_duplicate: int = 0
    rows_conflicting: int = 0
    """The share of `rows_rejected` that contradicts another row of the same key."""
    keys_unreadable: bool = False
    latest_change: int | None = None
    """The greatest `valid_from` among its rows, in microseconds since 1970."""
    rejects: tuple[str, ...] = ()
    """The names of the files that list its bad rows."""

    def to_json(self) -> dict[str, Any]:
        """The fields that `--json` shows."""
        return {
            "id": self.id,
            "name": self.name,
            "date": spell_instant(self.date),
            "status": self.status,
            "layout": self.layout,
            "rows_read": self.rows_read,
            "rows_loaded": self.rows_loaded,
            "rows_rejected": self.rows_rejected,
            "rows_duplicate": self.rows_duplicate,
            "reasons": [reason._asdict() for reason in self.reasons],
            "size": self.size,
            "sha256": self.sha256,
            "arrived": spell_instant(self.arrived),
            "released": self.released,
        }


def delivery_id(name: str, date: datetime, digest: str) -> str:
    """The same delivery has the same id in every lake, whenever it arrives."""
    identity = "\n".join([name, spell_instant(date), digest])
    return hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:16]


def spell_instant(instant: datetime) -> str:
    """A UTC instant in ISO form, ending in Z."""
    return instant.isoformat().replace("+00:00", "Z")
