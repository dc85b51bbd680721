"""Reads the project file."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path

from pydantic import Field

from forebay.definition.agreement import check_feed, idle_keys, is_feed_name
from forebay.definition.binding import bind, follow, unknown_key
from forebay.definition.control import ControlTable, Query, control_feeds
from forebay.definition.database import DatabaseSource
from forebay.definition.defaults import with_defaults
from forebay.definition.feed import Definition, Feed
from forebay.definition.model import Misfit, Model, nearest
from forebay.definition.nodes import Node, parse, read_text
from forebay.definition.references import References, params_in, split_words
from forebay.definition.secrets import is_concealed
from forebay.definition.source import Connection, FileSource, Hook
from forebay.errors import DefinitionError
from forebay.paths import is_missing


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


def project_file(path: str | PathLike[str]) -> Path:
    return Path(path) / "forebay.yaml" if Path(path).is_dir() else Path(path)


def load_definition(
    path: Path, params: Mapping[str, str], query: Query, used_elsewhere: Collection[str] = ()
) -> Definition:
    """`params` override the file's own, and it must know all but those `used_elsewhere`.

    `query` is called only for a control table's rows.
    """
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
    if "on_failure" in top:
        top["on_failure"] = _in_words(top["on_failure"])
    project = bind(ProjectFile, root.holding(top), references)
    named = [(node.holding(name), node) for name, node in listed.items()]
    if project.feeds_from:
        named += control_feeds(project.feeds_from, folder, values, query)
    elif not named:
        raise root.error("the project has no feed. Add `feeds`, or `feeds_from`")
    feeds, source_params = {}, {}
    for name, node in _checked_names(named):
        own = node.mapping(f"the feed '{name}'")
        keys = with_defaults(defaults, own)
        feeds[name] = _feed(name, node.holding(keys), keys.keys() - own.keys(), references)
        _check_connections(feeds[name], project, node.holding(keys))
        source_params[name] = {param: values[param] for param in sorted(params_in(keys["source"]))}
    _check_connection(project.lake, project, top["lake"])
    nodes = [root, *(node for _, node in named)]
    for name in references.unknown(nodes):
        if name not in used_elsewhere:
            raise references.misspelled(name, "The project")
    credentials = {
        param
        for key in top.keys() & {"connections", "on_failure"}
        for param in params_in(top[key])
        if is_concealed(values[param])
    }
    return Definition(
        folder, project.lake, feeds, values, project.connections, project.on_failure, source_params
    ).keeping_secret(references.secret_params | credentials)


def load_hook(path: Path, params: Mapping[str, str]) -> Hook | None:
    """`on_failure` alone, from a project file whose other keys may be wrong."""
    top = parse(read_text(path, "the project file"), str(path)).mapping("the project file")
    if "on_failure" not in top or top["on_failure"].null:
        return None
    declared = top["params"].mapping("`params`") if "params" in top else {}
    references = References(declared, params, path.absolute().parent)
    return bind(Hook, _in_words(top["on_failure"]), references)


def _in_words(hook: Node) -> Node:
    """A command is split before it is filled in, so that a value stays one word."""
    command = hook.value.get("command") if isinstance(hook.value, dict) else None
    if command is None or not isinstance(command.value, str):
        return hook
    try:
        words = split_words(command.value)
    except ValueError as error:
        raise command.error(f"on_failure.command: {error}") from None
    if len(words) < 2:
        return hook
    listed = command.holding([Node(word, command.file, command.line) for word in words])
    return hook.holding(hook.mapping("`on_failure`") | {"command": listed})


def _read(path: Path) -> Node:
    if is_missing(path):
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
