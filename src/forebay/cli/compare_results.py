"""Keeps the files that `compare` writes from harming its sides, or outliving their truth."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from forebay.errors import ForebayError
lazy from forebay.reconcile.inputs import inputs_among
lazy from forebay.reconcile.suite import Case, Suite, SuiteResult
lazy from forebay.report import comparison
lazy from forebay.report.comparison_junit import check_junit, write_junit


def guarding_results(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**given: Any) -> None:
        out, junit = given["out"], given["junit"]
        if junit:
            check_junit(junit)
        sides = inputs_among((given["source"], given["target"]), Path.cwd())
        comparison.spare(sides, [junit, *(comparison.files_of_comparison(out) if out else ())])
        try:
            command(**given)
        except comparison.WouldOverwrite:
            raise
        except ForebayError as error:
            # An earlier comparison's files would pass for this one's.
            pairs = comparison.folders_of_pairs(out) if out and given["suite"] else ()
            for folder in filter(None, [*pairs, out]):
                comparison.remove_comparison(folder)
            if junit:
                write_junit(SuiteResult("compare", [Case("compare", 0, error=error)]), junit)
            raise

    return guarded


def spare_suite(suite: Suite, out: Path | None, junit: Path | None) -> None:
    """Before the first pair is compared, since one pair's files could be another's side."""
    written = comparison.files_of_suite(suite, out) if out else []
    comparison.spare(suite.inputs, [junit, *written])
