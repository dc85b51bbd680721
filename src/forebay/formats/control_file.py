"""Opens a control file, which may lack the lines that stand around a delivery's rows."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forebay.definition.format import Format
from forebay.delivery import Refusal
from forebay.formats.document import Document
from forebay.formats.opening import open_document
from forebay.formats.trailer import match_trailer

_NO_FOOTER = {"skip_footer": 0}
_NO_TRAILER = {"trailer": None}
_NO_ENDING = _NO_FOOTER | _NO_TRAILER
_FEWER_LINES: tuple[Mapping[str, object], ...] = (
    {},
    _NO_FOOTER,
    _NO_TRAILER,
    _NO_ENDING,
    _NO_ENDING | {"skip_rows": None},
)


def open_control_file(path: Path, format: Format, scratch: Path) -> Document:
    """Only its columns count, so its control totals are not checked. Raises Refusal."""

    def open_with(settings: Format) -> Document | Refusal:
        try:
            return open_document(
                path,
                path.name,
                settings,
                split_size=2**26,
                scratch=scratch,
                check_trailer=match_trailer,
            )
        except Refusal as refusal:
            if refusal.reason.code not in ("empty", "trailer"):
                raise
            return refusal

    for changes in _FEWER_LINES:
        if isinstance(found := open_with(format.model_copy(update=changes)), Document):
            break
    if isinstance(found, Refusal):
        raise found
    if found.format.skip_footer and found.headed and len(found.names) == 1:
        # What was dropped as a footer may be the header, and what is left a title.
        with suppress(Refusal):
            whole = open_with(found.format.model_copy(update=_NO_FOOTER))
            if isinstance(whole, Document) and not whole.splits:
                return whole
    return found
