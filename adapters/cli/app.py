"""The entry point."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from wardwatch.adapters.cli import demo, export, inspect, models, prove, score, serve, tending, train
from wardwatch.adapters.cli.reading import NOTHING_DONE
from wardwatch.adapters.cli.terminal import note, say
from wardwatch.engine.errors import WardwatchError

_WRITE_OUTPUTS = ("score", "train", "validate", "recalibrate", "replay", "export")

# No local variables in tracebacks: they would be patient data.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    score.score,
    inspect.inspect,
    models.models,
    train.train,
    prove.validate,
    prove.recalibrate,
    prove.replay,
    train.download,
    export.export,
):
    app.command()(command)
for live in (serve.init, serve.check, serve.serve):
    app.command()(live)
app.add_typer(tending.alerts, name="alerts")
app.add_typer(tending.store, name="store")


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"wardwatch {version('wardwatch')}")
        raise typer.Exit


def _exit_on(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _clean_up_when_terminated() -> None:
    """Python runs no `finally` on these signals, so an unfinished output would stay behind."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:  # `nohup` has SIGHUP ignored.
            signal.signal(number, _exit_on)


@app.callback()
def _root(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version")] = False,
) -> None:
    """Risk of death in hospital from routine blood tests. Not a certified medical device."""
    if context.invoked_subcommand in _WRITE_OUTPUTS:
        _clean_up_when_terminated()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (WardwatchError, OSError, MemoryError) as error:
        note(f"wardwatch: {str(error) or 'out of memory'}")
        sys.exit(NOTHING_DONE)
    finally:
        gc.freeze()  # or Python would walk every object once more on its way out
