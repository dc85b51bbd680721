"""Answers the planner's questions by reading rows, as few as will do."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from operator import add

import polars as pl

from forebay.delivery import Delivery
from forebay.engines.engine import Output, Stage
from forebay.kernel.binding import is_bare
from forebay.kernel.familiar import Familiar
from forebay.lake.state import State
from forebay.pipeline.carrying import difference
from forebay.pipeline.counting import (
    ListConflicts,
    Numbers,
    count_lacking,
    count_repeats,
    find_conflicts,
)
from forebay.pipeline.days import Day, by_name, day_in
from forebay.pipeline.findings import Finding, Shortfall, Tally
from forebay.pipeline.reader import Reader
from forebay.pipeline.scanning import CONFLICTS
from forebay.pipeline.versions import StoredVersions

type Ids = tuple[str, ...]
type Pair = tuple[Sequence[Delivery], Sequence[Delivery]]
"""The parts of an earlier date, and of a snapshot that may lack its keys."""


def _ids(deliveries: Sequence[Delivery]) -> Ids:
    return tuple(one.id for one in deliveries)


class Inquiry:
    def __init__(
        self,
        reader: Reader,
        stored: StoredVersions | None,
        state: State,
        alone: bool,
    ) -> None:
        """What the ledger says of a loaded delivery stands, unless the reader doubts it.

        `alone` says that one new delivery is all there is to judge.
        """
        self._reader, self._stored, self._feed, self._state = reader, stored, reader.job.feed, state
        self._alone = alone
        newest = state.date_before(None)
        self._newest = day_in(state, newest, self._feed) if newest and stored else None
        self._accepted: dict[str, Finding] = {}
        self._tallies: dict[Ids, dict[str, Tally]] = {}
        self._shortfalls: dict[tuple[Ids, Ids], Shortfall] = {}
        self._snapshots: dict[datetime, Sequence[Delivery]] = {}
        self._last_tallied: dict[str, Sequence[Delivery]] = {}
        self._open_findings: dict[str, Delivery] = {}
        self._open_tallies: dict[Ids, Sequence[Delivery]] = {}
        self._open_shortfalls: dict[tuple[Ids, Ids], Pair] = {}

    def finding(self, delivery: Delivery) -> Finding | None:
        if delivery.id in self._accepted:
            return self._accepted[delivery.id]
        if delivery.id in self._reader.findings:
            return self._reader.findings[delivery.id]
        if delivery.defect:
            return Finding(refusal=delivery.defect)
        # The planner takes a delivery for loaded while its finding is still open.
        guessed = delivery.id in self._open_findings
        if delivery.status == "loaded" and not guessed and delivery.id not in self._reader.doubted:
            recorded = _as_recorded(delivery, self._has_only_deletes(delivery))
            return self._accepted.setdefault(delivery.id, recorded)
        self._open_findings.setdefault(delivery.id, delivery)
        return None

    def tallies(self, parts: Sequence[Delivery]) -> Mapping[str, Tally] | None:
        ids = _ids(parts)
        self._last_tallied |= dict.fromkeys(ids, parts)
        if ids not in self._tallies:
            self._open_tallies[ids] = parts
        return self._tallies.get(ids)

    def shortfall(self, before: Sequence[Delivery], parts: Sequence[Delivery]) -> Shortfall | None:
        question = _ids(before), _ids(parts)
        self._snapshots[parts[0].date] = parts
        if question not in self._shortfalls:
            self._open_shortfalls[question] = before, parts
        return self._shortfalls.get(question)

    def read_ahead(self, arrivals: Iterable[Delivery]) -> None:
        """Spares the planner the pass in which it would only find that it needs these read."""
        seen: set[str] = set()
        for one in sorted(arrivals, key=lambda one: (one.date, one.name)):
            if not (one.digest in seen or self._state.with_digest(one.digest)):
                seen.add(one.digest)
                self.finding(one)
        self.investigate()

    def investigate(self) -> bool:
        """A later kind of question may rest on a guess about an earlier kind, so it waits."""
        findings, tallies, shortfalls = (
            self._open_findings,
            self._open_tallies,
            self._open_shortfalls,
        )
        self._open_findings, self._open_tallies, self._open_shortfalls = {}, {}, {}
        if findings:
            new = list(findings.values())
            if not (self._alone and self._read_difference(new[0])):
                self._reader.read_new(new, self._hopeful(new), partial(self._familiar, new))
        elif tallies:
            self._tally(list(tallies.values()))
        elif shortfalls:
            self._measure(self._looking_ahead(shortfalls.values()))
        return bool(findings or tallies or shortfalls)

    def with_conflicts_listed(self, decided: Mapping[str, Delivery]) -> dict[str, Delivery]:
        """Lists the conflicting rows among the rejects, now that the verdicts are final."""
        groups: dict[Ids, list[str]] = {}
        for one in decided.values():
            if (
                one.rows_conflicting
                and one.status in ("loaded", "quarantined")
                and one.id in self._last_tallied
            ):
                groups.setdefault(_ids(self._last_tallied[one.id]), []).append(one.id)
        listed = dict(decided)
        if not groups or not self._reader.job.writes:
            return listed
        reader, job = self._reader, self._reader.job
        together = [self._last_tallied[wanted[0]] for wanted in groups.values()]
        self._read(*together)
        # Groups of different dates are settled together.
        rounds: dict[int, list[tuple[Sequence[Delivery], list[str]]]] = defaultdict(list)
        asked: Counter[datetime] = Counter()
        for parts, wanted in zip(together, groups.values(), strict=True):
            rounds[asked[parts[0].date]].append((parts, wanted))
            asked[parts[0].date] += 1
        questions = [
            (
                reader.select(one for parts, _ in pairs for one in parts),
                reader.select(one for parts, wanted in pairs for one in parts if one.id in wanted),
            )
            for pairs in rounds.values()
        ]
        places = pl.Series(
            [number for number, piece in enumerate(reader.pieces) for _ in piece.parts],
            dtype=pl.UInt32,
        )
        found = self._in_buckets("finding conflicts", partial(find_conflicts, questions, places))
        tasks = [ListConflicts(piece, job.zones) for piece in reader.pieces]
        for names in job.engine.run("listing conflicts", tasks, [found]).values:
            for delivery, name in names.items():
                listed[delivery] = replace(
                    listed[delivery], rejects=(*listed[delivery].rejects, name)
                )
                job.zones.note_rejects(delivery, name)
        found.discard()
        return listed

    def _has_only_deletes(self, loaded: Delivery) -> bool:
        """The ledger does not say, so a file that has the columns for it is read again."""
        if not is_bare(self._feed, loaded.shape):
            return False
        self._reader.read_loaded([loaded])
        return self._reader.findings[loaded.id].only_deletes

    def _hopeful(self, deliveries: list[Delivery]) -> set[str]:
        """Those whose good rows will probably all go into the table as they are."""
        feed = self._feed
        dates = {one.date for one in deliveries}
        replaces_all = feed.mode == "replace" or (feed.mode == "upsert" and feed.full_snapshots)
        if replaces_all:
            return {one.id for one in deliveries if one.date == max(dates)}
        first_day = len(dates) == 1 and not self._newest and not feed.valid_from
        return set(_ids(deliveries)) if feed.mode == "append" or first_day else set()

    def _day_before(self, deliveries: list[Delivery]) -> Day | None:
        """The history's newest day, if these are the next snapshot after it."""
        feed, newest, dates = self._feed, self._newest, {one.date for one in deliveries}
        is_next = newest and len(dates) == 1 and min(dates) > newest.date
        return newest if is_next and feed.mode == "history" and feed.full_snapshots else None

    def _familiar(self, deliveries: list[Delivery]) -> Familiar | None:
        """Most rows of the next snapshot are in the table, and will not be wanted again."""
        return self._stored.familiar() if self._stored and self._day_before(deliveries) else None

    def _read_difference(self, delivery: Delivery) -> bool:
        self._alone = False
        day, stored = self._day_before([delivery]), self._stored
        found = difference(self._reader, self._state, day, delivery) if day and stored else None
        if not (found and stored and stored.narrow_to(found.new, found.gone)):
            return False
        self._reader.read_rest(found.opened, found.carried)
        return True

    def _read(self, *groups: Sequence[Delivery]) -> None:
        everyone = [one for group in groups for one in group]
        for one in everyone:
            self.finding(one)  # a record that stands must not give way to a second reading
        self._reader.read_loaded(everyone)

    def _in_buckets(self, label: str, task: Callable[..., Output[Numbers]]) -> Stage[Numbers]:
        reader = self._reader
        return reader.job.engine.run(
            label, [task] * reader.buckets, reader.sightings, reader.versions
        )

    def _tally(self, groups: list[Sequence[Delivery]]) -> None:
        asked = []
        # A question about a date may rest on an earlier answer, so only the first is sure to
        # matter.
        for parts in {parts[0].date: parts for parts in reversed(groups)}.values():
            standing = _ids(parts) == day_in(self._state, parts[0].date, self._feed).ids
            if standing and all(one.id in self._accepted for one in parts):
                self._tallies[_ids(parts)] = {
                    one.id: Tally(one.rows_duplicate, one.rows_conflicting) for one in parts
                }
            else:
                asked.append(parts)
        if not asked:
            return
        self._read(*asked)
        # Each group is another date, so they can be settled together.
        everyone = sorted((one for parts in asked for one in parts), key=by_name)
        found = {one.id: Tally() for one in everyone}
        for rows in self._in_buckets(
            "checking keys", partial(count_repeats, self._reader.select(everyone))
        ).values:
            for rank, *counts in rows:
                key = everyone[rank].id
                found[key] = Tally(*map(add, found[key], counts, strict=True))
        self._tallies |= {_ids(parts): {one.id: found[one.id] for one in parts} for parts in asked}

    def _table_has_keys_of(self, before: Sequence[Delivery]) -> bool:
        newest: Day | None = self._newest
        return bool(newest and newest.clean and newest.ids == _ids(before))

    def _looking_ahead(self, pairs: Iterable[Pair]) -> list[Pair]:
        """Where days keep failing against one date, as many more are measured against it."""
        failures = Counter(before for before, _ in self._shortfalls)
        # The planner comes to a loaded date only once the one before it has failed.
        loaded = self._state.dates() if max(failures.values(), default=0) > 1 else ()
        dates, wider = sorted({*self._snapshots, *loaded}), []
        for before, parts in pairs:
            start = bisect(dates, parts[0].date)
            later = dates[start : start + max(0, failures[_ids(before)] - 1)]
            wider += [(before, one) for one in (parts, *map(self._snapshot_of, later)) if one]
        return wider

    def _snapshot_of(self, date: datetime) -> Sequence[Delivery]:
        return self._snapshots.get(date) or day_in(self._state, date, self._feed).loaded

    def _measure(self, pairs: list[Pair]) -> None:
        from_table = [self._table_has_keys_of(before) for before, _ in pairs]
        if self._stored and any(from_table):
            self._stored.read(self._stored.current())
        raw = [
            () if known else before for known, (before, _) in zip(from_table, pairs, strict=True)
        ]
        self._read(*raw, *(parts for _, parts in pairs))
        everyone = {
            one.id: one for group in (*raw, *(parts for _, parts in pairs)) for one in group
        }
        ranks = {one.id: rank for rank, one in enumerate(sorted(everyone.values(), key=by_name))}
        questions = [
            ([ranks[one.id] for one in before], [ranks[one.id] for one in parts])
            for before, (_, parts) in zip(raw, pairs, strict=True)
        ]
        answers = self._in_buckets(
            "counting deletes",
            partial(count_lacking, self._reader.select(everyone.values()), questions),
        ).values
        for number, (before, parts) in enumerate(pairs):
            lacking, total = (sum(bucket[number][place] for bucket in answers) for place in (0, 1))
            total += self._reader.carried
            self._shortfalls[_ids(before), _ids(parts)] = Shortfall(lacking, total)


def _as_recorded(delivery: Delivery, only_deletes: bool) -> Finding:
    return Finding(
        layout=delivery.layout,
        shape=delivery.shape or (),
        rows=delivery.rows_read,
        bad_rows=delivery.rows_rejected - delivery.rows_conflicting,
        only_deletes=only_deletes,
        keys_unreadable=delivery.keys_unreadable,
        latest_change=delivery.latest_change,
        rejects=tuple(name for name in delivery.rejects if not name.startswith(CONFLICTS)),
        accepted=True,
    )
