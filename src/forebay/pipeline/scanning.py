"""The task that reads a piece once: it counts, sets bad rows aside, and sights the keys."""

import io
import uuid
from dataclasses import dataclass, field
from typing import cast

import polars as pl

from forebay.delivery import Reason
from forebay.engines.engine import Output, Shelf
from forebay.engines.routing import route_by_hash
from forebay.kernel.columns import cell
from forebay.kernel.familiar import Familiar
from forebay.kernel.fingerprint import whole_row
from forebay.kernel.sightings import sight, thin_out, with_digests
from forebay.lake.commit import NewFile
from forebay.lake.parquet import TableFiles
from forebay.lake.zones import Zones
from forebay.pipeline.pieces import Piece
from forebay.pipeline.rows import table_rows

EXAMPLES = 3
CONFLICTS = "conflicts-"
"""Starts the name of a rejects file that depends on the other rows of its date."""


@dataclass
class PartReport:
    rows: int = 0
    bad_rows: int = 0
    keys_unreadable: bool = False
    deletes: int = 0
    earliest_change: int | None = None
    latest_change: int | None = None
    examples: list[str] = field(default_factory=list)
    beyond_floats: set[str] = field(default_factory=set)
    """Its integer columns with a value that no float holds exactly."""
    refusal: Reason | None = None


@dataclass
class PieceReport:
    parts: dict[int, PartReport]
    rejects: dict[str, str]
    """For each delivery with bad rows, the file that lists those of this piece."""
    draft: NewFile | None


@dataclass(frozen=True)
class Scan:
    piece: Piece
    buckets: int
    shelf: Shelf
    zones: Zones | None
    """Where to list bad rows, unless that has been done before."""
    files: TableFiles | None
    """Where to write the good rows at once, in the hope that all of them will load."""
    familiar: Familiar | None

    def __call__(self) -> Output[PieceReport]:
        piece, feed = self.piece, self.piece.feed
        rows, refusals = piece.cells()
        conformed = piece.conform(rows.frame, rows.broken)
        frame = with_digests(conformed.frame, feed) if feed.keyed else conformed.frame
        reports = self._reports(frame, rows.broken, conformed.rejects)
        del rows
        for number, refusal in refusals.items():
            reports[number].refusal = refusal.reason
        rejects = list_rejects(self.zones, piece, conformed.rejects) if self.zones else {}
        draft = self._draft(frame)
        if draft is None:
            kept = self.familiar.worth_keeping(frame, whole_row(frame)) if self.familiar else frame
            self.shelf.keep(piece.label, kept)
        routed = (
            route_by_hash(thin_out(sight(frame, feed)), pl.col("key"), self.buckets)
            if feed.keyed
            else {}
        )
        return Output(PieceReport(reports, rejects, draft), routed)

    def _draft(self, frame: pl.DataFrame) -> NewFile | None:
        if self.files is None:
            return None
        good = frame.filter(~pl.col("bad")) if frame["bad"].any() else frame
        if self.piece.feed.keyed:
            good = good.with_columns(
                self.piece.lookup("day", good["part"]).alias("start"), end=pl.lit(None, pl.Int64)
            )
        return self.files.write(table_rows(good, self.piece)) if good.height else None

    def _reports(
        self, frame: pl.DataFrame, broken: pl.DataFrame, rejects: pl.DataFrame
    ) -> dict[int, PartReport]:
        reports = {part.number: PartReport() for part in self.piece.parts}
        good = ~pl.col("bad")
        measures = {"rows": pl.len(), "bad_rows": pl.col("bad").sum()}
        if "blind" in frame.columns:
            measures["keys_unreadable"] = pl.col("blind").any()
        if "deletes" in frame.columns:
            measures["deletes"] = pl.col("deletes").sum()
        if "at" in frame.columns:
            measures["earliest_change"] = pl.col("at").filter(good).min()
            measures["latest_change"] = pl.col("at").filter(good).max()
        whole = [one.name for one in self.piece.binding.columns if one.type == "int53"]
        beyond = {
            cell(name): (~pl.col(cell(name)).is_between(-(2**53), 2**53)).any() for name in whole
        }
        if len(reports) == 1:
            measured = frame.select(part=next(iter(reports)), **measures, **beyond)
        else:
            measured = frame.group_by("part").agg(**measures, **beyond)
        for found in measured.iter_rows(named=True):
            wide = {name for name in whole if found[cell(name)]}
            reports[found["part"]] = PartReport(
                **{name: found[name] for name in measures}, beyond_floats=wide
            )
        for number, count in broken["part"].value_counts().iter_rows():
            reports[number].rows += count
            reports[number].bad_rows += count
            reports[number].keys_unreadable = self.piece.feed.keyed
        if rejects.height:
            first = rejects.filter(pl.col("line").rank("ordinal").over("part") <= EXAMPLES).sort(
                "line"
            )
            for number, line, column, _, reason in first.iter_rows():
                where = f"line {line}" if column is None else f"line {line}, column '{column}'"
                reports[number].examples.append(f"{where}: {reason}")
        return reports


def list_rejects(
    zones: Zones, piece: Piece, rejects: pl.DataFrame, prefix: str = ""
) -> dict[str, str]:
    """Stores each delivery's share, and returns the files' names."""
    names = {}
    rejects = rejects.with_columns(piece.lookup("delivery", rejects["part"])).drop("part")
    for key, share in rejects.partition_by("delivery", as_dict=True, include_key=False).items():
        delivery, buffer = cast(str, key[0]), io.BytesIO()
        share.sort("line", maintain_order=True).write_parquet(buffer)
        names[delivery] = f"{prefix}{uuid.uuid4().hex}.parquet"
        zones.put_rejects(delivery, names[delivery], buffer.getbuffer())
    return names
