"""What `init` and `inspect` found, as lines for a terminal."""

from collections.abc import Sequence

from forebay.report import wording
from forebay.report.terminal import Line, Span, paragraph, table
lazy from forebay.discover.inspecting import Inspection
lazy from forebay.discover.proposal import Proposal


def proposal_lines(proposal: Proposal, options: Sequence[str] = ()) -> list[Line]:
    feeds = wording.count(len(proposal.feeds), "feed")
    lines: list[Line] = [f"Wrote {proposal.project}, with {feeds}."]
    for feed in proposal.feeds:
        key = f"; likely key: {', '.join(feed.likely_key)}" if feed.likely_key else ""
        lines.append(["  ", Span(feed.name, "bold"), f": {feed.summary}{key}"])
        lines += [["    ", Span("Check: ", "warn"), choice] for choice in feed.choices]
    lines += [line for note in proposal.notes for line in paragraph(note)]
    run = Span(wording.command("run", options=options), "command")
    return [*lines, ["Read it, then load with: ", run]]


def inspection_lines(found: Inspection) -> list[Line]:
    fields = {key: value for key, value in found.to_json().items() if value is not None}
    lists = {key: fields.pop(key) for key in ("childItems", "structure") if key in fields}
    fields["exists"] = str(fields["exists"]).lower()
    lines = table((), ([Span(key, "dim"), str(value)] for key, value in fields.items()), indent="")
    for key, items in lists.items():
        lines += [Span(key, "dim"), *table((), ([one["name"], one["type"]] for one in items))]
    return lines
