"""The tasks that count keys, bucket by bucket: repeats, conflicts, and those a snapshot lacks."""

from dataclasses import dataclass

import polars as pl

from forebay.engines.engine import Output
from forebay.engines.routing import route
from forebay.kernel.fingerprint import low_half
from forebay.kernel.sightings import conflict_rejects, settle, tally
from forebay.lake.zones import Zones
from forebay.pipeline.pieces import Piece
from forebay.pipeline.reader import Selection
from forebay.pipeline.scanning import CONFLICTS, list_rejects

type Numbers = list[tuple[int, ...]]


def count_repeats(
    selection: Selection, sightings: pl.DataFrame | None, _: object
) -> Output[Numbers]:
    return Output(tally(settle(selection.pick(sightings))).rows())


def count_lacking(
    selection: Selection,
    questions: list[tuple[list[int], list[int]]],
    sightings: pl.DataFrame | None,
    versions: pl.DataFrame | None,
) -> Output[Numbers]:
    """Each question has the ranks of two dates' deliveries. No earlier ranks: ask the table."""
    rows = selection.pick(sightings).select(
        "key", "rank", stands=~pl.col("bad") & ~pl.col("deletes")
    )
    single = selection.parts["rank"].drop_nulls().unique()
    by_rank = {single[0]: rows} if len(single) == 1 else route(rows, pl.col("rank"))

    def of(ranks: list[int]) -> pl.DataFrame:
        return pl.concat([rows.clear(), *(by_rank[rank] for rank in ranks if rank in by_rank)])

    answers: Numbers = []
    for before, parts in questions:
        if before or versions is None:
            keys = low_half(of(before).filter("stands")["key"]).unique()
        else:
            keys = low_half(versions["key"]).filter(versions["end"].is_null())
        present = low_half(of(parts)["key"]).to_frame().lazy()
        lacking = keys.to_frame().lazy().join(present, on="key", how="anti").collect()
        answers.append((lacking.height, len(keys)))
    return Output(answers)


def find_conflicts(
    questions: list[tuple[Selection, Selection]],
    places: pl.Series,
    sightings: pl.DataFrame | None,
    _: object,
) -> Output[Numbers]:
    found = pl.concat(
        wanted.pick(settle(together.pick(sightings)).filter("conflicts")).select(
            "part", "key", "at"
        )
        for together, wanted in questions
    )
    return Output([], route(found, places.gather(found["part"])))


@dataclass(frozen=True)
class ListConflicts:
    piece: Piece
    zones: Zones

    def __call__(self, wanted: pl.DataFrame | None) -> Output[dict[str, str]]:
        if wanted is None:
            return Output({})
        frame = self.piece.conform(self.piece.cells()[0].frame).frame
        return Output(
            list_rejects(
                self.zones, self.piece, conflict_rejects(frame, wanted, self.piece.feed), CONFLICTS
            )
        )
