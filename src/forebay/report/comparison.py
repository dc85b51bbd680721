"""The files of `compare --out`."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from forebay.errors import UsageError
from forebay.reconcile.findings import LISTS
from forebay.reconcile.result import Comparison
from forebay.reconcile.summary import counts, hints, row_lists, text_rows
from forebay.report.pages import write_page
from forebay.report.spreadsheet import write_csv
lazy from forebay.reconcile.suite import SuiteResult

_MOST_CHANGES_SHOWN = 200
_LISTS_AT_ONCE = 2
_OWN_PAGE = b"<strong>Forebay</strong><span>Comparison"


def write_comparison(result: Comparison, folder: str | os.PathLike[str]) -> None:
    """Writes every list, an empty one too, so that nothing of an earlier comparison stays."""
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


def remove_comparison(folder: Path) -> None:
    """Only where the page shows that the files are an earlier comparison's."""
    page = folder / "report.html"
    if page.is_file() and _OWN_PAGE in page.read_bytes():
        for path in files_of_comparison(folder):
            path.unlink(missing_ok=True)


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another."
        ) from None
    return folder


def _examples(result: Comparison, name: str) -> pl.DataFrame:
    rows = result.differences.examples(name)
    if name != "changed":
        return rows
    each = max(1, _MOST_CHANGES_SHOWN // max(1, len(result.changed_by_column)))
    return rows.filter(rows.select(pl.int_range(pl.len()).over("column") < each).to_series())
