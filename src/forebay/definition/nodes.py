"""YAML as a tree that keeps each scalar's text and line.

What a scalar means is left to the key that holds it, so `no`, `01234` and `1.10` stay as written.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from forebay.definition.secrets import scrub
from forebay.errors import DefinitionError

MOST_BYTES = 16 * 2**20
MOST_NODES = 1_000_000
MOST_DEPTH = 40

_SURROGATES = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_QUOTE_HINT = "Put quotes around a value that starts with { * % or @, or has { or , inside {} or []"


@dataclass(slots=True)
class Node:
    value: str | list[Node] | dict[str, Node]
    file: str
    line: int
    """For a mapping's value, the line of its key."""
    plain: bool = False
    """An unquoted scalar, which may be a number, a boolean or null."""
    size: int = 1
    depth: int = 0
    known: tuple[str, ...] = ()
    """The keys that this mapping may have, once it has met its model."""

    @property
    def null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")

    def holding(self, value: str | list[Node] | dict[str, Node]) -> Node:
        return Node(value, self.file, self.line, self.plain and isinstance(value, str))

    def error(self, message: str) -> DefinitionError:
        return DefinitionError(scrub(f"{self.file}, line {self.line}: {message}"))

    def mapping(self, what: str) -> dict[str, Node]:
        if not isinstance(self.value, dict) and not self.null:
            raise self.error(f"{what} must be a mapping of keys to values")
        return self.value if isinstance(self.value, dict) else {}

    def texts(self) -> Any:
        """As dicts and lists, with every scalar as text or None."""
        if isinstance(self.value, dict):
            return {key: node.texts() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.texts() for node in self.value]
        return None if self.null else self.value


def read_text(path: Path, what: str) -> str:
    """A small text file that a person wrote."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise DefinitionError(scrub(f"{path}: {what} may have at most {MOST_BYTES >> 20} MB"))
        return content.decode("utf-8-sig")
    except OSError as error:
        raise DefinitionError(scrub(f"Cannot read {what} {path}: {error.strerror}")) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DefinitionError(scrub(f"{path}, line {line}: save {what} as UTF-8")) from None


def parse(text: str, file: str, first_line: int = 1) -> Node:
    """One YAML or JSON document."""
    language, hint = "YAML", f"Indent with spaces. {_QUOTE_HINT}"
    if text.lstrip().startswith(("{", "[")):
        language, hint = "JSON", "Check its commas, quotes and brackets"
        # JSON spells an emoji as two escapes, which libyaml refuses.
        text = _SURROGATES.sub(_join_surrogates, text)
    try:
        return _Builder(yaml.parse(text, yaml.CBaseLoader), file, first_line).document()
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        where = Node("", file, line)
        start = error.context_mark.line + first_line if error.context_mark else line
        context = f" {error.context} from line {start}" if start != line else ""
        if "\u00a0" in text:
            hint = "The file has no-break spaces, as pasted text often does. Make them plain spaces"
        raise where.error(
            f"this is not valid {language}: {error.problem}{context}. {hint}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode().count(b"\n", 0, error.position)
        raise Node("", file, line).error(f"this is not valid {language}: {error.reason}") from None


def _join_surrogates(found: re.Match[str]) -> str:
    return found[0] if found[0] == "\\\\" else str(json.loads(f'"{found[0]}"'))


class _Builder:
    def __init__(self, events: Iterator[Any], file: str, first_line: int) -> None:
        self.events, self.file, self.first_line = events, file, first_line
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        nodes = [
            self.node(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        nodes = [node for node in nodes if not node.null]
        if len(nodes) > 1:
            raise nodes[1].error("a second YAML document starts here. Remove the `---` above it")
        return nodes[0] if nodes else Node("", self.file, self.first_line, plain=True)

    def node(self, event: Any, level: int) -> Node:
        node = Node("", self.file, event.start_mark.line + self.first_line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise node.error(f"no anchor comes before this alias. {_QUOTE_HINT}")
            node = replace(self.anchors[event.anchor], line=node.line)
        elif event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise node.error("YAML tags are not supported. Put quotes around a value with a `!`")
        elif isinstance(event, yaml.ScalarEvent):
            node.value, node.plain = event.value, event.implicit[0]
        elif level < MOST_DEPTH:
            self.fill(node, isinstance(event, yaml.MappingStartEvent), level)
        if level + node.depth >= MOST_DEPTH:
            raise node.error(f"this is nested more than {MOST_DEPTH} levels deep")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = node
        return node

    def fill(self, node: Node, is_mapping: bool, level: int) -> None:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(child := self.node(event, level + 1))
            node.size += child.size
            node.depth = max(node.depth, child.depth + 1)
            if node.size > MOST_NODES:
                raise child.error(f"with aliases expanded, this has over {MOST_NODES:,} values")
        node.value = _pair_up(children) if is_mapping else children


def _pair_up(children: list[Node]) -> dict[str, Node]:
    pairs: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    previous = None
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise key.error(f"a key must be text. {_QUOTE_HINT}")
        if previous and _is_cut_decimal(previous, key, value):
            previous.value = f"{previous.value},{key.value}"
        elif key.plain and key.value == "<<":
            for other in value.value if isinstance(value.value, list) else [value]:
                merged = other.mapping("what `<<` merges") | merged
        elif key.value in pairs:
            first = pairs[key.value].line
            raise key.error(f"duplicate key '{key.value}', which is also on line {first}")
        else:
            value.line = key.line
            pairs[key.value] = previous = value
    return merged | pairs if merged else pairs


def _is_cut_decimal(previous: Node, key: Node, value: Node) -> bool:
    """In `{type: decimal(18,2)}` YAML ends the value at the comma, and takes `2)` for a key."""
    return (
        value.value == ""
        and isinstance(previous.value, str)
        and re.fullmatch(r"(?i)\w+ ?\( *\d+\|\d+ *\)", f"{previous.value}|{key.value}") is not None
    )
