"""JSON Lines, JSON arrays, and documents with their rows at a path."""

import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from forebay.definition.format import Format
from forebay.definition.routes import Route, read_route, spell_route
from forebay.delivery import Refusal
from forebay.formats.document import Document, Opening
from forebay.formats.heading import made_up_name, name_stated_columns
from forebay.formats.json_columns import Columns
from forebay.formats.json_quick import flatten_quickly
from forebay.formats.json_values import (
    NOT_AN_OBJECT,
    STRING,
    BadRecord,
    Batch,
    Flattener,
    decode,
    leaves,
)
from forebay.formats.json_walking import Records, Walk, check_depth
from forebay.formats.limits import empty_file
from forebay.formats.lines import line_offsets, texts_between
from forebay.formats.text import Text
from forebay.kernel.binding import listing

_BLOCK = 2**23
_WORTH_ARROW = 100
_FEW_RECORDS = 1000
_RECORDS_FOR_KEYS, _BYTES_FOR_KEYS = 200, 2**14
_BYTES_OF_A_CELL = 16
_THREADS = min(os.process_cpu_count() or 1, 4)


def open_file(opening: Opening) -> Document:
    text, format = Text(opening), opening.format
    route = read_route(format.records or "")
    block = min(_BLOCK, opening.split_size)
    walk, trailer = Walk(text, route, block), ""
    found: Iterator[Records]
    if _has_lines(text, opening):
        start = text.after_lines(format.skip_rows or 0)
        stop, trailer = text.before_footer(start.offset, opening)
        found = (_lines(data, span.line) for span, data in text.blocks(start, stop, block))
    else:
        if format.records is None and walk.peek() == "{":
            _check_one_row(Walk(text, (), block))
        found = walk.records()
    names, found = _cell_names(filter(lambda one: len(one.texts), found), route, opening)
    columns = Columns(opening, route)
    blocks = map(columns.counted, found)
    found = (share for records in blocks for share in _shares(records, opening.split_size))
    for lines, batch in _in_parallel(partial(_flatten, route, names, format), found):
        columns.add(batch, lines)
    if not columns.rows and route:
        paths = listing(dict.fromkeys(tables_in(walk.above)))
        raise Refusal(
            "empty",
            f"The file has no rows at `records: {format.records}`."
            + (f" It has rows at {paths}." if paths else ""),
        )
    names, types, splits = columns.finish(walk.above)
    headed = None if names[0] == made_up_name(0) else True
    return opening.document(
        columns.path, names, splits, types=types, headed=headed, last_line=trailer
    )


def _has_lines(text: Text, opening: Opening) -> bool:
    """Whether each line is a record, whatever the file is called."""
    head = text.read(text.top.offset, 2**16).lstrip()
    if not head and text.size <= 2**16:
        raise empty_file()
    first, _, rest = head.partition(b"\n")
    if re.match(rb"\[\s*(\{|$)|\{\s*$", first):
        return False
    if opening.kind == "jsonl":
        return True
    try:
        json.loads(first)
    except ValueError, RecursionError:
        return False
    return bool(rest.strip())


def _lines(data: bytes, first: int) -> Records:
    texts = texts_between(data, line_offsets(data))
    closed = texts.str.ends_with("}\r\n" if b"\r" in data else "}\n")
    if closed.all() and texts.str.starts_with("{").all():
        return Records(texts, 0, pl.int_range(first, first + len(texts), eager=True), data)
    texts = texts.str.strip_chars()
    filled = texts != ""
    return Records(texts.filter(filled), 0, filled.arg_true().cast(pl.Int64) + first)


