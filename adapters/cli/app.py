"""The entry point, which gathers the commands. Each command has a file of its own name."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from wardwatch.adapters.cli.alerts import alerts
from wardwatch.adapters.cli.check import check
from wardwatch.adapters.cli.demo import demo
from wardwatch.adapters.cli.download import download
from wardwatch.adapters.cli.export import export
from wardwatch.adapters.cli.init import init
from wardwatch.adapters.cli.inspect import inspect
from wardwatch.adapters.cli.models import models
from wardwatch.adapters.cli.reading import NOTHING_DONE
from wardwatch.adapters.cli.recalibrate import recalibrate
from wardwatch.adapters.cli.replay import replay
from wardwatch.adapters.cli.score import score
from wardwatch.adapters.cli.serve import serve
from wardwatch.adapters.cli.store import store
from wardwatch.adapters.cli.terminal import note, say
from wardwatch.adapters.cli.train import train
from wardwatch.adapters.cli.validate import validate
from wardwatch.engine.errors import WardwatchError

# The help lists the commands in this order.
_COMMANDS = (
    demo,
    score,
    inspect,
    models,
    train,
    validate,
    recalibrate,
    replay,
    download,
    export,
    init,
    check,
    serve,
)
_COMMANDS_THAT_WRITE_FILES = ("score", "train", "validate", "recalibrate", "replay", "export")

# Typer's own tracebacks show local variables, which would be patient data.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in _COMMANDS:
    app.command()(command)
app.add_typer(alerts, name="alerts")
app.add_typer(store, name="store")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"wardwatch {version('wardwatch')}")
        raise typer.Exit


def _exit_on_signal(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _clean_up_when_terminated() -> None:
    """Exit in the usual way on a signal to stop. Otherwise no `finally` runs, and unfinished output stays behind."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:  # `nohup` has SIGHUP ignored.
            signal.signal(number, _exit_on_signal)


@app.callback()
def _root(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version")] = False,
) -> None:
    """Risk of death in hospital from routine blood tests. Not a certified medical device."""
    if context.invoked_subcommand in _COMMANDS_THAT_WRITE_FILES:
        _clean_up_when_terminated()


def main() -> None:
    """Run the command. An expected error becomes one line on standard error, and exit code 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (WardwatchError, OSError, MemoryError) as error:
        note(f"wardwatch: {str(error) or 'out of memory'}")
        sys.exit(NOTHING_DONE)
    finally:
        # This keeps Python from walking every object once more on its way out.
        gc.freeze()
