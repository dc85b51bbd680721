"""Makes a model from YAML nodes, and says where in the file a mistake is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from forebay.definition.model import nearest
from forebay.definition.nodes import Node
from forebay.definition.references import References
from forebay.errors import DefinitionError, UsageError

_MOST_ERRORS = 10
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_FLOAT = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_EXPECTED = {
    "string_type": "expected one value, not a list or a mapping",
    "tuple_type": "expected a list, such as [a, b]",
    "dict_type": "expected a mapping of keys to values",
    "model_type": "expected a mapping of keys to values",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
}


@dataclass
class _Slot:
    """What an annotation accepts."""

    scalars: set[object] = field(default_factory=set)
    models: list[type[BaseModel]] = field(default_factory=list)
    items: Any = Any
    values: Any = Any

    def add(self, annotation: Any) -> _Slot:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, Annotated):
            for member in arguments[:1] if origin is Annotated else arguments:
                self.add(member)
        elif origin is Literal:
            self.scalars |= {Literal, *(type(one) for one in arguments if type(one) is not str)}
        elif origin in (tuple, list):
            self.items = arguments[0]
        elif origin is dict:
            self.values = arguments[1]
        elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
            self.models.append(annotation)
        else:
            self.scalars |= {str, bool, int, NoneType} if annotation is Any else {annotation}
        return self


@cache
def _slot(annotation: Any) -> _Slot:
    return _Slot().add(annotation)


@cache
def _fields(model: type[BaseModel]) -> dict[str, _Slot]:
    return {name: _Slot().add(one.annotation) for name, one in model.model_fields.items()}


def bind[M: BaseModel](
    model: type[M], node: Node, references: References, path: Sequence[str] = ()
) -> M:
    """`path` is where the node lies in its file."""
    try:
        return model.model_validate(_data(node, _slot(model), references))
    except ValidationError as error:
        details = sorted(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    if details[0]["type"] == "extra_forbidden":
        details = [one for one in details if one["type"] != "missing"]
    lines: dict[tuple[str, int, str], str] = {}
    for one in details:
        place, steps = follow(node, one["loc"])
        message = _describe(one, follow(node, one["loc"][:-1])[0], [*path, *steps], place)
        lines.setdefault((place.file, place.line, ".".join(steps)), str(place.error(message)))
    raise DefinitionError("\n".join(list(lines.values())[:_MOST_ERRORS]))


def bind_options[M: BaseModel](model: type[M], keys: Mapping[str, Any], what: str) -> M:
    """A model from keys that come from no file: arguments, or another tool's document."""
    try:
        return model.model_validate(dict(keys))
    except ValidationError as error:
        first = error.errors()[0]
    key = "".join(map(str, first["loc"][:1]))
    if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
        raise UsageError(unknown_key(key, what, tuple(model.model_fields)))
    message = _EXPECTED.get(first["type"]) or first["msg"].removeprefix("Value error, ")
    raise UsageError(f"{what}{key and ', '}{key}: {message}")


def follow(node: Node, steps: Sequence[str | int]) -> tuple[Node, list[str]]:
    """The deepest node on a path. Steps that shorthand left out are skipped."""
    taken = []
    for step in steps:
        if isinstance(node.value, dict) and step in node.value:
            node = node.value[str(step)]
            taken.append(str(step))
        elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            taken.append(str(step + 1))
    return node, taken


def _describe(error: ErrorDetails, parent: Node, steps: list[str], node: Node) -> str:
    kind, last = error["type"], str(error["loc"][-1]) if error["loc"] else ""
    if kind == "extra_forbidden":
        return unknown_key(last, ".".join(steps[:-1]), parent.known)
    where = ".".join(steps) or "the project file"
    if kind == "missing":
        return f"{where} needs the key '{last}'"
    if node.null and kind != "value_error":
        return f"{where} has no value"
    message = _EXPECTED.get(kind) or error["msg"].removeprefix("Value error, ")
    if kind == "literal_error":
        message = f"expected {error['ctx']['expected']}, found '{node.value}'"
    return f"{where}: {message.replace('Input should be', 'expected')}"


def unknown_key(key: str, where: str, known: Sequence[str]) -> str:
    hint = nearest(key, known) or (f" The keys are: {', '.join(known)}" if known else "")
    return f"unknown key '{key}'{f' in {where}' if where else ''}.{hint}"


def _data(node: Node, slot: _Slot, references: References) -> Any:
    if isinstance(node.value, list):
        return [_data(one, _slot(slot.items), references) for one in node.value]
    if isinstance(node.value, str):
        return _scalar(node, slot, references)
    if not slot.models:
        values = _slot(slot.values)
        return {key: _data(one, values, references) for key, one in node.value.items()}
    fields: dict[str, _Slot] = {}
    for model in slot.models:
        fields |= _fields(model)
    node.known = tuple(fields)
    return _settings(node.value, fields, references)


def _settings(nodes: Mapping[str, Node], fields: dict[str, _Slot], references: References) -> Any:
    return {
        key: references.fill_query(node)
        if key == "query" and isinstance(node.value, str) and not node.null
        else _data(node, fields.get(key) or _slot(Any), references)
        for key, node in nodes.items()
    }


def _scalar(node: Node, slot: _Slot, references: References) -> Any:
    kinds = slot.scalars
    if node.null and (node.value == "" or NoneType in kinds or not _takes_text(slot)):
        return None
    setting = bool(kinds & {bool, int, float, Literal}) and str not in kinds
    text = references.fill(node, setting=setting)
    if not node.plain and str in kinds:
        return text
    if bool in kinds and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if int in kinds and _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if float in kinds and _FLOAT.fullmatch(text) else text


def _takes_text(slot: _Slot) -> bool:
    """Whether an unquoted NULL can be meant as a word here, as in `null_values`."""
    return str in slot.scalars or (slot.items is not Any and str in _slot(slot.items).scalars)
