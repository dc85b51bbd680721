"""Which loaded deliveries an edited definition may read differently, as far as the edit tells."""

from forebay.definition.contract import Column, name_key
from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.delivery import Delivery
lazy from forebay.kernel.rules import read_stated

_RULES = ("required", "min", "max", "pattern", "allowed", "min_length", "max_length")


def declared_columns(feed: Feed) -> dict[str, Column]:
    return {name_key(name): column for name, column in (feed.columns or {}).items()}


def suspects_among(old: Feed, new: Feed, loaded: list[Delivery]) -> list[Delivery]:
    before, after = declared_columns(old), declared_columns(new)
    filled = {name_key(name) for shape in {one.shape for one in loaded} for name, _ in shape or ()}
    pairs = [(before.get(key, Column()), after.get(key, Column())) for key in filled]
    stricter = not all(_at_least_as_loose(*pair, _formats(new)) for pair in pairs)
    # No record says which deliveries have an ignored column that a new alias may name.
    aliased = old.drift_rule == "ignore" and any(was.aliases != now.aliases for was, now in pairs)
    reformatted = (old.format, old.layouts) != (new.format, new.layouts)
    if stricter or aliased or reformatted or _lost_names(old, new):
        return loaded
    suspects: dict[str, Delivery] = {}
    if any(getattr(was, rule) != getattr(now, rule) for was, now in pairs for rule in _RULES):
        suspects |= {one.id: one for one in loaded if one.rows_rejected}
    if _names(old) != _names(new):
        # Names help to find a header or a sheet, and name the columns of JSON and of bare rows.
        for ordered in (loaded, loaded[::-1]):
            ends = {(one.layout, one.shape): one for one in ordered}
            suspects |= {one.id: one for one in ends.values()}
    return list(suspects.values())


def _formats(feed: Feed) -> list[Format]:
    return [feed.format.under(one.format) for one in feed.layouts] or [feed.format]


def _names(feed: Feed) -> set[str]:
    declared = declared_columns(feed).items()
    return {name for key, column in declared for name in (key, *column.aliases)}


def _lost_names(old: Feed, new: Feed) -> bool:
    """Whether a file's columns could now land elsewhere."""
    after = declared_columns(new)
    by_position = not all(one.has_header for one in _formats(new))
    if by_position and list(after)[: len(declared_columns(old))] != list(declared_columns(old)):
        return True
    return any(
        key not in after or not set(column.aliases) <= set(after[key].aliases)
        for key, column in declared_columns(old).items()
    )


def _at_least_as_loose(old: Column, new: Column, formats: list[Format]) -> bool:
    """False where it takes the rows to tell."""
    return (
        (old.required or not new.required)
        and new.pattern in (None, old.pattern)
        and new.formats == old.formats  # a new one outranks the spellings that need none
        and (new.min_length or 0) <= (old.min_length or 0)
        and (
            new.max_length is None
            or (old.max_length is not None and old.max_length <= new.max_length)
        )
        and (
            new.allowed is None
            or (old.allowed is not None and set(old.allowed) <= set(new.allowed))
        )
        and all(_bound_is_looser(old.min, new.min, new, one, lower=True) for one in formats)
        and all(_bound_is_looser(old.max, new.max, new, one, lower=False) for one in formats)
    )


def _bound_is_looser(
    old: str | None, new: str | None, column: Column, format: Format, lower: bool
) -> bool:
    if new is None or old is None or new == old:
        return new in (None, old)
    was, now = read_stated((old, new), column.type or "string", format, column.formats).values
    return None not in (was, now) and bool(now <= was if lower else now >= was)
