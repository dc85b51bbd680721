"""Which of a file's columns fill which of the table's, and whether the drift rule allows it."""

import difflib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from forebay.definition.contract import Column, declared_names, name_key
from forebay.definition.feed import Feed
from forebay.definition.layout import Layout
from forebay.definition.types import FLOATS, INTEGER_DIGITS, twin_fields
from forebay.delivery import Reason, Refusal, Shape

_NAMES_IN_A_MESSAGE = 8


class Heading(NamedTuple):
    """What a file says of its columns."""

    names: tuple[str, ...]
    types: tuple[str, ...]
    typed: bool
    headed: bool


class Bound(NamedTuple):
    name: str
    type: str
    position: int
    rules: Column | None


@dataclass(frozen=True)
class Binding:
    columns: tuple[Bound, ...]
    drift: tuple[Reason, ...]
    """Why the file needs a release. Its rows can be read all the same."""
    for_deletes: bool = False
    """It names rows and has none of their values, so it may lack anything if all are deletes."""
    unmet: Reason | None = None
    """Why it is refused if they are not."""

    @cached_property
    def shape(self) -> Shape:
        return tuple((column.name, column.type) for column in self.columns)


def bind(
    feed: Feed, heading: Heading, layout: Layout | None, loaded_as: Shape | None = None
) -> Binding:
    """`loaded_as` excuses a delivery that loaded before some columns were declared."""
    contract = feed.columns or {}
    mapped = bool(layout and layout.map)
    by_position = not (mapped or heading.headed)
    if by_position and loaded_as:
        _refuse_shifting(heading, contract, [name for name, _ in loaded_as])
    places = _places(heading, contract, layout)
    taken = set(places.values())
    unknown = [] if mapped else [place for place in range(len(heading.names)) if place not in taken]
    missing = [name for name in contract if name not in places]
    surplus = [heading.names[place].strip() for place in unknown]
    declared_order = [places[name] for name in contract if name in places]
    if feed.drift_rule == "add" or not contract:
        places |= dict(zip(surplus, unknown, strict=True))
    columns = tuple(
        Bound(name, (rules and rules.type) or _natural_type(heading, place), place, rules)
        for name, place in places.items()
        for rules in [contract.get(name)]
    )
    for_deletes, unmet = is_bare(feed, tuple((one.name, one.type) for one in columns)), None
    try:
        _require(feed, places, heading, surplus)
    except Refusal as refusal:
        if not for_deletes:
            raise
        unmet = refusal.reason
    _refuse_unstorable(columns)
    drift = []
    if contract and feed.drift_rule in ("reject", "exact"):
        missing = [] if mapped else _unexcused(missing, contract, loaded_as, by_position)
        drift = (
            _drift_of_width(heading, contract)
            if by_position and (missing or surplus)
            else _drift(missing, surplus, layout)
        )
        if feed.drift_rule == "exact":
            drift += _inexact(columns, heading, [] if mapped else declared_order)
    elif feed.drift_rule == "ignore" and surplus and not loaded_as:
        drift = _lost_marks([name for name in feed.deleted_when if name in missing], surplus)
    return Binding(columns, tuple(drift), for_deletes, unmet)


