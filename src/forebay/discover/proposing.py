"""`init`: writes a project file for whatever is in a folder or a database."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from forebay.definition.address import Address
from forebay.definition.binding import bind_options
from forebay.definition.format import Format
from forebay.definition.routes import read_route
from forebay.definition.schema import json_schema
from forebay.definition.source import FileSource
from forebay.discover.databases import database_url, propose_tables
from forebay.discover.grouping import Group, group_files
from forebay.discover.names import feed_name, read_name
from forebay.discover.proposal import SCHEMA_FILE, Proposal, relative, some
from forebay.discover.samples import Sample, take_sample
from forebay.discover.series import read_as_series
from forebay.discover.survey import Survey
from forebay.errors import UsageError
from forebay.progress import Progress, silent
from forebay.sources.files.listing import File, Listing
from forebay.sources.locating import local_files

_NOT_DATA = re.compile(
    r"(?i)(?:^|/)(?:readme|licen[cs]e|notice|changelog|thumbs|desktop)(?:\.(?:txt|db|ini))?$"
    r"|(?:^|/)licen[cs]es/|(?:^|/)forebay\.schema\.json$"
    r"|\.(?:md|rst|pdf|docx?|pptx?|png|jpe?g|gif|html?|ya?ml|toml|lock|py|sh|sql|ipynb"
    r"|md5|sha\d*|crc|done|ok|db|sqlite3?)$"
)


def init(
    source: str | os.PathLike[str],
    project: str | os.PathLike[str] = "forebay.yaml",
    *,
    table: str | None = None,
    format: Mapping[str, Any] = {},
    force: bool = False,
    progress: Progress = silent,
) -> Proposal:
    """Proposes feeds from every row of the files at `source`, or for the tables of a database.

    `table` is one table, or `SCHEMA.*`. `format` holds settings that the files are known to need.
    An existing project file is replaced only with `force`.
    """
    project = Path(project, "forebay.yaml") if os.path.isdir(project) else Path(project)
    location, proposal = os.fspath(source), Proposal(project)
    if os.path.lexists(project) and not force:
        raise UsageError(
            f"{project} exists. Replace it with --force, or name another with --project."
        )
    given = bind_options(Format, format, "format").model_dump(mode="json", exclude_unset=True)
    if url := database_url(location):
        propose_tables(url, table, proposal)
    elif table is not None:
        raise UsageError("--table is for a database, and this source is none.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _propose_files(location, given, proposal, Path(scratch), progress)
    _write(proposal, force)
    return proposal


def _propose_files(
    location: str, given: dict[str, Any], proposal: Proposal, scratch: Path, progress: Progress
) -> None:
    lake = FileSource(path=str(proposal.project.absolute().parent / "lake"))
    with Listing(location, Path(), {}, lake) as listing:
        folder, found = listing.scope()[0], listing.files()
        files = _data_files(listing, found, proposal)
        paths = local_files(listing, files, scratch)
    steps = count(1)

    def on_file() -> None:
        progress("Reading files", min(next(steps), 2 * len(files)), 2 * len(files))

    samples = []
    for file, path in zip(files, paths, strict=True):
        samples.append(take_sample(file.entry.key, path, given, scratch))
        on_file()
    samples = read_as_series(samples, given, scratch)
    start = _start(location, listing.address, folder, proposal)
    # What Forebay writes beside the project file must not become a delivery.
    beside = [] if start else [proposal.project.name, SCHEMA_FILE, "report.html"]
    groups = _groups(listing, files, samples, found, beside)
    _note_unread(samples, groups, listing.address, proposal)
    whole = os.path.abspath(folder) if listing.address.kind == "local" else folder
    for group in groups:
        name = feed_name(
            group.found or group.pattern, PurePosixPath(whole).name or listing.address.host
        )
        source = type(start)(start + group.pattern.replace("${", "*{"))
        for table, part in _by_table(group, proposal).items():
            named = f"{name}_{feed_name('', table)}" if table else name
            proposal.add(Survey(part, given).propose(named, source, on_file))


def _by_table(group: Group, proposal: Proposal) -> dict[str, Group]:
    """Files that all hold the same several tables make a feed for each."""
    readable = [one for one in group.samples if one.document]
    if not any(one.tables for one in readable):
        return {"": group}
    if any(one.tables.keys() != readable[0].tables.keys() for one in readable):
        later = dict.fromkeys(name for one in readable for name in list(one.tables)[1:])
        proposal.notes.append(
            f"Of {group.pattern}, only each file's first table is loaded. For "
            f"{some(list(later))}, add a feed with `format.sheet` or `format.records`."
        )
        return {"": group}
    parts = {}
    for name, first in readable[0].tables.items():
        samples = [one.tables.get(name, one) for one in group.samples]
        if any(one.document for one in samples):
            others = readable[0].tables.keys() - {name} if "records" in first.settings else ()
            elsewhere = frozenset("_".join(read_route(one)) for one in others)
            parts[name] = group._replace(samples=samples, elsewhere=elsewhere)
        else:
            proposal.notes.append(f"Left out '{name}' of {group.pattern}: {first.problem}")
    return parts


def _data_files(listing: Listing, found: list[File], proposal: Proposal) -> list[File]:
    """Leaves out documents, Delta tables' parts, and copies of a dated name in a folder below."""
    keys = {one.entry.key for one in found}
    named = listing.pattern.name in keys
    parents = {str(PurePosixPath(key).parent) for key in keys if key.endswith(".parquet")}
    above = {str(one) for key in parents for one in (key, *PurePosixPath(key).parents)}
    prefixes = ["" if one == "." else f"{one}/" for one in above]
    folder = found[0].folder if found and not named else None
    tables = tuple(
        one
        for one in prefixes
        if folder is not None and listing.origin.children(f"{folder}{one}_delta_log/")
    )
    reasons = {
        "not data": {key for key in keys if _NOT_DATA.search(key) and not named},
        "parts of a Delta table": {key for key in keys if key.startswith(tables)},
        "another version of a dated file above them": {key for key in keys if _repeats(key, keys)},
    }
    for reason, left in reasons.items():
        if left := left & keys:
            proposal.notes.append(f"Left out as {reason}: {some(sorted(left))}.")
            keys -= left
    if not keys:
        raise UsageError(
            " ".join([f"There is no file to load at {listing.address}.", *proposal.notes])
        )
    return [one for one in found if one.entry.key in keys]


