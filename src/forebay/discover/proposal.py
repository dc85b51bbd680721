"""What `init` proposes, and its text as a project file."""

import json
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from forebay.definition.agreement import is_feed_name
from forebay.definition.contract import name_key
from forebay.definition.secrets import SECRET_OPTION, conceal_passwords

SCHEMA_FILE = "forebay.schema.json"

_PLAIN = re.compile(r"[A-Za-z_][\w ./-]*(?<! )|decimal\(\d+,\d+\)", re.ASCII)
_SPECIAL_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_PASSWORDS = re.compile(
    rf"(?i)(^[\w+]+://[^:/]*:)([^/]+|[^@]+)(?=@)|([?&](?:{SECRET_OPTION})=)([^&]+)"
)


class Reference(str):
    """Text whose `${...}` is meant to be filled in. In any other text it is escaped."""


@dataclass
class ProposedFeed:
    name: str
    keys: dict[str, Any]
    """As the project file has them."""
    summary: str = ""
    likely_key: tuple[str, ...] = ()
    choices: list[str] = field(default_factory=list)
    """What the files could not decide, and the user must."""
    files: int = 0
    rows: int | None = None


@dataclass
class Proposal:
    project: Path
    feeds: list[ProposedFeed] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was left out, and what must be set before a run."""

    def add(self, feed: ProposedFeed) -> None:
        """Gives the feed a name that is valid and free."""
        stem = feed.name if is_feed_name(feed.name) else re.sub(r"\W+", "_", feed.name)[:48]
        stem = stem.strip("_") or "feed"
        taken = {one.name.casefold() for one in self.feeds}
        names = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        feed.name = next(name for name in names if name.casefold() not in taken)
        self.feeds.append(feed)

    def without_password(self, url: str) -> str:
        """The URL, with an environment variable in place of its password."""
        escaped = conceal_passwords(url).replace("${", "$${")
        return Reference(_PASSWORDS.sub(self._refer, escaped))

    def _refer(self, found: re.Match[str]) -> str:
        password = unquote(found[2]) if found[2] else found[4]
        holders = [
            name
            for name, value in os.environ.items()
            if value == password and re.search("PASS|PW|SECRET", name.upper())
        ]
        option = (found[3] or "").strip("?&=")
        # An option's secret may stand beside the login's, and be another.
        alone = len(_PASSWORDS.findall(found.string)) == 1
        word = option if option and not alone else "password"
        name = min(holders, default=re.sub(r"\W", "_", f"FOREBAY_{word}").upper())
        self.notes.append(f"The {word} is not written down. Runs take it from ${name}.")
        return f"{found[1] or found[3]}${{env:{name}}}"

    def to_json(self) -> dict[str, Any]:
        feeds = [
            {
                "feed": one.name,
                "source": one.keys["source"],
                "files": one.files,
                "rows": one.rows,
                "key": list(one.keys.get("key") or one.likely_key),
                "choices": one.choices,
            }
            for one in self.feeds
        ]
        return {"project": str(self.project), "feeds": feeds, "notes": self.notes}

    def text(self) -> str:
        lines = [f"# yaml-language-server: $schema={SCHEMA_FILE}", *map(_comment, self.notes)]
        lines += ["lake: lake", *_block({"defaults": self.defaults} if self.defaults else {})]
        lines.append("feeds:")
        for feed in self.feeds:
            lines += [f"  {line}" for line in _feed_lines(feed)]
        return "\n".join(lines) + "\n"


def _feed_lines(feed: ProposedFeed) -> Iterator[str]:
    yield f"{_quoted(feed.name)}:" + (f"  {_comment(feed.summary)}" if feed.summary else "")
    inner = [_comment(f"CHECK: {choice}") for choice in feed.choices] + list(_block(feed.keys))
    if feed.likely_key:
        inner += [
            "# No file repeats this key. If each file is a full snapshot, keep its history with:",
            "# mode: history",
            f"# key: {_flow(feed.likely_key)}",
        ]
    yield from (f"  {line}" for line in inner)


def _block(keys: dict[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        if key in ("columns", "defaults"):
            yield f"{key}:"
            yield from (f"  {_quoted(name)}: {_flow(one, top=True)}" for name, one in value.items())
        elif key == "layouts":
            yield f"{key}:"
            yield from (f"  - {_flow(one)}" for one in value)
        else:
            yield f"{key}: {_flow(value)}"


def _flow(value: object, *, top: bool = False) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(key)}: {_flow(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    return _quoted(value if isinstance(value, Reference) else value.replace("${", "$${"), top)


def _quoted(text: str, comma: bool = False) -> str:
    plain = _PLAIN.fullmatch(text) and text.lower() not in _SPECIAL_WORDS
    if plain and (comma or "," not in text):
        return text
    return printable(json.dumps(text, ensure_ascii=False))


def _comment(text: str) -> str:
    return f"# {printable(text)}"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def some(names: list[str], most: int = 4) -> str:
    """A few names for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def relative(path: Path, project: Path) -> str:
    """A path as the project file gives it: relative, unless the two lie far apart."""
    path, folder = Path(os.path.abspath(path)), project.absolute().parent.resolve()
    near = path.is_relative_to(folder.parent) and folder.parent != Path(folder.anchor)
    spelled = Path(os.path.relpath(path, folder)).as_posix() if near else path.as_posix()
    return f"./{spelled}" if spelled.startswith("~") else spelled


def free_name(name: str, taken: Collection[str], own: Collection[str]) -> str:
    """Another name for a column that has one of Forebay's `own`. `taken` holds `name_key`s."""
    if name_key(name) in own:
        while name_key(name := f"source{name}") in taken:
            name = f"_{name}"
    return name