def _lost_marks(missing: Sequence[str], unknown: Sequence[str]) -> list[Reason]:
    """Files with no deletes may well lack the mark, so only a name such as __op for op counts."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", name_key(name)))

    return [
        Reason(
            "possible_rename",
            f"The file lacks '{mark}', which marks deletes, and brings {listing(alike)}, which "
            f"may be a rename.{propose_alias([mark], alike)}",
        )
        for mark in missing
        if (alike := [name for name in unknown if words(mark) <= words(name)])
    ]


def is_bare(feed: Feed, shape: Shape | None) -> bool:
    """Whether these are the columns of a bare delete: those that settings name, and no values."""
    if not feed.deleted_when:
        return False
    types = {name_key(name): type_name for name, type_name in shape or ()}
    needed = feed.model_copy(update={"partition_by": ()}).named_columns
    valueless = set(map(name_key, (*feed.named_columns, *feed.ignore)))
    filled = {name for name, type_name in types.items() if type_name != "null"}
    return set(map(name_key, needed)) <= types.keys() and filled <= valueless


def bind_as_loaded(feed: Feed, heading: Heading, layout: Layout | None, shape: Shape) -> Binding:
    """The columns and types that a loaded delivery has in the table, whatever is declared since."""
    types = {name_key(name): type_name for name, type_name in shape}
    everything = bind(feed.model_copy(update={"drift": "add"}), heading, layout).columns
    filled = {
        key: one._replace(type=types[key])
        for one in everything
        if (key := name_key(one.name)) in types
    }
    if lost := [name for name, _ in shape if name_key(name) not in filled]:
        raise Refusal("missing_column", f"It was loaded with {listing(lost)}, which it now lacks.")
    return Binding(tuple(filled.values()), (), is_bare(feed, shape))


def place_of(
    name: str, heading: Heading, contract: Mapping[str, Column], layout: Layout | None
) -> int | None:
    """Where the file has a column of the table, which `name` may also give by an alias."""
    wanted = name_key(declared_names(contract).get(name_key(name), name))
    places = _places(heading, contract, layout)
    return next((place for one, place in places.items() if name_key(one) == wanted), None)


def listing(names: Iterable[str]) -> str:
    quoted = [f"'{name[:80]}'" for name in names]
    more = len(quoted) - _NAMES_IN_A_MESSAGE
    return ", ".join(quoted[:_NAMES_IN_A_MESSAGE]) + (f" and {more} more" if more > 0 else "")


def propose_alias(
    missing: Sequence[str], unknown: Sequence[str], typed: Collection[str] = ()
) -> str:
    """Advice for a file that lacks some columns and brings others.

    `typed` columns are undeclared, and would turn into text if they were declared with no type.
    """
    if not (missing and unknown):
        return ""
    old = (difflib.get_close_matches(unknown[0], missing, 1, 0) or missing)[0]
    keys = f"{'type: null, ' * (old in typed)}aliases: [{_in_yaml(unknown[0])}]"
    return (
        f" If '{old}' was renamed to '{unknown[0]}', add an alias under `columns`: "
        f"`{_in_yaml(old)}: {{{keys}}}`."
    )


def _in_yaml(name: str) -> str:
    return name if name.replace(" ", "_").isidentifier() else json.dumps(name, ensure_ascii=False)


def _natural_type(heading: Heading, place: int) -> str:
    found = heading.types[place]
    return "int53" if found == "integer" and not heading.typed else found


def _places(
    heading: Heading, contract: Mapping[str, Column], layout: Layout | None
) -> dict[str, int]:
    if layout and layout.map:
        return _by_map(layout.name, layout.map, heading, contract)
    return _by_name(heading, contract) if heading.headed else _by_position(heading, contract)


def _by_name(heading: Heading, contract: Mapping[str, Column]) -> dict[str, int]:
    found = {name_key(name): place for place, name in enumerate(heading.names)}
    places = {}
    for name, column in contract.items():
        matches = sorted(
            {found[key] for key in map(name_key, (name, *column.aliases)) if key in found}
        )
        if len(matches) > 1:
            both = listing(heading.names[place] for place in matches)
            raise Refusal(
                "ambiguous_column",
                f"The columns {both} all stand for '{name}'. Expected one. "
                "Remove an alias, or choose with a layout's `map`.",
            )
        if matches:
            places[name] = matches[0]
    return places


def _by_position(heading: Heading, contract: Mapping[str, Column]) -> dict[str, int]:
    return dict(zip(contract, range(len(heading.names)), strict=False))


def _refuse_shifting(heading: Heading, contract: Mapping[str, Column], had: Sequence[str]) -> None:
    """`had` names the file's columns in the order in which it was loaded.

    A contract that has gained or lost a column before others describes newer files than this.
    One of the same length only corrects the names.
    """
    if len(had) == len(contract):
        return
    declared = declared_names(contract)
    known = [declared.get(name_key(name)) for name in had]
    shifted = (
        (was, now)
        for was, one, now, own in zip(had, known, contract, heading.names, strict=False)
        if one != now and (one or was != own)
    )
    if not (first := next(shifted, None)):
        return
    pairs = {name: place for place, name in enumerate(known, 1) if name}
    mapping, width = json.dumps(pairs, ensure_ascii=False), len(heading.names)
    # A trailing separator, or new `widths`, can make an older file count as many as a newer one.
    when, rest = (
        (f"column_count: {width}", "")
        if width != len(contract)
        else (
            "file: GLOB",
            " GLOB must match only such files; give fixed-width ones their `format`.",
        )
    )
    raise Refusal(
        "column_order",
        f"The file has no header, and was loaded as {listing(had)}. By position, the contract "
        f"would now load '{first[0]}' as '{first[1]}'. To keep its columns, put "
        f"`{{name: earlier_{len(had)}, when: {{{when}}}, map: {mapping}}}` "
        f"first under `layouts`, and `{{name: usual}}` last for the other files.{rest} "
        "Correct the `map` if a column was renamed or wrongly placed.",
    )


def _by_map(
    layout: str, pairs: Mapping[str, str | int], heading: Heading, contract: Mapping[str, Column]
) -> dict[str, int]:
    found = {name_key(name): place for place, name in enumerate(heading.names)}
    spellings = {name_key(name): name for name in contract}
    places = {}
    for name, source in pairs.items():
        place = source - 1 if isinstance(source, int) else found.get(name_key(source))
        if place is None or place >= len(heading.names):
            raise Refusal(
                "missing_column",
                f"The layout '{layout}' takes '{name}' from column {source!r}, but the file has "
                f"{len(heading.names)} columns: {listing(heading.names)}. Correct `map` or `when`.",
            )
        places[spellings.get(name_key(name), name)] = place
    return places


def _require(feed: Feed, places: Collection[str], heading: Heading, unknown: Sequence[str]) -> None:
    present = set(map(name_key, places))
    if taken := [name for name in feed.own_columns if name_key(name) in present]:
        raise Refusal(
            "reserved_column",
            f"The file has the column {listing(taken)}, a name that Forebay uses itself. "
            "Declare it under another name, with this one in `aliases`.",
        )
    contract = feed.columns or {}
    # Without a contract, a misspelt setting shows only as a column that no file has.
    undeclared = (
        name
        for name in (*feed.order_by, *feed.deleted_when, *feed.partition_by)
        if name not in contract and name not in feed.own_columns
    )
    required = (name for name, column in contract.items() if column.required)
    needed = dict.fromkeys([*feed.key, *filter(None, [feed.valid_from]), *undeclared, *required])
    if missing := [name for name in needed if name_key(name) not in present]:
        advice = propose_alias(missing, unknown if contract else ())
        if not contract and {*feed.key, feed.valid_from}.isdisjoint(missing):
            listed = ", ".join(f"{name}: null" for name in feed.named_columns)
            advice = f" If a file may lack it, set `drift: add` and `columns: {{{listed}}}`."
        raise Refusal(
            "missing_column",
            f"The file lacks {listing(missing)}, which this feed needs. It has "
            f"{listing(heading.names)}.{advice}",
        )
    if contract and not present & set(map(name_key, contract)):
        raise Refusal(
            "missing_column",
            f"The file has none of the contract's columns. Expected {listing(contract)}, found "
            f"{listing(heading.names)}. If it has no header row, set `format: {{header: false}}`.",
        )


def _refuse_unstorable(columns: Sequence[Bound]) -> None:
    for column in columns:
        if "\0" in column.name:
            raise Refusal(
                "column_name",
                f"The name of column {column.position + 1} holds a NUL character, which Delta's "
                "readers refuse. Declare it under another name, with this one in `aliases`.",
            )
        if twins := twin_fields(column.type):
            raise Refusal(
                "duplicate_column",
                f"The column '{column.name}' has the fields {listing(twins)}, which Delta cannot "
                "tell apart. Declare the column as `string` to load it as JSON text.",
            )


def _unexcused(
    missing: list[str], contract: Mapping[str, Column], loaded_as: Shape | None, by_position: bool
) -> list[str]:
    had = {name_key(name) for name, _ in loaded_as or ()}
    # Of a file that was loaded under made-up names, nothing tells which columns it lacks.
    if loaded_as is None or (by_position and had.isdisjoint(declared_names(contract))):
        return missing
    return [name for name in missing if name_key(name) in had]


def _drift_of_width(heading: Heading, contract: Mapping[str, Column]) -> list[Reason]:
    """Without a header, nothing tells which of the columns has come or gone."""
    width = len(heading.names)
    found = (
        f"The file has no header, so its columns match by position. Expected {len(contract)}, "
        f"found {width}."
    )
    if width < len(contract):
        advice = (
            f"If it lacks only the last, {listing(list(contract)[width:])}, set `drift: add`. "
            f"Otherwise give it a layout with `when: {{column_count: {width}}}` and a `map`."
        )
        return [Reason("missing_column", f"{found} {advice}")]
    advice = (
        "Add each new column to the contract at the place that it has in the file. Set "
        "`drift: add` or `drift: ignore` only if new columns come last."
    )
    return [Reason("unknown_column", f"{found} {advice}")]


def _drift(missing: list[str], unknown: list[str], layout: Layout | None) -> list[Reason]:
    reasons = []
    if missing:
        or_map = f", or give the layout '{layout.name}' a `map` without it" if layout else ""
        advice = (
            propose_alias(missing, unknown)
            or f" To load it with nulls there, set `drift: add`{or_map}."
        )
        reasons.append(
            Reason("missing_column", f"The file lacks the column {listing(missing)}.{advice}")
        )
    if unknown:
        message = (
            f"The file has the column {listing(unknown)}, which the contract does not. "
            "Add it to the contract, or set `drift: add` or `drift: ignore`."
        )
        reasons.append(Reason("unknown_column", message))
    return reasons


def _inexact(columns: Sequence[Bound], heading: Heading, places: list[int]) -> list[Reason]:
    reasons = []
    if places != sorted(places):
        message = (
            "`drift: exact` expects the columns in the order "
            f"{listing(one.name for one in columns)}, and the file has {listing(heading.names)}."
        )
        reasons.append(Reason("column_order", message))
    for column in columns if heading.typed else ():
        found = heading.types[column.position]
        # A contract has one name for all widths of a number.
        family = {"integer": INTEGER_DIGITS, "float": FLOATS}.get(column.type, ())
        if found not in (column.type, "null", *family):
            message = (
                f"`drift: exact` expects '{column.name}' as {column.type}, and the file has "
                f"{found}."
            )
            reasons.append(Reason("column_type", message))
    return reasons
