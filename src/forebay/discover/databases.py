"""Proposes a feed for each table of a database."""

import os
import re
from pathlib import Path
from typing import Any

from forebay.definition.contract import name_key
from forebay.definition.database import VENDORS
from forebay.definition.feed import Feed
from forebay.discover.proposal import Proposal, ProposedFeed, counted, free_name, relative
from forebay.errors import UsageError
lazy from forebay.sources.databases.connecting import connect, parse_url
lazy from forebay.sources.databases.querying import describe_tables

_SQLITE_URL = re.compile(r"(sqlite(?:\+\w+)?:///)([^?]+)(.*)", re.DOTALL)
_SQLITE_START = b"SQLite format 3\0"


def database_url(location: str) -> str | None:
    """The location as a database's URL, if it is one. A SQLite file's path counts."""
    scheme = re.match(r"(\w+)(?:\+\w+)?://", location)
    if scheme:
        return location if scheme[1] in VENDORS else None
    if os.path.isfile(location) and os.access(location, os.R_OK):
        with open(location, "rb") as file:
            if file.read(len(_SQLITE_START)) == _SQLITE_START:
                return f"sqlite:///{location}"
    return None


def database_name(url: str) -> str:
    parsed = parse_url(url)
    return Path(parsed.database or parsed.host or parsed.drivername).name


def propose_tables(url: str, table: str | None, proposal: Proposal) -> None:
    """Extracts bring their own types and new columns, so these feeds need no contract."""
    tables = describe_tables(url, Path(), table)
    if not tables:
        raise UsageError(
            f"{database_name(url)} has no table. Name a schema with --table 'SCHEMA.*'."
        )
    empty = _empty_tables(url, [one.name for one in tables])
    if file := _SQLITE_URL.fullmatch(url):
        url = file[1] + relative(Path(file[2]), proposal.project) + file[3]
    proposal.defaults["source"] = {"database": proposal.without_password(url)}
    for one in tables:
        keys: dict[str, Any] = {"source": {"table": one.name}, "mode": "replace"}
        if one.primary_key:
            keys |= {"mode": "history", "key": one.primary_key}
        own = Feed.model_construct(mode=keys["mode"]).own_columns
        taken = set(map(name_key, one.columns))
        renamed = {
            free: name for name in one.columns if (free := free_name(name, taken, own)) != name
        }
        if renamed:
            as_sent = {name: None for name in one.primary_key if name not in renamed.values()}
            aliased = {free: {"type": None, "aliases": [name]} for free, name in renamed.items()}
            keys["columns"] = {**as_sent, **aliased}
            keys["drift"] = "add"
        summary = counted(len(one.columns), "column") + (
            "" if one.primary_key else ", no primary key"
        )
        feed = ProposedFeed(one.name.replace('"', ""), keys, summary)
        if one.name in empty:
            _allow_empty(feed)
        proposal.add(feed)


def _empty_tables(url: str, names: list[str]) -> set[str]:
    with connect(url, Path()) as session:
        tables = {name: session.quote(*session.find_table(name)) for name in names}
        dual = " FROM DUAL" if session.vendor in ("oracle", "mysql") else ""
        return {
            name
            for name, table in tables.items()
            if not session.run(f"SELECT 1{dual} WHERE EXISTS (SELECT 1 FROM {table})")
        }


def _allow_empty(feed: ProposedFeed) -> None:
    """A full snapshot with no rows would be quarantined."""
    if "key" in feed.keys:
        feed.keys["snapshot"] = "changes"
        advice = "remove `snapshot: changes`, so that deletes are seen"
    else:
        feed.keys["mode"] = "append"
        advice = "set `mode: replace`, or each extract adds every row again"
    feed.choices.append(f"The table is empty. Once it has rows, {advice}.")
