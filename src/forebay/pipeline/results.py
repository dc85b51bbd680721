"""What commands give back."""

from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any, Protocol

from forebay.definition.secrets import scrub, scrubbed
from forebay.delivery import Delivery

VERIFICATION_FACT = "verification"
KINDS_OF_CHANGE = ("new", "changed", "deleted", "unchanged")
_COLUMNS = ("date", "name", "status", "rows_read", "rows_loaded", "rows_rejected", "id")
_NOTEBOOK_ROWS = 50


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
        stated = {name: value for name, value in extras.items() if value}
        return dict(scrubbed({"feed": self.feed, "deliveries": deliveries, **stated}))

    def _repr_html_(self) -> str:
        """How a notebook shows it: the newest deliveries, and before all those in quarantine."""
        shown = sorted(self.deliveries, key=lambda one: one.status == "quarantined")[::-1]
        rows = [_row("th", [*_COLUMNS, "reasons"])] if shown else []
        for one in shown[:_NOTEBOOK_ROWS]:
            fields = one.to_json()
            reasons = " ".join(reason.message for reason in one.reasons)
            rows.append(_row("td", [*(fields[name] for name in _COLUMNS), reasons]))
        remarks = [
            f"deliveries: {len(shown):,}"
            + f" ({_NOTEBOOK_ROWS} shown)" * (len(shown) > _NOTEBOOK_ROWS),
            *(f"{kind} keys: {number:,}" for kind, number in (self.keys or {}).items()),
            *self.notes,
            *(self.verification.lines() if self.verification else ()),
            *filter(None, [self.error]),
        ]
        summary = escape(scrub("; ".join(remarks)))
        return f"<p><b>{escape(self.feed)}</b> {summary}</p><table>{''.join(rows)}</table>"


def _row(tag: str, cells: list[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(scrub(str(cell)))}</{tag}>' for cell in cells)}</tr>"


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

    def _repr_html_(self) -> str:
        return "".join(feed._repr_html_() for feed in self.feeds)


@dataclass(frozen=True)
class FeedRecord:
    """All that a feed's ledger tells of its past."""

    feed: str
    deliveries: list[Delivery]
    changes: dict[datetime, dict[str, int]]
    """For each date of a keyed feed, how many keys were new, changed, deleted and unchanged."""
    verification: dict[str, Any] | None
    """When `verify` last ran, and what it found."""