def _repeats(key: str, keys: set[str]) -> bool:
    path = PurePosixPath(key)
    above = (str(folder / path.name) for folder in path.parent.parents)
    return bool(read_name(path.name).date_formats) and any(one in keys for one in above)


def _groups(
    listing: Listing, files: list[File], samples: list[Sample], found: list[File], beside: list[str]
) -> list[Group]:
    """A pattern with a date, or one file's name, already says what the user wants."""
    pattern = listing.pattern
    asked = listing.address.path.removeprefix(pattern.folder)
    if pattern.dated or [pattern.name] == [one.entry.key for one in found]:
        order = {one.entry.key: str(one.date) for one in files}
        samples = sorted(samples, key=lambda one: order[one.key])
        readable = any(one.document for one in samples)
        return [Group(asked, samples)] * readable
    taken = {one.key for one in samples}
    left = [one.entry.key for one in found if one.entry.key not in taken]
    return group_files(samples, left + beside, asked)


def _note_unread(
    samples: list[Sample], groups: list[Group], at: Address, proposal: Proposal
) -> None:
    grouped = {one.key for group in groups for one in group.samples}
    grouped |= {key for group in groups for key in group.copies}
    notes = [f"Left out {one.key}: {one.problem}" for one in samples if one.key not in grouped]
    notes = notes[:10] + [f"Left out {len(notes) - 10} more unreadable files."] * (len(notes) > 10)
    if not groups:
        advice = "Give the setting that is needed with --format KEY=VALUE."
        raise UsageError("\n".join([f"No file at {at} can be read as it is.", *notes, advice]))
    proposal.notes += notes


def _start(location: str, address: Address, folder: str, proposal: Proposal) -> str:
    """The folder as the project file spells it: empty, or ending in a slash."""
    if address.kind == "local":
        start = relative(Address("local", folder).local(Path()), proposal.project)
        return "" if start == "." else f"{start.rstrip('/')}/"
    if address.password is None:
        return address.spell(folder)
    server = location.removesuffix(address.path)
    return proposal.without_password(server + folder)


def _write(proposal: Proposal, force: bool) -> None:
    path = proposal.project
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(proposal.text())
        path.with_name(SCHEMA_FILE).write_text(json.dumps(json_schema()) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
