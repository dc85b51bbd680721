"""The planner: what becomes of each delivery. `plan` and every command that loads share it.

It reads no file. It goes through the dates in order with what is known, has its open questions
answered in bulk, and goes through them again until nothing is open.
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from forebay.definition.feed import Feed
from forebay.delivery import Delivery, Reason, Shape, Status
from forebay.kernel.binding import is_bare
from forebay.lake.state import State
from forebay.pipeline.checks import DateChecks, Failures
from forebay.pipeline.days import STANDING, by_name
from forebay.pipeline.findings import Evidence, Finding, Tally
from forebay.pipeline.landing import natural_order

_WITHDRAWN = ("retracted", "purged")


def judge(
    name: str,
    feed: Feed,
    state: State,
    prompts: Mapping[str, Delivery],
    evidence: Evidence,
    afresh: bool = False,
) -> dict[str, Delivery]:
    """The new record of every delivery on the dates that the prompts affect.

    A prompt is a delivery that has arrived, has been released or withdrawn, or is to be judged
    again. With `afresh`, nothing counts as loaded until it has been judged. `state` is unchanged.
    """
    lost_elsewhere: Failures = {}
    while True:
        with state.trial():
            attempt = _Pass(name, feed, state, evidence, lost_elsewhere)
            attempt.run(prompts.values(), afresh)
        if evidence.investigate():
            continue
        if attempt.failed_across_dates.keys() <= lost_elsewhere.keys():
            return attempt.decided
        # A version failed after an earlier date had made way for it.
        lost_elsewhere |= attempt.failed_across_dates


class _Pass:
    def __init__(
        self, name: str, feed: Feed, state: State, evidence: Evidence, failed: Failures
    ) -> None:
        self._name, self._feed, self._state, self._evidence = name, feed, state, evidence
        self._failed = dict(failed)
        self._queue: list[datetime] = []
        self._due: set[datetime] = set()
        self._after_a_change: set[datetime] = set()
        self._was_loaded: set[str] = set()
        self._unfit: set[str] = set()
        self._reserved: Sequence[Shape] = ()
        self._slots: dict[str, list[Delivery]] = {}
        self.decided: dict[str, Delivery] = {}
        self.failed_across_dates: Failures = {}

    def run(self, prompts: Iterable[Delivery], afresh: bool) -> None:
        prompts = list(prompts)
        self._was_loaded = {
            one.id for one in prompts if (old := self._state.get(one.id)) and old.status == "loaded"
        }
        unjudged = [
            replace(one, status="quarantined") if afresh and one.status in STANDING else one
            for one in prompts
        ]
        self._state.put(unjudged)
        if afresh:
            found = (self._evidence.finding(one) for one in unjudged if one.id in self._was_loaded)
            self._reserved = list(dict.fromkeys(one.shape for one in found if one))
        self.decided = {one.id: one for one in prompts}
        for one in prompts:
            self._call(one.date)
            self._call_slot(one.slot)
            if one.status in _WITHDRAWN:
                self._call_copies(one, "duplicate")
        while self._queue:
            self._judge_date(heapq.heappop(self._queue))

    def _call(self, date: datetime) -> None:
        if date not in self._due:
            self._due.add(date)
            heapq.heappush(self._queue, date)

    def _versions(self, slot: str) -> list[Delivery]:
        """Those that are in the running, newest first."""
        if slot not in self._slots:
            self._slots[slot] = [
                one for one in reversed(self._state.in_slot(slot)) if one.status not in _WITHDRAWN
            ]
        return self._slots[slot]

    def _standing(self, slot: str) -> Delivery | None:
        return next((one for one in self._versions(slot) if one.id not in self._failed), None)

    def _call_slot(self, slot: str) -> None:
        """An undated name's versions have dates of their own."""
        passed_standing = False
        for one in self._versions(slot):
            if not passed_standing or one.status != "superseded":
                self._call(one.date)
            passed_standing |= one.id not in self._failed

    def _call_copies(self, original: Delivery, status: Status) -> None:
        for one in self._state.with_digest(original.digest):
            if one.status == status:
                self._call(one.date)

    def _judge_date(self, date: datetime) -> None:
        everyone = self._state.on(date)
        self._was_loaded |= {one.id for one in everyone if one.status == "loaded"}
        members = [one for one in everyone if one.status not in _WITHDRAWN]
        for one in members:
            self._call_slot(one.slot)
        checks = DateChecks(
            self._name, self._feed, self._state, self._evidence, date, self._reserved
        )
        parts, copies = self._survivors(checks, members)
        loaded = {one.id for one in parts}
        last_name = (
            max((natural_order(one.name) for one in members), default=[])
            if self._feed.parts == "latest"
            else None
        )
        verdicts = []
        for one in members:
            if one.id in loaded:
                verdicts.append(self._loaded(one, checks.tallies.get(one.id, Tally())))
            elif one.id in copies:
                verdicts.append(self._duplicate(one, copies[one.id]))
            elif self._awaits_a_person(one) and last_name in (
                None,
                last_name and natural_order(one.name),
            ):
                verdicts.append(self._quarantined(one, checks.tallies.get(one.id, Tally())))
            else:
                verdicts.append(replace(one, status="superseded", zone=one.zone or "raw"))
        self._state.put(verdicts)
        self.decided |= {one.id: one for one in verdicts}
        self._spread(date, everyone, verdicts)

    def _survivors(
        self, checks: DateChecks, members: list[Delivery]
    ) -> tuple[list[Delivery], dict[str, Delivery]]:
        """The candidates that are left when none fails any more."""
        surplus: set[str] = set()
        while True:
            parts, copies = self._candidates(members)
            if not (failures := self._failures(checks, members, parts, copies)):
                return parts, copies
            failures = self._with_copies(failures, checks, members, copies)
            if too_many := {key for key, why in failures.items() if why[0].code == "parts"}:
                surplus |= too_many
            elif failures:
                # An earlier version may step in, and a surplus file may be a copy of that one.
                while surplus:
                    del self._failed[surplus.pop()]
            self._failed |= failures

    def _with_copies(
        self,
        failures: Failures,
        checks: DateChecks,
        members: list[Delivery],
        copies: Mapping[str, Delivery],
    ) -> Failures:
        """A copy fails with its original, unless its name lets it be read: then they swap."""
        twins = [one for one in members if one.id in copies and copies[one.id].id in failures]
        unfit = checks.alone([*twins, *(copies[one.id] for one in twins)])
        if any(one.id not in unfit and copies[one.id].id in unfit for one in twins):
            self._unfit |= unfit.keys()
            return {}
        return failures | {one.id: unfit.get(one.id, failures[copies[one.id].id]) for one in twins}

    def _awaits_a_person(self, delivery: Delivery) -> bool:
        return delivery.id in self._failed and self._versions(delivery.slot)[0].id == delivery.id

    def _spread(self, date: datetime, everyone: list[Delivery], verdicts: list[Delivery]) -> None:
        """Calls the dates whose verdicts rest on this one."""
        loaded = {one.id: one.rows_loaded for one in verdicts if one.status == "loaded"}
        for one in everyone:
            if one.id in self._failed and self._matters_elsewhere(one):
                self.failed_across_dates[one.id] = self._failed[one.id]
            if one.id in self._was_loaded and one.id not in loaded:
                self._call_copies(one, "duplicate")
            elif one.released and one.id in loaded and self._spans_dates(one):
                self._call_copies(one, "quarantined")
        changed = loaded != {
            one.id: one.rows_loaded for one in everyone if one.id in self._was_loaded
        }
        neighbours_matter = self._feed.whole or self._feed.follows_files
        passed_over = date in self._after_a_change and all(
            is_bare(self._feed, one.shape) for one in verdicts if one.id in loaded
        )
        if neighbours_matter and (changed or passed_over):
            later = [self._state.date_after(date), self._state.date_after(date, "quarantined")]
            if following := min(filter(None, later), default=None):
                self._after_a_change.add(following)
                self._call(following)

    def _matters_elsewhere(self, delivery: Delivery) -> bool:
        """Whether another date may have been judged as if it would load."""
        if any(other.date != delivery.date for other in self._versions(delivery.slot)):
            return True
        original = delivery.id in self._was_loaded and self._spans_dates(delivery)
        same = self._state.with_digest(delivery.digest) if original else ()
        return any(one.status == "duplicate" and one.date < delivery.date for one in same)

    def _spans_dates(self, delivery: Delivery) -> bool:
        """Whether its bytes are a duplicate on any other date too."""
        return not (delivery.dated or self._feed.whole)

    def _candidates(self, members: list[Delivery]) -> tuple[list[Delivery], dict[str, Delivery]]:
        """The versions that would load, by name; and the duplicates, each with its original."""
        standing = [
            one for one in members if (top := self._standing(one.slot)) and top.id == one.id
        ]
        originals: dict[str, Delivery] = {}
        parts, copies = [], {}
        for one in sorted(standing, key=self._claim_to_be_original):
            original = originals.get(one.digest) or self._original_elsewhere(one)
            if original and original.name != one.name:
                copies[one.id] = original
            else:
                originals[one.digest] = one
                parts.append(one)
        if self._feed.parts == "latest" and parts:
            last = max(standing, key=lambda one: natural_order(one.name))
            parts = [copies.get(last.id, last)]
        return sorted(parts, key=by_name), copies

    def _claim_to_be_original(self, delivery: Delivery) -> tuple[object, ...]:
        unfit, stands = delivery.id in self._unfit, delivery.id in self._was_loaded
        outdated = self._versions(delivery.slot)[0].id != delivery.id
        return unfit, not delivery.released, not stands, outdated, delivery.sequence

    def _original_elsewhere(self, delivery: Delivery) -> Delivery | None:
        if not self._spans_dates(delivery) or delivery.id in self._was_loaded:
            return None

        def stands(one: Delivery) -> bool:
            """In a rebuild, what was loaded on a date still to be judged counts until it fails."""
            if one.status == "quarantined" and one.date > delivery.date:
                return one.id in self._was_loaded and one.id not in self._failed
            return one.status == "loaded"

        same = self._state.with_digest(delivery.digest)
        return next(
            (
                one
                for one in same
                if stands(one)
                and not one.dated
                and one.date != delivery.date
                and one.name != delivery.name
            ),
            None,
        )

    def _failures(
        self,
        checks: DateChecks,
        members: list[Delivery],
        parts: list[Delivery],
        copies: Mapping[str, Delivery],
    ) -> Failures:
        """Those of the first check that anything fails, since each builds on the ones before."""
        welcome = self._welcome_slots(members, copies)
        if failures := checks.surplus(parts, welcome):
            return failures
        for check in checks.of_each_part:
            if failures := check(parts):
                return failures
        standing = {one.slot for one in members if one.id in copies} | {one.slot for one in parts}
        a_part_is_held = self._feed.parts != "latest" and not welcome <= standing
        if not self._feed.whole or a_part_is_held or not (reason := checks.as_a_snapshot(parts)):
            return {}
        # If a correction spoilt the snapshot, the version before it stays.
        corrections = [one for one in parts if self._has_fallback(one)]
        blamed = [max(corrections, key=lambda one: one.sequence)] if corrections else parts
        return {one.id: (reason,) for one in blamed}

    def _has_fallback(self, delivery: Delivery) -> bool:
        others = (one for one in self._versions(delivery.slot) if one.id != delivery.id)
        return any(one.date == delivery.date and one.id not in self._failed for one in others)

    def _welcome_slots(self, members: list[Delivery], copies: Mapping[str, Delivery]) -> set[str]:
        copied = {one.slot for one in members if one.id in copies}

        def claim(one: Delivery) -> tuple[object, ...]:
            stands = one.id in self._was_loaded
            return not stands, stands and one.released, one.sequence  # a release needs no room

        ordered = dict.fromkeys(
            one.slot for one in sorted(members, key=claim) if one.slot not in copied
        )
        limited = self._feed.whole and not isinstance(self._feed.parts, str)
        room = self._feed.parts if isinstance(self._feed.parts, int) else 1
        return set(list(ordered)[:room] if limited else ordered)

    def _loaded(self, delivery: Delivery, tally: Tally) -> Delivery:
        finding = self._evidence.finding(delivery) or Finding()
        rejected = finding.bad_rows + tally.conflicts
        return replace(
            delivery,
            status="loaded",
            zone="raw",
            reasons=(),
            layout=finding.layout,
            shape=finding.shape,
            rows_read=finding.rows,
            rows_loaded=finding.rows - rejected - tally.repeats,
            rows_rejected=rejected,
            rows_duplicate=tally.repeats,
            rows_conflicting=tally.conflicts,
            keys_unreadable=finding.keys_unreadable,
            latest_change=finding.latest_change,
            rejects=finding.rejects,
        )

    def _quarantined(self, delivery: Delivery, tally: Tally) -> Delivery:
        finding = self._evidence.finding(delivery) or Finding()
        return replace(
            delivery,
            status="quarantined",
            zone="quarantine",
            reasons=self._failed[delivery.id],
            layout=finding.layout,
            rows_read=finding.rows,
            rows_loaded=0,
            rows_rejected=finding.rows,
            rows_duplicate=0,
            rows_conflicting=tally.conflicts,
            rejects=finding.rejects,
        )

    def _duplicate(self, delivery: Delivery, original: Delivery) -> Delivery:
        rows = (self._evidence.finding(original) or Finding()).rows
        return replace(
            delivery,
            status="duplicate",
            zone="raw",
            reasons=(Reason("duplicate", f"It has the same bytes as {original.name}."),),
            rows_read=rows,
            rows_loaded=0,
            rows_rejected=0,
            rows_duplicate=rows,
            rows_conflicting=0,
            rejects=(),
        )
