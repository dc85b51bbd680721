"""Fetches a feed's contract from its home. Nothing is remembered, so a change needs no redeploy."""

import json
import re
import tempfile
from pathlib import Path

from forebay.definition.agreement import fit_to_contract
from forebay.definition.contract import Column, ContractHome
from forebay.definition.feed import Definition, Feed
from forebay.definition.model import Misfit
from forebay.definition.nodes import read_text
from forebay.definition.schemas.reading import apply_schema
from forebay.definition.secrets import scrub
from forebay.definition.types import stored_type
from forebay.delivery import Refusal
from forebay.errors import DefinitionError, UsageError
from forebay.sources.locating import locate
from forebay.sources.queries import query_rows
lazy from forebay.formats.control_file import open_control_file

NO_CONTRACT = "no_contract"


def by_delivery(feed: Feed) -> bool:
    """Whether the contract's query looks a document up by each delivery's name."""
    return bool(feed.contract and re.search(r"(?<![:\w\\]):name\b", feed.contract.query or ""))


def resolve_contract(name: str, definition: Definition, delivery_name: str | None = None) -> Feed:
    """The feed, with `columns` filled in.

    A contract that goes `by_delivery` needs the delivery's name, and raises Refusal if that has no
    sound document. A database that fails is an error all the same.
    """
    feed = definition.feeds[name]
    home = feed.contract
    if home is None:
        return feed
    if by_delivery(feed) and delivery_name is None:
        return feed.model_copy(update={"drift": feed.drift or "reject"})
    if not home.query:
        with tempfile.TemporaryDirectory() as scratch:
            return _fitted(_from_file(home, name, definition, Path(scratch)), name, home)
    values = {**definition.params, "feed": name, "name": delivery_name}
    rows = query_rows(str(home.database), home.query, values, definition.folder)
    try:
        text = _document_in(rows, name, feed)
        return _fitted(apply_schema(text, "The result of `contract.query`", name, feed), name, home)
    except DefinitionError as error:
        if not by_delivery(feed):
            raise
        raise Refusal(
            NO_CONTRACT,
            f"{str(error).rstrip('.')}. Correct the schema document for this name, and run again.",
        ) from None


def _fitted(feed: Feed, name: str, home: ContractHome) -> Feed:
    try:
        return fit_to_contract(feed)
    except Misfit as misfit:
        key = ".".join(map(str, misfit.path))
        source = home.like or home.file or "its database"
        raise DefinitionError(scrub(f"feeds.{name}.{key}, by {source}: {misfit}")) from None


def _document_in(rows: list[dict[str, object]], name: str, feed: Feed) -> str:
    cells = [cell for row in rows for cell in row.values()]
    if cells in ([], [None]) and by_delivery(feed):
        raise Refusal(
            NO_CONTRACT,
            "`contract.query` finds no schema document for this name. Add one, and run again.",
        )
    if len(cells) != 1 or cells[0] is None:
        found = "null" if cells == [None] else f"{len(rows)} rows with {len(cells)} cells"
        raise DefinitionError(
            f"feeds.{name}.contract: expected the query to give one cell that holds a schema "
            f"document, but it gave {found}"
        )
    if isinstance(cells[0], bytes | memoryview):
        return bytes(cells[0]).decode("utf-8-sig", errors="replace")
    return json.dumps(cells[0]) if isinstance(cells[0], dict | list) else str(cells[0])


def _from_file(home: ContractHome, name: str, definition: Definition, scratch: Path) -> Feed:
    feed, location = definition.feeds[name], str(home.like or home.file)
    try:
        path = locate(home.located(), definition.folder, scratch, definition.connections)
        if home.like:
            return feed.model_copy(update={"columns": _columns_like(path, feed, scratch)})
    except (UsageError, Refusal) as error:
        raise DefinitionError(scrub(f"feeds.{name}.contract, {location}: {error}")) from None
    return apply_schema(read_text(path, "the schema document"), scrub(location), name, feed)


def _columns_like(path: Path, feed: Feed, scratch: Path) -> dict[str, Column]:
    document = open_control_file(path, feed.format, scratch)
    return {
        name: Column(type=kind if document.typed and kind == stored_type(kind) else None)
        for name, kind in zip(document.names, document.types, strict=True)
    }
