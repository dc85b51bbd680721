"""The command that shows Forebay at work."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from forebay.cli import options as o
from forebay.cli.output import complain, say, say_json
from forebay.report.terminal import Line, Span
lazy from forebay.discover.demo import FOLLOWED_KEY, LATE_DAY, deliver, write_demo
lazy from forebay.project import Project
lazy from forebay.report.outcomes import outcome
lazy from forebay.report.overview import write_report
lazy from forebay.report.rows import row_table


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")] = Path(
        "forebay-demo"
    ),
    as_json: o.Json = False,
) -> None:
    """Write a small project with made-up deliveries, and run it."""
    project = Project.load(write_demo(folder))
    first = project.run()
    deliver(folder, LATE_DAY.day)
    late, proof = project.run(date=LATE_DAY), project.verify()
    if faults := [feed for result in (first, late, proof) for feed in result.feeds if feed.error]:
        complain(str(faults[0].error))
        raise typer.Exit(faults[0].exit_code)
    write_report(project, folder / "report.html")
    if as_json:
        say_json({"folder": str(folder), **project.status().to_json()})
        return
    timeline = project.show("customers", key=FOLLOWED_KEY).drop("_delivery", "_line")
    say(
        [
            *_scene("Daily snapshots have arrived. One holds a bad value.", "run"),
            *outcome(first),
            "",
            *_scene("A missing day comes late, and takes its place.", f"run --date {LATE_DAY}"),
            *outcome(late),
            "",
            *_scene(
                "One customer moved, paid up and left.", f"show customers --key {FOLLOWED_KEY}"
            ),
            *row_table(timeline),
            "",
            *_scene("The table agrees with the files as they were delivered.", "verify"),
            *outcome(proof),
            "",
            [
                f"Open {folder / 'report.html'}, or carry on: ",
                Span(f"cd {shlex.quote(str(folder))} && forebay status", "command"),
            ],
        ]
    )
    raise typer.Exit(proof.exit_code)


def _scene(story: str, command: str) -> list[Line]:
    return [Span(f"# {story}", "dim"), Span(f"> forebay {command}", "bold")]
