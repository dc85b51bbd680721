"""The one way in which a feed moves on: a ledger entry, and then the table."""

import random
import time
from collections.abc import Callable
from contextlib import suppress

from forebay.errors import ForebayError, SystemFault, UsageError
from forebay.lake.commit import TABLE_FACT, CannotFinish, TableChange, finish, set_aside
from forebay.lake.ledger import Entry, Ledger, Overtaken
from forebay.lake.table import Snapshot
from forebay.pipeline.job import Job

_MOST_ATTEMPTS = 50


def until_unopposed[Outcome](job: Job, attempt: Callable[[Ledger, int], Outcome]) -> Outcome:
    """Runs an attempt on the newest ledger, and again whenever another run gets there first."""
    for number in range(_MOST_ATTEMPTS):
        ledger = Ledger(job.store, job.name)
        try:
            return attempt(ledger, number)
        except Overtaken:
            pass
        except Interrupted, UsageError:
            raise
        except Exception:
            # The winner of a race may have moved a file that this attempt was reading.
            if not ledger.has_moved_on():
                raise
        finally:
            _discard_unnamed(job)
        time.sleep(random.uniform(0, 0.02 * number))
    raise SystemFault(f"Other runs of '{job.name}' kept getting there first. Run again.")


def _discard_unnamed(job: Job) -> None:
    """Drafts that came to nothing, or all of a failed attempt's files. `maintain` gets the rest."""
    with suppress(OSError):
        job.table.backlog.clear()
    with suppress(OSError, ForebayError):
        job.store.delete(list(job.table.unnamed))
    job.table.unnamed.clear()


def commit(
    job: Job, ledger: Ledger, entry: Entry, base: Snapshot | None, change: TableChange | None
) -> None:
    """Raises Overtaken only if nothing was written to the ledger."""
    for one in entry.deliveries:
        if (
            one.rows_read != one.rows_loaded + one.rows_rejected + one.rows_duplicate
            or one.rows_loaded < 0
        ):
            raise ForebayError(f"Nothing was committed: the rows of {one.name} do not add up.")
    rejects = (key for one in entry.deliveries for key in job.zones.rejects_keys(one))
    named = job.table.unnamed.intersection(rejects)
    if change:
        entry.facts[TABLE_FACT] = set_aside(job.table, ledger, base, change)
        paths = [entry.facts[TABLE_FACT]["commit"], *(file.path for file in change.added)]
        named |= {job.table.blob(path).key for path in paths}
    job.table.backlog.clear()
    # A write that reports a failure may still land. Only a local disk tells at once if it has.
    job.table.unnamed.difference_update(named)
    try:
        ledger.append(entry)
    except Overtaken:
        job.table.unnamed.update(named)
        raise
    except OSError:
        if job.store.local_path("") and not ledger.has_moved_on():
            job.table.unnamed.update(named)
        raise
    try:
        finish(job.table, ledger, base, ours=True)
    except CannotFinish:
        raise Interrupted from None
    ledger.checkpoint_if_due()


class Interrupted(Exception):
    """The entry stands, but another tool moved the table's files before the table could follow."""
