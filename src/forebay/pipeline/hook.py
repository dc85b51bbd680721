"""Tells a command or a webhook that a run has failed."""

import json
import logging
import subprocess
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from forebay.definition.loader import load_hook, project_file
from forebay.definition.secrets import scrub, scrubbed
from forebay.definition.source import Hook
from forebay.errors import ForebayError

_log = logging.getLogger("forebay")


def notify_failure(hook: Hook, result: dict[str, Any], folder: Path) -> None:
    """A hook that fails is only reported, so that the run keeps its own exit code."""
    body = json.dumps(scrubbed(result)).encode() + b"\n"
    problems = {
        "command": hook.command and _run(hook.command, body, folder, hook),
        "webhook": hook.webhook and _post(hook.webhook, body, hook),
    }
    for kind, problem in problems.items():
        if problem:
            _log.warning("The on_failure %s failed: %s", kind, scrub(str(problem)))


def notify_unreadable(path: Path, params: Mapping[str, str], error: ForebayError) -> None:
    """Tells of a project that does not load, if its hook still can be read."""
    file = project_file(path)
    with suppress(ForebayError):
        if hook := load_hook(file, params):
            notify_failure(hook, error.to_json(), file.absolute().parent)


def _run(command: tuple[str, ...], body: bytes, folder: Path, hook: Hook) -> str | None:
    seconds = hook.timeout.total_seconds()
    try:
        # Its output is kept off stdout, which holds the run's result.
        done = subprocess.run(command, input=body, cwd=folder, timeout=seconds, capture_output=True)
    except subprocess.TimeoutExpired:
        return f"{command[0]} was stopped after {seconds:g}s."
    except OSError as error:
        return f"{command[0]} could not start: {error.strerror}."
    if done.returncode:
        said = scrub(done.stderr.decode(errors="replace")).strip()[-500:]
        return f"{command[0]} ended with code {done.returncode}. {said}".strip()
    return None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and hand the headers to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _post(url: str, body: bytes, hook: Hook) -> str | None:
    request = urllib.request.Request(
        url, body, {"Content-Type": "application/json", **hook.headers}
    )
    opener = urllib.request.build_opener(_NoRedirects)
    try:
        opener.open(request, timeout=hook.timeout.total_seconds()).close()
    except urllib.error.HTTPError as error:
        return f"{request.host} answered {error.code} {error.reason}."
    except OSError as error:
        return f"{request.host} could not be reached: {getattr(error, 'reason', error)}."
    except (HTTPException, ValueError) as error:  # their messages can repeat the URL or a header
        return f"the request to {request.host} broke down ({type(error).__name__})."
    return None