def _shares(records: Records, size: int) -> list[Records]:
    """Where each record has few of many keys, their cells take far more room than their text."""
    texts, at, lines, _ = records
    if len(texts) <= _FEW_RECORDS:
        return [records]
    sample = texts.sample(_RECORDS_FOR_KEYS, seed=0).str.head(_BYTES_FOR_KEYS)
    counts = sample.str.extract_all(STRING + r"\s*:").explode(empty_as_null=True).unique_counts()
    once, twice = (int((counts == times).sum()) for times in (1, 2))
    keys = len(counts) + once * (once - 1) // (2 * twice + 2)  # Chao's estimate of those not seen
    step = max(_FEW_RECORDS, size // (_BYTES_OF_A_CELL * keys))
    if len(texts) <= step:
        return [records]
    return [
        Records(texts.slice(start, step), at, None if lines is None else lines.slice(start, step))
        for start in range(0, len(texts), step)
    ]


def _check_one_row(walk: Walk) -> None:
    """A lone object with an array of objects inside may be one row or many."""
    texts = next(walk.records()).texts
    if len(texts) > 1 or walk.peek():
        return
    check_depth(texts)
    if paths := list(tables_in(leaves(json.loads(texts[0], parse_int=str)))):
        raise Refusal(
            "records",
            f"The document has rows at {listing(paths)}. Say which to load in `format`: "
            f'`records: "{paths[0][:80]}"`, or `records: "."` for the whole document as one row.',
        )


def tables_in(members: Iterable[tuple[Route, Any]]) -> Iterator[str]:
    """The paths to the arrays of objects."""
    for route, value in members:
        if isinstance(value, list) and any(isinstance(one, dict) for one in value):
            yield spell_route(route)


def _cell_names(
    found: Iterator[Records], route: Route, opening: Opening
) -> tuple[Sequence[str] | None, Iterator[Records]]:
    """Where the rows are arrays, the first is the header."""
    first = next(found, None)
    if first is None:
        return None, found
    cells = None
    if first.at == len(route) and first.texts[0].lstrip().startswith("["):
        check_depth(first.texts[:1])
        with suppress(BadRecord):
            cells = decode(first.texts[0])
    if not cells:
        return None, chain([first], found)
    if not opening.format.has_header:
        return [made_up_name(at) for at in range(len(cells))], chain([first], found)
    names = name_stated_columns([one if isinstance(one, str) else "" for one in cells], opening)
    lines = None if first.lines is None else first.lines[1:]
    return names, chain([Records(first.texts[1:], first.at, lines)], found)


def _flatten(
    route: Route, names: Sequence[str] | None, format: Format, records: Records
) -> tuple[pl.Series | None, Batch]:
    """The batch, and its rows' lines where they have their own."""
    texts, rest = records.texts, route[records.at :]
    check_depth(texts)
    if len(texts) >= _WORTH_ARROW and not rest and names is None:
        batch = _flatten_objects(records, format)
        if batch:
            return records.lines, batch
    flattener = Flattener(format, names)
    for text in texts:
        try:
            for record, above in _rows_in(decode(text.rstrip("\r\n")), route, records.at, []):
                flattener.add(record, above)
        except BadRecord as bad:
            flattener.refuse(text.strip(), str(bad))
    return None if rest else records.lines, flattener.batch()


def _flatten_objects(records: Records, format: Format) -> Batch | None:
    """Lines that are plainly broken are set aside, so that they do not slow the others."""
    if records.data:
        columns = flatten_quickly(records.texts, format, records.data)
        rows = pl.int_range(len(records.texts), eager=True)
        return None if columns is None else Batch(rows, columns)
    texts = records.texts.str.strip_chars()
    whole = texts.str.starts_with("{") & texts.str.ends_with("}")
    columns = flatten_quickly(texts.filter(whole), format) if whole.any() else None
    if columns is None:
        return None
    broken = []
    for row in (~whole).arg_true():
        try:
            decode(texts[row])
            broken.append((row, texts[row], NOT_AN_OBJECT))
        except BadRecord as bad:
            broken.append((row, texts[row], str(bad)))
    return Batch(whole.arg_true().cast(pl.Int64), columns, broken)


def _rows_in(
    value: Any, route: Route, depth: int, above: list[tuple[Route, Any]]
) -> Iterator[tuple[Any, list[tuple[Route, Any]]]]:
    """Follows the rest of the route to the rows, through any arrays on the way."""
    if depth == len(route):
        yield value, above
        return
    if not isinstance(value, dict) or route[depth] not in value:
        raise BadRecord(f"Expected an object with the key '{route[depth]}' of `records`.")
    beside = {key: one for key, one in value.items() if key != route[depth]}
    above = above + list(leaves(beside, route[:depth]))
    below = value[route[depth]]
    for one in below if isinstance(below, list) else [] if below is None else [below]:
        yield from _rows_in(one, route, depth + 1, above)


def _in_parallel(
    work: Callable[[Records], tuple[pl.Series | None, Batch]], found: Iterator[Records]
) -> Iterator[tuple[pl.Series | None, Batch]]:
    """In order, with only a few blocks in memory."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[tuple[pl.Series | None, Batch]]] = deque()
        for records in found:
            pending.append(pool.submit(work, records))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (one.result() for one in pending)
