"""A snapshot that mostly repeats the rows of the day before is read only where it does not.

A row with the same bytes is *carried*: the table has it, so it is counted and not parsed.
Whatever is in any doubt gives None, and the snapshot is then read whole.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from forebay.delivery import Delivery, Refusal
from forebay.engines.engine import Engine, Output
from forebay.formats.delimited import DelimitedReader
from forebay.formats.document import Split
from forebay.formats.excerpts import Outline, row_starts
from forebay.formats.opening import is_delimited
from forebay.kernel.fingerprint import low_half
from forebay.kernel.pairs import lone
from forebay.kernel.sightings import with_digests
from forebay.lake.commit import TABLE_FACT
from forebay.lake.state import State
from forebay.pipeline.days import Day, extends, table_shape
from forebay.pipeline.intact import is_intact
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Opened, Piece
from forebay.pipeline.reader import Reader
from forebay.stores.store import Blob

_MOST_CHANGED = 0.15
"""Beyond this share of the rows, reading all of them is quicker."""
_FEW_ROWS, _SAMPLE = 200, 4000
_BYTES_TO_A_ROW = 32
_SEAL = "seal"
_WORTH_SEALING = 2**23
_NO_ROWS = pl.DataFrame(schema={"key": pl.UInt128, "hash": pl.UInt128})


@dataclass(frozen=True)
class Difference:
    opened: Opened
    """The snapshot, with only its other rows."""
    carried: int
    gone: pl.DataFrame
    """The `key` and `hash` of the rows that only the day before has."""
    new: pl.DataFrame


class _Digested(NamedTuple):
    outline: Outline
    digests: pl.Series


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
    return sealed or is_intact(job, delivery)


def _may_carry(job: Job, state: State, day: Day, after: Delivery) -> bool:
    """Only after one whole file, and where nothing else can make the day be replayed."""
    shape = table_shape([shape for _, shape in state.shapes()], job.feed)
    if not extends(state.fact(TABLE_FACT)["shape"], shape):
        return False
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
        and job.engine.shelf.fits(2 * _BYTES_TO_A_ROW * before.rows_read)
    )


def _between(engine: Engine, before: Opened, after: Opened) -> Difference | None:
    splits = [before.document.splits, after.document.splits]
    every = [*splits[0], *splits[1]]
    if not (all(splits) and _read_alike(before, after, every)):
        return None
    room = sum(_BYTES_TO_A_ROW * one.rows + _MOST_CHANGED * one.size for one in every)
    days = _digest_both(engine, before, after) if engine.shelf.fits(int(room)) else None
    wanted = days and _unrepeated(*map(_digests, days))
    if not (days and wanted):
        return None
    counts = [int(mask.sum()) for mask in wanted]
    sides = zip((before, after), days, wanted, strict=True)
    rests = [_with_only(engine, *side) for side in sides]
    gone, new = _good_rows(engine, rests)
    # Otherwise a row is bad or empty, or what was taken for several rows is one.
    if [gone.height, new.height] != counts:
        return None
    return Difference(rests[1], before.delivery.rows_loaded - gone.height, gone, new)


def _read_alike(before: Opened, after: Opened, splits: Sequence[Split]) -> bool:
    reader = splits[0].reader
    return (
        isinstance(reader, DelimitedReader)
        and all(one.reader == reader for one in splits)
        and (before.feed, before.binding) == (after.feed, after.binding)
    )


def _digest_both(engine: Engine, before: Opened, after: Opened) -> list[list[_Digested]] | None:
    rows, count = before.delivery.rows_loaded, len(before.document.splits)
    # Following the quotes costs as much as the digests do, and most files have a row to a line.
    by_line = sum(split.rows for split in before.document.splits) == rows
    tasks = [
        partial(_digest, split, engine.share(day.document.path), by_line)
        for day in (before, after)
        for split in day.document.splits
    ]

    def run(some: Sequence[Callable[[], Output[_Digested | None]]]) -> list[_Digested]:
        return [one for one in engine.run("digesting lines", some).values if one]

    # The snapshot's first split shows early whether it is worth going on.
    early = run(tasks[: count + 1])
    if len(early) <= count or (old := _digests(early[:count])).count() != rows:
        return None
    first = early[count].digests
    sample = low_half(first.gather_every(1 + len(first) // _SAMPLE))
    if _too_many(len(sample) - int(low_half(old).is_in(sample.implode()).sum()), len(sample)):
        return None
    every = early + run(tasks[count + 1 :])
    return [every[:count], every[count:]] if len(every) == len(tasks) else None


def _digest(split: Split, content: Blob, by_line: bool) -> Output[_Digested | None]:
    starts = None if by_line else row_starts(split, content)
    outline = Outline.of(split, content, starts) if by_line or starts is not None else None
    return Output(_Digested(outline, outline.digests()) if outline else None)


def _digests(day: Sequence[_Digested]) -> pl.Series:
    return pl.concat(one.digests for one in day)


def _unrepeated(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Which rows of each day the other lacks. None if they are many, or if a day has one twice."""
    masks = lone(low_half(old), low_half(new))
    # The sums check all 128 bits, and that the other rows are the same ones on both sides.
    rests = {
        (digests.count() - mask.sum(), _sum_without(digests, mask))
        for digests, mask in zip((old, new), masks, strict=True)
    }
    many = any(_too_many(int(mask.sum()), len(mask)) for mask in masks)
    return None if many or len(rests) > 1 else masks


def _sum_without(digests: pl.Series, mask: pl.Series) -> int:
    return (int(digests.sum()) - int(digests.filter(mask).sum())) % 2**128


def _too_many(changed: int, rows: int) -> bool:
    return changed > max(_FEW_ROWS, _MOST_CHANGED * rows)


def _with_only(engine: Engine, day: Opened, splits: list[_Digested], wanted: pl.Series) -> Opened:
    def take(outline: Outline, mask: pl.Series) -> Output[Split]:
        return Output(outline.excerpt(mask.arg_true()))

    tasks, start = [], 0
    for outline, digests in splits:
        if (mask := wanted.slice(start, len(digests))).any():
            tasks.append(partial(take, outline, mask))
        start += len(mask)
    excerpts = tuple(engine.run("taking changed lines", tasks).values)
    return replace(day, document=replace(day.document, splits=excerpts))


def _good_rows(engine: Engine, days: Sequence[Opened]) -> list[pl.DataFrame]:
    """Their `key` and `hash`, for each day."""

    def digest(piece: Piece) -> Output[pl.DataFrame]:
        frame = piece.conform(piece.cells()[0].frame).frame
        return Output(with_digests(frame, piece.feed).filter(~frame["bad"]).select("key", "hash"))

    pieces = [Cutter(one.feed, engine, one.document.path.parent).cut([one]) for one in days]
    tasks = [partial(digest, piece) for its in pieces for piece in its]
    found = iter(engine.run("reading changed lines", tasks).values)
    return [pl.concat([_NO_ROWS, *islice(found, len(its))]) for its in pieces]
