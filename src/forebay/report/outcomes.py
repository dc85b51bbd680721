"""What a command did to its feeds, as lines for a terminal."""

from collections.abc import Sequence

from forebay.delivery import Delivery
from forebay.pipeline.results import FeedResult, Result
from forebay.report import wording
from forebay.report.terminal import Cell, Line, Span, paragraph, table

_LISTED = 12
_EXPLAINED = 5
_STYLES = {"loaded": "good", "quarantined": "bad"}
_WHEN_EMPTY = {"run": "nothing new", "plan": "nothing new", "status": "no deliveries yet"}


def outcome(
    result: Result, options: Sequence[str] = (), everything: bool = False, scope: Sequence[str] = ()
) -> list[Line]:
    """`options` are repeated in the commands that it suggests, and a plan's `scope` in its run.

    Errors are not included.
    """
    lines: list[Line] = []
    spaced = False
    for feed in result.feeds:
        block = _feed(result.command, feed, options, everything)
        if lines and block and (spaced or len(block) > 1):
            lines.append("")
        lines += block
        spaced = len(block) > 1
    if result.command == "plan" and result.deliveries:
        run = Span(wording.command("run", *scope, options=options), "command")
        lines += ["", ["Nothing was written. ", run, " does this."]]
    return lines


def _feed(command: str, feed: FeedResult, options: Sequence[str], everything: bool) -> list[Line]:
    proof = feed.verification.lines() if feed.verification else []
    notes = [*feed.notes, *proof]
    if feed.deliveries:
        headline: Cell = ("would be " if command == "plan" else "") + wording.tally(feed.deliveries)
    elif feed.error:
        headline = Span("nothing arrived" if feed.exit_code == 3 else "failed", "bad")
    else:
        headline = notes.pop(0) if notes else _WHEN_EMPTY.get(command, "nothing to do")
    lines: list[Line] = [[Span(feed.feed, "bold"), ": ", headline]]
    lines += _listing(feed, options, everything)
    if feed.keys and any(feed.keys.values()):
        lines.append(f"  Keys: {wording.key_changes(feed.keys)}")
    lines += [line for note in notes for line in paragraph(note, "  ")]
    return lines + _problems(command, feed, options, everything)


def _listing(feed: FeedResult, options: Sequence[str], everything: bool) -> list[Line]:
    if not feed.deliveries:
        return []
    shown = feed.deliveries if everything else _notable(feed.deliveries)
    header = ["date", "name", "status", "rows", "loaded", "rejected", "duplicate", "layout", "id"]
    rows = [_row(one) for one in shown]
    unused = {
        "duplicate": not any(one.rows_duplicate for one in shown),
        "layout": not any(one.layout for one in shown),
        # A name stands for its latest version, so only several versions need their ids.
        "id": not everything and len({one.name for one in shown}) == len(shown),
    }
    kept = [place for place, name in enumerate(header) if not unused.get(name)]
    lines = table(
        [header[place] for place in kept],
        ([row[place] for place in kept] for row in rows),
        right=[shown_at for shown_at, place in enumerate(kept) if 3 <= place <= 6],
    )
    if hidden := len(feed.deliveries) - len(shown):
        listing = wording.command("status", feed.feed, "--all", options=options)
        total = sum(one.rows_loaded for one in feed.deliveries if one.status == "loaded")
        more = f"  and {hidden:,} more ({wording.count(total, 'row')} loaded in all): "
        lines.append([more, Span(listing, "command")])
    return lines


def _notable(deliveries: list[Delivery]) -> list[Delivery]:
    """The newest, and before all those in quarantine."""
    waiting = [one.id for one in deliveries if one.status == "quarantined"][-_LISTED:]
    others = [one.id for one in reversed(deliveries) if one.status != "quarantined"]
    chosen = {*waiting, *others[: max(_LISTED - len(waiting), 3)]}
    return [one for one in deliveries if one.id in chosen]


def _row(one: Delivery) -> list[Cell]:
    numbers = (one.rows_read, one.rows_loaded, one.rows_rejected, one.rows_duplicate)
    return [
        wording.day(one.date),
        one.name,
        Span(one.status, _STYLES.get(one.status, "dim")),
        *(f"{number:,}" for number in numbers),
        one.layout or "",
        Span(one.id, "dim"),
    ]


def _problems(
    command: str, feed: FeedResult, options: Sequence[str], everything: bool
) -> list[Line]:
    waiting = [one for one in feed.deliveries if one.status == "quarantined"]
    alike: dict[object, list[Delivery]] = {}
    for one in waiting:
        alike.setdefault(one.id if everything else one.reasons, []).append(one)
    groups = list(alike.values())[0 if everything else -_EXPLAINED :]
    lines: list[Line] = []
    for first, *others in groups:
        more = f" and {len(others):,} more" if others else ""
        verb = "would be" if command == "plan" else "are" if others else "is"
        lines += ["", ["  ", Span(f"{first.name}{more} {verb} in quarantine", "bad")]]
        lines += [
            line
            for reason in first.reasons
            for line in paragraph(wording.explanation(reason), "    ")
        ]
    if rest := len(waiting) - sum(map(len, groups)):
        listing = Span(wording.command("status", feed.feed, "--all", options=options), "command")
        lines += ["", [f"  {rest:,} more in quarantine: ", listing]]
    if command == "plan":
        return lines
    if waiting:
        example = groups[-1][0]
        lines += ["", f"  Next, for {example.name}:" if waiting[1:] else "  Next:"]
        return lines + _steps(wording.remedies(feed.feed, example, options))
    if any(one.rows_rejected for one in feed.deliveries if one.status == "loaded"):
        rejects = wording.command("rejects", feed.feed, options=options)
        lines.append(["  Bad rows were left out: ", Span(rejects, "command")])
    return lines


def _steps(steps: Sequence[wording.Step]) -> list[Line]:
    rows = [[Span(step.command, "command"), Span(f"# {step.purpose}", "dim")] for step in steps]
    return table((), rows, indent="    ")
