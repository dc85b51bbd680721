"""A snapshot that mostly repeats the lines of the day before is read only where it does not.

A repeated line is *carried*: it is a good row that the table has, so it is counted and not parsed.
Whatever is in any doubt gives None, and the snapshot is then read whole.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from forebay.delivery import Delivery, Refusal
from forebay.engines.engine import Engine, Output
from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Split
from forebay.formats.excerpts import Lines, digest_lines, excerpt
from forebay.formats.opening import is_delimited
from forebay.kernel.fingerprint import low_half
from forebay.kernel.pairs import lone
from forebay.kernel.sightings import with_digests
from forebay.lake.state import State
from forebay.pipeline.days import Day
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Opened, Piece
from forebay.pipeline.reader import Reader
from forebay.sources.files.origin import digest_file

_MOST_CHANGED = 0.15
"""Beyond this share of the lines, reading all of them is quicker."""
_FEW_LINES, _SAMPLE = 200, 4000
_BYTES_TO_A_LINE = 32
_SEAL = "seal"
_WORTH_SEALING = 2**23
_NO_ROWS = pl.DataFrame(schema={"key": pl.UInt128, "hash": pl.UInt128})


@dataclass(frozen=True)
class Difference:
    opened: Opened
    """The snapshot, with only its other lines."""
    carried: int
    gone: pl.DataFrame
    """The `key` and `hash` of the lines that only the day before has."""
    new: pl.DataFrame


def difference(reader: Reader, state: State, day: Day, after: Delivery) -> Difference | None:
    """`day` is the table's newest, and `after` is the only delivery to judge."""
    job = reader.job
    if not _may_carry(job, state, day, after):
        return None
    (before,) = day.loaded
    with ThreadPoolExecutor(3) as pool:
        intact = pool.submit(_is_intact, job, state, before)
        try:
            opened = list(pool.map(reader.open, (before, after), (True, False)))
        except Refusal:
            return None
        found = _between(job.engine, *opened)
        return found if intact.result() else None


def seal(landed: Mapping[str, Path]) -> dict[str, object]:
    """The fact by which the next run knows, without reading it, that a large copy is untouched."""
    if len(landed) != 1:
        return {}
    ((key, path),) = landed.items()
    return {_SEAL: _stamp(key, path)} if path.stat().st_size > _WORTH_SEALING else {}


def _stamp(delivery_id: str, copy: Path) -> str:
    stat = copy.stat()
    return f"{delivery_id}:{stat.st_size}:{stat.st_mtime_ns}"


def _is_intact(job: Job, state: State, delivery: Delivery) -> bool:
    """Damage that leaves the time as it was spoils lines, and the table then does not have them."""
    raw = job.zones.local_copy(delivery, job.scratch)
    sealed = state.fact(_SEAL) == _stamp(delivery.id, raw)
    return sealed or digest_file(raw).sha256 == delivery.sha256


def _may_carry(job: Job, state: State, day: Day, after: Delivery) -> bool:
    """Only after one whole file, and where no other delivery's verdict can come into question."""
    if job.feed.valid_from or job.feed.deleted_when or not day.clean or len(day.loaded) != 1:
        return False
    if state.on(after.date) or state.in_slot(after.slot):
        return False
    (before,) = day.loaded
    # Fetching the day before from an object store would cost more than it saves.
    raw = job.store.local_path(job.zones.key(before))
    return (
        bool(raw and raw.exists())
        and not (before.rows_duplicate or state.date_after(day.date, "quarantined"))
        and all(is_delimited(one.name, job.feed.format) for one in (before, after))
        and job.engine.shelf.fits(2 * _BYTES_TO_A_LINE * before.rows_read)
    )


def _between(engine: Engine, before: Opened, after: Opened) -> Difference | None:
    splits = [*before.document.splits, *after.document.splits]
    if not (
        before.document.splits and after.document.splits and _read_alike(before, after, splits)
    ):
        return None
    room = sum(_BYTES_TO_A_LINE * one.rows + _MOST_CHANGED * one.size for one in splits)
    lines = _lines_of_both(engine, before, after) if engine.shelf.fits(int(room)) else None
    wanted = lines and _unrepeated(*(pl.concat(one.digests for one in side) for side in lines))
    if not (lines and wanted):
        return None
    carried = before.delivery.rows_loaded - int(wanted[0].sum())
    sides = zip((before, after), lines, wanted, strict=True)
    before, after = (_with_only(engine, *side) for side in sides)
    rows = _digest_rows(engine, before, after)
    return rows and Difference(after, carried, *rows)


def _lines_of_both(engine: Engine, before: Opened, after: Opened) -> list[Sequence[Lines]] | None:
    earlier, later = _each(before), _each(after)
    # The snapshot's first split shows early whether it is worth going on.
    *old, first = _digest(engine, [*earlier, later[0]])
    digests = pl.concat(one.digests for one in old)
    # As many lines as rows proves that no row runs over several lines.
    if digests.count() != before.delivery.rows_loaded:
        return None
    sample = low_half(first.digests.gather_every(1 + len(first.digests) // _SAMPLE))
    if _too_many(len(sample) - int(low_half(digests).is_in(sample.implode()).sum()), len(sample)):
        return None
    new = [first, *_digest(engine, later[1:])]
    counted = [split.rows for _, split in (*earlier, *later)]
    return [old, new] if [len(one.digests) for one in (*old, *new)] == counted else None


def _unrepeated(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Which lines of each day the other lacks. None if they are many, or if a day has one twice."""
    masks = lone(low_half(old), low_half(new))
    # The sums check all 128 bits, and that the other lines are the same ones on both sides.
    rests = {
        (digests.count() - mask.sum(), digests.filter(~mask).sum())
        for digests, mask in zip((old, new), masks, strict=True)
    }
    many = any(_too_many(int(mask.sum()), len(mask)) for mask in masks)
    return None if many or len(rests) > 1 else masks


def _read_alike(before: Opened, after: Opened, splits: Sequence[Split]) -> bool:
    reader = splits[0].reader
    return (
        isinstance(reader, DelimitedReader)
        and all(one.reader == reader for one in splits)
        and (before.feed, before.binding) == (after.feed, after.binding)
    )


def _too_many(changed: int, lines: int) -> bool:
    return changed > max(_FEW_LINES, _MOST_CHANGED * lines)


def _each(opened: Opened) -> list[tuple[Opened, Split]]:
    return [(opened, split) for split in opened.document.splits]


def _digest(engine: Engine, splits: Sequence[tuple[Opened, Split]]) -> Sequence[Lines]:
    def digest(opened: Opened, split: Split) -> Output[Lines]:
        return Output(digest_lines(split, opened.document.path))

    return engine.run("digesting lines", [partial(digest, *one) for one in splits]).values


def _with_only(engine: Engine, opened: Opened, lines: Sequence[Lines], wanted: pl.Series) -> Opened:
    def take(split: Split, its: Lines, mask: pl.Series) -> Output[Split]:
        return Output(excerpt(split, opened.document.path, its.offsets, mask.arg_true()))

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
