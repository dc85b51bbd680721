"""Streams the records out of a JSON document of any size."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from forebay.definition.routes import Route
from forebay.delivery import Refusal
from forebay.formats.json_values import BadRecord, decode, leaves, nested
from forebay.formats.limits import DEEPEST_JSON, LONGEST_ROW, too_deep
from forebay.formats.text import Text, undecodable

_SPACE = re.compile(r"[ \t\r\n]*")
_SKIPPER = json.JSONDecoder(parse_int=str)
# The last choice takes all that is left, so that no match starts inside a cut record.
_RECORDS = rf"[ \t\r\n]*{nested(8)}[ \t\r\n]*,|(?s:.+)"
_WORTH_A_PATTERN = 2**14


class Records(NamedTuple):
    texts: pl.Series
    at: int
    """How many steps of the route to the rows lead to these."""
    lines: pl.Series | None = None
    data: bytes | None = None
    """The texts as one block, where each is a line that starts with { and ends with }."""


class Walk:
    def __init__(self, text: Text, route: Route, block: int) -> None:
        self._text, self._route, self._block = text, route, block
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._offset, self._buffer, self._at, self._line = text.top.offset, "", 0, 1
        self.above: list[tuple[Route, Any]] = []
        """The values beside the route to the rows. Complete when the walk is."""

    def records(self) -> Iterator[Records]:
        """A document that is one object is one record, and so is each of several."""
        if self._route:
            yield from self._descend(0)
        elif self.peek() == "[":
            yield from self._elements(0)
        else:
            texts, size = [], 0
            while self.peek():
                texts.append(self._value())
                if (size := size + len(texts[-1])) > self._block or not self.peek():
                    yield Records(pl.Series(texts), 0)
                    texts, size = [], 0
        if self.peek():
            raise self._not_json("more follows the end of the document")

    def peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read(self._block):
                return self._buffer[self._at : self._at + 1]

    def _descend(self, depth: int) -> Iterator[Records]:
        if self.peek() == "[":
            yield from self._elements(depth)
        elif self.peek() != "{" or depth == len(self._route):
            if (text := self._value()) != "null":
                yield Records(pl.Series([text]), depth)
        else:
            self._at += 1
            while self.peek() != "}":
                key = self._decoded()
                self._expect(":")
                if key == self._route[depth]:
                    yield from self._descend(depth + 1)
                else:
                    self.above += leaves({str(key): self._decoded()}, self._route[:depth])
                if self.peek() != "}":
                    self._expect(",")
            self._at += 1

    def _elements(self, depth: int) -> Iterator[Records]:
        self._at += 1
        while self.peek() != "]":
            found = pl.Series(dtype=pl.String)
            if len(self._buffer) - self._at > _WORTH_A_PATTERN:
                rest = self._buffer[self._at :]
                found = pl.Series([rest]).str.extract_all(_RECORDS).explode(empty_as_null=False)
                self._at += len(rest) - len(found[-1])
                found = found.head(-1).str.strip_suffix(",")
            # What the pattern leaves: a cut record, the last, or records of an odd shape.
            texts: list[str] = []
            buffer = self._buffer
            while self.peek() != "]" and (not texts or self._buffer is buffer):
                texts.append(self._value())
                if self.peek() != "]":
                    self._expect(",")
            yield Records(pl.concat([found, pl.Series(texts, dtype=pl.String)]), depth)
        self._at += 1

    def _value(self) -> str:
        self.peek()
        while True:
            size = len(self._buffer) - self._at
            try:
                end, problem = _SKIPPER.raw_decode(self._buffer, self._at)[1], None
            except json.JSONDecodeError as error:
                problem = error
                end = len(self._buffer) if "Unterminated" in error.msg else error.pos
            except RecursionError:
                raise too_deep() from None
            # A number or a word may go on in the next block.
            if end + 16 < len(self._buffer) or not self._read(max(size, self._block)):
                break
            if size > LONGEST_ROW:
                raise Refusal(
                    "row_too_long",
                    f"A JSON value is longer than the limit of {LONGEST_ROW >> 20} MB. "
                    "If the rows are inside it, set `records` in `format` to their path.",
                )
        if problem:
            self._at = problem.pos
            raise self._not_json(problem.msg.removesuffix(" at"))
        text, self._at = self._buffer[self._at : end], end
        return text

    def _decoded(self) -> Any:
        text = self._value()
        if text.count("[") + text.count("{") > DEEPEST_JSON:
            check_depth(pl.Series([text]))
        try:
            return decode(text)
        except BadRecord as bad:
            raise self._not_json(str(bad).rstrip(".")) from None

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._not_json(f"expected '{mark}'")
        self._at += 1

    def _read(self, size: int) -> bool:
        data = self._text.read(self._offset, self._offset + size)
        try:
            more = self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line = self._line + self._buffer.count("\n") + data.count(b"\n", 0, error.start)
            raise undecodable("UTF-8", line) from None
        if data:
            self._line += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
            self._offset += len(data)
        return bool(data)

    def _not_json(self, problem: str) -> Refusal:
        line = self._line + self._buffer.count("\n", 0, self._at)
        return Refusal(
            "invalid_json",
            f"The file is not JSON at line {line}: {problem}. It may be cut short or damaged.",
        )


def check_depth(texts: pl.Series) -> None:
    """Parsers recurse, so this comes first. Brackets in strings do not count."""
    many = texts.filter(texts.str.count_matches(r"[\[{]") > DEEPEST_JSON)
    if len(many):
        brackets = many.str.extract_all(r'"(?:[^"\\]|\\.)*"|[\[\]{}]')
        step = pl.element().is_in(["[", "{"]).cast(pl.Int32) - pl.element().is_in(["]", "}"])
        if (brackets.list.eval(step.cum_sum().max()).list.first() > DEEPEST_JSON).any():
            raise too_deep()
