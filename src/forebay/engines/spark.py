"""The engine for a cluster: Spark schedules the tasks and shuffles their frames.

It keeps to the DataFrame API and to SQL text, which work alike with and without Spark Connect.
"""

import logging
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import cast

import polars as pl
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from forebay.engines.embedded import EmbeddedEngine
from forebay.engines.engine import Output, Stage
from forebay.engines.memory import cores
from forebay.engines.spark_parcels import COLUMNS, REPORT, Parcel, unpack
from forebay.engines.spark_session import explained, master_of, runs_here
from forebay.engines.spark_staging import Staging
from forebay.engines.spark_worker import (
    Batches,
    Failure,
    PartitionWork,
    Report,
    StageWork,
    for_executors,
)
from forebay.errors import ForebayError, SystemFault, UsageError
from forebay.progress import Progress, silent
from forebay.stores.store import Blob

_MOST_MEMORY_FOR_A_CORE = 1536 * 2**20
_SMALLEST_BUCKET = 8 * 2**20
_PARTITIONS_TO_A_CORE = 2
_MOST_TASKS_TO_A_PARTITION = 8
_DRAINED_AT_ONCE = 16 * 2**20
_LARGEST_LINEAGE = 12
_MORE_THAN_ANY_CLUSTER_HAS_CORES = 2**17
_CALL = (
    "int(id) as route",
    "0 as origin",
    "0 as task",
    "0 as part",
    "0L as seal",
    "X'' as payload",
)


class _NoShelf:
    """The task that wants a frame again seldom runs in the process that made it."""

    def fits(self, size: int) -> bool:
        return False

    def keep(self, label: str, frame: pl.DataFrame) -> None:
        return None

    def take(self, label: str) -> pl.DataFrame | None:
        return None


