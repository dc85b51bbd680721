"""What `verify` found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

_SHOWN = 10


@dataclass(frozen=True)
class Mismatch:
    code: str
    message: str
    delivery: str | None = None
    """Its id."""
    name: str | None = None
    line: int | None = None
    key: dict[str, str | None] | None = None
    column: str | None = None
    expected: str | None = None
    found: str | None = None

    def __str__(self) -> str:
        key = ", ".join(
            f"{name}={'null' if text is None else text}" for name, text in (self.key or {}).items()
        )
        where = [
            self.name and f"{self.name} ({self.delivery})",
            self.line and f"line {self.line}",
            key and f"key {key}",
            self.column and f"column '{self.column}'",
        ]
        return ": ".join(filter(None, [", ".join(str(one) for one in where if one), self.message]))


@dataclass(frozen=True)
class Verification:
    feed: str
    deliveries: int
    """How many were checked against their digests."""
    rows: int = 0
    """How many of the table's were checked."""
    mismatches: Sequence[Mismatch] = field(default_factory=list)
    unlisted: int = 0
    """Further rows or keys that do not agree."""

    @property
    def exit_code(self) -> int:
        return 1 if self.mismatches else 0

    def summary(self) -> dict[str, Any]:
        """It holds no cell values, so the ledger can keep it."""
        return {
            "match": not self.mismatches,
            "deliveries": self.deliveries,
            "rows": self.rows,
            "mismatch_count": len(self.mismatches) + self.unlisted,
        }

    def to_json(self) -> dict[str, Any]:
        return {**self.summary(), "mismatches": list(map(asdict, self.mismatches))}

    def lines(self) -> list[str]:
        if not self.mismatches:
            deliveries = (
                f"{self.deliveries:,} {'delivery' if self.deliveries == 1 else 'deliveries'}"
            )
            rows = f"{self.rows:,} {'row agrees' if self.rows == 1 else 'rows agree'}"
            return [f"verified: {deliveries} intact, and {rows} with raw"]
        total = len(self.mismatches) + self.unlisted
        more = [f"  and {total - _SHOWN:,} more"] * (total > _SHOWN)
        if any(one.code.startswith("raw_") for one in self.mismatches):
            advice = "Restore those files from a backup or from the source, and verify again."
        else:
            advice = f"`forebay rebuild {self.feed}` makes the table again from raw."
        listed = [f"  {one}" for one in self.mismatches[:_SHOWN]]
        return [
            f"verification failed: {total:,} {'mismatch' if total == 1 else 'mismatches'}",
            *listed,
            *more,
            advice,
        ]
