"""A snapshot that mostly repeats the lines of the day before is read only where it does not.

A repeated line is *carried*: it is a good row that the table has, so it is counted and not parsed.
Whatever is in any doubt gives None, and the snapshot is then read whole.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from forebay.delivery import Delivery, Refusal
from forebay.engines.engine import Engine, Output
from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Split
from forebay.formats.excerpts import Lines, digest_lines, excerpt
from forebay.formats.opening import is_delimited
from forebay.kernel.fingerprint import low_half
from forebay.kernel.pairs import all_but, equal_pairs
from forebay.kernel.sightings import with_digests
from forebay.pipeline.pieces import Cutter, Opened, Piece
from forebay.pipeline.reader import Reader
from forebay.sources.files.origin import digest_file

_MOST_CHANGED = 0.15
"""Beyond this share of the lines, reading all of them is quicker."""
_FEW_LINES, _SAMPLE = 200, 4000
_BYTES_TO_A_LINE = 32
_NO_ROWS = pl.DataFrame(schema={"key": pl.UInt128, "hash": pl.UInt128})


@dataclass(frozen=True)
class Difference:
    opened: Opened
    """The snapshot, with only its other lines."""
    carried: int
    gone: pl.DataFrame
    """The `key` and `hash` of the lines that only the day before has."""
    new: pl.DataFrame


def difference(reader: Reader, before: Delivery, after: Delivery) -> Difference | None:
    """`before` is the whole of a day with no bad rows, and the table's newest."""
    job = reader.job
    # Fetching the day before from an object store would cost more than it saves.
    raw = job.store.local_path(job.zones.key(before))
    if not (raw and raw.exists()) or job.feed.valid_from or job.feed.deleted_when:
        return None
    if before.rows_duplicate or not job.engine.shelf.fits(2 * _BYTES_TO_A_LINE * before.rows_read):
        return None
    if not (
        is_delimited(before.name, job.feed.format) and is_delimited(after.name, job.feed.format)
    ):
        return None
    with ThreadPoolExecutor(3) as pool:
        kept = pool.submit(digest_file, raw)
        try:
            opened = list(pool.map(reader.open, (before, after), (True, False)))
        except Refusal:
            return None
        found = _between(job.engine, *opened)
        return found if kept.result().sha256 == before.sha256 else None


def _between(engine: Engine, before: Opened, after: Opened) -> Difference | None:
    splits = [before.document.splits, after.document.splits]
    every = [*splits[0], *splits[1]]
    if not (all(splits) and _read_alike(before, after, every)):
        return None
    room = sum(_BYTES_TO_A_LINE * one.rows + _MOST_CHANGED * one.size for one in every)
    if not engine.shelf.fits(int(room)):
        return None
    # The snapshot's first split shows early whether it is worth going on.
    *old, first = _digest(engine, [*_each(before, splits[0]), (after, splits[1][0])])
    old_digests = pl.concat(one.digests for one in old)
    # As many lines as rows proves that no row runs over several lines.
    if old_digests.count() != before.delivery.rows_loaded:
        return None
    sample = low_half(first.digests.gather_every(1 + len(first.digests) // _SAMPLE))
    if _too_many(
        len(sample) - int(low_half(old_digests).is_in(sample.implode()).sum()), len(sample)
    ):
        return None
    new = [first, *_digest(engine, _each(after, splits[1][1:]))]
    if [len(one.digests) for one in (*old, *new)] != [one.rows for one in every]:
        return None
    digests = [old_digests, pl.concat(one.digests for one in new)]
    pairs = equal_pairs(*digests)
    wanted = [
        all_but(pairs[side], len(lines)) & lines.is_not_null()
        for side, lines in zip(pairs.columns, digests, strict=True)
    ]
    carried = digests[0].count() - int(wanted[0].sum())
    if carried != pairs.height or any(_too_many(int(one.sum()), len(one)) for one in wanted):
        return None  # the former if the snapshot has a line twice
    sides = zip((before, after), (old, new), wanted, strict=True)
    before, after = (_with_only(engine, *side) for side in sides)
    rows = _digest_rows(engine, before, after)
    return rows and Difference(after, carried, *rows)


def _read_alike(before: Opened, after: Opened, splits: Sequence[Split]) -> bool:
    reader = splits[0].reader
    return (
        isinstance(reader, DelimitedReader)
        and all(one.reader == reader for one in splits)
        and (before.feed, before.binding) == (after.feed, after.binding)
    )


def _too_many(changed: int, lines: int) -> bool:
    return changed > max(_FEW_LINES, _MOST_CHANGED * lines)


def _each(opened: Opened, splits: Sequence[Split]) -> list[tuple[Opened, Split]]:
    return [(opened, split) for split in splits]


def _digest(engine: Engine, splits: Sequence[tuple[Opened, Split]]) -> Sequence[Lines]:
    def digest(opened: Opened, split: Split) -> Output[Lines]:
        return Output(digest_lines(split, opened.document.path))

    return engine.run("digesting lines", [partial(digest, *one) for one in splits]).values


def _with_only(engine: Engine, opened: Opened, lines: Sequence[Lines], wanted: pl.Series) -> Opened:
    def take(split: Split, its: Lines, mask: pl.Series) -> Output[Split]:
        return Output(excerpt(split, opened.document.path, its, mask))

    tasks, start = [], 0
    for split, its in zip(opened.document.splits, lines, strict=True):
        if (mask := wanted.slice(start, len(its.digests))).any():
            tasks.append(partial(take, split, its, mask))
        start += len(mask)
    splits = tuple(engine.run("taking changed lines", tasks).values)
    return replace(opened, document=replace(opened.document, splits=splits))


def _digest_rows(engine: Engine, *sides: Opened) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Both sides' `key` and `hash`. None unless each line is one good row."""

    def digest(piece: Piece) -> Output[pl.DataFrame | None]:
        frame = piece.conform(piece.cells()[0].frame).frame
        sound = frame.height == piece.rows and not frame["bad"].any()
        return Output(with_digests(frame, piece.feed).select("key", "hash") if sound else None)

    pieces = [Cutter(one.feed, engine, one.document.path.parent).cut([one]) for one in sides]
    tasks = [partial(digest, piece) for its in pieces for piece in its]
    found = engine.run("reading changed lines", tasks).values
    frames = [_NO_ROWS, *(one for one in found if one is not None)]
    if len(frames) <= len(found):
        return None
    middle = 1 + len(pieces[0])
    return pl.concat(frames[:middle]), pl.concat([_NO_ROWS, *frames[middle:]])
