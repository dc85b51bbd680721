"""Opens a delivery: unpacks it, tells its kind, and chooses its layout."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from posixpath import splitext

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.definition.layout import Layout, When
from forebay.delivery import Refusal
from forebay.formats import trailer
from forebay.formats.document import Document, Opening
from forebay.formats.limits import empty_file
from forebay.formats.names import plain_name
from forebay.formats.unpacking import unpack
from forebay.kernel.binding import listing

# By name, so that a run imports only the libraries of the formats that it meets.
_READERS = {
    "csv": "delimited",
    "fixed": "fixed",
    "parquet": "parquet",
    "json": "json_files",
    "jsonl": "json_files",
    "excel": "excel",
}
_EXTENSIONS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonlines"], "jsonl"),
    **dict.fromkeys([".json", ".geojson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}


def open_document(
    path: Path,
    name: str,
    format: Format,
    layouts: Sequence[Layout] = (),
    *,
    places: Mapping[str, int] = {},
    split_size: int,
    scratch: Path,
    check_trailer: Callable[[Document], object] = trailer.check_trailer,
) -> Document:
    """`places` is from `contract.places_by_name`. Raises Refusal."""
    path, inner_name, start = unpack(path, name, scratch)
    if not start:
        raise empty_file()

    def open_as(layout: Layout | None) -> Document:
        settings = format.under(layout.format) if layout else format
        kind = _kind(settings, inner_name, start)
        if kind == "excel":
            settings = settings.model_copy(update={"type": kind})
        names = frozenset([*places, *map(name_key, _names_in(layout))])
        opening = Opening(path, kind, settings, layout, names, places, split_size, scratch)
        document: Document = import_module(f"forebay.formats.{_READERS[kind]}").open_file(opening)
        return document

    document = _first_match(name, layouts, open_as) if layouts else open_as(None)
    if document.format.trailer:
        check_trailer(document)
    return document


def is_delimited(name: str, format: Format) -> bool:
    """As far as the name and the settings tell, without opening the file."""
    return _kind(format, plain_name(name), b"") == "csv"


def _kind(format: Format, name: str, start: bytes) -> str:
    if format.type:
        return format.type
    signed = (kind for signature, kind in _SIGNATURES.items() if start.startswith(signature))
    if kind := next(signed, None) or _EXTENSIONS.get(splitext(name)[1].lower()):
        return kind
    return "fixed" if format.widths or format.fields else "json" if format.records else "csv"


def _names_in(layout: Layout | None) -> list[str]:
    sources = (*(layout.when.header or ()), *(layout.map or {}).values()) if layout else ()
    return [source for source in sources if isinstance(source, str)]


def _first_match(
    name: str, layouts: Sequence[Layout], open_as: Callable[[Layout], Document]
) -> Document:
    candidates = [one for one in layouts if _is_named(name, one.when.file)]
    headers = [set(map(name_key, one.when.header or ())) for one in candidates]
    opened: list[Document] = []
    refusals: list[tuple[When, Refusal]] = []
    for layout, header in zip(candidates, headers, strict=True):
        try:
            opened.append(document := open_as(layout))
        except Refusal as refusal:
            refusals.append((layout.when, refusal))
            continue
        when, names = layout.when, set(map(name_key, document.names))
        if (
            when.column_count in (None, len(names))
            and re.match(when.first_cell or "", document.first_cell)
            # A layout for exactly these names comes before one for some of them.
            and (not header or header == names or (header < names and names not in headers))
        ):
            for earlier, refusal_there in refusals:
                if earlier != when and _claims(earlier, document):
                    raise refusal_there
            return document
    if refusals and not opened:
        raise refusals[0][1]
    found = f" It has {len(opened[0].names)} columns." if opened else ""
    found += f" One layout could not read it: {refusals[0][1]}" if refusals else ""
    raise Refusal(
        "no_layout",
        f"The file matches none of the layouts {listing(one.name for one in layouts)}.{found} "
        "Add a layout for it, or correct a `when`.",
    )


def _claims(when: When, document: Document) -> bool:
    """Whether a layout that could not read this file is its layout all the same."""
    if when.column_count or when.header or not (when.file or when.first_cell):
        return False
    return bool(re.match(when.first_cell or "", document.first_cell))


def _is_named(name: str, glob: str | None) -> bool:
    names = (name, name.rpartition("/")[2])
    return glob is None or any(fnmatchcase(one.casefold(), glob.casefold()) for one in names)
