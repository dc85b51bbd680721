"""A Table Schema has missing values for each field, where a feed has one list for all."""

import re
from collections.abc import Mapping
from typing import Any

from forebay.definition.contract import FALSE_WORDS, TRUE_WORDS
from forebay.definition.schemas.vocabulary import Schema, is_number


def settle_nulls(missing: Mapping[str, list[str]], schema: Schema) -> None:
    """A word is null in every column, unless that would blank a value of another."""
    if "null_values" in schema.given:
        return
    for word in dict.fromkeys(word for words in missing.values() for word in words if word):
        owners = [name for name, words in missing.items() if word in words]
        holders = [name for name, column in schema.columns.items() if _may_hold(column, word)]
        blanked = [name for name in holders if word not in missing[name]]
        if not blanked:
            schema.format.setdefault("null_values", []).append(word)
        elif kept := [name for name in holders if word in missing[name]]:
            schema.leave(
                "null_values",
                f"'{word}' is a missing value of '{kept[0]}' and may be a value of "
                f"'{blanked[0]}', but a feed has one list of them",
                advice=", the texts that mean null in every column",
            )
        else:
            schema.unchecked.append(
                f"the missing value '{word}' in '{owners[0]}' (it makes a bad row, since it may be "
                f"a value of '{blanked[0]}')"
            )


def _may_hold(column: dict[str, Any], word: str) -> bool:
    """False only where the word is surely no value of the column."""
    kind, plain = column["type"], word.strip().lower()
    if kind == "boolean":
        return plain in TRUE_WORDS + FALSE_WORDS
    if kind == "float" and plain.lstrip("+-") in ("nan", "inf", "infinity"):
        return True
    if is_number(kind) or kind in ("date", "timestamp"):
        return bool(re.search(r"\d", word))
    return word in (column.get("allowed") or [word])
