"""Standard output and standard error. All text is made printable here."""

import sys
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from time import monotonic

import typer

from wardwatch.adapters.presentation.wording import printable

# Clears the rest of the line, where progress may still show. It is dropped if the stream is no terminal.
_ERASE = "\033[K"
# A longer cell sticks out, and does not widen every other row.
_WIDEST_COLUMN = 44


def say(text: str = "", *, bold: bool = False) -> None:
    typer.secho(_ERASE + printable(text), bold=bold or None)


def note(text: str) -> None:
    typer.echo(_ERASE + printable(text), err=True)


def write(chunks: Iterable[bytes]) -> None:
    remaining = iter(chunks)
    while some := list(islice(remaining, 32)):
        sys.stdout.buffer.write(b"".join(some))
    sys.stdout.buffer.flush()


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()) -> None:
    """Columns that are empty throughout are left out."""
    filled = [not rows or any(row[index] for row in rows) for index in range(len(titles))]
    cells = [[printable(cell) for cell in compress(row, filled)] for row in (titles, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    say(lines[0], bold=True)
    for line, colour in zip(lines[1:], colours or [None] * len(rows), strict=True):
        typer.echo(typer.style(line, fg=colour) if colour else line)


class Progress:
    """Silent for a short run. Then one changing line on a terminal, or a line now and then in a log."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._due = monotonic() + (0.5 if self._live else 2)

    def show(self, text: str) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + (0.2 if self._live else 10)
            print(
                f"{text}{_ERASE}" if self._live else text, end="\r" if self._live else "\n", file=sys.stderr, flush=True
            )
