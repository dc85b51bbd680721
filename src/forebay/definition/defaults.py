"""How a feed's keys combine with `defaults`."""

from forebay.definition.nodes import Node

_MERGED = ("source", "format", "contract", "wait", "publish", "history_columns")
_RIVALS = (
    ({"columns"}, {"contract"}),
    ({"table"}, {"query"}),
    ({"path", "connection"}, {"database", "table", "query", "cursor"}),
    ({"like"}, {"file"}, {"database", "query"}),
)


def with_defaults(defaults: dict[str, Node], own: dict[str, Node]) -> dict[str, Node]:
    """A feed's own keys win. Inside `format`, `source` and the like, they win one by one."""
    merged = _overlaid(defaults, own)
    for key in _MERGED:
        if key in own and key in defaults:
            below, above = defaults[key].value, own[key].value
            if key == "source" and isinstance(above, str) and not own[key].null:
                above = {"path": own[key]}
            if isinstance(below, dict) and isinstance(above, dict):
                off = {name for name in below.keys() & above.keys() if above[name].null}
                off.discard("null_values")  # where NULL is a word
                inner = _overlaid(below, above).items()
                merged[key] = own[key].holding(
                    {name: one for name, one in inner if name not in off}
                )
    return merged


def _overlaid(defaults: dict[str, Node], own: dict[str, Node]) -> dict[str, Node]:
    stated = {key for key, node in own.items() if not node.null}
    beaten = {
        key
        for rivals in _RIVALS
        for side in rivals
        if side & stated
        for key in set().union(*rivals) - side
    }
    return {key: node for key, node in defaults.items() if key not in beaten} | own
