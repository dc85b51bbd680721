"""Phrases that the terminal and the HTML report share."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time
from typing import NamedTuple

from forebay.definition.secrets import scrub
from forebay.delivery import Delivery, Reason
from forebay.pipeline.results import KINDS_OF_CHANGE

STATUSES = ("loaded", "quarantined", "superseded", "duplicate", "retracted", "purged")

_RELEASES = {
    "max_rejects": "load its good rows",
    "max_deletes": "load it, with its deletes",
    "empty_snapshot": "load it, and delete every row",
} | dict.fromkeys(
    ("possible_rename", "unknown_column", "missing_column", "column_order", "parts", "on_change"),
    "load it as it is",
)
_ADVICE = re.compile(r"(?<=\.) [^.]{0,80}`forebay (?:rejects|release) [^`]+`[^.]{0,80}\.")
_EXAMPLE = re.compile(r"[:;] line(?= \d)")


class Step(NamedTuple):
    command: str
    purpose: str


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def day(date: datetime) -> str:
    """A business date, with its time only if it has one."""
    return date.date().isoformat() if date.time() == time() else f"{date:%Y-%m-%d %H:%M}"


def tally(deliveries: Iterable[Delivery]) -> str:
    counts = Counter[str](one.status for one in deliveries)
    return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])


def key_changes(keys: Mapping[str, int]) -> str:
    return ", ".join(f"{keys.get(kind, 0):,} {kind}" for kind in KINDS_OF_CHANGE)


def command(*words: str, options: Sequence[str] = ()) -> str:
    """A command that can be pasted into a shell, whatever its words hold."""
    return shlex.join(["forebay", *map(scrub, (*words, *options))])


def explanation(reason: Reason) -> str:
    """The message without the commands in it, for where `remedies` stand beside it.

    Each bad line that it gives as an example starts a line of its own.
    """
    message = _ADVICE.sub("", reason.message)
    return _EXAMPLE.sub(".\nLine", message) if reason.code == "max_rejects" else message


def remedies(feed: str, delivery: Delivery, options: Sequence[str] = ()) -> list[Step]:
    """What a person can do about a quarantined delivery. `options` name the project."""
    codes = [reason.code for reason in delivery.reasons]
    run = command("run", feed, options=options)
    actions = [Step(run, "after correcting the file or the project file")]
    if delivery.rejects:
        rejects = command("rejects", feed, delivery.id, options=options)
        actions.insert(0, Step(rejects, "list its bad rows"))
    if codes and all(code in _RELEASES for code in codes) and not delivery.released:
        release = command("release", feed, delivery.id, options=options)
        actions.append(Step(release, _RELEASES[codes[0]]))
    return [*actions, Step(command("retract", feed, delivery.id, options=options), "dismiss it")]
