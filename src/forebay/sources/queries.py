"""Small queries for a definition. The database libraries load only when one is asked."""

from collections.abc import Mapping
from pathlib import Path

lazy from forebay.sources.databases.querying import fetch_rows


def query_rows(
    url: str, sql: str, values: Mapping[str, object], folder: Path
) -> list[dict[str, object]]:
    return fetch_rows(url, sql, values, folder)
