"""The commands that need no project file: `init` and `inspect`."""

from typing import Annotated, Any

import typer

from forebay.cli import options as o
from forebay.cli.output import say, say_json
from forebay.cli.progress import progress_bars
from forebay.errors import UsageError
lazy from forebay.discover.inspecting import inspect as describe
lazy from forebay.discover.proposing import init as propose
lazy from forebay.report.discoveries import inspection_lines, proposal_lines

Settings = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="KEY=VALUE", help="A `format` setting, such as header=false."),
]
Table = Annotated[
    str | None, typer.Option("--table", metavar="NAME", help="Of a database, only this table.")
]


def init(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A folder, file, pattern, URL or database URL.")
    ],
    table: Table = None,
    format: Settings = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    project: o.ProjectPath = o.PROJECT_FILE,
    as_json: o.Json = False,
) -> None:
    """Write a project file that loads the files or tables at SOURCE."""
    with progress_bars() as progress:
        proposal = propose(
            source, project, table=table, format=_settings(format), force=force, progress=progress
        )
    if as_json:
        say_json(proposal.to_json())
    else:
        say(proposal_lines(proposal, o.same_project(project, None)))


def inspect(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A file, folder, Delta table or database URL.")
    ],
    table: Table = None,
    format: Settings = None,
    as_json: o.Json = False,
) -> None:
    """Describe a file, a folder or a table."""
    found = describe(path, table=table, format=_settings(format))
    if as_json:
        say_json(found.to_json())
    else:
        say(inspection_lines(found))


def _settings(pairs: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--format: expected KEY=VALUE, as in header=false, found '{key}'.")
        if key in ("null_values", "widths"):
            settings.setdefault(key, []).extend(value.split(","))
        else:
            settings[key] = int(value) if key == "sheet" and value.isdecimal() else value
    return settings
