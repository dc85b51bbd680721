"""Tells the kinds of schema document apart, and gives a feed the contract that one holds."""

import json
import logging
from typing import Any

from forebay.definition.binding import bind_options
from forebay.definition.contract import Column, name_key
from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.definition.nodes import parse
from forebay.definition.schemas.datafactory import read_dataset, read_structure
from forebay.definition.schemas.odcs import read_odcs
from forebay.definition.schemas.tableschema import read_table_schema
from forebay.definition.schemas.vocabulary import Schema, for_feed, listed
from forebay.definition.secrets import scrub
from forebay.errors import DefinitionError, UsageError

_CURLY_QUOTES = str.maketrans("“”„‘’\u00a0", '"""\'\' ')


def apply_schema(text: str, where: str, name: str, feed: Feed) -> Feed:
    """The feed with the document's columns, and with its format under the feed's own."""
    document = parse(_straighten(text), where).texts()
    try:
        schema = _read(document, name, Schema(_given(feed)))
        columns = {
            column: bind_options(Column, _widen(keys, schema, feed), f"the column '{column}'")
            for column, keys in schema.columns.items()
        }
        format = _merge_format(schema, feed.format)
        if not columns and not (schema.format.get("type") and feed.drift_rule == "add"):
            raise ValueError("it lists no column")
    except (ValueError, UsageError) as error:
        raise DefinitionError(scrub(f"{where}, the contract of '{name}': {error}")) from None
    if schema.key and not _is_feed_key(schema.key, columns, feed):
        schema.unchecked.append("that primaryKey is unique")
    if schema.unchecked:
        unchecked = "; ".join(dict.fromkeys(schema.unchecked))
        logging.getLogger("forebay").warning("%s: Forebay does not check %s", where, unchecked)
    return feed.model_copy(update={"columns": columns or None, "format": format})


def _straighten(text: str) -> str:
    """JSON that was pasted from a document may have had its quotes curled."""
    if text.lstrip().startswith(("[", "{")) and text != text.translate(_CURLY_QUOTES):
        try:
            json.loads(text)
        except ValueError, RecursionError:
            return text.translate(_CURLY_QUOTES)
    return text


def _given(feed: Feed) -> frozenset[str]:
    layouts = [
        one.format.model_fields_set | ({"map"} if one.map else set()) for one in feed.layouts
    ]
    return frozenset(feed.format.model_fields_set.union(set.intersection(*layouts or [set()])))


def _is_feed_key(key: list[str], columns: dict[str, Column], feed: Feed) -> bool:
    """A feed checks its own key, and so any that includes it."""
    aliases = (alias for name in key if name in columns for alias in columns[name].aliases)
    return bool(feed.key) and set(map(name_key, feed.key)) <= set(map(name_key, (*key, *aliases)))


def _read(document: Any, feed: str, schema: Schema) -> Schema:
    if isinstance(document, list):
        return read_structure(document, schema)
    document = document if isinstance(document, dict) else {}
    if "resources" in document:
        document = for_feed(listed(document["resources"], "resources"), feed, "resources")
    inner = document.get("schema")
    if "fields" in document:
        return read_table_schema(document, {}, schema)
    if isinstance(inner, dict) and "fields" in inner:
        return read_table_schema(inner, document, schema)
    # A dataset in an ARM template has an `apiVersion` too.
    versioned = "apiVersion" in document and "properties" not in document
    if versioned or document.get("kind") == "DataContract":
        return read_odcs(document, feed, schema)
    properties = document.get("properties", document)
    if isinstance(properties, dict) and properties.keys() & {
        "schema",
        "structure",
        "typeProperties",
    }:
        return read_dataset(properties, schema)
    raise ValueError(
        "expected a Data Factory structure or dataset, a Frictionless Table Schema or an ODCS 3 "
        "contract. For a sample of the data, write `like` in place of `file`"
    )


def _widen(column: dict[str, Any], schema: Schema, feed: Feed) -> dict[str, Any]:
    """Text read as a 32-bit float would be rounded, so that type is kept for typed sources."""
    typed = schema.format.get("type") == "parquet" or feed.drift == "exact"
    return column | {"type": "float"} if column["type"] == "float32" and not typed else column


def _merge_format(schema: Schema, own: Format) -> Format:
    stated = {key: getattr(own, key) for key in own.model_fields_set}
    return bind_options(Format, schema.format | stated, "its format")
