"""Makes Ctrl-C end the command cleanly, whenever it comes."""

import os
import signal
import sys
import threading
import traceback
from types import FrameType
from typing import NoReturn

from forebay.cli.output import complain

INTERRUPTED = 130
interrupted = threading.Event()
"""A library may turn the KeyboardInterrupt into an error of its own."""
_IMPORT_SECONDS, _UNWINDING_SECONDS = 0.02, 5


def watch_for_interrupts() -> None:
    sys.unraisablehook = _stop_if_interrupted
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)


def stop() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    complain("Interrupted. Nothing is lost: run the command again to finish.")
    os._exit(INTERRUPTED)  # other feeds' threads may be waiting for hours, and a kill loses nothing


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Waits for an import to end, since a native library that is cut short there panics."""
    files = (one.f_code.co_filename for one, _ in traceback.walk_stack(frame))
    importing = any(file.startswith("<frozen importlib") for file in files)
    interrupted.set()
    # The signal comes again even after the exception is raised, since a library may swallow that.
    delay = _IMPORT_SECONDS if importing else _UNWINDING_SECONDS
    again = threading.Timer(delay, os.kill, (os.getpid(), number))
    again.daemon = True
    again.start()
    if not importing:
        raise KeyboardInterrupt


def _stop_if_interrupted(failure: sys.UnraisableHookArgs) -> None:
    """Python would drop a Ctrl-C that comes during a finaliser."""
    if failure.exc_type is KeyboardInterrupt:
        stop()
    sys.__unraisablehook__(failure)
