"""Fills in `${param}`, `${env:NAME}`, `${file:PATH}` and `${keyvault:URL}`."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from forebay.definition.model import nearest
from forebay.definition.nodes import Node, read_text
from forebay.definition.secrets import conceal, conceal_passwords, password_spans
from forebay.definition.vault import Vaults
from forebay.errors import DefinitionError, UsageError

MOST_CHARACTERS = 2**20
MOST_NESTED_PARAMS = 20

_REFERENCE = re.compile(r"\$(\$?)\{([^{}]*)(\}?)")
_BEFORE_PASSWORD = re.compile(r"[\w+.-]+://[^:/]*:")
_AFTER_PASSWORD = re.compile(r"[^/]*@")


class References:
    def __init__(
        self, declared: Mapping[str, Node], given: Mapping[str, str], folder: Path
    ) -> None:
        self._declared, self._folder = declared, folder
        self._values = {name: conceal_passwords(value) for name, value in given.items()}
        self._secrets: dict[str, str] = {}
        self._resolving: list[str] = []
        self._vaults = Vaults()
        self.used: set[str] = set()
        self.secret_params: set[str] = set()

    def params(self) -> dict[str, str]:
        """Every parameter that has a value."""
        for name, node in self._declared.items():
            if not node.null:
                self._param(name, node)
        return dict(self._values)

    def unknown(self, nodes: Sequence[Node]) -> list[str]:
        """The given parameters that are neither declared, nor used, nor bound in `nodes`."""
        names = sorted(self._values.keys() - self._declared.keys() - self.used)
        text = str([node.texts() for node in nodes]) if names else ""
        return [name for name in names if not is_bound(name, text)]

    def misspelled(self, name: str, owner: str) -> UsageError:
        """A misspelled --param would otherwise leave the default value in force."""
        hint = nearest(name, {*self._declared, *self.used})
        return UsageError(
            f"{owner} has no parameter '{name}'.{hint} Declare parameters under `params`"
        )

    def fill(self, node: Node, *, setting: bool = False) -> str:
        """A scalar's text. A `setting` is a number or one of a few words, and so is no secret."""
        places: list[tuple[str, int, int]] = []
        growth = 0

        def value_of(found: re.Match[str]) -> str:
            nonlocal growth
            value, start = self._replace(found, node, setting), found.start() + growth
            places.append((found[2].strip(), start, start + len(value)))
            growth += len(value) - len(found[0])
            if len(found.string) + growth > MOST_CHARACTERS:
                raise node.error(f"this value grows past {MOST_CHARACTERS:,} characters")
            return value

        text = str(node.value)
        if "${" in text:
            text = _REFERENCE.sub(value_of, text)
        if "://" not in text:
            return text
        self.secret_params.update(
            name
            for first, last in password_spans(text)
            for name, start, stop in places
            if start < last and first < stop and "://" not in text[start:stop]
        )
        return conceal_passwords(text)

    def fill_query(self, node: Node) -> str:
        """SQL takes bound values only. A whole query may come from a file."""
        for found in _REFERENCE.finditer(str(node.value)):
            if found[1] or (found[0] == node.value and found[2].startswith("file:")):
                continue
            name = "name" if ":" in found[2] else found[2]
            raise node.error(
                f"{found[0]} would be pasted into SQL. Write :{name}, without quotes, to bind "
                f"the parameter '{name}'. To choose a table by a parameter, use `table`"
            )
        return self.fill(node, setting=True)

    def _replace(self, found: re.Match[str], node: Node, setting: bool) -> str:
        escaped, reference, closed = found.groups()
        if escaped:
            return found[0][1:]
        if not closed:
            raise node.error("a `${` is not closed by `}`. For the text itself, write `$${`")
        if ":" in reference:
            value = self._secret(reference.strip(), node)
            self.secret_params.update(self._resolving)
            if not setting:
                conceal(value)
        else:
            value = self._param(reference.strip(), node)
        text, start, stop = found.string, *found.span()
        before = _REFERENCE.sub("x", text[:start])
        if _BEFORE_PASSWORD.fullmatch(before) and _AFTER_PASSWORD.match(text, stop):
            self.secret_params.add(reference.strip())
            return quote(value, safe="", errors="surrogateescape")
        return value

    def _param(self, name: str, node: Node) -> str:
        self.used.add(name)
        if name not in self._values:
            self._values[name] = self._resolve(name, node)
        if name in self.secret_params:
            self.secret_params.update(self._resolving)
        return self._values[name]

    def _resolve(self, name: str, node: Node) -> str:
        declared = self._declared.get(name)
        if declared is None or declared.null:
            hint = "" if declared else nearest(name, self._declared)
            hint += " For the business date, write {date}." if name == "date" else ""
            raise node.error(
                f"the parameter '{name}' has no value.{hint} "
                f"Give it one under `params`, or pass --param {name}=VALUE"
            )
        if not isinstance(declared.value, str):
            raise declared.error(f"the parameter '{name}' must be one value")
        if name in self._resolving or len(self._resolving) > MOST_NESTED_PARAMS:
            chain = " -> ".join([*self._resolving, name])
            raise declared.error(
                f"parameters refer to each other in a circle or too deeply: {chain}"
            )
        self._resolving.append(name)
        value = self.fill(declared)
        self._resolving.pop()
        return value

    def _secret(self, reference: str, node: Node) -> str:
        if reference not in self._secrets:
            try:
                self._secrets[reference] = self._fetch(*reference.split(":", 1))
            except DefinitionError as error:
                raise node.error(str(error)) from None
        return self._secrets[reference]

    def _fetch(self, kind: str, name: str) -> str:
        if kind == "env":
            if name not in os.environ:
                raise DefinitionError(f"the environment variable {name} is not set")
            return os.environ[name]
        if kind == "file":
            path = self._folder / os.path.expanduser(name)
            return read_text(path, "the secret's file").rstrip("\r\n")
        if kind == "keyvault":
            return self._vaults.secret(name)
        raise DefinitionError(
            f"'{kind}' is not a kind of secret. "
            "Write ${env:NAME}, ${file:PATH} or ${keyvault:VAULT_URL/secrets/NAME}"
        )


def is_bound(param: str, sql: str) -> bool:
    return re.search(rf":{re.escape(param)}\b", sql) is not None


def split_words(command: str) -> list[str]:
    """As a shell would, but a space inside a reference ends no word."""
    joined = _REFERENCE.sub(lambda found: found[0].replace(" ", "\0"), command)
    return [word.replace("\0", " ") for word in shlex.split(joined)]


def params_in(node: Node) -> set[str]:
    """The parameters that a part of the project file refers to."""
    if isinstance(node.value, str):
        found = _REFERENCE.findall(node.value)
        return {name.strip() for escaped, name, _ in found if not escaped and ":" not in name}
    children = node.value.values() if isinstance(node.value, dict) else node.value
    return {name for child in children for name in params_in(child)}
