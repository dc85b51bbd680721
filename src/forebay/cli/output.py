"""Results go to stdout, and everything else to stderr."""

import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from forebay.definition.secrets import scrubbed
from forebay.report.terminal import Line, paragraph, render


def say(lines: Iterable[Line]) -> None:
    write(render(lines, _coloured(sys.stdout)))


def say_json(value: Any) -> None:
    write(json.dumps(scrubbed(value), indent=2, default=str) + "\n")


def complain(message: str) -> None:
    write(render(paragraph(message, style="bad"), _coloured(sys.stderr)), sys.stderr)


def write(text: str, stream: TextIO | None = None) -> bool:
    """False if the reader has gone, as `head` does. That is no failure of the command."""
    stream = stream or sys.stdout
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def start_logging(verbose: bool) -> None:
    logger = logging.getLogger("forebay")
    logger.handlers = [_Stderr()]
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    if verbose:
        logger.handlers[0].setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since progress bars put their own in its place.
        write(render(paragraph(self.format(record))), sys.stderr)


def _coloured(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
