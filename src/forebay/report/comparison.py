"""The files of `compare --out`."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from forebay.definition.secrets import scrub
from forebay.errors import UsageError
from forebay.reconcile.findings import LISTS
from forebay.reconcile.inputs import Input, taken
from forebay.reconcile.result import Comparison
from forebay.reconcile.summary import counts, hints, row_lists, text_rows
from forebay.report.pages import write_page
from forebay.report.spreadsheet import write_csv
lazy from forebay.reconcile.suite import Suite, SuiteResult

_MOST_CHANGES_SHOWN = 200
_LISTS_AT_ONCE = 2
_OWN_PAGE = b"<strong>Forebay</strong><span>Comparison"
_SUITE_PAGE = _OWN_PAGE + b" suite"
_LINK_TO_A_PAIR = re.compile(rb'<th><a href="([\w%-]+(?:\.[0-9]+)?)/report.html">')


class WouldOverwrite(UsageError):
    """Raised before anything is written. Nothing may be cleared away after it."""


def spare(sides: Iterable[Input], written: Iterable[Path | None]) -> None:
    for path, side in taken(filter(None, written), sides):
        raise WouldOverwrite(
            scrub(f"{path} would be part of the side {side.location}. Write it elsewhere.")
        )


def write_comparison(result: Comparison, folder: str | os.PathLike[str]) -> None:
    """Writes every list, an empty one too, so that nothing of an earlier comparison stays."""
    spare(result.inputs, files_of_comparison(Path(folder)))
    folder = make_folder(Path(folder))
    with ThreadPoolExecutor(_LISTS_AT_ONCE) as pool:
        written = pool.map(
            lambda name: write_csv(result.differences.batches(name), folder / f"{name}.csv"), LISTS
        )
        _write_report(result, folder)
        list(written)


def _write_report(result: Comparison, folder: Path) -> None:
    changes = [("changed", "Changed cells", sum(result.changed_by_column.values()))]
    write_page(
        "comparison.html",
        folder / "report.html",
        result=result,
        counts=counts(result)[1:],
        tiles=[
            ("Equal", result.equal, "good"),
            ("Changed", result.changed, "warn"),
            ("Only in the source", result.only_in_source, "bad"),
            ("Only in the target", result.only_in_target, "other"),
            ("Duplicates", result.source.duplicates + result.target.duplicates, "warn"),
            ("Corrupt", result.source.corrupt + result.target.corrupt, "bad"),
        ],
        by_column=sorted(result.changed_by_column.items(), key=lambda one: -one[1]),
        lists=[
            {
                "name": name,
                "title": title,
                "total": total,
                "columns": rows.columns,
                "rows": text_rows(rows),
            }
            for name, title, total in [*changes, *row_lists(result)]
            for rows in [_examples(result, name)]
            if total
        ],
        hints=list(hints(result)),
    )


def write_suite(suite: SuiteResult, folder: str | os.PathLike[str]) -> None:
    """One page for the suite, and a folder for each pair."""
    folder = make_folder(Path(folder))
    for case in suite.cases:
        if case.result:
            write_comparison(case.result, folder / case.folder)
        else:  # an earlier comparison's files would pass for this one's
            remove_comparison(folder / case.folder)
    write_page("comparison_suite.html", folder / "report.html", suite=suite)


def files_of_comparison(folder: Path) -> list[Path]:
    return [folder / "report.html", *(folder / f"{name}.csv" for name in LISTS)]


def files_of_suite(suite: Suite, folder: Path) -> list[Path]:
    of_pairs = (path for name in suite.folders for path in files_of_comparison(folder / name))
    return [folder / "report.html", *of_pairs]


def folders_of_pairs(folder: Path) -> list[Path]:
    """Those that an earlier suite's page links."""
    page = _page(folder)
    links = _LINK_TO_A_PAIR.findall(page) if _SUITE_PAGE in page else []
    return [folder / unquote(link) for link in links]


def remove_comparison(folder: Path) -> None:
    """Only where the page shows that the files are an earlier comparison's."""
    page = _page(folder)
    if _SUITE_PAGE in page:
        (folder / "report.html").unlink()
    elif _OWN_PAGE in page:
        for path in files_of_comparison(folder):
            path.unlink(missing_ok=True)


def _page(folder: Path) -> bytes:
    page = folder / "report.html"
    return page.read_bytes() if page.is_file() else b""


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another."
        ) from None
    return folder


def _examples(result: Comparison, name: str) -> pl.DataFrame:
    each = max(1, _MOST_CHANGES_SHOWN // max(1, len(result.changed_by_column)))
    return result.differences.examples(name, each)
