"""The arguments that several commands take."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from forebay.cli.progress import progress_bars
from forebay.errors import ForebayError, UsageError
lazy from forebay.pipeline.hook import notify_unreadable
lazy from forebay.project import Project

PROJECT_FILE = Path("forebay.yaml")


def _feed_names(ctx: typer.Context, incomplete: str) -> list[str]:
    with suppress(ForebayError, OSError):
        feeds = Project.load(ctx.params.get("project") or PROJECT_FILE).definition.feeds
        return [name for name in feeds if name.startswith(incomplete)]
    return []


ProjectPath = Annotated[
    Path,
    typer.Option("--project", metavar="PATH", help="The project file, or its folder."),
]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="K=V", help="A value for ${K}. May be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Feed = Annotated[
    str, typer.Argument(metavar="FEED", help="A feed's name.", autocompletion=_feed_names)
]
Feeds = Annotated[
    list[str] | None,
    typer.Argument(metavar="FEED", help="Feeds; all if none.", autocompletion=_feed_names),
]
Delivery = Annotated[
    str, typer.Argument(metavar="DELIVERY", help="An id, or a name for its latest version.")
]
Jobs = Annotated[int, typer.Option("--jobs", metavar="N", help="Feeds to work on at once.")]
Memory = Annotated[
    str | None,
    typer.Option("--memory", metavar="SIZE", help="Memory for rows, such as 2GB."),
]
Engine = Annotated[
    str,
    typer.Option(
        "--engine", metavar="NAME", help="embedded, spark, or a Spark master or sc:// URL."
    ),
]


@contextmanager
def open_project(
    path: Path, params: list[str] | None, *, to_run: bool = False
) -> Iterator[Project]:
    """Progress shows while the block lasts, so print results after it."""
    values = parse_params(params)
    with progress_bars() as progress:
        try:
            project = Project.load(path, values, progress=progress)
        except ForebayError as error:
            if to_run:
                notify_unreadable(path, values, error)
            raise
        yield project


def parse_params(params: list[str] | None) -> dict[str, str]:
    pairs = [param.partition("=") for param in params or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise UsageError("--param: expected NAME=VALUE, as in --param env=prod.")
    return {name: value for name, _, value in pairs}


def same_project(path: Path, params: list[str] | None) -> list[str]:
    """The options that a suggested command needs in order to reach the same lake."""
    project = [] if path == PROJECT_FILE else ["--project", str(path)]
    return project + [word for param in params or () for word in ("--param", param)]
