"""Standard output and standard error. All text is made printable here."""

import sys
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from time import monotonic

import typer

from wardwatch.adapters.presentation.wording import printable

# This clears the rest of the line, where progress may still show. It is dropped if the stream is no terminal.
_ERASE = "\033[K"
# A longer cell sticks out, and does not widen every other row.
_WIDEST_COLUMN = 44
_CHUNKS_PER_WRITE = 32


def say(text: str = "", *, bold: bool = False) -> None:
    """Print a line on standard output."""
    typer.secho(_ERASE + printable(text), bold=bold or None)


def note(text: str) -> None:
    """Print a line on standard error."""
    typer.echo(_ERASE + printable(text), err=True)


def write(chunks: Iterable[bytes]) -> None:
    """Write data to standard output, unchanged."""
    remaining = iter(chunks)
    while batch := list(islice(remaining, _CHUNKS_PER_WRITE)):
        sys.stdout.buffer.write(b"".join(batch))
    sys.stdout.buffer.flush()


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()) -> None:
    """Print a table, with a colour for each row if they are given. Columns that are empty throughout are left out."""
    is_shown = [not rows or any(row[column] for row in rows) for column in range(len(titles))]
    cells = [[printable(cell) for cell in compress(row, is_shown)] for row in (titles, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    heading, *lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    say(heading, bold=True)
    for line, colour in zip(lines, colours or [None] * len(rows), strict=True):
        typer.echo(typer.style(line, fg=colour) if colour else line)


class Progress:
    """Shows progress as one changing line on a terminal, or a line now and then in a log. A short run shows none."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._next_due = monotonic() + (0.5 if self._on_terminal else 2)

    def show(self, text: str) -> None:
        """Show the text, unless the last one was shown only just now."""
        if monotonic() < self._next_due:
            return
        if self._on_terminal:
            self._next_due = monotonic() + 0.2
            print(text + _ERASE, end="\r", file=sys.stderr, flush=True)
        else:
            self._next_due = monotonic() + 10
            print(text, file=sys.stderr, flush=True)
