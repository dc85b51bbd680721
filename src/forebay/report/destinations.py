"""Keeps an export or a report from taking the place of what a project lives on."""

import os
from collections.abc import Iterable
from pathlib import Path

from forebay.definition.address import Address
from forebay.definition.feed import Feed
from forebay.definition.source import FileSource
from forebay.errors import UsageError
from forebay.project import Project
from forebay.reconcile.inputs import inputs_among, taken
from forebay.sources.files.listing import LAKE_FOLDERS


def check_destination(path: Path, project: Project, feeds: Iterable[str]) -> None:
    """Only the sources of `feeds` are guarded: one feed's export may be another's delivery."""
    if harm := _harm(path, project, feeds):
        raise UsageError(f"--out: '{path}' {harm}. Write it elsewhere.")


def _harm(path: Path, project: Project, feeds: Iterable[str]) -> str | None:
    definition = project.definition
    lake = Address.parse(definition.lake.path)
    for zone in LAKE_FOLDERS if lake.kind == "local" else ():
        folder = lake.local(definition.folder) / zone
        for spell in (os.path.realpath, os.path.abspath):  # a feed's folder may be a link
            if Path(spell(path)).is_relative_to(spell(folder)):
                return f"lies in the lake's own folder {zone}"
    if not path.is_file():
        return None
    if project.file and project.file.is_file() and path.samefile(project.file):
        return "is the project file"
    for name in feeds:
        feed = definition.feeds.get(name)
        if feed and any(taken([path], inputs_among(_locations(feed), definition.folder))):
            return f"is a file in the source of the feed '{name}'"
    return None


def _locations(feed: Feed) -> Iterable[str]:
    for source in (feed.source, *(feed.fallback if isinstance(feed.fallback, tuple) else ())):
        yield source.path if isinstance(source, FileSource) else source.database
