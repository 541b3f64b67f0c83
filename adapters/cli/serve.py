"""`wardwatch serve`."""

import logging
import os
import secrets
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import options, reading, terminal
from wardwatch.adapters.cli.live_ward import ward_settings
from wardwatch.adapters.settings import secret

if TYPE_CHECKING:
    from wardwatch.adapters.monitor import Monitor


class Cohort(StrEnum):
    """Which admitted patients are watched."""

    ADULTS = "adults"
    COVID = "covid"
    ALL = "all"


def serve(
    config: options.Config = None,
    port: Annotated[int | None, typer.Option(show_default="8080")] = None,
    db: options.Db = None,
    model: Annotated[str | None, typer.Option(help="The model that drives alerts")] = None,
    timezone: reading.Timezone = None,
    cohort: Annotated[Cohort | None, typer.Option(show_default="adults")] = None,
    fhir: options.Fhir = None,
    poll: Annotated[float | None, typer.Option(metavar="SECONDS", show_default="30")] = None,
    mllp: Annotated[int | None, typer.Option(metavar="PORT", help="Also listen for HL7 v2")] = None,
) -> None:
    """Keep every admitted patient's risk current, from pushed FHIR or HL7 v2 or a polled server, and show the board."""
    settings = ward_settings(
        config,
        timezone,
        fhir={"url": fhir, "poll_seconds": poll},
        ward={"port": port, "database": db, "model": model, "cohort": cohort.value if cohort else None},
        mllp={"port": mllp},
    )
    from wardwatch.adapters.monitor import Monitor

    monitor = Monitor(settings)
    if os.environ.get("WARDWATCH_TOKEN"):
        token = secret("env:WARDWATCH_TOKEN")
        token_place = "WARDWATCH_TOKEN"
    else:
        token_place = str(_token_file(monitor.database.path))
        token = secret(f"file:{token_place}")
    serve_until_stopped(monitor, token=token, sign_in_hint=f"The token is in {token_place}.")


def serve_until_stopped(monitor: "Monitor", *, token: str, sign_in_hint: str, notice: str = "") -> None:
    """Serve the ward, and print its addresses and the hint once it listens. Every page shows the notice."""
    from wardwatch.adapters.web import server

    def announce(addresses: list[str]) -> None:
        terminal.note(f"Serving on {' and '.join(addresses)}")
        terminal.note(sign_in_hint)
        terminal.note("wardwatch is not a certified medical device.")

    # Below warnings, the HTTP libraries log URLs, which hold patients' ids.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    server.serve(monitor, token=token, announce=announce, notice=notice)


def _token_file(database: Path | None) -> Path:
    """Return the file that holds the token. If there is none yet, make one that only its owner can read."""
    default = database.with_suffix(".token") if database else "wardwatch.token"
    path = Path(os.environ.get("WARDWATCH_TOKEN_FILE") or default)
    if not path.exists() or not path.stat().st_size:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    return path
