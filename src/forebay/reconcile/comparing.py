"""`compare`: reconciles any two sets of rows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import polars as pl

from forebay.definition.contract import Column
from forebay.definition.references import is_bound
from forebay.definition.secrets import scrub
from forebay.engines.choosing import open_engine
from forebay.engines.engine import Engine
from forebay.errors import SystemFault
from forebay.kernel.compare_columns import Names
from forebay.progress import Progress, silent
from forebay.reconcile.inputs import inputs_among
from forebay.reconcile.opening import Opener, Setting
from forebay.reconcile.options import EVERY_NUMBER, Options, validated
from forebay.reconcile.planning import Planner
from forebay.reconcile.result import Comparison
from forebay.reconcile.running import checking_dates, run_comparison
from forebay.reconcile.side import SIDES, OpenSide, Side
from forebay.reconcile.spark_side import engine_for
from forebay.stores.opening import open_store
from forebay.stores.store import Blob

Amount = str | float | Decimal


def compare(
    source: Any,
    target: Any,
    *,
    key: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    tolerance: Amount | Mapping[str, Amount] | None = None,
    trim: bool = False,
    ignore_case: bool = False,
    where: str | pl.Expr | None = None,
    types: Mapping[str, Any] | None = None,
    formats: str | Sequence[str] = (),
    contract: str | os.PathLike[str] | None = None,
    project: Any = None,
    params: Mapping[str, str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    all_rows: bool = True,
    memory: str | int | None = None,
    engine: object = "embedded",
    staging: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compares every row of two sides. docs/compare.md describes the options.

    A side is a path, URL or pattern, a feed's name, a frame, or a `Side` that adds options to one
    of these. Relative paths start at `folder`. Without `all_rows`, the counts are still whole, but
    the result lists only the first few differences of each kind.
    """
    amounts = tolerance if isinstance(tolerance, Mapping) else {EVERY_NUMBER: tolerance}
    options = validated(
        Options,
        {
            "key": key or (),
            "ignore": ignore,
            "rename": rename or {},
            "tolerance": {name: str(one) for name, one in amounts.items() if one is not None},
            "types": types or {},
            "formats": validated(Column, {"type": "date", "formats": formats}).formats,
            "trim": trim,
            "ignore_case": ignore_case,
        },
    )
    given = [one if isinstance(one, Side) else Side(one) for one in (source, target)]
    setting = project
    if not isinstance(setting, Setting):
        queries = " ".join(side.query or "" for side in given)
        bound = [name for name in params or {} if is_bound(name, queries)]
        setting = Setting.of(folder or ".", project, params or {}, bound)
    try:
        declared = setting.contract(os.fspath(contract)) if contract else None
        shared = Blob(open_store(os.fspath(staging), setting.folder), ".work") if staging else None
        with open_engine(engine_for(given, engine), memory, progress, staging=shared) as (
            opened,
            scratch,
        ):
            opener = Opener(setting, opened, scratch, declared)
            sides = [opener.open(given[side], SIDES[side], given[1 - side]) for side in (0, 1)]
            conditions = [[one for one in (where, side.where) if one is not None] for side in given]
            columns = (declared and declared.columns) or {}
            result = _compare_open(opened, sides, options, columns, conditions, all_rows)
    except OSError as error:
        raise SystemFault(scrub(f"{error}. Running again may help.")) from error
    inputs = inputs_among((side.data for side in given), setting.folder)
    return replace(result, leniencies=list(_leniencies(options, where, given)), inputs=inputs)


def _compare_open(
    engine: Engine,
    sides: Sequence[OpenSide],
    options: Options,
    contract: Mapping[str, Column],
    conditions: Sequence[Sequence[str | pl.Expr]],
    all_rows: bool,
) -> Comparison:
    """An empty file has no columns for the options to name, so it borrows the other side's."""
    blank = [not side.fields for side in sides]
    if any(blank):
        options = Options() if all(blank) else _for_one_side(options, sides[blank[0]])
        conditions = [() if blank[side] else conditions[side] for side in (0, 1)]
        sides = [replace(side, fields=sides[blank[0]].fields) for side in sides]
    planner = Planner(sides, options, contract)
    rules = planner.rules()
    filters = [
        tuple(
            planner.row_filter(one, side, on_both=id(one) in map(id, conditions[1 - side]))
            for one in conditions[side]
        )
        for side in (0, 1)
    ]
    rules = checking_dates(engine, sides, rules, planner.undeclared_text())
    result = run_comparison(engine, sides, rules, filters, all_rows)
    names = [read.name for read in rules.reads[0] if not read.ignored]
    if blank[0]:
        return replace(
            result, source=replace(result.source, columns=0), columns_only_in_target=names
        )
    if blank[1]:
        return replace(
            result, target=replace(result.target, columns=0), columns_only_in_source=names
        )
    return result


def _for_one_side(options: Options, side: OpenSide) -> Options:
    names = Names([one.name for one in side.fields])
    twins = {**options.rename, **{new: old for old, new in options.rename.items()}}

    def own(name: str) -> str:
        return twins.get(name, name) if names.find(name) is None else name

    return Options(
        key=tuple(map(own, options.key)),
        ignore=tuple(own(name) for name in options.ignore if names.find(own(name)) is not None),
        types={own(name): one for name, one in options.types.items()},
        formats=options.formats,
    )


def assert_same(source: Any, target: Any, **options: Any) -> Comparison:
    """For tests: `compare`, which raises AssertionError with the summary unless the sides match."""
    __tracebackhide__ = True
    result = compare(source, target, **{"all_rows": False, **options})
    if not result.match:
        raise AssertionError(str(result))
    return result


def _leniencies(options: Options, where: object, sides: Sequence[Side]) -> Iterator[str]:
    if options.ignore:
        yield f"ignoring {', '.join(options.ignore)}"
    for name, amount in options.tolerance.items():
        yield f"{'numbers' if name == EVERY_NUMBER else name} within {amount}"
    if options.trim:
        yield "text trimmed"
    if options.ignore_case:
        yield "any letter case"
    for rows, condition in zip(
        ("rows", "source rows", "target rows"),
        (where, *(side.where for side in sides)),
        strict=True,
    ):
        if condition is not None:
            yield scrub(f"{rows} where {condition}")
