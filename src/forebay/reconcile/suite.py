"""A list of pairs, compared as one suite."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import model_validator

from forebay.definition.binding import bind
from forebay.definition.format import Format
from forebay.definition.model import Model
from forebay.definition.nodes import Node, parse, read_text
from forebay.definition.references import References
from forebay.definition.secrets import scrub
from forebay.errors import ForebayError
from forebay.reconcile.comparing import compare
from forebay.reconcile.inputs import Input, inputs_among
from forebay.reconcile.opening import Setting
from forebay.reconcile.options import Options
from forebay.reconcile.result import Comparison
from forebay.reconcile.side import Side

_LONGEST_FOLDER_NAME = 100


@dataclass(frozen=True)
class Case:
    """One pair's result, or why it has none."""

    name: str
    seconds: float
    result: Comparison | None = None
    error: ForebayError | None = None
    number: int = 1

    @property
    def folder(self) -> str:
        return _folder(self.name, self.number)

    @property
    def outcome(self) -> str:
        return "error" if self.result is None else "match" if self.result.match else "different"

    @property
    def detail(self) -> str:
        return ", ".join(self.result.faults()) if self.result else scrub(str(self.error))

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else int(self.outcome != "match")

    def to_json(self) -> dict[str, Any]:
        found = self.result.to_json() if self.result else {"match": False, "error": self.detail}
        return {"name": scrub(self.name), **found}


@dataclass(frozen=True)
class SuiteResult:
    name: str
    cases: list[Case]

    @property
    def match(self) -> bool:
        return not self.exit_code

    @property
    def exit_code(self) -> int:
        return max(case.exit_code for case in self.cases)

    @property
    def tally(self) -> str:
        matching = sum(case.outcome == "match" for case in self.cases)
        return f"{matching:,} of {len(self.cases):,} pairs match"

    def to_json(self) -> dict[str, Any]:
        return {"match": self.match, "pairs": [case.to_json() for case in self.cases]}


class _Side(Model):
    path: str | None = None
    database: str | None = None
    table: str | None = None
    query: str | None = None
    format: Format = Format()
    version: int | None = None
    as_of: str | None = None
    where: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: object) -> object:
        value = {"path": value} if isinstance(value, str) else value
        if isinstance(value, dict) and bool(value.get("path")) == bool(value.get("database")):
            raise ValueError("give either `path` or `database`")
        return value

    def side(self) -> Side:
        stated = self.model_dump(exclude={"path", "database"}, exclude_unset=True)
        return Side(self.path or self.database, **stated)


class _Shared(Options):
    where: str | None = None
    contract: str | None = None


class _Pair(_Shared):
    name: str | None = None
    source: _Side
    target: _Side


class _SuiteFile(Model):
    params: dict[str, str | None] = {}  # noqa: RUF012
    defaults: _Shared = _Shared()
    pairs: tuple[_Pair, ...]


@dataclass(frozen=True)
class Suite:
    """A suite file that has been read, and not yet run."""

    name: str
    pairs: dict[str, _Pair]
    setting: Setting

    @property
    def inputs(self) -> tuple[Input, ...]:
        sides = (side for pair in self.pairs.values() for side in (pair.source, pair.target))
        return inputs_among((side.side().data for side in sides), self.setting.folder)

    @property
    def folders(self) -> list[str]:
        return [_folder(name, number) for number, name in enumerate(self.pairs, 1)]

    def run(self, **settings: Any) -> SuiteResult:
        cases = [
            _run(name, number, pair, {**_stated(pair), **settings, "project": self.setting})
            for number, (name, pair) in enumerate(self.pairs.items(), 1)
        ]
        return SuiteResult(self.name, cases)


def compare_suite(
    path: str | os.PathLike[str], *, params: Mapping[str, str] | None = None, **settings: Any
) -> SuiteResult:
    """Compares each pair of a suite file, and goes on after one that fails.

    `settings` are `compare`'s `project`, `all_rows`, `memory`, `engine`, `staging` and `progress`.
    """
    return read_suite(Path(path), params, settings.get("project")).run(**settings)


def read_suite(path: Path, params: Mapping[str, str] | None, project: Any) -> Suite:
    root = parse(read_text(path, "the suite"), str(path))
    top = root.mapping("the suite")
    declared = top["params"].mapping("`params`") if "params" in top else {}
    references = References(declared, params or {}, path.absolute().parent)
    suite = bind(_SuiteFile, _with_defaults(root), references)
    values, unknown = references.params(), references.unknown([root])
    setting = Setting.of(path.parent, _from_here(project or None), values, values.keys() - unknown)
    for name in unknown:
        # Reading the project refuses a parameter that it does not know either.
        if not (setting.has_project and setting.definition):
            raise references.misspelled(name, "The suite")
    pairs = dict(zip(_names(suite, top["pairs"]), suite.pairs, strict=True))
    return Suite(path.stem, pairs, setting)


def _with_defaults(root: Node) -> Node:
    """A pair's own key wins, and `null` switches a default off."""
    top = root.mapping("the suite")
    pairs = top["pairs"].value if "pairs" in top else None
    if not isinstance(pairs, list):
        return root
    defaults = top["defaults"].mapping("`defaults`") if "defaults" in top else {}
    merged = [
        pair.holding(
            {key: one for key, one in (defaults | pair.mapping("a pair")).items() if not one.null}
        )
        for pair in pairs
    ]
    return root.holding(top | {"pairs": top["pairs"].holding(merged)})


def _from_here(project: Any) -> Any:
    return Path(project).absolute() if isinstance(project, str | os.PathLike) else project


def _stated(options: _Shared) -> dict[str, Any]:
    return {
        name: getattr(options, name)
        for name in options.model_fields_set & set(_Shared.model_fields)
    }


def _names(suite: _SuiteFile, node: Node) -> list[str]:
    if not suite.pairs:
        raise node.error("`pairs` lists nothing to compare")
    names = [pair.name or f"pair {number}" for number, pair in enumerate(suite.pairs, 1)]
    folders: set[str] = set()
    for name in names:
        if _folder_name(name).casefold() in folders:
            raise node.error(
                f"two pairs have the name '{name}', or one too like it to name a folder"
            )
        folders.add(_folder_name(name).casefold())
    return names


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:_LONGEST_FOLDER_NAME]


def _folder(name: str, number: int) -> str:
    """Names that differ only in a secret are told apart by their place in the suite."""
    shown = scrub(name)
    return _folder_name(shown) + f".{number}" * (shown != name)


def _run(name: str, number: int, pair: _Pair, options: Mapping[str, Any]) -> Case:
    start = time.perf_counter()
    try:
        result = compare(pair.source.side(), pair.target.side(), **options)
    except ForebayError as error:
        return Case(name, time.perf_counter() - start, error=error, number=number)
    return Case(name, time.perf_counter() - start, result, number=number)
