"""Fetches a feed's contract from its home."""

from forebay.definition.feed import Definition, Feed


def resolve_contract(name: str, definition: Definition) -> Feed:
    """The feed, with `columns` filled in."""
    feed = definition.feeds[name]
    if feed.contract is not None:
        raise NotImplementedError
    return feed
