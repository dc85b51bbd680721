"""What a comparison is asked to do."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from forebay.definition.contract import Column
from forebay.definition.model import Model, Texts, nearest
from forebay.errors import UsageError

EVERY_NUMBER = "*"


class Options(Model):
    """Columns go by either side's name."""

    key: Texts = ()
    ignore: Texts = ()
    rename: dict[str, str] = {}  # noqa: RUF012
    tolerance: dict[str, str] = {}  # noqa: RUF012
    types: dict[str, Column] = {}  # noqa: RUF012
    formats: Texts = ()
    trim: bool = False
    ignore_case: bool = False


def validated[M: Model](model: type[M], values: Mapping[str, Any], what: str = "") -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
    where = " ".join([*filter(None, [what]), *map(str, first["loc"][:2])])
    if first["type"] == "extra_forbidden":
        known = model.model_fields if len(first["loc"]) == 1 else Column.model_fields
        hint = nearest(str(first["loc"][-1]), known) or f" The keys are: {', '.join(known)}."
        raise UsageError(f"{where}: there is no such key.{hint}")
    raise UsageError(f"{where}: {first['msg'].removeprefix('Value error, ')}.")
