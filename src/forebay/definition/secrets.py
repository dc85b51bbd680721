"""Keeps secrets out of everything that Forebay shows or stores."""

import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

_known: set[str] = set()
# A database's URL works with a slash in its password. In any other, a slash ends the server.
_DATABASE = r"(?:postgres|mysql|mariadb|oracle|mssql)[\w+]{0,30}"
_URL_PASSWORD = re.compile(
    rf"({_DATABASE}://[^\s:/]*:|://[^\s:/]*:(?=[^\s/]+@))([^\s/]+|[^\s@]+)(?=@)"
)
SECRET_OPTION = (
    "[\\w.-]{0,40}(?:password|passwd|pwd|secret|token)[\\w.-]{0,40}|sig|accountkey|odbc_connect"
)
_SETTING = re.compile(rf"(?i)((?:^|[?&;\s])(?:{SECRET_OPTION})=)([^\s&;'\"]+)")


def conceal(secret: str) -> str:
    """Remembers a secret for `scrub`, also as URLs and JSON spell it, and returns it."""
    # Masking `1`, `eu` or `5432` wherever it occurs would garble messages, and give it away.
    if len(secret.strip()) >= (6 if secret.isdigit() else 4):
        spellings = (quote(secret, safe="", errors="replace"), quote_plus(secret, errors="replace"))
        _known.update((secret, *spellings, json.dumps(secret)[1:-1], repr(secret)[1:-1]))
    conceal_passwords(secret)
    return secret


def conceal_passwords(text: str) -> str:
    """Remembers the passwords inside a URL or a connection string, and returns it."""
    for _, password in _URL_PASSWORD.findall(text) + _SETTING.findall(text):
        conceal(password)
        conceal(unquote(password))
    return text


def password_spans(text: str) -> list[tuple[int, int]]:
    return [one.span(2) for form in (_URL_PASSWORD, _SETTING) for one in form.finditer(text)]


def without_passwords(text: str) -> str:
    """A URL with its passwords masked. Unlike `scrub`, it gives the same in every run."""
    if "://" not in text:
        return text
    return _SETTING.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def is_concealed(text: str) -> bool:
    return text in _known


def scrub(text: str) -> str:
    """The text without any known secret, and without any URL's password."""
    if known := frozenset(_known):
        text = _finder(known).sub(MASK, text)
    return _URL_PASSWORD.sub(rf"\1{MASK}", text) if "@" in text else text


def scrubbed(value: Any) -> Any:
    """A JSON value with every text scrubbed. Its keys stay, since programs look them up."""
    if isinstance(value, dict):
        return {name: scrubbed(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(scrubbed, value))
    return scrub(value) if isinstance(value, str) else value


@lru_cache(maxsize=1)
def _finder(secrets: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(_occurrence, sorted(secrets, key=len, reverse=True))))


def _occurrence(secret: str) -> str:
    """A short or word-like secret counts only as a whole word: `prod` is not in `products`."""
    if len(secret) >= (12 if secret.isalpha() else 8):
        return re.escape(secret)
    return rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
