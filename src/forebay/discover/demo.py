"""A small project with made-up deliveries, for a first look."""

import shutil
from datetime import date
from os import PathLike
from pathlib import Path

from forebay.errors import UsageError

LATE_DAY = date(2026, 1, 8)
FOLLOWED_KEY = "3"

_MARKER = ".forebay-demo"
_PROJECT = """\
lake: lake
feeds:
  customers:
    source: inbox/customers_{date}.csv
    columns:
      id: integer
      name: {type: string, required: true}
      city: string
      balance: decimal(18,2)
    mode: history
    key: [id]
"""
_TREES = ("Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Rowan")
_TRADES = ("Bakery", "Books", "Cycles", "Dairy", "Foundry")
_CITIES = ("Leeds", "Porto", "Graz", "Lyon", "Turku", "Ghent", "Cork")
_DAYS = (5, 6, 7, 8, 9, 12, 14, 15, 16)  # weekdays of January 2026; the 13th never comes
_BAD_DAY = 15


def write_demo(folder: str | PathLike[str] = "forebay-demo") -> Path:
    """Writes the project and all deliveries but the late one, and returns the project file.

    A demo that is already there starts afresh. Any other folder must be empty.
    """
    home = Path(folder)
    _clear(home)
    try:
        (home / "inbox").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder '{home}': {error.strerror}.") from None
    (home / _MARKER).write_text("`forebay demo` made this folder, and may make it again.\n")
    (home / "forebay.yaml").write_text(_PROJECT)
    for day in _DAYS:
        if day != LATE_DAY.day:
            deliver(home, day)
    return home / "forebay.yaml"


def deliver(home: Path, day: int) -> None:
    rows = (_row(key, day) for key in range(1, 22 + day + day // 3) if not _has_left(key, day))
    _snapshot(home, day).write_text("\n".join(["id,name,city,balance", *rows, ""]))


def _snapshot(home: Path, day: int) -> Path:
    return home / "inbox" / f"customers_2026-01-{day:02}.csv"


def _has_left(key: int, day: int) -> bool:
    return day >= {3: 14, 11: 7, 17: 12, 20: 12, 8: 16}.get(key, 99)


def _row(key: int, day: int) -> str:
    name = f"{_TREES[(key - 1) % len(_TREES)]} {_TRADES[(key - 1) % len(_TRADES)]}"
    city = _CITIES[key % len(_CITIES)]
    balance = f"{(key * 7919 + (day + key) // (5 + key % 9) * 3571) % 90000 / 100:.2f}"
    if str(key) == FOLLOWED_KEY:
        city = "Leeds" if day < LATE_DAY.day else "Porto"
        balance = "120.00" if day < 12 else "0.00"
    if (key, day) == (6, _BAD_DAY):
        balance = "overdue"
    return f"{key},{name},{city},{balance}"


def _clear(home: Path) -> None:
    """Removes the demo's own output, unless the folder has since become someone's project."""
    if not home.exists() or (home.is_dir() and not any(home.iterdir())):
        return
    advice = "Name a new folder, as in `forebay demo another-demo`."
    if not (home / _MARKER).is_file():
        raise UsageError(f"'{home}' exists, and is not a demo. {advice}")
    project = home / "forebay.yaml"
    own = {_snapshot(home, day) for day in _DAYS}
    edited = (
        project.exists() and project.read_bytes().splitlines() != _PROJECT.encode().splitlines()
    )
    if edited or set(home.glob("inbox/*")) - own:
        raise UsageError(f"The demo in '{home}' has your own changes, so it is kept. {advice}")
    if (home / "lake").exists():
        shutil.rmtree(home / "lake")
    for path in own:
        path.unlink(missing_ok=True)
