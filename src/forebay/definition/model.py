"""The base of every definition model."""

from collections.abc import Iterable
from typing import Annotated
lazy from difflib import get_close_matches

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Texts = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""A list, or its only member alone."""


class Misfit(Exception):
    """Keys of a feed that do not agree. `path` leads from the feed to the key at fault."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


def nearest(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' if one of `known` is close, else nothing."""
    folded = {one.casefold(): one for one in known}
    close = get_close_matches(word.casefold(), folded, n=1, cutoff=0.55)
    return f" Did you mean '{folded[close[0]]}'?" if close else ""
