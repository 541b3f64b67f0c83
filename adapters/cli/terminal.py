"""Standard output and standard error. All text is made printable here."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from time import monotonic
from typing import TypeVar

import typer

from wardwatch.adapters.wording import printable

Item = TypeVar("Item")

# A longer cell sticks out, and does not widen every other row.
_WIDEST_COLUMN = 44


def say(text: str = "", *, bold: bool = False) -> None:
    typer.secho(printable(text), bold=bold or None)


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def write(chunks: Iterable[bytes]) -> None:
    remaining = iter(chunks)
    while some := list(islice(remaining, 256)):
        sys.stdout.buffer.write(b"".join(some))
    sys.stdout.buffer.flush()


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()) -> None:
    cells = [[printable(cell) for cell in row] for row in (titles, *rows)]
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
        self._shown = False

    def show(self, text: str) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + (0.2 if self._live else 10)
            self._shown = self._live
            print(
                f"\r{text}\033[K" if self._live else text, end="" if self._live else "\n", file=sys.stderr, flush=True
            )

    def through(self, items: Sequence[Item], doing: str) -> Iterator[Item]:
        for done, item in enumerate(items):
            self.show(f"{doing}: {done:,} of {len(items):,}")
            yield item
        self.clear()

    def clear(self) -> None:
        if self._shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
            self._shown = False
