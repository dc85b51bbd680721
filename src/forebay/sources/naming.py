"""How the parameters that a source uses become part of its deliveries' names."""

import hashlib
from collections.abc import Mapping
from urllib.parse import quote

from forebay.definition.secrets import without_passwords

_LONGEST = 160  # a file's name may have 255 bytes


def param_folders(params: Mapping[str, str]) -> str:
    """`key=value/` for each."""
    return "".join(f"{escaped(key)}={escaped(value)}/" for key, value in sorted(params.items()))


def escaped(text: str) -> str:
    """Any text as one part of a path."""
    part = quote(without_passwords(text), safe="", errors="surrogateescape")
    if len(part) > _LONGEST:
        return f"{part[: _LONGEST - 20]}-{hashlib.sha256(part.encode()).hexdigest()[:16]}"
    return part
