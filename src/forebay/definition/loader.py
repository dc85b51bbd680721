"""Reads the project file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import Field

from forebay.definition.agreement import check_feed, idle_keys, is_feed_name
from forebay.definition.binding import bind, follow, unknown_key
from forebay.definition.control import ControlTable, Query, control_feeds
from forebay.definition.database import DatabaseSource
from forebay.definition.feed import Definition, Feed
from forebay.definition.model import Misfit, Model, nearest
from forebay.definition.nodes import Node, parse, read_text
from forebay.definition.references import References, params_in
from forebay.definition.secrets import is_concealed
from forebay.definition.source import Connection, FileSource, Hook
from forebay.errors import DefinitionError, UsageError

_MERGED = ("source", "format", "contract", "wait", "publish", "history_columns")
_RIVALS = (
    ({"columns"}, {"contract"}),
    ({"table"}, {"query"}),
    ({"path", "connection"}, {"database", "table", "query", "cursor"}),
    ({"like"}, {"file"}, {"database", "query"}),
)


class ProjectFile(Model):
    """A Forebay project."""

    lake: FileSource
    """Where the lake is: a folder, or an s3://, az://, abfss:// or gs:// URL."""
    params: dict[str, str | None] = Field({})
    """Values for ${name}, which --param NAME=VALUE overrides."""
    defaults: Feed | None = None
    """Feed keys for every feed that does not set them."""
    feeds: dict[str, Feed] = Field({})
    """Each feed by its name, which is also its table's."""
    feeds_from: ControlTable | None = None
    """A control table that lists more feeds."""
    connections: dict[str, Connection] = Field({})
    """Named credentials for stores and servers."""
    on_failure: Hook | None = None
    """A command or a webhook that gets the JSON of a run that did not end well."""


def load_definition(path: Path, params: Mapping[str, str], query: Query) -> Definition:
    """`params` override the file's own. `query` is called only for a control table's rows."""
    root = _read(path)
    top = dict(root.mapping("the project file"))
    declared, defaults, listed = (
        top.pop(key).mapping(f"`{key}`") if key in top else {}
        for key in ("params", "defaults", "feeds")
    )
    _check_keys(defaults, "defaults", Feed)
    folder = path.absolute().parent
    references = References(declared, params, folder)
    values = references.params()
    project = bind(ProjectFile, root.holding(top), references)
    named = [(node.holding(name), node) for name, node in listed.items()]
    if project.feeds_from:
        named += control_feeds(project.feeds_from, folder, values, query)
    elif not named:
        raise root.error("the project has no feed. Add `feeds`, or `feeds_from`")
    feeds, source_params = {}, {}
    for name, node in _checked_names(named):
        own = node.mapping(f"the feed '{name}'")
        keys = _merge(defaults, own)
        feeds[name] = _feed(name, node.holding(keys), keys.keys() - own.keys(), references)
        _check_connections(feeds[name], project, node.holding(keys))
        source_params[name] = {
            param: values[param]
            for param in sorted(params_in(keys["source"]) - references.secret_params)
            if not is_concealed(values[param])
        }
    _check_connection(project.lake, project, top["lake"])
    _check_given(params, {*declared, *references.used}, [root, *(node for _, node in named)])
    return Definition(
        folder, project.lake, feeds, values, project.connections, project.on_failure, source_params
    )


def _read(path: Path) -> Node:
    if not path.exists():
        raise DefinitionError(
            f"There is no project file at {path}. Give its path with --project, "
            "or write one with `forebay init SOURCE`"
        )
    root = parse(read_text(path, "the project file"), str(path))
    _check_keys(root.mapping("the project file"), "", ProjectFile)
    return root


def _check_keys(nodes: dict[str, Node], where: str, model: type[Model]) -> None:
    for key, node in nodes.items():
        if key not in model.model_fields:
            raise node.error(unknown_key(key, where, tuple(model.model_fields)))


def _checked_names(named: list[tuple[Node, Node]]) -> Iterator[tuple[str, Node]]:
    seen: dict[str, Node] = {}
    for place, node in named:
        name = str(place.value)
        if not is_feed_name(name):
            raise place.error(
                f"'{name}' cannot name a feed, since the name is a folder in the lake. "
                "Use at most 200 letters, digits, spaces and _ - . and start with a letter or digit"
            )
        first = seen.setdefault(name.casefold(), place)
        if first is not place:
            raise place.error(
                f"the feed '{name}' is already defined, as '{first.value}' "
                f"in {first.file}, line {first.line}"
            )
        yield name, node


def _merge(defaults: dict[str, Node], own: dict[str, Node]) -> dict[str, Node]:
    """A feed's own keys win. Inside `format`, `source` and the like, they win one by one."""
    beaten = {
        key
        for rivals in _RIVALS
        for side in rivals
        if side & own.keys()
        for key in set().union(*rivals) - side
    }
    merged = {key: node for key, node in defaults.items() if key not in beaten} | own
    for key in _MERGED:
        if key in own and key in defaults:
            below, above = defaults[key].value, own[key].value
            if isinstance(below, dict) and isinstance(above, dict):
                merged[key] = own[key].holding(_merge(below, above))
    return merged


def _feed(name: str, node: Node, inherited: set[str], references: References) -> Feed:
    keys = node.mapping("a feed")
    unset = {key for key, one in keys.items() if one.null and key in Feed.model_fields}
    if "wait" in unset - inherited and keys["wait"].value == "":
        raise keys["wait"].error("`wait` has no value. Write `wait: {}` to wait as by default")

    def without(dropped: set[str]) -> Feed:
        kept = {key: one for key, one in keys.items() if key not in dropped}
        return bind(Feed, node.holding(kept), references, ("feeds", name))

    feed = without(unset)
    # A default such as `key` is meant for the feeds that have a use for it.
    if idle := inherited & {key for key, _ in idle_keys(feed)}:
        feed = without(unset | idle)
    try:
        return check_feed(feed)
    except Misfit as misfit:
        place, steps = follow(node, misfit.path)
        raise place.error(f"{'.'.join(['feeds', name, *steps])}: {misfit}") from None


def _check_connections(feed: Feed, project: ProjectFile, node: Node) -> None:
    _check_connection(feed.source, project, follow(node, ["source"])[0])
    for at, source in enumerate(feed.fallback if isinstance(feed.fallback, tuple) else ()):
        _check_connection(source, project, follow(node, ["fallback", at])[0])


def _check_connection(
    source: FileSource | DatabaseSource, project: ProjectFile, node: Node
) -> None:
    name = source.connection if isinstance(source, FileSource) else None
    if name is not None and name not in project.connections:
        hint = nearest(name, project.connections)
        raise follow(node, ["connection"])[0].error(f"`connections` has no '{name}'.{hint}")


def _check_given(given: Mapping[str, str], known: set[str], nodes: list[Node]) -> None:
    """A misspelled --param would otherwise run the project with the default value."""
    for name in sorted(given.keys() - known):
        bound = re.compile(rf":{re.escape(name)}\b")
        if not any(bound.search(str(node.texts())) for node in nodes):
            raise UsageError(
                f"The project has no parameter '{name}'.{nearest(name, known)} "
                "Declare parameters under `params`"
            )
