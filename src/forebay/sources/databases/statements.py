"""Reads SQL text: its `:name` values, and the names of tables and columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from forebay.errors import UsageError

_QUOTED = [r"'[^']*'", r'"[^"]*"']
_BACKTICKS, _BRACKETS = r"`[^`]*`", r"\[(?:[^\]]|\]\])*\]"
_LITERALS = {
    "postgresql": [
        r"\b[eE]'(?:[^'\\]|\\.|'')*'",
        r"(?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$",
        *_QUOTED,
    ],
    "mysql": [r"'(?:[^'\\]|\\.)*'", r'"(?:[^"\\]|\\.)*"', _BACKTICKS],
    "sqlite": [*_QUOTED, _BACKTICKS, _BRACKETS],
    "oracle": [
        r"\b[nN]?[qQ]'(?:\[.*?\]|\(.*?\)|\{.*?\}|<.*?>|(?P<mark>\S).*?(?P=mark))'",
        *_QUOTED,
    ],
    "mssql": [*_QUOTED, _BRACKETS],
}
_NESTED_COMMENTS = ("postgresql", "mssql")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_NAME_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[(?:[^\]]|\]\])+\]|[^."`\[][^.]*'


@cache
def _scanner(vendor: str) -> re.Pattern[str]:
    remark = r"(?:--(?!\S)|#)[^\n]*" if vendor == "mysql" else r"--[^\n]*"
    literal = "|".join(_LITERALS[vendor])
    return re.compile(
        rf"(?P<literal>{literal})|(?P<comment>{remark}|/\*)|(?P<value>(?<![\w:]):[^\W\d]\w*)",
        re.DOTALL,
    )


def _comment_end(sql: str, start: int, vendor: str) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += -1 if edge[0] == "*/" else vendor in _NESTED_COMMENTS
        if not depth:
            return edge.end()
    return len(sql)


def _pieces(sql: str, vendor: str) -> Iterator[tuple[str | None, str]]:
    """The whole text, cut into code, literal, comment and value."""
    position = 0
    while found := _scanner(vendor).search(sql, position):
        yield "code", sql[position : found.start()]
        position = _comment_end(sql, found.end(), vendor) if found[0] == "/*" else found.end()
        yield found.lastgroup, sql[found.start() : position]
    yield "code", sql[position:]


def value_names(sql: str, vendor: str) -> list[str]:
    """The name of each `:name`, in order. Casts, literals and comments hold none."""
    return [text[1:] for kind, text in _pieces(sql, vendor) if kind == "value"]


def with_placeholders(
    sql: str, vendor: str, placeholder: Callable[[int], str], *, percent: str = "%"
) -> str:
    """The SQL with the n-th `:name`, from 0, replaced by `placeholder(n)`."""
    places = iter(range(len(sql)))
    return "".join(
        placeholder(next(places)) if kind == "value" else text.replace("%", percent)
        for kind, text in _pieces(sql, vendor)
    )


def without_ending(sql: str, vendor: str) -> str:
    """The SQL without its final semicolon and comments, so that it can stand in brackets."""
    pieces = list(_pieces(sql, vendor))
    while pieces and (pieces[-1][0] == "comment" or not pieces[-1][1].strip("; \t\r\n")):
        pieces.pop()
    return "".join(text for _, text in pieces).rstrip("; \t\r\n")


def distinct_names(names: Sequence[str]) -> list[str]:
    if not names:
        raise UsageError("The query gives no columns. It must be one SELECT statement.")
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(
                f"The query gives {count} columns named '{name}'. Give each its own name with AS."
            )
    return list(names)


def name_parts(table: str) -> tuple[str, ...]:
    """`sales."a.b"` gives `sales` and `a.b`."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", table):
        raise UsageError(
            f"'{table}' is not a table's name. Write NAME or SCHEMA.NAME, "
            "with double quotes around a part that holds a dot."
        )
    return tuple(
        part[1:-1].replace(part[-1] * 2, part[-1]) if part[0] in '"`[' else part
        for part in re.findall(_NAME_PART, table)
    )


def spell_name(*parts: str) -> str:
    """The reverse of `name_parts`."""
    return ".".join(
        '"' + part.replace('"', '""') + '"' if "." in part or part[0] in '"`[' else part
        for part in parts
    )
