"""Holds what a Data Factory mapping asks against the rest of its feed."""

import logging
import re

from forebay.definition.contract import declared_names, name_key
from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.definition.layout import Layout
from forebay.definition.model import Misfit

_DAY_AND_MONTH = re.compile(r"^%([dm])(\W?)%[dm]")


def with_copy_settings(feed: Feed) -> Feed:
    """What the feed or the layout states wins."""

    def settled(layout: Layout) -> Layout:
        asks, stated = layout.copy_asks, feed.format.under(layout.format).model_fields_set
        if asks.ordinals and "header" not in stated and not feed.contract:
            logging.getLogger("forebay").warning(
                "The layout '%s' maps ordinals, which Data Factory uses for files without a "
                "header, but each file's first row is taken for one. Set `header` in its `format`.",
                layout.name,
            )
        if not asks.skipped or "skip_rows" in stated:
            return layout
        return layout.model_copy(
            update={"format": layout.format.under(Format(skip_rows=asks.skipped))}
        )

    layouts = tuple(map(settled, feed.layouts))
    return feed.model_copy(update={"layouts": layouts}) if layouts else feed


def check_copied_dates(feed: Feed) -> None:
    """A column has one list of `formats`, which must not read a mapping's day as its month."""
    columns = feed.columns or {}
    for at, layout in enumerate(feed.layouts):
        for sink, stated in layout.copy_asks.date_formats.items():
            name, order = declared_names(columns)[name_key(sink)], _DAY_AND_MONTH.search(stated)
            alike = (_DAY_AND_MONTH.search(one) for one in columns[name].formats)
            first = next((one for one in alike if one and order and one[2] == order[2]), None)
            if order and first and first[1] != order[1]:
                raise Misfit(
                    ("layouts", at, "map"),
                    f"the mapping reads '{name}' as {stated}, and the column's `formats` as "
                    f"{first.string}. Put {stated} first, or give these files a feed of their own",
                )
