"""`wardwatch demo`."""

import secrets
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from time import monotonic, sleep
from typing import Annotated

import typer

from wardwatch.adapters import fhir
from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.formats import Format, print_assessments
from wardwatch.adapters.cli.live_ward import require_serve_extra
from wardwatch.adapters.cli.score import FormatOption
from wardwatch.adapters.cli.serve import serve_until_stopped
from wardwatch.adapters.fhir.export import write_ndjson
from wardwatch.adapters.settings import Http, Settings, WardSettings
from wardwatch.adapters.synthetic.general_ward import synthetic_feed, synthetic_ward
from wardwatch.engine.errors import InputError, WardwatchError
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.ward import Ward

_LABEL = "SYNTHETIC WARD: these patients are generated."
# The synthetic ward's clock runs this many times as fast as the real one.
_SPEED = 1800
# Its patients come every few days, and the pauses between must not look like a lost feed.
_QUIET_MINUTES = 5 * 24 * 60


def demo(
    model: Annotated[
        str | None, typer.Option(help="A model for everyone. By default, only stays with COVID-19 get a risk")
    ] = None,
    chosen: FormatOption = Format.TABLE,
    out: Annotated[Path | None, typer.Option(help="Also write the ward to this folder, as FHIR NDJSON")] = None,
    live: Annotated[bool, typer.Option("--serve", help="Run it live with the board, an hour in two seconds")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve")] = 8080,
) -> None:
    """Score a synthetic general ward."""
    if chosen is Format.PARQUET:
        raise InputError("for Parquet, write the ward with --out, and then run `wardwatch score` on it")
    ward = Ward(model or DEFAULT_MODEL, every_measurement=chosen is Format.TABLE, within_population=not model)
    resources = synthetic_ward()
    if out:
        write_ndjson(resources, out)
    if live:
        _serve_synthetic_ward(model, port)
        return
    ward.charts.add(fhir.read(resources))
    # Only the table is for people. The other formats keep standard output for their data.
    tell = terminal.say if chosen is Format.TABLE else terminal.note
    tell(f"{_LABEL} wardwatch is not a certified medical device.")
    print_assessments(chosen, ward)


def _serve_synthetic_ward(model: str | None, port: int) -> None:
    """Run the synthetic ward live. No settings are read, so that a synthetic alert cannot reach a real pager."""
    require_serve_extra()
    from wardwatch.adapters.monitor import Monitor

    start_time = datetime.now(UTC)
    start_seconds = monotonic()

    def clock() -> datetime:
        return start_time + timedelta(seconds=_SPEED * (monotonic() - start_seconds))

    def feed() -> None:
        # The monitor raises an error once it has stopped, and that ends the feed.
        with suppress(WardwatchError):
            for time, records in synthetic_feed(start_time):
                wait_seconds = (time - clock()).total_seconds() / _SPEED
                sleep(max(wait_seconds, 0))
                monitor.receive(records)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        usual = {"database": f"{folder}/demo.db", "port": port, "sweep_seconds": 2, "quiet_minutes": _QUIET_MINUTES}
        ward = WardSettings.model_validate(usual | ({"model": model} if model else {}))
        monitor = Monitor(Settings(ward=ward, http=Http(refresh_seconds=2)), clock=clock)
        token = secrets.token_urlsafe(12)
        threading.Thread(target=feed, daemon=True).start()
        serve_until_stopped(
            monitor,
            token=token,
            sign_in_hint=f"Sign in with any name and the token {token}",
            notice=f"{_LABEL} An hour passes in two seconds.",
        )
