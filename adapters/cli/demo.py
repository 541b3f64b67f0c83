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
from wardwatch.adapters.cli import serve, terminal
from wardwatch.adapters.cli.formats import Format, output_for
from wardwatch.adapters.cli.score import FormatOption, ModelOption
from wardwatch.adapters.fhir.export import write_ndjson
from wardwatch.adapters.settings import Http, Settings, WardSettings
from wardwatch.adapters.synthetic.ward import synthetic_feed, synthetic_ward
from wardwatch.engine.errors import InputError, WardwatchError
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.ward import Ward

_LABEL = "SYNTHETIC WARD: these patients are generated."
# Of the synthetic ward's clock, against the real one.
_SPEED = 1800
_HEAD_START = timedelta(days=9.3)


def demo(
    model: ModelOption = DEFAULT_MODEL,
    chosen: FormatOption = Format.TABLE,
    out: Annotated[Path | None, typer.Option(help="Also write the ward to this folder, as FHIR NDJSON")] = None,
    live: Annotated[bool, typer.Option("--serve", help="Run it live with the board, an hour in two seconds")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve")] = 8080,
) -> None:
    """Score a synthetic ward."""
    if chosen is Format.PARQUET:
        raise InputError("for Parquet, write the ward with --out, and then run `wardwatch score` on it")
    ward, resources = Ward(model), synthetic_ward()
    if out:
        write_ndjson(resources, out)
    if live:
        _play(model, port)
        return
    ward.charts.add(fhir.read(resources))
    (terminal.say if chosen is Format.TABLE else terminal.note)(
        f"{_LABEL} wardwatch is not a certified medical device."
    )
    output, charts = output_for(chosen, ward), ward.charts.each(ward.charts.patients())
    output.print(output.piece(chart, ward.assess(chart)) for chart in charts)


def _play(model: str, port: int) -> None:
    """It reads no settings, so that a synthetic alert cannot reach a real pager."""
    serve.require_extra()
    from wardwatch.adapters.monitor import Monitor

    opened, started = datetime.now(UTC), monotonic()

    def clock() -> datetime:
        return opened + timedelta(seconds=_SPEED * (monotonic() - started))

    def feed() -> None:
        with suppress(WardwatchError):  # the ward has closed
            for time, records in synthetic_feed(opened - _HEAD_START):
                sleep(max((time - clock()).total_seconds() / _SPEED, 0))
                monitor.receive(records)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ward = WardSettings(
            model=model, cohort="all", database=f"{folder}/demo.db", port=port, sweep_seconds=2, quiet_minutes=24 * 60
        )
        settings = Settings(ward=ward, http=Http(refresh_seconds=2))
        monitor, token = Monitor(settings, clock=clock), secrets.token_urlsafe(12)
        threading.Thread(target=feed, daemon=True).start()
        serve.run(
            monitor, token, f"Sign in with any name and the token {token}", f"{_LABEL} An hour passes in two seconds."
        )