@dataclass
class _Stage[Value]:
    values: list[Value] = field(default_factory=list)
    rows: DataFrame | None = None
    """Its parcels, kept on the executors. None if it routed nothing."""
    seal: int = 0
    size: int = 0
    lineage: int = 1
    """How many stages Spark's plan for it spells out."""

    def parcels(self, origin: int) -> DataFrame:
        assert self.rows is not None
        columns = (f"{origin} as origin" if name == "origin" else name for name in Parcel._fields)
        return self.rows.where(f"route != {REPORT}").selectExpr(*columns)

    def drain(self) -> Iterator[pl.DataFrame]:
        if self.rows is None:
            return
        received = 0
        with explained("Spark could not hand over rows"):
            for parcel in unpack(self._in_order()):
                received += parcel.seal
                yield pl.read_ipc_stream(parcel.payload)
        _check_seals(self.seal, received)

    def discard(self) -> None:
        rows, self.rows, self.seal = self.rows, None, 0
        if rows is not None:
            with suppress(ForebayError), explained("Spark could not free rows"):
                rows.unpersist()

    def _in_order(self) -> Iterator[Parcel]:
        rows, order = self.parcels(0), ("route", "task", "part")
        if self.size <= _DRAINED_AT_ONCE:
            return iter(sorted(Parcel(*row) for row in rows.collect()))
        ranges = rows.repartitionByRange(1 + self.size // _DRAINED_AT_ONCE, *order)
        return (Parcel(*row) for row in ranges.sortWithinPartitions(*order).toLocalIterator())


class SparkEngine:
    def __init__(
        self,
        session: SparkSession,
        memory: int,
        scratch: Path,
        staging: Blob | None = None,
        progress: Progress = silent,
    ) -> None:
        if not hasattr(DataFrame, "repartitionById"):
            raise UsageError("The Spark engine needs Spark 4.1 or newer.")
        self.session, self._progress = session, progress
        self._stages: list[_Stage[object]] = []
        with explained("The Spark session cannot be used"):
            self.staging = Staging(None if runs_here(session) else staging, scratch)
        # Tasks are sized as they would be here, but a large driver says nothing of the executors.
        self._sizes = EmbeddedEngine(min(memory, cores() * _MOST_MEMORY_FOR_A_CORE), scratch)
        self.split_size = self._sizes.split_size
        self.shelf = _NoShelf()

    def buckets(self, size: int) -> int:
        worthwhile = size // _SMALLEST_BUCKET
        return max(self._sizes.buckets(size), min(worthwhile, self._cores()) if worthwhile else 1)

    def share(self, path: Path) -> Blob:
        return self.staging.share(path)

    def run[Value](
        self,
        label: str,
        tasks: Sequence[Callable[..., Output[Value]]],
        *inputs: Sequence[Stage[object]],
    ) -> Stage[Value]:
        stage = _Stage[Value]()
        if not tasks:
            return stage
        self._progress(label, 0, len(tasks))
        self.staging.flush()
        earlier: list[_Stage[object]] = []
        origins = []
        for stages in cast(Sequence[Sequence[_Stage[object]]], inputs):
            routing = [one for one in stages if one.rows is not None]
            origins.append(range(len(earlier), len(earlier) + len(routing)))
            earlier += routing
        work = for_executors(StageWork(uuid.uuid4().hex, tasks, origins))
        self._stages.append(cast(_Stage[object], stage))
        with explained(f"Spark failed at '{label}'"):
            rows = self._incoming(len(tasks), earlier).mapInArrow(work, COLUMNS)
            reports = _materialise(stage, rows, earlier)
        _raise_failure([report.value for report in reports])
        _check_seals(sum(one.seal for one in earlier), sum(one.received for one in reports))
        stage.values = [report.value for report in reports[: len(tasks)]]
        stage.seal = sum(report.sent for report in reports)
        stage.size = sum(report.size for report in reports)
        if not stage.size:
            stage.discard()
        self._progress(label, len(tasks), len(tasks))
        return stage

    def over_partitions[Value](
        self, label: str, rows: DataFrame, function: Callable[[Batches], Value]
    ) -> list[Value]:
        """The function's value for each partition of a user's rows, in order."""
        self._progress(label, 0, 1)
        with explained(f"Spark failed at '{label}'"):
            reports = _reports(rows.mapInArrow(for_executors(PartitionWork(function)), COLUMNS))
        values = [report.value for report in reports]
        _raise_failure(values)
        self._progress(label, 1, 1)
        return values

    def close(self) -> None:
        # Last first: Spark plans a cached stage again when one that it was made from goes.
        while self._stages:
            self._stages.pop().discard()
        self.staging.close()

    def _incoming(self, tasks: int, earlier: Sequence[_Stage[object]]) -> DataFrame:
        """Each task's call and parcels, together in one partition."""
        partitions = self._partitions(tasks)
        if not earlier:
            return self.session.range(0, tasks, 1, partitions).selectExpr(*_CALL)
        calls = self.session.range(0, tasks, 1, 1).selectExpr(*_CALL)
        parcels = (stage.parcels(origin) for origin, stage in enumerate(earlier))
        together = reduce(lambda rows, more: rows.union(more), parcels, calls)
        return together.repartitionById(partitions, "route").sortWithinPartitions("route")

    def _partitions(self, tasks: int) -> int:
        """Few, as each has its cost, but enough that losing one loses little."""
        if tasks == 1:
            return 1
        enough = max(_PARTITIONS_TO_A_CORE * self._cores(), tasks // _MOST_TASKS_TO_A_PARTITION)
        return min(tasks, enough)

    def _cores(self) -> int:
        with explained("The Spark session cannot be used"):
            if master_of(self.session):
                return self.session.sparkContext.defaultParallelism
            return self._cores_through_connect

    @cached_property
    def _cores_through_connect(self) -> int:
        """Connect does not tell, but a range has a partition for each."""
        rows = self.session.range(_MORE_THAN_ANY_CLUSTER_HAS_CORES)
        last = rows.selectExpr("spark_partition_id() as place").selectExpr("max(place)")
        return 1 + int(last.collect()[0][0])


def _materialise[Value](
    stage: _Stage[Value], rows: DataFrame, earlier: Sequence[_Stage[object]]
) -> list[Report]:
    """Runs the tasks. Their frames stay on the executors, and only their reports come back."""
    stage.lineage = 1 + sum(one.lineage for one in earlier)
    if stage.lineage <= _LARGEST_LINEAGE:
        stage.rows = rows.persist(StorageLevel.MEMORY_AND_DISK)
    else:
        # Spark copies a stage's plan into each that reads it, so plans grow exponentially. The
        # price of cutting one short is that a lost executor now fails the command.
        stage.rows, stage.lineage = rows.localCheckpoint(eager=False), 1
    return _reports(stage.rows)


def _reports(rows: DataFrame) -> list[Report]:
    found = rows.where(f"route = {REPORT}").collect()
    return [pickle.loads(one.payload) for one in unpack(sorted(Parcel(*row) for row in found))]


def _raise_failure(values: Sequence[object]) -> None:
    for value in values:
        if isinstance(value, Failure):
            logging.getLogger("forebay").debug("A Spark task failed:\n%s", value.trace)
            raise value.as_raised()


def _check_seals(sent: int, received: int) -> None:
    """A task's value and its frames may come from two attempts. This proves that they agree."""
    if sent != received:
        raise SystemFault(
            "Spark ran a task again and it gave other rows than before, so the command was "
            "stopped. Nothing is lost, and running again may help."
        )
