"""Self-contained HTML pages, from the templates beside this file."""

from pathlib import Path

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from forebay.definition.secrets import scrub
from forebay.report.terminal import shorten


def write_page(template: str, path: Path, **values: object) -> None:
    """Every value is escaped, and scrubbed of secrets. Templates extend base.html."""
    environment = Environment(
        loader=PackageLoader("forebay.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: scrub(value) if type(value) is str else value,
    )
    environment.filters["grouped"] = "{:,}".format
    environment.filters["shorten"] = shorten
    page = environment.get_template(template).render(values)
    path.write_text(page, encoding="utf-8", errors="replace")
