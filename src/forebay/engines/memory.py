"""How much memory a command may use."""

import os
import re
from pathlib import Path

from forebay.errors import UsageError

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_UNKNOWN_MACHINE = 8 * 2**30


def memory_budget(size: str | int | None) -> int:
    """Bytes from a size such as "2GB". The default is half of the machine or the container."""
    if size is None:
        return _available() // 2
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)i?b?\s*", str(size).lower())
    if not found or not float(found[1]):
        raise UsageError(f"--memory: expected a size such as 512MB or 2GB, found '{size}'.")
    return max(1, int(float(found[1]) * _UNITS[found[2]]))


def cores() -> int:
    return os.process_cpu_count() or 1


def _available() -> int:
    limits = [_UNKNOWN_MACHINE]
    if hasattr(os, "sysconf"):
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)
