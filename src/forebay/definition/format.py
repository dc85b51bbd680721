"""How a delivery's bytes are laid out and how its values are spelled."""

from typing import Literal

from forebay.definition.model import Model


class Format(Model):
    type: Literal["csv", "parquet", "json", "jsonl", "excel", "fixed"] | None = None
    separator: str | None = None
    quote: str = '"'
    escape: str | None = None
    encoding: str = "utf-8"
    header: bool = True
    skip_rows: int | None = None
    skip_footer: int = 0
    null_values: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    trim: bool = False
    sheet: str | int | None = None
    records: str | None = None
    timezone: str = "UTC"
    truncate: bool = False
