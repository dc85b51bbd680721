"""Tells what kind of side a user named, and opens it."""

import os
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from forebay.definition.address import Address
from forebay.definition.database import VENDORS, DatabaseSource
from forebay.definition.feed import Definition, Feed
from forebay.definition.format import Format
from forebay.definition.model import nearest
from forebay.definition.pattern import Pattern
from forebay.definition.secrets import conceal_passwords, scrub
from forebay.definition.source import FileSource
from forebay.engines.engine import Engine
from forebay.errors import ForebayError, UsageError
from forebay.kernel.compare_columns import TIMES, Field, is_number
from forebay.reconcile.files import open_files
from forebay.reconcile.frames import open_frame
from forebay.reconcile.options import validated
from forebay.reconcile.side import OpenSide, Side
from forebay.reconcile.spark_side import is_spark_side, open_spark
from forebay.sources.files.listing import File, Listing
from forebay.sources.locating import local_files
from forebay.sources.queries import query_rows
from forebay.stores.opening import open_store
lazy from forebay.definition.loader import load_definition, project_file
lazy from forebay.pipeline.contracts import resolve_contract
lazy from forebay.reconcile import tables
lazy from forebay.sources.databases.connecting import whereabouts
lazy from forebay.sources.databases.querying import extract_to_parquet

FEED = "feed:"
_PARTITIONS = re.compile(r"(?<![^/])(?:[^/=]+=[^/]*/)+$")
_DATABASE = re.compile(rf"(?:{'|'.join(VENDORS)})(?:\+\w+)?://")


@dataclass
class Setting:
    """Where relative paths start, and the project, which is read only if something needs it."""

    folder: Path = field(default_factory=Path.cwd)
    project: str | os.PathLike[str] | Definition | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    own_params: Collection[str] = ()
    """Those that the comparison itself uses, and so the project need not know."""

    @classmethod
    def of(
        cls,
        folder: str | os.PathLike[str],
        project: Any,
        params: Mapping[str, str],
        own_params: Collection[str],
    ) -> Setting:
        """`project` may also be a `Project`."""
        known = getattr(project, "definition", project)
        return cls(Path(folder).absolute(), known, params, own_params)

    @property
    def has_project(self) -> bool:
        return self.project is not None or (self.folder / "forebay.yaml").is_file()

    @cached_property
    def definition(self) -> Definition:
        if isinstance(self.project, Definition):
            return self.project
        file = project_file(self.folder / (self.project or ""))
        return load_definition(file, self.params, query_rows, self.own_params)

    def feed(self, name: str) -> Feed:
        if name not in self.definition.feeds:
            raise UsageError(
                f"The project has no feed '{name}'.{nearest(name, self.definition.feeds)}"
            )
        return self.definition.feeds[name]

    def contract(self, text: str) -> Feed:
        """A feed's contract and format, or those of a schema document."""
        if name := self.feed_named(text):
            self.feed(name)
            return resolve_contract(name, self.definition)
        feed = Feed.model_validate({"source": ".", "contract": {"file": text}})
        name = Path(text).stem
        return resolve_contract(name, Definition(self.folder, FileSource(path="."), {name: feed}))

    def feed_named(self, text: object) -> str | None:
        """A bare name that is both a feed and a path is refused: either could be meant."""
        if not isinstance(text, str):
            return None
        if text.startswith(FEED):
            return text.removeprefix(FEED)
        if re.search(r"[/\\*]", text) or not self.has_project:
            return None
        if (self.folder / text).is_file() or text not in self.definition.feeds:
            return None
        if (self.folder / text).exists():
            raise UsageError(
                f"'{text}' is both a feed and a folder. Write {FEED}{text} or ./{text}"
            )
        return text

    def feed_at(self, data: object) -> str | None:
        """The feed that a side names, or whose table's folder it is."""
        if (name := self.feed_named(data)) or not isinstance(data, str | os.PathLike):
            return name
        if not ((self.folder / data / "_delta_log").is_dir() and self.has_project):
            return None
        if (path := (self.folder / data).resolve()).parent.name != "tables":
            return None
        try:
            definition = self.definition
        except ForebayError:  # a table is compared without its project too
            return None
        lake = Address.parse(definition.lake.path)
        ours = lake.kind == "local" and lake.local(definition.folder).resolve() == path.parents[1]
        return path.name if ours and path.name in definition.feeds else None

    def delivers(self, name: str, paths: Sequence[Path]) -> bool:
        """Whether these files lie in a feed's own source, on this machine."""
        source = self.feed(name).source
        if not isinstance(source, FileSource) or Address.parse(source.path).kind != "local":
            return False
        pattern = Pattern(Address.parse(source.path).path)
        folder = Address("local", pattern.folder).local(self.definition.folder).resolve()
        paths = [path.parent.resolve() / path.name for path in paths]
        if pattern.name:
            return all(path.is_relative_to(folder / pattern.name) for path in paths)
        return all(
            path.is_relative_to(folder) and pattern.match(path.relative_to(folder).as_posix())
            for path in paths
        )

    def extracts(self, feed: Feed, read: DatabaseSource) -> bool:
        """Whether these rows come from a feed's own source, and not from what it publishes."""
        source = feed.source
        if not isinstance(source, DatabaseSource):
            return False
        place, home = whereabouts(read.database, self.folder), self.definition.folder
        if whereabouts(source.database, home) != place:
            return False
        shared = feed.publish and whereabouts(feed.publish.database, home) == place
        return not shared or (read.table, read.query) == (source.table, source.query)


