"""The only change that is ever made to a ledger entry: forgetting a purged delivery's values."""

from collections.abc import Collection, Iterable
from typing import Any


def redact_entry(body: dict[str, Any], delivery_id: str, names: Collection[str]) -> bool:
    """Whether it changed. `names` are columns that only this delivery had."""
    before = repr(body)

    def tells(shape: Iterable[list[str]]) -> bool:
        return any(name in names for name, _ in shape)

    body["shapes"] = {key: shape for key, shape in body["shapes"].items() if not tells(shape)}
    if tells(body["facts"].get("table", {}).get("shape", ())):
        del body["facts"]["table"]  # a later entry has the table without them
    for one in body["deliveries"]:
        if one.get("shape") not in body["shapes"]:
            one.pop("shape", None)
        if one["id"] == delivery_id:
            one.pop("reasons", None)
            one.pop("latest_change", None)
        for reason in one.get("reasons", ()):
            if quotes(reason[1], names):
                reason[1] = "The reason quoted a delivery that has since been purged."
    return repr(body) != before


def quotes(message: str, names: Collection[str]) -> bool:
    return any(f"'{name[:80]}'" in message for name in names)
