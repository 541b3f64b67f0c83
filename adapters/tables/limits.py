"""How much a table may hold. Compression lets a tiny file describe a huge table, so its size says too little."""

from wardwatch.adapters.files.report import UnreadableError

MAX_CELLS = 50_000_000
# As many as Excel has.
MAX_COLUMNS = 16_384
# Twice as many rows as Excel has, since it may export all of them.
MAX_EMPTY_ROWS = 2**21
# How far down the header may be.
MAX_TITLE_ROWS = 100
# A patient's results must be in memory together.
MAX_RESULTS_PER_PATIENT = 1_000_000


def too_many_cells() -> UnreadableError:
    """Return the error for a table that is past MAX_CELLS."""
    return UnreadableError(f"over the limit of {MAX_CELLS:,} cells; split it")


def too_many_columns() -> UnreadableError:
    """Return the error for a table that is past MAX_COLUMNS."""
    return UnreadableError(f"over the limit of {MAX_COLUMNS:,} columns")


def too_repetitive(what: str) -> UnreadableError:
    """Return the error for a file that holds far more of something than real data of its size would."""
    return UnreadableError(f"over the limit on {what} for a file of its size; if it is real data, save it as CSV")


def check_text(*, characters: int, cells: int, file_bytes: int) -> None:
    """Refuse a table whose cells hold far more text than its file does, as when one huge cell is repeated."""
    if characters > 2**26 + 64 * cells + 100 * file_bytes:
        raise too_repetitive("the text in its cells")