@dataclass(frozen=True)
class Opener:
    setting: Setting
    engine: Engine
    scratch: Path
    contract: Feed | None

    def open(self, side: Side, word: str, other: Side) -> OpenSide:
        """`word` is "source" or "target"."""
        stated = validated(Format, side.format, f"--{word}-format")
        if is_spark_side(side):
            _takes_only(side, word, "in Spark", "table", "query")
            return open_spark(side, word, stated, self.engine, self.setting.params)
        if not isinstance(side.data, str | os.PathLike):
            _takes_only(side, word, "a frame")
            return open_frame(side.data, stated, self.engine, self.scratch)
        text = conceal_passwords(os.fspath(side.data))
        if _DATABASE.match(text):
            _takes_only(side, word, "a database", "table", "query")
            return self._database(text, side, word, stated, self.setting.feed_at(other.data))
        feed = self.setting.feed_at(side.data)
        if feed is not None or self._is_table(text):
            _takes_only(side, word, "a Delta table", "version", "as_of")
            if feed is None:
                store = open_store(text, self.setting.folder)
                return tables.open_table(store, scrub(text), side, word, stated, self.engine)
            self.setting.feed(feed)
            return tables.open_feed(feed, self.setting.definition, side, word, stated, self.engine)
        _takes_only(side, word, "a file")
        return self._files(text, word, stated, self.setting.feed_at(other.data))

    def _is_table(self, text: str) -> bool:
        if not text:
            raise UsageError("A side's name is empty.")
        if "*" in text or "{date" in text or text.lower().startswith("sftp://"):
            return False
        if "://" not in text:
            return (Address.parse(text).local(self.setting.folder) / "_delta_log").is_dir()
        return any(open_store(text, self.setting.folder).list("_delta_log"))

    def _files(self, text: str, word: str, stated: Format, against: str | None) -> OpenSide:
        """Files in the source of the feed that they are compared `against` are read as its own."""
        with Listing(text, self.setting.folder, {}) as listing:
            found = listing.files()
            _refuse_files_of_tables(listing, found, word)
            paths = local_files(listing, found, self.scratch)
        if not found:
            known = (
                self.setting.definition.feeds
                if self.setting.has_project and "/" not in text
                else {}
            )
            raise UsageError(
                scrub(
                    f"The {word} '{text}' is no file, table or feed, and matches no file."
                    f"{nearest(text, known)}"
                )
            )
        feed = self.contract
        if not feed and against and self.setting.delivers(against, paths):
            feed = self.setting.feed(against)
        format = feed.format.under(stated) if feed else stated
        columns = (feed and feed.columns) or {}
        files = [(file.name, path) for file, path in zip(found, paths, strict=True)]
        opened = open_files(scrub(text), files, format, columns, self.engine, self.scratch)
        if opened.headed or not columns:
            return opened
        named = [replace(one, name=name) for one, name in zip(opened.fields, columns, strict=False)]
        return replace(opened, fields=[*named, *opened.fields[len(named) :]])

    def _database(
        self, url: str, side: Side, word: str, format: Format, against: str | None
    ) -> OpenSide:
        if (not (side.table or "").strip() and not (side.query or "").strip()) or (
            side.table and side.query
        ):
            raise UsageError(
                f"The {word} is a database, so give either --{word}-table or --{word}-query."
            )
        source = DatabaseSource(database=url, table=side.table or None, query=side.query or None)
        feed = self.contract or (self.setting.feed(against) if against else None)
        if feed and self.setting.extracts(feed, source):
            format = feed.format.under(format)
        path = self.scratch / f"{uuid.uuid4().hex}.parquet"
        stated = extract_to_parquet(source, self.setting.params, self.setting.folder, path)
        label = scrub(f"{side.table or 'a query'} in {url.partition('?')[0]}")
        opened = open_files(label, [(path.name, path)], format, {}, self.engine, self.scratch)
        fields = [_as_stated(one, stated.get(one.name, "string")) for one in opened.fields]
        return replace(opened, fields=fields)


def _refuse_files_of_tables(listing: Listing, found: Sequence[File], word: str) -> None:
    """A Delta table's folder also holds the files of its deleted and overwritten rows."""
    if len(found) == 1 and found[0].entry.key == listing.pattern.name:
        return
    folders = {
        file.folder + "".join(f"{step}/" for step in steps[:depth])
        for file in found
        if file.name.endswith(".parquet")
        for steps in [list(takewhile(lambda step: "=" not in step, file.entry.key.split("/")[:-1]))]
        for depth in range(len(steps) + 1)
    }
    for folder in sorted({_PARTITIONS.sub("", one) for one in folders}):
        if listing.origin.children(f"{folder}_delta_log/"):
            raise UsageError(
                f"The {word} takes in files of the Delta table at '{folder or '.'}', which may "
                "hold deleted rows. Name that folder itself, or leave it out with a pattern."
            )


def _as_stated(field: Field, stated: str) -> Field:
    """Dates that had to be extracted as text are checked like those of a text file."""
    if field.type == "string" and stated in (*TIMES, "instant"):
        return replace(field, typed=False)
    return replace(field, numeral=stated == "numeral" or is_number(stated))


def _takes_only(side: Side, word: str, kind: str, *options: str) -> None:
    for option in ("table", "query", "version", "as_of"):
        if getattr(side, option) is not None and option not in options:
            raise UsageError(
                f"--{word}-{option.replace('_', '-')} does not apply, since the {word} is {kind}."
            )
