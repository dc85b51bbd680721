"""The stages of one comparison: digest every row, match the digests, fetch the rows that differ."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from forebay.engines.engine import Engine, Output, Shelf, Stage
from forebay.kernel.compare_columns import Rules
from forebay.kernel.compare_reading import holds_dates
from forebay.kernel.compare_rows import Finding, as_one
from forebay.kernel.familiar import BYTES_TO_A_ROW, Familiar
from forebay.kernel.spelling import spell
from forebay.reconcile.filtering import RowFilter
from forebay.reconcile.findings import EXAMPLES, Findings, Lister
from forebay.reconcile.matching import Counts, mark_differences
from forebay.reconcile.result import Comparison, Differences, SideSummary
from forebay.reconcile.scanning import Homes, Scan, Scanned, label_of_cells
from forebay.reconcile.side import SIDES, OpenSide, Piece

_ROWS_THAT_SHOW_DATES = 1000


def run_comparison(
    engine: Engine,
    sides: Sequence[OpenSide],
    rules: Rules,
    filters: Sequence[tuple[RowFilter, ...]],
    all_rows: bool,
) -> Comparison:
    scans = [
        [
            Scan(
                piece,
                side,
                number,
                side * len(sides[0].pieces) + number,
                rules,
                filters[side],
                engine.shelf,
                sides[side].slow,
            )
            for number, piece in enumerate(sides[side].pieces)
        ]
        for side in (0, 1)
    ]
    digested = _digest(engine, scans, sides, bool(rules.key))
    scanned = [stage.values for stage in digested]
    marks = mark_differences(engine, digested, bool(rules.key))
    counts = sum((one for stage in marks for one in stage.values), Counter())
    spelled = [{cell for one in values for cell in one.spelled} for values in scanned]
    lister = Lister(rules, spelled, None if all_rows else EXAMPLES)
    findings = Findings(sides, lister, engine.split_size)
    changes: Sequence[tuple[int, dict[str, int]]] = []
    if counts or any(one.corrupt for values in scanned for one in values):
        listed = _list_rows(engine, scans, scanned, marks, lister)
        findings.collect(listed)
        changes = listed.values
    summaries = [_summary(sides[side], side, rules, scanned[side], counts) for side in (0, 1)]
    changed = sum(count for count, _ in changes)
    by_column = sum((Counter(columns) for _, columns in changes), Counter())
    whole = sum(one.rows - one.broken for one in scanned[0])
    return Comparison(
        source=summaries[0],
        target=summaries[1],
        key=tuple(pair.name for pair in rules.key),
        columns_only_in_source=[read.name for read in rules.unpaired(0)],
        columns_only_in_target=[read.name for read in rules.unpaired(1)],
        equal=whole - changed - counts[Finding.ALONE, 0],
        changed=changed,
        only_in_source=counts[Finding.ALONE, 0],
        only_in_target=counts[Finding.ALONE, 1],
        changed_by_column={
            one.name: by_column[one.name] for one in rules.values if one.name in by_column
        },
        text_columns=[one.name for one in rules.values if one.type == "string"],
        leniencies=[],
        differences=Differences(findings),
    )


def _digest(
    engine: Engine, scans: Sequence[Sequence[Scan]], sides: Sequence[OpenSide], keyed: bool
) -> list[Stage[Scanned]]:
    """The side that costs more to read again goes second, and keeps what the first one lacks."""

    def read(side: int, other_side: Familiar | None) -> Stage[Scanned]:
        tasks = [partial(one.digest, other_side) for one in scans[side]]
        return engine.run(f"Reading the {SIDES[side]}", tasks)

    second = int(sides[1].cost_of_fetching >= sides[0].cost_of_fetching)
    first, familiar = read(1 - second, None), None
    rows = sum(one.rows for one in first.values)
    # Short rows are read again sooner than they are looked up.
    long = sum(one.size for one in first.values) > 3 * rows * BYTES_TO_A_ROW
    if (long or sides[second].slow) and engine.shelf.fits(2 * rows * BYTES_TO_A_ROW):
        familiar = Familiar.of((as_one(thin, keyed) for thin in first.drain()), rows)
    later = read(second, familiar)
    return [first, later] if second else [later, first]


def _list_rows(
    engine: Engine,
    scans: Sequence[Sequence[Scan]],
    scanned: Sequence[Sequence[Scanned]],
    marks: Sequence[Stage[Counts]],
    lister: Lister,
) -> Stage[tuple[int, dict[str, int]]]:
    """The sides are fetched apart, since their rows have different columns."""
    everyone = list(zip([*scans[0], *scans[1]], [*scanned[0], *scanned[1]], strict=True))
    marked = sum(counts.total() for stage in marks for counts in stage.values)
    homes = Homes.fitting(scanned, marked, engine)
    fetched = []
    for side, word in enumerate(SIDES):
        tasks: list[Callable[..., Output[None]]] = [
            partial(scan.fetch, bool(seen.corrupt), lister.most, homes)
            if scan.side == side
            else _pass
            for scan, seen in everyone
        ]
        fetched.append([engine.run(f"Fetching the {word}'s differences", tasks, marks)])
    for stage in marks:
        stage.discard()
    listed = engine.run(
        "Listing differences",
        [partial(lister.list_rows, side) for side in (0, 1) for _ in range(homes.to_a_side(side))],
        *fetched,
    )
    for (rows,) in fetched:
        rows.discard()
    return listed


def _pass(marks: pl.DataFrame | None) -> Output[None]:
    return Output(None)


def _summary(
    opened: OpenSide, side: int, rules: Rules, scanned: Sequence[Scanned], counts: Counts
) -> SideSummary:
    return SideSummary(
        name=opened.label,
        rows=sum(one.rows for one in scanned),
        columns=sum(not read.ignored for read in rules.reads[side]),
        duplicates=counts[Finding.DUPLICATE, side],
        corrupt=sum(one.corrupt for one in scanned),
    )


def checking_dates(
    engine: Engine, sides: Sequence[OpenSide], rules: Rules, cells: Sequence[tuple[str, str]]
) -> Rules:
    """Of the columns that stay text, those that start with dates have all their dates checked."""
    if not cells:
        return rules
    tasks = [
        partial(_first_rows, engine.shelf, place, side.pieces, [one[place] for one in cells])
        for place, side in enumerate(sides)
    ]
    source, target = engine.run("Looking for dates", tasks).values
    dated = [pair for pair in cells if holds_dates([source[pair[0]], target[pair[1]]])]
    one, other = (
        tuple(
            replace(read, holds_dates=any(pair[side] == read.cell for pair in dated))
            for read in reads
        )
        for side, reads in enumerate(rules.reads)
    )
    return replace(rules, reads=(one, other))


def _first_rows(
    shelf: Shelf, side: int, pieces: Sequence[Piece], cells: Sequence[str]
) -> Output[pl.DataFrame]:
    rows = pl.DataFrame(schema=dict.fromkeys(cells, pl.String))
    for number, piece in enumerate(pieces):
        if rows.height < _ROWS_THAT_SHOW_DATES:
            shelf.keep(label_of_cells(side, number), read := piece.read())
            more = read.select(cells).head(_ROWS_THAT_SHOW_DATES - rows.height)
            rows = pl.concat([rows, pl.DataFrame(list(map(spell, more)), rows.schema)])
    return Output(rows)
