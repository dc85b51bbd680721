"""Where a feed's deliveries and their bad rows lie in the lake."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from forebay.delivery import Delivery
from forebay.errors import SystemFault
from forebay.stores.store import Item, Store

ZONES = ("raw", "quarantine")
REASONS = ".reasons.json"
_LONGEST_NAME = 255 - len(REASONS)
_LONGEST_PATH = 512  # an object's whole key may have 1,024 bytes


def stored_name(name: str) -> str:
    """The name itself, or its end if it is too long for a store. The ledger has the whole."""
    spelled = name.encode()
    if len(spelled) <= _LONGEST_PATH and max(map(len, spelled.split(b"/"))) <= _LONGEST_NAME:
        return name
    return spelled.rpartition(b"/")[2][-_LONGEST_NAME:].decode(errors="ignore")


class Stored(NamedTuple):
    item: Item
    delivery: str
    """The id in its path."""
    name: str


@dataclass(frozen=True)
class Zones:
    store: Store
    feed: str
    unnamed: set[str] = field(default_factory=set, compare=False, repr=False)
    """The keys of the rejects that this command has written, and no entry may name yet."""

    def key(self, delivery: Delivery, zone: str | None = None) -> str:
        return f"{self._folder(delivery, zone or delivery.zone)}/{stored_name(delivery.name)}"

    def quarantine_keys(self, delivery: Delivery) -> list[str]:
        key = self.key(delivery, "quarantine")
        return [key, key + REASONS]

    def rejects_folder(self, delivery_id: str) -> str:
        return f"rejects/{self.feed}/{delivery_id}"

    def rejects_keys(self, delivery: Delivery) -> list[str]:
        return [f"{self.rejects_folder(delivery.id)}/{name}" for name in delivery.rejects]

    def put_rejects(self, delivery_id: str, name: str, data: memoryview) -> None:
        self.store.put(self.note_rejects(delivery_id, name), data)

    def note_rejects(self, delivery_id: str, name: str) -> str:
        """As `Table.note`."""
        self.unnamed.add(key := f"{self.rejects_folder(delivery_id)}/{name}")
        return key

    def local_copy(self, delivery: Delivery, scratch: Path) -> Path:
        key = self.key(delivery)
        path = self.store.local_path(key) or scratch / f"kept-{delivery.id}"
        try:
            if not path.exists():
                self.store.download(key, path)
        except FileNotFoundError:
            raise SystemFault(
                f"The lake's copy of {delivery.name} is missing: expected it at {key}. "
                "Restore it from a backup or from the source."
            ) from None
        return path

    def place(
        self,
        decided: Sequence[Delivery],
        before: Mapping[str, Delivery],
        landed: Mapping[str, Path],
    ) -> None:
        """Puts each delivery in its zone. The ledger may name them only after this."""
        moved = [
            one
            for one in decided
            if one.zone and (one.id not in before or before[one.id].zone != one.zone)
        ]
        self.store.upload((self.key(one), landed[one.id]) for one in moved if one.id in landed)
        for one in moved:
            if one.id not in landed:
                self.store.copy(self.key(before[one.id]), self.key(one))
        for one in decided:
            if one.status == "quarantined":
                self.store.put(
                    self.key(one) + REASONS, json.dumps(one.to_json(), indent=2).encode()
                )

    def tidy(self, decided: Sequence[Delivery], before: Mapping[str, Delivery]) -> None:
        """Removes what the ledger has just stopped naming.

        A copy in raw always stays. That way two racing moves can never remove both copies.
        """
        stale: list[str] = []
        for one in decided:
            if old := before.get(one.id):
                stale += set(self.rejects_keys(old)) - set(self.rejects_keys(one))
                if old.zone == "quarantine" and one.zone == "raw":
                    stale += self.quarantine_keys(old)
        self.store.delete(stale)

    def erase(self, delivery: Delivery) -> None:
        """By listing, since an interrupted run may have left half a copy beside the whole one."""
        folders = [
            self.rejects_folder(delivery.id),
            *(self._folder(delivery, one) for one in ZONES),
        ]
        self.store.delete([item.key for folder in folders for item in self.store.list(folder)])

    def stored(self, zone: str) -> Iterator[Stored]:
        """Every file of the feed in raw, quarantine or rejects, whether the ledger names it."""
        folder = f"{zone}/{self.feed}"
        for item in self.store.list(folder):
            below = item.key.removeprefix(f"{folder}/")
            identity, _, name = (below.partition("/")[2] if zone in ZONES else below).partition("/")
            yield Stored(item, identity, name)

    def _folder(self, delivery: Delivery, zone: str | None) -> str:
        return f"{zone}/{self.feed}/{delivery.date.date()}/{delivery.id}"
