"""The ledger's record of the definition that a table was made under."""

import hashlib
import json
from functools import cache
from typing import Any

from forebay.definition.feed import Feed
from forebay.definition.secrets import MASK, scrub
from forebay.lake.state import State

DEFINITION_FACT = "definition"
_UNRECORDED = {"source", "contract", "wait", "fallback", "publish"}


class _Forgotten(Exception):
    """A value was recorded masked, and today's definition no longer has it."""


def record_of(feed: Feed) -> dict[str, Any]:
    """The part of a definition that decides verdicts and rows, as the ledger keeps it."""
    recorded: dict[str, Any] = _masked(_settings(feed))
    return recorded


def is_recorded(state: State, feed: Feed) -> bool:
    return json.dumps(state.fact(DEFINITION_FACT)) == json.dumps(record_of(feed))


def recorded_feed(state: State, feed: Feed) -> Feed:
    """The definition that the table was made under. Its `forgotten_keys` are today's."""
    if state.fact(DEFINITION_FACT) is None or is_recorded(state, feed):
        return feed
    recalled, forgotten = _recall(state, feed)
    return Feed.model_validate({**recalled, "source": "recorded"}).model_copy(
        update={name: getattr(feed, name) for name in (*_UNRECORDED, *forgotten)}
    )


def forgotten_keys(state: State, feed: Feed) -> list[str]:
    """The keys that have changed from a secret value, which the ledger cannot tell."""
    return _recall(state, feed)[1]


def _recall(state: State, feed: Feed) -> tuple[dict[str, Any], list[str]]:
    today, recalled, forgotten = _settings(feed), {}, []
    for key, value in (state.fact(DEFINITION_FACT) or {}).items():
        try:
            recalled[key] = _unmasked(value, today.get(key))
        except _Forgotten:
            forgotten.append(key)
    return recalled, forgotten


def _settings(feed: Feed) -> dict[str, Any]:
    return feed.model_dump(mode="json", exclude=_UNRECORDED, exclude_unset=True)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return _digest(value) if isinstance(value, str) and scrub(value) != value else value


def _unmasked(recorded: Any, today: Any) -> Any:
    if isinstance(recorded, dict):
        keyed = today if isinstance(today, dict) else {}
        return {key: _unmasked(item, keyed.get(key)) for key, item in recorded.items()}
    if isinstance(recorded, list):
        placed = dict(enumerate(today if isinstance(today, list) else ()))
        return [_unmasked(item, placed.get(at)) for at, item in enumerate(recorded)]
    if not isinstance(recorded, str) or MASK not in recorded:
        return recorded
    if isinstance(today, str) and recorded in (today, _digest(today), scrub(today)):
        return today
    raise _Forgotten


@cache
def _digest(text: str) -> str:
    """Long enough to notice a change, too short to confirm many guesses, and slow to guess at."""
    secret = text.encode(errors="surrogateescape")
    return MASK + hashlib.scrypt(secret, salt=b"forebay", n=2**14, r=8, p=1, dklen=4).hex()
