"""What commands give back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from forebay.delivery import Delivery

KINDS_OF_CHANGE = ("new", "changed", "deleted", "unchanged")


class Proof(Protocol):
    """The result of verifying one feed."""

    @property
    def exit_code(self) -> int: ...

    def to_json(self) -> dict[str, Any]: ...

    def lines(self) -> list[str]: ...


@dataclass
class FeedResult:
    feed: str
    deliveries: list[Delivery] = field(default_factory=list)
    """By date, then name."""
    keys: dict[str, int] | None = None
    """In a keyed feed, how many keys were new, changed, deleted and unchanged."""
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    exit_code: int = 0
    verification: Proof | None = None

    def to_json(self) -> dict[str, Any]:
        extras = {
            "keys": self.keys,
            "notes": self.notes,
            "error": self.error,
            "verification": self.verification and self.verification.to_json(),
        }
        deliveries = [one.to_json() for one in self.deliveries]
        return {"feed": self.feed, "deliveries": deliveries} | {
            name: value for name, value in extras.items() if value
        }


@dataclass
class Result:
    """The outcome of one command for each of its feeds."""

    command: str
    feeds: list[FeedResult]

    @property
    def exit_code(self) -> int:
        """The worst of the feeds' codes."""
        return max((feed.exit_code for feed in self.feeds), default=0)

    @property
    def deliveries(self) -> list[Delivery]:
        return [delivery for feed in self.feeds for delivery in feed.deliveries]

    def to_json(self) -> dict[str, Any]:
        return {"feeds": [feed.to_json() for feed in self.feeds]}


@dataclass(frozen=True)
class FeedRecord:
    """All that a feed's ledger tells of its past."""

    feed: str
    deliveries: list[Delivery]
    changes: dict[datetime, dict[str, int]]
    """For each date of a keyed feed, how many keys were new, changed, deleted and unchanged."""
    verification: dict[str, Any] | None
    """When `verify` last ran, and what it found."""
