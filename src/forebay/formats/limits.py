"""The stated limits. They lie well above real files, and keep a wrong one from filling memory."""

from forebay.delivery import Refusal

MOST_COLUMNS = 20_000
LONGEST_ROW = 64 * 2**20
DEEPEST_JSON = 50
MOST_CELLS = 50_000_000
FREE_EXPANSION = 256 * 2**20
MOST_EXPANSION = 500


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise Refusal(
            "too_many_columns",
            f"The file has more than {MOST_COLUMNS:,} columns, which is the limit.",
        )


def check_cells(rows: int, columns: int, advice: str) -> None:
    """For rows that must be in memory together, empty cells included."""
    check_columns(columns)
    if rows * columns > MOST_CELLS:
        raise Refusal(
            "too_many_cells",
            f"{rows:,} rows of {columns:,} columns are more than the limit of "
            f"{MOST_CELLS:,} cells. {advice}",
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION, packed * MOST_EXPANSION):
        raise Refusal(
            "expansion",
            f"The file unpacks to more than {FREE_EXPANSION >> 20} MB and more than "
            f"{MOST_EXPANSION} times its size, which is the limit. Deliver it unpacked.",
        )


def row_too_long(where: str) -> Refusal:
    return Refusal(
        "row_too_long",
        f"The row at {where} is longer than the limit of {LONGEST_ROW >> 20} MB. "
        "Check for an unclosed quote or missing line ends.",
    )


def too_deep() -> Refusal:
    return Refusal("too_deep", f"The JSON is nested deeper than the limit of {DEEPEST_JSON}.")


def empty_file() -> Refusal:
    return Refusal("empty", "The file is empty: it has no header and no rows.")
