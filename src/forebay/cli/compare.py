"""The `compare` command."""

import csv
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from forebay.cli import options as o
from forebay.cli.compare_results import guarding_results, spare_suite
from forebay.cli.output import say, say_json
from forebay.cli.progress import progress_bars
from forebay.errors import UsageError
from forebay.report.terminal import Line, Span, table
lazy from forebay.reconcile import comparing
lazy from forebay.reconcile.result import Comparison
lazy from forebay.reconcile.side import Side
lazy from forebay.reconcile.suite import Case, SuiteResult, read_suite
lazy from forebay.report.comparison import write_comparison, write_suite
lazy from forebay.report.comparison_junit import write_junit

_SIDE = "A file, folder, pattern, Delta table, feed, database URL or spark:TABLE."
_TONES = {"match": "good", "different": "bad", "error": "warn"}


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


@guarding_results
def compare(
    source: Annotated[str | None, typer.Argument(metavar="SOURCE", help=_SIDE)] = None,
    target: Annotated[str | None, typer.Argument(metavar="TARGET", help=_SIDE)] = None,
    key: Annotated[
        list[str] | None, _option("--key", "A,B", "Columns that identify a row.")
    ] = None,
    out: Annotated[
        Path | None, _option("--out", "DIR", "Write all differences and a report.")
    ] = None,
    ignore: Annotated[list[str] | None, _option("--ignore", "A,B", "Columns to leave out.")] = None,
    rename: Annotated[
        list[str] | None, _option("--rename", "A=B", "The source's A is the target's B.")
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        _option("--tolerance", "[A=]N", "Such as 0.01, 0.5% or 2s. Without A=, for all numbers."),
    ] = None,
    trim: Annotated[bool, typer.Option("--trim", help="Ignore spaces around text.")] = False,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", help="Ignore letter case.")] = False,
    where: Annotated[
        str | None, _option("--where", "SQL", "Only these rows of both sides.")
    ] = None,
    types: Annotated[
        list[str] | None, _option("--type", "A=TYPE", "Read the text of A as this type.")
    ] = None,
    formats: Annotated[
        list[str] | None, _option("--formats", "FORMAT", "How dates are spelled: %d/%m/%Y.")
    ] = None,
    contract: Annotated[
        str | None, _option("--contract", "NAME", "Take types from a feed or a schema document.")
    ] = None,
    format: Annotated[
        list[str] | None, _option("--format", "K=V", "A format key for both sides: separator=';'.")
    ] = None,
    source_format: Annotated[
        list[str] | None, _option("--source-format", "K=V", "A format key for the source.")
    ] = None,
    source_table: Annotated[
        str | None, _option("--source-table", "NAME", "A database's table.")
    ] = None,
    source_query: Annotated[
        str | None, _option("--source-query", "SQL", "A query to a database.")
    ] = None,
    source_version: Annotated[
        int | None, _option("--source-version", "N", "A Delta table's version.")
    ] = None,
    source_as_of: Annotated[
        str | None, _option("--source-as-of", "DATE", "A feed's rows at this date.")
    ] = None,
    source_where: Annotated[
        str | None, _option("--source-where", "SQL", "Only these rows of the source.")
    ] = None,
    target_format: Annotated[
        list[str] | None, _option("--target-format", "K=V", "A format key for the target.")
    ] = None,
    target_table: Annotated[
        str | None, _option("--target-table", "NAME", "A database's table.")
    ] = None,
    target_query: Annotated[
        str | None, _option("--target-query", "SQL", "A query to a database.")
    ] = None,
    target_version: Annotated[
        int | None, _option("--target-version", "N", "A Delta table's version.")
    ] = None,
    target_as_of: Annotated[
        str | None, _option("--target-as-of", "DATE", "A feed's rows at this date.")
    ] = None,
    target_where: Annotated[
        str | None, _option("--target-where", "SQL", "Only these rows of the target.")
    ] = None,
    suite: Annotated[
        Path | None, _option("--suite", "FILE", "Compare each pair in a YAML file.")
    ] = None,
    junit: Annotated[
        Path | None, _option("--junit", "FILE", "Write the outcome as JUnit XML.")
    ] = None,
    memory: o.Memory = None,
    engine: o.Engine = "embedded",
    staging: Annotated[
        str | None,
        _option(
            "--staging", "URL", "With Spark on other machines: a folder that all of them reach."
        ),
    ] = None,
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Reconcile two files, folders, tables, feeds or queries, row by row."""
    sides = [
        Side(
            source,
            format=_format(format, source_format),
            table=source_table,
            query=source_query,
            version=source_version,
            as_of=source_as_of,
            where=source_where,
        ),
        Side(
            target,
            format=_format(format, target_format),
            table=target_table,
            query=target_query,
            version=target_version,
            as_of=target_as_of,
            where=target_where,
        ),
    ]
    options: dict[str, Any] = {
        "key": _names(key),
        "ignore": _names(ignore),
        "rename": dict(_pairs(rename, "--rename", "SOURCE=TARGET")),
        "tolerance": {
            name or "*": amount
            for name, _, amount in (one.rpartition("=") for one in tolerance or ())
        },
        "trim": trim,
        "ignore_case": ignore_case,
        "where": where,
        "types": dict(_pairs(types, "--type", "COLUMN=TYPE")),
        "formats": formats or (),
        "contract": contract,
    }
    settings: dict[str, Any] = {
        "project": None if project == o.PROJECT_FILE else project,
        "params": o.parse_params(param),
        "all_rows": out is not None,
        "memory": memory,
        "engine": engine,
        "staging": staging,
    }
    if suite:
        if any(options.values()) or any(side != Side(None) for side in sides):
            raise UsageError("With --suite, the sides and their options go in the suite's file.")
        raise typer.Exit(_run_suite(suite, settings, out, junit, as_json))
    if source is None or target is None:
        raise UsageError(
            "Expected SOURCE and TARGET, or --suite FILE.\nSee `forebay compare --help`."
        )
    start = time.perf_counter()
    with progress_bars() as progress:
        result = comparing.compare(sides[0], sides[1], **options, **settings, progress=progress)
    _report(result, time.perf_counter() - start, out, junit, as_json)
    raise typer.Exit(result.exit_code)


def _report(
    result: Comparison, seconds: float, out: Path | None, junit: Path | None, as_json: bool
) -> None:
    if out:
        write_comparison(result, out)
    if junit:
        case = Case(f"{result.source.name} against {result.target.name}", seconds, result)
        write_junit(SuiteResult("compare", [case]), junit)
    if as_json:
        say_json(result.to_json())
        return
    headline, *rest = str(result).split("\n")
    say([Span(headline, "good" if result.match else "bad"), *rest, *_footer(result.match, out)])


def _run_suite(
    path: Path, settings: dict[str, Any], out: Path | None, junit: Path | None, as_json: bool
) -> int:
    stated = read_suite(path, settings.pop("params"), settings.pop("project"))
    spare_suite(stated, out, junit)
    with progress_bars() as progress:
        suite = stated.run(**settings, progress=progress)
    if out:
        write_suite(suite, out)
    if junit:
        write_junit(suite, junit)
    if as_json:
        say_json(suite.to_json())
    else:
        say([*_suite_lines(suite), *_footer(suite.match, out)])
    return suite.exit_code


def _suite_lines(suite: SuiteResult) -> list[Line]:
    rows: list[list[str | Span]] = [
        [
            Span(case.outcome, _TONES[case.outcome]),
            case.name,
            f"{case.result.source.rows:,}" if case.result else "",
            f"{case.result.target.rows:,}" if case.result else "",
            case.detail.replace("\n", " "),
        ]
        for case in suite.cases
    ]
    header = ["", "pair", "source rows", "target rows", ""]
    return [Span(suite.tally, "good" if suite.match else "bad"), "", *table(header, rows, (2, 3))]


def _footer(match: bool, out: Path | None) -> list[Line]:
    if out:
        return ["", f"Wrote {out / 'report.html'} and the CSV files beside it."]
    return [] if match else ["", Span("--out DIR writes every difference, and a report.", "dim")]


def _names(lists: list[str] | None) -> list[str]:
    """Quotes protect a comma in a name."""
    return [
        name
        for text in lists or ()
        for row in csv.reader([text], skipinitialspace=True)
        for name in row
    ]


def _pairs(texts: list[str] | None, option: str, form: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in texts or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise UsageError(f"{option}: expected {form}.")
    return [(name, value) for name, _, value in pairs]


def _format(shared: list[str] | None, own: list[str] | None) -> dict[str, Any]:
    """A list is given once for each member, and `trailer.K` is the key K of `trailer`."""
    settings: dict[str, Any] = {}
    for name, value in _pairs(
        [*(shared or ()), *(own or ())], "--format", "KEY=VALUE, as in separator=';'"
    ):
        if name in ("null_values", "widths"):
            settings.setdefault(name, []).extend(value.split(",") if name == "widths" else [value])
        elif name.startswith("trailer."):
            settings.setdefault("trailer", {})[name.partition(".")[2]] = value
        elif name == "trailer":
            raise UsageError("--format: give each key of `trailer`, as in trailer.pattern=T")
        else:
            settings[name] = int(value) if name == "sheet" and value.isdecimal() else value
    return settings
