"""Keeps the files that `compare` writes from harming its sides, or outliving their truth."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from forebay.errors import ForebayError, UsageError
lazy from forebay.reconcile.suite import Case, SuiteResult
lazy from forebay.report.comparison import files_of_comparison, remove_comparison
lazy from forebay.report.comparison_junit import write_junit


def guarding_results(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**given: Any) -> None:
        out, junit = given["out"], given["junit"]
        for written in filter(None, [junit, *(files_of_comparison(out) if out else ())]):
            for side in filter(None, (given["source"], given["target"])):
                _refuse_among(side, written)
        try:
            command(**given)
        except ForebayError as error:
            # An earlier comparison's files would pass for this one's.
            pairs = out.glob("*/") if out and given["suite"] else ()
            for folder in filter(None, [out, *pairs]):
                remove_comparison(folder)
            if junit:
                write_junit(SuiteResult("compare", [Case("compare", 0, error=error)]), junit)
            raise

    return guarded


def _refuse_among(side: str, written: Path) -> None:
    """A folder's files that start with `_` or a dot are not read."""
    place, path = (Path(os.path.realpath(one)) for one in (side, written))
    listed = place.is_dir() and not (place / "_delta_log").is_dir()
    if not (path == place or (listed and path.is_relative_to(place))):
        return
    if not any(step.startswith(("_", ".")) for step in path.relative_to(place).parts):
        raise UsageError(f"{written} would be part of the side {side}. Write it elsewhere.")
