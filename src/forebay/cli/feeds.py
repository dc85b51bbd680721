"""The commands that work on the lake, and tell what became of its deliveries."""

from collections.abc import Sequence
from typing import Annotated

import typer

from forebay.cli import options as o
from forebay.cli.output import complain, say, say_json
lazy from forebay.pipeline.results import Result
lazy from forebay.report.outcomes import outcome

Date = Annotated[
    str | None,
    typer.Option("--date", metavar="DATE", help="One business date; it stamps undated files."),
]
First = Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first date.")]
Last = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last date.")]
Rescan = Annotated[bool, typer.Option("--rescan", help="Read files that look unchanged, too.")]
Refresh = Annotated[bool, typer.Option("--refresh", help="Extract loaded database dates again.")]
Verify = Annotated[bool, typer.Option("--verify", help="Verify what this run loads.")]
Force = Annotated[bool, typer.Option("--force", help="Go on even if that unloads deliveries.")]
Everything = Annotated[bool, typer.Option("--all", help="List every delivery, with its id.")]


def run(
    feeds: o.Feeds = None,
    date: Date = None,
    first: First = None,
    last: Last = None,
    rescan: Rescan = False,
    refresh: Refresh = False,
    verify: Verify = False,
    jobs: o.Jobs = 1,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Load what is new."""
    with o.open_project(project, param, to_run=True) as opened:
        result = opened.run(
            *feeds or (),
            date=date,
            first=first,
            last=last,
            rescan=rescan,
            refresh=refresh,
            verify=verify,
            jobs=jobs,
            memory=memory,
            engine=engine,
        )
    finish(result, as_json, o.same_project(project, param))


def plan(
    feeds: o.Feeds = None,
    date: Date = None,
    first: First = None,
    last: Last = None,
    rescan: Rescan = False,
    refresh: Refresh = False,
    jobs: o.Jobs = 1,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Tell what run would do, and write nothing."""
    with o.open_project(project, param) as opened:
        result = opened.plan(
            *feeds or (),
            date=date,
            first=first,
            last=last,
            rescan=rescan,
            refresh=refresh,
            jobs=jobs,
            memory=memory,
            engine=engine,
        )
    dates = {"--date": date, "--from": first, "--to": last}
    scope = [*(feeds or ()), *(f"{option}={text}" for option, text in dates.items() if text)]
    scope += ["--rescan"] * rescan + ["--refresh"] * refresh
    finish(result, as_json, o.same_project(project, param), scope=scope)


def status(
    feeds: o.Feeds = None,
    everything: Everything = False,
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """List deliveries and what became of them."""
    with o.open_project(project, param) as opened:
        result = opened.status(*feeds or ())
    finish(result, as_json, o.same_project(project, param), everything)


def release(
    feed: o.Feed,
    delivery: o.Delivery,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Load a quarantined delivery despite the limits."""
    with o.open_project(project, param) as opened:
        result = opened.release(feed, delivery, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def retract(
    feed: o.Feed,
    delivery: o.Delivery,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Take a delivery out of the table, or dismiss it."""
    with o.open_project(project, param) as opened:
        result = opened.retract(feed, delivery, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def rebuild(
    feed: o.Feed,
    force: Force = False,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Make a table again from raw, under today's definition."""
    with o.open_project(project, param) as opened:
        result = opened.rebuild(feed, force=force, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def verify(
    feeds: o.Feeds = None,
    jobs: o.Jobs = 1,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Read raw again, and prove that the tables agree with it."""
    with o.open_project(project, param) as opened:
        result = opened.verify(*feeds or (), jobs=jobs, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def maintain(
    feeds: o.Feeds = None,
    jobs: o.Jobs = 1,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Compact small files, and remove those unused for seven days."""
    with o.open_project(project, param) as opened:
        result = opened.maintain(*feeds or (), jobs=jobs, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def purge(
    feed: o.Feed,
    delivery: o.Delivery,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Erase a delivery for good. This cannot be undone."""
    with o.open_project(project, param) as opened:
        result = opened.purge(feed, delivery, memory=memory, engine=engine)
    finish(result, as_json, o.same_project(project, param))


def finish(
    result: Result,
    as_json: bool,
    options: Sequence[str],
    everything: bool = False,
    scope: Sequence[str] = (),
) -> None:
    if as_json:
        say_json(result.to_json())
    else:
        say(outcome(result, options, everything, scope))
    for feed in result.feeds:
        if feed.error:
            complain(f"{feed.feed}: {feed.error}")
    raise typer.Exit(result.exit_code)
