"""What a source has for a run, and what it may ask of the ledger to decide that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from pathlib import Path
from time import monotonic
from typing import NamedTuple, Protocol

from forebay.delivery import Delivery, Reason, Status


def midnight(instant: datetime | None = None) -> datetime:
    """The start of that day, or of today."""
    return datetime.combine(instant or datetime.now(UTC), time(), UTC)


@dataclass(frozen=True)
class Request:
    """The dates that a run asks for, as UTC instants, both included."""

    first: datetime | None = None
    last: datetime | None = None
    single: bool = False
    """True for `--date`: `first` and `last` are then the same."""
    refresh: bool = False
    rescan: bool = False
    waits: bool = True
    """False for `plan`, which looks once."""
    began: float = field(default_factory=monotonic, compare=False)
    """When the feed's wait began."""

    def covers(self, date: datetime) -> bool:
        """A last date without a time of day covers the whole of that day."""
        same_day = self.last and self.last.time() == time() and self.last.date() == date.date()
        return (self.first or date) <= date and bool(same_day or date <= (self.last or date))


class Fetched(NamedTuple):
    digest: str
    sha256: str
    size: int


@dataclass(frozen=True)
class Offer:
    """A file or an extract that could become a delivery."""

    name: str
    date: datetime | None
    """None when it is undated."""
    mark: str | None
    """Equal marks under one name mean equal bytes. None: it must be fetched to tell."""
    fetch: Callable[[Path], Fetched | None]
    """Copies it to a new local file, and digests the copy. None: it changed meanwhile.

    Called from several threads at once.
    """
    extract: bool = False
    """It is Parquet made from a database's rows."""
    slot: str | None = None
    """The slot to join, where its name does not tell. An extract never displaces a loaded one."""
    refusal: Reason | None = None
    """It is kept, and quarantined for this reason whatever it holds."""
    repeats: Callable[[Delivery], bool] | None = None
    """Whether a delivery with its bytes is this very file, by way of a source or its fallback."""
    finishes: Delivery | None = None
    """It is wanted only if it starts with this delivery's bytes."""


class Known(Protocol):
    """The ledger's memory of one feed."""

    def marks(self) -> Mapping[str, str]:
        """Each name's mark when it was last fetched."""

    def unmarked_names(self) -> list[str]:
        """Those of extracts, since every file has a mark."""

    def versions(self, name: str) -> list[Delivery]:
        """Every delivery of a name, in the order of arrival."""

    def on(self, date: datetime) -> list[Delivery]: ...

    def date_before(self, date: datetime | None, status: Status = "loaded") -> datetime | None:
        """The nearest earlier date with such a delivery. For None, the newest."""

    def local_copy(self, delivery: Delivery) -> Path:
        """A delivery's bytes on this machine."""
