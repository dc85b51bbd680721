"""The command that writes the lake's report."""

from pathlib import Path
from typing import Annotated

import typer

from forebay.cli import options as o
from forebay.cli.output import say, say_json
lazy from forebay.report.overview import write_report


def report(
    feeds: o.Feeds = None,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    no_values: Annotated[
        bool, typer.Option("--no-values", help="Leave out all cell values, for sharing.")
    ] = False,
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Write one self-contained HTML page about the lake."""
    options = o.same_project(project, param)
    with o.open_project(project, param) as opened:
        troubled = write_report(
            opened, out, feeds=feeds or (), values=not no_values, options=options
        )
    if as_json:
        say_json({"out": str(out), "needs_attention": troubled})
    else:
        say([f"Wrote {out}" + (f". Needs attention: {', '.join(troubled)}" if troubled else "")])
