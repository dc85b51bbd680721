"""Reads every row of one feed's files, and proposes the feed."""

import glob
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.feed import DATE, DELIVERY, LINE
from forebay.definition.format import Format
from forebay.definition.pattern import Pattern
from forebay.delivery import Refusal
from forebay.discover.conventions import Conventions, Writer
from forebay.discover.evidence import Evidence
from forebay.discover.grouping import Group
from forebay.discover.keys import KeySearch
from forebay.discover.numbers import MARKS, PLAIN, Marks
from forebay.discover.proposal import ProposedFeed, counted, free_name, some
from forebay.discover.renames import find_columns
from forebay.discover.samples import Sample, letters
from forebay.formats.document import Document
from forebay.formats.heading import made_up_name
from forebay.kernel.readings import bare
from forebay.sources.files.listing import safe_name

_OWN = (DELIVERY, LINE, DATE)
_HELD_BYTES = 2**22
_AFFECTED_BYTES = {"encoding": rb"[\x00\x80-\xff]", "escape": rb"\\"}

_Held = dict[Writer, list[pl.Series]]


class Survey:
    def __init__(self, group: Group, given: dict[str, Any]) -> None:
        self._group, self._given = group, given
        self._folder = Pattern(group.pattern).folder
        self._samples = [one for one in group.samples if one.document]
        columns = find_columns(self._samples)
        taken = {name_key(name) for names in columns for name in names}
        self._spellings = {free_name(names[-1], taken, _OWN): names for names in columns}
        self._column_of = {
            name_key(one): name for name, names in self._spellings.items() for one in names
        }
        self._evidence = {
            name: Evidence() for name in self._spellings if name not in group.elsewhere
        }
        self._conventions = Conventions(self._evidence)
        self._choices = list(group.choices)
        self._problems = {one.key: one.problem for one in group.samples if one.problem}
        self._rows = 0
        self._held: dict[tuple[str, str | None, pl.DataType, Format], _Held] = {}
        self._held_bytes = 0

    def propose(self, name: str, source: str, on_file: Callable[[], None]) -> ProposedFeed:
        headers = [set(self._names(one.document)) for one in self._samples if one.document]
        everywhere = [name for name in self._evidence if all(name in one for one in headers)]
        search = KeySearch(everywhere)
        for sample in self._samples:
            self._read(sample, search)
            on_file()
        self._weigh()
        marks = self._marks()
        keys = {"source": source, **self._dialects(marks), "columns": self._columns(marks)}
        if self._group.elsewhere:
            keys["drift"] = "ignore"
        elif any(one != self._spellings.keys() for one in headers):
            keys["drift"] = "add"
        self._note_files(headers)
        types = {name: str(self._column(name, marks)[0]["type"]) for name in everywhere}
        measures = {name for name, kind in types.items() if kind.startswith(("float", "decimal"))}
        files = len(self._group.samples)
        summary = f"{counted(files, 'file')}, {counted(self._rows, 'row')}"
        key = search.best(measures) if self._rows > 1 else ()
        return ProposedFeed(name, keys, summary, key, self._choices, files, self._rows)

    def _names(self, document: Document) -> list[str]:
        if document.headed:
            return [self._column_of[name_key(name)] for name in document.names]
        return [*self._spellings, *document.names[len(self._spellings) :]][: len(document.names)]

    def _read(self, sample: Sample, search: KeySearch) -> None:
        if (document := sample.document) is None:
            return
        names, broken, last_good = self._names(document), 0, 0
        writer = Writer.of(sample)
        try:
            for rows in sample.batches():
                columns = dict(zip(names, rows.frame.drop("part", "line"), strict=True))
                for (name, cells), kind in zip(columns.items(), document.types, strict=True):
                    text = cells.dtype == pl.String and not document.typed and kind != "float"
                    stated = None if text else kind
                    if name in self._evidence:
                        self._hold(name, cells, stated, document.format, writer)
                search.see(columns)
                self._rows += len(rows.frame)
                last_good = rows.frame["line"][-1] if len(rows.frame) else last_good
                if not broken and len(rows.broken):
                    first = rows.broken.row(0, named=True)
                broken += len(rows.broken)
        except Refusal as refusal:
            self._problems[sample.key] = str(refusal)
        search.end_file()
        if broken:
            advice = "To load the rest, set `max_rejects`"
            if not document.headed:
                advice += (
                    ". If a row's first cell tells its kind, pick one: `--format record_type=CELL`"
                )
            elif first["line"] > last_good > 0:
                advice = f"If that is a footer, set `format.skip_footer: {broken}`"
            self._problems[sample.key] = (
                f"It has {counted(broken, 'bad row')}. Line {first['line']}: "
                f"{first['reason'].rstrip('.')}. {advice}."
            )

    def _hold(
        self, name: str, cells: pl.Series, stated: str | None, format: Format, writer: Writer
    ) -> None:
        """Small files are weighed together, since each weighing has a fixed cost."""
        held = self._held.setdefault((name, stated, cells.dtype, format), defaultdict(list))
        held[writer].append(cells)
        self._held_bytes += int(cells.estimated_size())
        if self._held_bytes > _HELD_BYTES:
            self._weigh()

    def _weigh(self) -> None:
        for (name, stated, _, format), held in self._held.items():
            cells = [one for batches in held.values() for one in batches]
            self._evidence[name].see(pl.concat(cells, rechunk=True), stated, format)
            if stated is None and self._conventions.matter_to(name):
                for writer, batches in held.items():
                    texts = bare(pl.concat(batches, rechunk=True), format).drop_nulls()
                    self._conventions.see(name, writer, texts)
        self._held, self._held_bytes = {}, 0

    def _marks(self) -> Marks:
        """The marks under which the most columns are numbers, unless that leaves a doubt."""
        numeric = {
            marks: {name for name, one in self._evidence.items() if one.number_type(marks)}
            for marks in MARKS
        }
        if self._given.keys() & {"decimal", "thousands"}:
            return self._given.get("decimal", "."), self._given.get("thousands")
        most = max(map(len, numeric.values()))
        best = [marks for marks, names in numeric.items() if len(names) == most]
        # Marks that lose a column of plain numbers, such as 1.5, cannot be this feed's.
        best = [marks for marks in best if numeric[marks] >= numeric[PLAIN]] or [PLAIN]
        if best[0] != PLAIN and len({decimal for decimal, _ in best}) > 1:
            unsure = sorted(numeric[best[0]] - numeric[PLAIN])
            self._choices.append(
                f"{some(unsure)}: kept as text, since the comma could mark decimals or thousands. "
                "Set `format.decimal` or `format.thousands`, and a type."
            )
            return PLAIN
        return best[0]

    def _column(self, name: str, marks: Marks) -> tuple[dict[str, Any], str | None]:
        evidence, doubt = self._evidence[name], None
        column, choice = evidence.column(marks)
        if "formats" in column:
            doubt = self._conventions.doubt_of_order(name, column)
        elif evidence.number_type(marks) and not self._given.keys() & {"decimal", "thousands"}:
            doubt = self._conventions.doubt_of_marks(name, marks[0])
        return ({"type": "string"}, doubt) if doubt else (column, choice)

    def _columns(self, marks: Marks) -> dict[str, Any]:
        columns = {}
        for name in self._evidence:
            spellings = self._spellings[name]
            column, choice = self._column(name, marks)
            if aliases := [one for one in spellings if one != name]:
                column["aliases"] = aliases
            if renamed := [one for one in aliases if letters(one) != letters(spellings[-1])]:
                self._choices.append(
                    f"{name} is taken to be the column once called {some(renamed)}."
                )
            if choice:
                self._choices.append(f"{name} {choice}")
            columns[name] = column if len(column) > 1 else column["type"]
        return columns

    def _dialects(self, marks: Marks) -> dict[str, Any]:
        """The feed's `format`, and a layout for each file that needs more than the others."""
        wanted = {key: value for one in self._samples for key, value in one.settings.items()}
        shared = {key: value for key, value in wanted.items() if self._suits_all(key, value)}
        layouts = {
            str(layout["when"]): layout
            for one in self._samples
            if (layout := self._layout(one, shared))
        }
        self._note_settings()
        shared |= {key: mark for key, mark in _mark_keys(marks).items() if mark}
        keys = {"format": shared, "layouts": layouts and [*layouts.values(), {"name": "usual"}]}
        return {key: value for key, value in keys.items() if value}

    def _layout(self, sample: Sample, shared: dict[str, Any]) -> dict[str, Any]:
        own = {key: value for key, value in sample.settings.items() if key not in shared}
        layout: dict[str, Any] = {
            "name": safe_name(sample.key),
            "when": {"file": glob.escape(safe_name(sample.key.removeprefix(self._folder)))},
        }
        if own:
            layout["format"] = own
        if sample.sources and (document := sample.document):
            layout["map"] = dict(zip(self._names(document), sample.sources, strict=True))
            named = [name for at, name in enumerate(document.names) if name != made_up_name(at)]
            if not own:
                layout["when"] = {"header": named, "column_count": len(document.names)}
        return layout if own or sample.sources else {}

    def _suits_all(self, key: str, value: object) -> bool:
        harmless = key in _AFFECTED_BYTES and value not in ("utf-16", "utf-32")
        return all(
            one.settings[key] == value
            if key in one.settings
            else harmless and not one.holds(_AFFECTED_BYTES[key])
            for one in self._samples
        )

    def _note_settings(self) -> None:
        def found(key: str, value: object) -> list[str]:
            needing = [one.key for one in self._samples if one.settings.get(key) == value]
            return [] if key in self._given else needing

        if found("encoding", "windows-1252"):
            self._choices.append(
                "The text is not UTF-8. It is read as windows-1252: if letters come out wrong, "
                "change `encoding`."
            )
        if len(unheaded := found("header", False)) == len(self._samples):
            self._choices.append(
                "The first row looks like data, so the columns go by position. Rename them."
            )
        elif unheaded:
            self._choices.append(
                f"With no header, the columns of {some(unheaded)} are taken in the newest "
                f"header's order: {some(list(self._spellings), 12)}. For another order, give the "
                "layout a `map`."
            )

    def _note_files(self, headers: list[set[str]]) -> None:
        if self._group.rivals:
            self._choices.append(
                "The dates in the names have several readings, so the files load undated. "
                f"To date them, end `source` with {' or '.join(self._group.rivals)}"
            )
        unheaded = any(one.document and not one.document.headed for one in self._samples)
        if unheaded and len(set(map(len, headers))) > 1:
            self._choices.append(
                "Files without a header differ in their number of columns. Unless the extra ones "
                "come last, give each width a layout with `when: {column_count: N}` and a `map`."
            )
        if any(one.sources for one in self._samples):
            self._choices.append(
                "A column whose name is blank or repeated is mapped by position, and named "
                "Prop_0, Prop_1 and so on. Rename it under `columns` and in the `map`."
            )
        if unused := list(dict.fromkeys(path for one in self._samples for path in one.unused)):
            self._choices.append(
                f"Only some files have rows at {some(unused)}, so these stay JSON text. For a "
                "table of them, add a feed with `format.records`."
            )
        if len(self._spellings) == 1 and "  " in next(iter(self._spellings)):
            self._choices.append(
                "This looks like fixed-width text, but is read as one column. Give the columns' "
                "widths, as in `forebay init SOURCE --force --format widths=4,10,8`."
            )
        keys = list(self._problems)
        self._choices += [f"{key} will be quarantined. {self._problems[key]}" for key in keys[:3]]
        if keys[3:]:
            self._choices.append(f"Also to be quarantined: {some(keys[3:])}.")


def _mark_keys(marks: Marks) -> dict[str, str | None]:
    return {"decimal": None if marks[0] == "." else marks[0], "thousands": marks[1]}
