"""The `forebay` command."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence
from typing import Annotated
lazy from importlib.metadata import version

import typer

from forebay.cli import compare, demo, discover, feeds, options, reporting, viewing
from forebay.cli.interrupts import INTERRUPTED, interrupted, stop, watch_for_interrupts
from forebay.cli.output import complain, say, say_json, start_logging
from forebay.cli.process import prepare_process
from forebay.errors import ForebayError, SystemFault, UsageError

_EPILOG = """\b
Exit codes:
  0  all is well
  1  the data needs a person
  2  the command or the project file is wrong
  3  nothing arrived
  4  a system fault; running again may help
"""

app = typer.Typer(
    name="forebay",
    rich_markup_mode=None,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    demo.demo,
    discover.init,
    discover.inspect,
    feeds.plan,
    feeds.run,
    feeds.status,
    viewing.rejects,
    feeds.release,
    feeds.retract,
    feeds.rebuild,
    viewing.show,
    compare.compare,
    feeds.verify,
    reporting.report,
    feeds.maintain,
    feeds.purge,
):
    app.command()(_command)


def _version(asked: bool) -> None:
    if asked:
        say([f"forebay {version('forebay')}"])
        raise typer.Exit


@app.callback()
def _root(
    project: options.ProjectPath = options.PROJECT_FILE,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Log each step, and tracebacks, to stderr.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Forebay turns delivered files and tables into checked Delta tables.

    New here? Run `forebay demo`.
    """
    start_logging(verbose)


def main() -> None:
    prepare_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    watch_for_interrupts()
    try:
        code = execute(sys.argv[1:])
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    except KeyboardInterrupt:
        stop()
    if code == INTERRUPTED or interrupted.is_set():
        stop()
    gc.freeze()  # spares a last, full collection
    sys.exit(code)


def execute(words: Sequence[str]) -> int:
    """Runs one command line, and returns its exit code."""
    command = typer.main.get_command(app)
    try:
        code = command.main(_arranged(words or ["--help"]), "forebay", standalone_mode=False)
    except typer.Abort:
        code = INTERRUPTED
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a panic in a library's Rust code is no Exception
        if interrupted.is_set():
            return INTERRUPTED
        logging.getLogger("forebay").debug("The command failed", exc_info=True)
        known = _explained(error)
        if "--json" in words:
            say_json(known.to_json())
        complain(str(known))
        return known.exit_code
    return code or 0


def _arranged(words: Sequence[str]) -> list[str]:
    """Lets --project, --param, --json and --verbose stand on either side of the command's name."""
    end = words.index("--") if "--" in words else len(words)
    verbose = [word for word in words[:end] if word in ("--verbose", "-v")]
    rest = [*(word for word in words[:end] if word not in verbose), *words[end:]]
    lead = 0
    while lead < len(rest) and rest[lead].partition("=")[0] in ("--project", "--param", "--json"):
        lead += 2 if rest[lead] in ("--project", "--param") else 1
    return [*verbose, *rest[lead : lead + 1], *rest[:lead], *rest[lead + 1 :]]


def _explained(error: BaseException) -> ForebayError:
    if isinstance(error, ForebayError):
        return error
    if isinstance(error, typer.TyperException):
        context, message = getattr(error, "ctx", None), error.format_message()
        if context:
            message += f"\nSee `{context.command_path} --help`."
        return UsageError(message)
    if isinstance(error, OSError):
        return SystemFault(str(error))
    return SystemFault(f"{type(error).__name__}: {error}\nWith --verbose, the traceback is shown.")
