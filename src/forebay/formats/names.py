"""What a file's name says of its packing. It imports no library, so an idle run may ask."""

import re

_PACKED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)


def plain_name(name: str) -> str:
    """Without its outermost packing."""
    return _PACKED.sub("", name)


def unpacked_name(name: str) -> str:
    """Without any."""
    plain = plain_name(name)
    return name if plain == name else unpacked_name(plain)
