"""The commands that need no project file: `init` and `inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="KEY=VALUE", help="A `format` setting, such as header=false."),
]


def init(
    source: Annotated[str, typer.Argument(help="A folder, file, pattern, URL or database URL.")],
    project: Annotated[Path, typer.Option(help="The project file to write.")] = Path(
        "forebay.yaml"
    ),
    table: Annotated[str | None, typer.Option(help="Only this table, or 'SCHEMA.*'.")] = None,
    format: Settings = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a project file that loads the files or tables at SOURCE."""
    from forebay.discover.proposing import init as propose

    proposal = propose(source, project, table=table, format=_settings(format), force=force)
    typer.echo(json.dumps(proposal.to_json(), indent=2) if as_json else "\n".join(proposal.lines()))


def inspect(
    path: Annotated[str, typer.Argument(help="A file, folder, Delta table or database URL.")],
    table: Annotated[str | None, typer.Option(help="A table of the database.")] = None,
    format: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Describe a file, a folder or a table, as Data Factory's Get Metadata does."""
    from forebay.discover.inspecting import inspect as describe

    found = describe(path, table=table, format=_settings(format))
    typer.echo(json.dumps(found.to_json(), indent=2) if as_json else "\n".join(found.lines()))


def _settings(pairs: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected KEY=VALUE, found '{key}'", param_hint="--format")
        if key in ("null_values", "widths"):
            settings.setdefault(key, []).extend(value.split(","))
        else:
            settings[key] = int(value) if key == "sheet" and value.isdecimal() else value
    return settings
