"""What runs on Spark's executors: one partition's share of a stage's tasks."""

import os
import pickle
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pyspark import TaskContext, cloudpickle

from forebay.definition.secrets import scrub
from forebay.delivery import Refusal
from forebay.engines.engine import Output
from forebay.engines.routing import reunite
from forebay.engines.spark_parcels import (
    REPORT,
    Parcel,
    from_batches,
    pack,
    pack_frame,
    to_batches,
    unpack,
)
from forebay.errors import ForebayError, SystemFault, UsageError

type Batches = Iterator[pa.RecordBatch]

_PAUSES_BETWEEN_TRIES = (0.2, 1.0)
_VERSIONS = {name: version(name) for name in ("forebay", "polars")}


def for_executors(work: Callable[[Batches], Batches]) -> Callable[[Batches], Batches]:
    """A function for `mapInArrow` that prepares the executor's Python before it loads `work`."""
    pickled, wanted = cloudpickle.dumps(work), _VERSIONS  # type: ignore[no-untyped-call]

    # Being nested, this travels by value, and so runs even where Forebay is missing.
    def forebay(batches):  # type: ignore[no-untyped-def]
        import sys

        from pyspark import TaskContext

        # Polars reads this when it is imported, and would start a thread for each machine core.
        os.environ.setdefault("POLARS_MAX_THREADS", str(max(1, int(TaskContext.get().cpus()))))  # type: ignore[union-attr]
        try:
            from forebay.engines.spark_worker import _VERSIONS as found
        except ImportError as error:
            problem = f"cannot import '{error.name}'"
        else:
            problem = "" if found == wanted else f"has {found} where this machine has {wanted}"
        if problem:
            raise ImportError(
                f"Spark's executors run {sys.executable}, which {problem}. Install the same "
                "Forebay on every executor, or set PYSPARK_PYTHON to a Python that has it."
            )
        return pickle.loads(pickled)(batches)

    return forebay


class Failure(NamedTuple):
    """An exception on its way to the driver.

    Raised into Spark, its text would be logged before the driver could take secrets out of it.
    """

    error: Exception
    trace: str

    def as_raised(self) -> Exception:
        error = self.error
        if isinstance(error, Refusal):
            return Refusal(error.reason.code, scrub(error.reason.message))
        if isinstance(error, ForebayError):
            return type(error)(scrub(str(error)))
        if isinstance(error, FileNotFoundError) and os.path.exists(error.filename or ""):
            return UsageError(
                scrub(
                    f"Spark's executors cannot see {error.filename}, which is on this machine. "
                    "They need the lake, or --staging for compare, to be in an object store or in "
                    "a folder that every machine has at the same path."
                )
            )
        return SystemFault(scrub(f"A Spark task failed: {error}. Running again may help."))


def _failure(error: Exception) -> Failure:
    # Other libraries' exceptions may not survive pickling.
    plain = isinstance(error, ForebayError | Refusal | FileNotFoundError)
    sent = error if plain else Exception(f"{type(error).__name__}: {error}")
    return Failure(sent, traceback.format_exc())


def _attempted[Result](task: Callable[..., Result], *arguments: object) -> Result | Failure:
    """Tries again after a fault that may pass. Spark does the same when a process dies."""
    pauses = iter(_PAUSES_BETWEEN_TRIES)
    while True:
        try:
            return task(*arguments)
        except Exception as error:
            if not isinstance(error, OSError | SystemFault) or not (pause := next(pauses, None)):
                return _failure(error)
        time.sleep(pause)


class Report(NamedTuple):
    value: Any
    """The task's value, or a `Failure`."""
    received: int
    """The sum of the seals of the frames that it read."""
    sent: int = 0
    size: int = 0
    """The bytes that it routed."""


@dataclass(frozen=True)
class StageWork:
    identity: str
    """Keeps Spark from answering with the cached rows of an equal stage."""
    tasks: Sequence[Callable[..., Output[Any]]]
    origins: Sequence[Sequence[int]]
    """For each argument of a task, the origins of its parcels."""

    def __call__(self, batches: Batches) -> Batches:
        return to_batches(self._parcels(from_batches(batches)))

    def _parcels(self, incoming: Iterator[Parcel]) -> Iterator[Parcel]:
        """Parcels come sorted by route. Each task has at least an empty one, which calls it."""
        failed = False
        for number, group in groupby(incoming, lambda parcel: parcel.route):
            if failed:
                continue  # a worker that leaves input unread cannot be used again
            received, arguments = self._arguments(group)
            task = self.tasks[number] if number < len(self.tasks) else _unread
            output = _attempted(task, *arguments)
            del arguments
            if isinstance(output, Failure):
                failed, report = True, Report(output, received)
            else:
                sent = size = 0
                for route, frame in output.routed.items():
                    for parcel in pack_frame(route, number, frame):
                        sent, size = sent + parcel.seal, size + len(parcel.payload)
                        yield parcel
                report = Report(output.value, received, sent, size)
            del output
            yield from pack(REPORT, number, pickle.dumps(report))

    def _arguments(self, parcels: Iterator[Parcel]) -> tuple[int, list[pl.DataFrame | None]]:
        whole = list(unpack(sorted(parcel for parcel in parcels if parcel.payload)))
        return sum(parcel.seal for parcel in whole), [
            reunite([pl.read_ipc_stream(one.payload) for one in whole if one.origin in origins])
            for origins in self.origins
        ]


@dataclass(frozen=True)
class PartitionWork:
    """Calls a function on a partition of a user's own rows, and reports its value."""

    function: Callable[[Batches], object]

    def __call__(self, batches: Batches) -> Batches:
        context = TaskContext.get()
        assert context is not None
        try:
            value = self.function(batches)
        except (ForebayError, FileNotFoundError) as error:
            if isinstance(error, SystemFault):  # only Spark can give the rows a second time
                raise SystemFault(scrub(str(error))) from None
            value = _failure(error)
            deque(batches, maxlen=0)
        return to_batches(pack(REPORT, context.partitionId(), pickle.dumps(Report(value, 0))))


def _unread(*_: object) -> Output[None]:
    """Stands in where frames were routed past a stage's last task, so that their seals count."""
    return Output(None)
