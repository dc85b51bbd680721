"""Checks that a feed's keys agree with each other and with its contract."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from forebay.definition.contract import name_key
from forebay.definition.copy_mappings import check_copied_dates, with_copy_settings
from forebay.definition.database import DatabaseSource
from forebay.definition.feed import DATE, Feed
from forebay.definition.layout import Layout
from forebay.definition.model import Misfit, nearest

_KEYED = ("key", "snapshot", "ignore", "valid_from", "order_by", "deleted_when")
_FEED_NAME = re.compile(r"\w([\w .$#@+=-]*[\w$#@+=-])?")
_MOST_NAME_BYTES = 200
_log = logging.getLogger("forebay")


def is_feed_name(name: str) -> bool:
    """A feed's name is a folder in the lake, so it can hold no path."""
    # `\w` leaves out accents and vowel signs that are characters of their own.
    unmarked = "".join(one for one in name if not unicodedata.category(one).startswith("M"))
    return bool(_FEED_NAME.fullmatch(unmarked)) and len(name.encode()) <= _MOST_NAME_BYTES


def idle_keys(feed: Feed) -> Iterator[tuple[str, str]]:
    """The keys that ask for something which this feed's mode does not do, and what they are for."""
    asked = {key for key in feed.model_fields_set if getattr(feed, key)}
    if not feed.keyed:
        yield from ((key, "`mode: upsert` or `mode: history`") for key in _KEYED if key in asked)
    if feed.mode != "history":
        yield from ((key, "`mode: history`") for key in {"history_columns", "end_of_time"} & asked)
    if feed.whole and feed.on_change == "append":
        yield "on_change", "`mode: append`"
    if not feed.whole and feed.parts not in (None, "all"):
        yield "parts", "`mode: replace` or `snapshot: full`"
    if not feed.whole and "max_deletes" in feed.model_fields_set and feed.max_deletes != "100%":
        yield "max_deletes", "`mode: replace` or `snapshot: full`"


def check_feed(feed: Feed) -> Feed:
    """The feed with its column names spelled as its contract spells them. Raises Misfit."""
    for key, purpose in idle_keys(feed):
        raise Misfit(
            (key,),
            f"this has no effect in this {feed.mode} feed: it is for {purpose}. Remove it, or "
            "change the feed (a loaded one then needs `forebay rebuild`)",
        )
    if feed.keyed and not feed.key:
        raise Misfit(("mode",), f"{feed.mode} needs `key`, the columns that identify a row")
    sources = (feed.source, *(feed.fallback if isinstance(feed.fallback, tuple) else ()))
    if feed.whole and any(isinstance(one, DatabaseSource) and one.cursor for one in sources):
        raise Misfit(
            ("source", "cursor"),
            "a cursor takes only newer rows, so every other row would be deleted. "
            "Set `snapshot: changes`, or use `mode: append` or `mode: upsert`",
        )
    if feed.columns and feed.contract:
        raise Misfit(("contract",), "give `columns` or `contract`, not both")
    if feed.drift == "exact" and not (feed.columns or feed.contract):
        raise Misfit(("drift",), "exact needs `columns` or `contract` to compare files with")
    _check_unique(("layouts",), [layout.name for layout in feed.layouts])
    _check_unique(("history_columns",), feed.own_columns)
    if feed.drift == "ignore" and not (feed.columns or feed.contract):
        _log.warning(
            "`drift: ignore` leaves no column out of a feed with no `columns` or `contract`."
        )
    return fit_to_contract(with_copy_settings(feed))


def fit_to_contract(feed: Feed) -> Feed:
    """Checks every key that names a column."""
    if feed.columns:
        feed = _respell(feed, _spellings(feed))
        _check_role_types(feed)
        check_copied_dates(feed)
    for key in ("key", "ignore", "order_by", "partition_by"):
        _check_unique((key,), getattr(feed, key))
    for name in feed.partition_by:
        if name != DATE and name_key(name) in map(name_key, feed.own_columns):
            raise Misfit(("partition_by",), f"of Forebay's own columns, only {DATE} can be one")
    identity = {name_key(name) for name in feed.key}
    for name in feed.ignore:
        if name_key(name) in identity:
            raise Misfit(("ignore",), f"'{name}' is part of the key, so it cannot be ignored")
    return feed


def _check_unique(path: tuple[str, ...], names: list[str] | tuple[str, ...]) -> None:
    seen = set()
    for name in names:
        if not name.strip():
            raise Misfit(path, "a name is empty")
        if name_key(name) in seen:
            raise Misfit(path, f"the name '{name}' is used twice")
        seen.add(name_key(name))


def _spellings(feed: Feed) -> dict[str, str]:
    """Each name and alias, as `name_key` has it, to its column."""
    columns = feed.columns or {}
    own = {name_key(name) for name in feed.own_columns}
    spellings: dict[str, str] = {}
    for name in columns:
        if not name.strip() or name_key(name) in own:
            raise Misfit(
                ("columns", name),
                f"the name '{name}' is {'one that Forebay adds' if name.strip() else 'empty'}. "
                "Give the column another, with the source's name under `aliases`",
            )
    named = [(name, name) for name in columns]
    aliased = [(alias, name) for name, column in columns.items() for alias in column.aliases]
    for spelling, name in named + aliased:
        other = spellings.setdefault(name_key(spelling), name)
        if other != name:
            raise Misfit(
                ("columns", name),
                f"'{spelling}' already stands for the column '{other}'. "
                "Names match whatever their letter case or surrounding spaces",
            )
    return spellings


def _respell(feed: Feed, spellings: dict[str, str]) -> Feed:
    def spell(name: str, *path: str | int) -> str:
        if name_key(name) in spellings:
            return spellings[name_key(name)]
        if (path == ("ignore",) and feed.drift_rule == "add") or (
            path == ("partition_by",) and name == DATE and DATE in feed.own_columns
        ):
            return name
        hint = " Write several columns as a list: [a, b]" if "," in name else ""
        hint = hint or nearest(name, feed.columns or ())
        raise Misfit(path, f"'{name}' is not a column of the contract.{hint}")

    def mapped(at: int, layout: Layout) -> Layout:
        if not layout.map:
            return layout
        names = [spell(name, "layouts", at, "map", name) for name in layout.map]
        if len(set(names)) < len(names):
            raise Misfit(("layouts", at, "map"), "one column is mapped twice")
        return layout.model_copy(update={"map": dict(zip(names, layout.map.values(), strict=True))})

    spelled: dict[str, Any] = {
        key: tuple(spell(name, key) for name in getattr(feed, key))
        for key in ("key", "ignore", "order_by", "partition_by")
    }
    spelled["valid_from"] = feed.valid_from and spell(feed.valid_from, "valid_from")
    spelled["deleted_when"] = {
        spell(name, "deleted_when"): marks for name, marks in feed.deleted_when.items()
    }
    spelled["layouts"] = tuple(mapped(at, layout) for at, layout in enumerate(feed.layouts))
    return feed.model_copy(update={key: value for key, value in spelled.items() if value})


def _check_role_types(feed: Feed) -> None:
    columns = feed.columns or {}
    if feed.valid_from and columns[feed.valid_from].type not in ("date", "timestamp", None):
        kind = columns[feed.valid_from].type
        raise Misfit(("valid_from",), f"'{feed.valid_from}' is {kind}, not a date or a timestamp")
    for name, marks in feed.deleted_when.items():
        try:
            for mark in marks:
                columns[name].stated(name, mark)
        except ValueError as error:
            raise Misfit(("deleted_when",), str(error)) from None
