"""A feed's numbered, immutable entries: what arrived, and what was decided."""

import json
import re
import sqlite3
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from forebay.delivery import Delivery
from forebay.errors import SystemFault, UsageError
from forebay.lake.redacting import redact_entry
from forebay.lake.state import State, encode, shape_id
from forebay.stores.store import Store

FORMAT_VERSION = 1
_ENTRIES_TO_A_CHECKPOINT = 25
_DELIVERIES_TO_A_CHECKPOINT = 5000
_ENTRY = re.compile(r"(\d{12})\.json")
_CHECKPOINT = re.compile(rf"checkpoints/(\d{{12}})\.v{FORMAT_VERSION}\.sqlite")


class Overtaken(Exception):
    """Another run wrote to the ledger first. Read again, and plan again."""


@dataclass
class Entry:
    command: str
    deliveries: Sequence[Delivery] = ()
    marks: Mapping[str, str] = field(default_factory=dict)
    changes: Mapping[datetime, Mapping[str, int]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """Values that replace earlier ones of their name, such as the definition."""


class Ledger:
    def __init__(self, store: Store, feed: str) -> None:
        self._store, self._feed = store, feed
        self._folder = f"ledger/{feed}"
        self.number = self._checkpointed = 0
        """The newest entry that has been read."""
        self.state = self._read_checkpoint()
        for number in self._later_entries():
            with self._entry(number) as body:
                self._apply(body)

    def has_moved_on(self) -> bool:
        return self._store.stat(self._key(self.number + 1)) is not None

    def mark(self) -> str:
        """Tells the newest entry from one that had its number before a restore."""
        item = self._store.stat(self._key(self.number))
        return item.mark if item else ""

    def append(self, entry: Entry) -> None:
        shapes = {one.shape for one in entry.deliveries if one.shape is not None}
        body = {
            "format": FORMAT_VERSION,
            "number": self.number + 1,
            "time": datetime.now(UTC).isoformat(),
            "writer": uuid.uuid4().hex,
            "command": entry.command,
            "shapes": {shape_id(shape): shape for shape in shapes},
            "deliveries": [encode(one) for one in entry.deliveries],
            "marks": entry.marks,
            "changes": {date.isoformat(): counts for date, counts in entry.changes.items()},
            "facts": entry.facts,
        }
        key, data = self._key(self.number + 1), json.dumps(body).encode()
        if not self._store.put_new(key, data):
            raise Overtaken
        self.state.put(entry.deliveries)
        self._apply({**body, "deliveries": []})

    def checkpoint_if_due(self) -> None:
        if (
            self.number - self._checkpointed < _ENTRIES_TO_A_CHECKPOINT
            and self.state.unsaved < _DELIVERIES_TO_A_CHECKPOINT
        ):
            return
        self._checkpoint()

    def redact(self, delivery_id: str, names: Collection[str]) -> None:
        """Takes what can quote a purged delivery out of all entries. `names` are only its own."""
        redacted = {}
        for number in range(1, self.number + 1):
            with self._entry(number) as body:
                if redact_entry(body, delivery_id, names):
                    redacted[number] = json.dumps(body).encode()
        # Only now is it sure that the entries can do without the checkpoints.
        checkpoints = self._checkpoints()
        self._store.delete(key for _, key in checkpoints)
        for number, data in redacted.items():
            self._store.put(self._key(number), data)
        if checkpoints:
            Ledger(self._store, self._feed)._checkpoint()

    def _checkpoint(self) -> None:
        older = self._checkpoints()
        key = f"{self._folder}/checkpoints/{self.number:012}.v{FORMAT_VERSION}.sqlite"
        self._store.put(key, self.state.checkpoint())
        self._store.delete(key for number, key in older if number < self.number)
        self._checkpointed = self.number

    def _key(self, number: int) -> str:
        return f"{self._folder}/{number:012}.json"

    def _checkpoints(self) -> list[tuple[int, str]]:
        keys = [item.key for item in self._store.list(f"{self._folder}/checkpoints")]
        return sorted((int(found[1]), key) for key in keys if (found := _CHECKPOINT.search(key)))

    def _read_checkpoint(self) -> State:
        tried = None
        while (checkpoints := self._checkpoints()) and checkpoints[-1] != tried:
            number, key = tried = checkpoints[-1]
            # A newer one may just have replaced it. If it is damaged, the entries say all it did.
            with suppress(FileNotFoundError, sqlite3.DatabaseError):
                state = State(self._store.local_path(key) or self._store.get(key))
                self.number = self._checkpointed = number
                return state
        return State()

    def _later_entries(self) -> range:
        items = self._store.list(self._folder, after=self._key(self.number))
        names = (item.key.removeprefix(f"{self._folder}/") for item in items)
        numbers = [int(found[1]) for name in names if (found := _ENTRY.fullmatch(name))]
        return range(self.number + 1, max(numbers, default=0) + 1)

    @contextmanager
    def _entry(self, number: int) -> Iterator[dict[str, Any]]:
        try:
            body = json.loads(self._store.get(self._key(number)))
            if body["format"] > FORMAT_VERSION:
                raise UsageError(
                    f"This lake was written by a newer Forebay: {self._key(number)} has format "
                    f"version {body['format']}, and this Forebay reads up to {FORMAT_VERSION}. "
                    "Upgrade Forebay."
                )
            yield body
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise SystemFault(
                f"The ledger entry {self._key(number)} is missing or damaged. "
                "Restore it from a backup of the lake."
            ) from error

    def _apply(self, body: dict[str, Any]) -> None:
        self.state.learn_shapes(body["shapes"])
        self.state.put(map(self.state.decode, body["deliveries"]))
        self.state.put_marks(body["marks"])
        self.state.put_changes(
            {datetime.fromisoformat(date): counts for date, counts in body["changes"].items()}
        )
        self.state.put_facts(body["facts"])
        self.number = body["number"]
