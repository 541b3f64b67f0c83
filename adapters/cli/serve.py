"""`wardwatch init`, `check` and `serve`."""

import logging
import os
import secrets
import signal
import socket
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from wardwatch.adapters.cli import intake, terminal
from wardwatch.adapters.settings import Settings, secret
from wardwatch.engine.errors import MissingExtraError, SettingsError

DEFAULT_CONFIG = Path("wardwatch.toml")

Config = Annotated[Path | None, typer.Option(help="The settings", show_default="wardwatch.toml, if it is there")]
Db = Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="SQLite's file, or a PostgreSQL URL")]
Fhir = Annotated[str | None, typer.Option(metavar="URL", help="The FHIR server to watch")]


class Cohort(StrEnum):
    COVID = "covid"
    ALL = "all"


def ward_settings(
    config: Path | None, timezone: str | None = None, fhir: dict[str, Any] | None = None, **ward: Any
) -> Settings:
    """The file's settings, with the flags that were given on top."""
    if lacking := [
        name for name in ("sqlalchemy", "alembic", "apscheduler", "httpx", "jwt", "fastapi") if not find_spec(name)
    ]:
        raise MissingExtraError(f"The live ward (no {lacking[0]})", "serve")
    path = config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)
    fields = (Settings.from_file(path) if path else Settings()).model_dump(exclude_none=True)
    for section, flags in (("ward", ward), ("fhir", fhir or {})):
        if given := {name: value for name, value in flags.items() if value is not None}:
            fields[section] = fields.get(section, {}) | given
    if timezone:
        fields["timezone"] = timezone
    return Settings(**fields)


def init(config: Annotated[Path, typer.Option(help="The file to write")] = DEFAULT_CONFIG) -> None:
    """Write a commented wardwatch.toml."""
    if config.exists():
        raise SettingsError(f"{config} is already there, and was left as it is")
    config.write_bytes(Path(__file__).with_name("wardwatch.toml").read_bytes())
    terminal.say(f"Wrote {config}. Set [fhir] in it, then run `wardwatch check`.")


def check(config: Config = None, db: Db = None, fhir: Fhir = None) -> None:
    """Test the settings against the server and the database, and list unmapped codes and units. Sends nothing."""
    settings = ward_settings(config, fhir={"url": fhir}, database=db)
    from wardwatch.adapters.cli.checkup import checkup

    raise typer.Exit(0 if checkup(settings) else intake.NOTHING_DONE)


def serve(
    config: Config = None,
    port: Annotated[int | None, typer.Option(show_default="8080")] = None,
    db: Db = None,
    model: Annotated[str | None, typer.Option(help="The model that drives alerts")] = None,
    timezone: intake.Timezone = None,
    cohort: Annotated[Cohort | None, typer.Option(show_default="covid")] = None,
    fhir: Fhir = None,
    poll: Annotated[float | None, typer.Option(metavar="SECONDS", show_default="30")] = None,
) -> None:
    """Watch a FHIR server, and keep every admitted patient's risk current."""
    feed = {"url": fhir, "poll_seconds": poll}
    settings = ward_settings(
        config, timezone, feed, port=port, database=db, model=model, cohort=cohort and cohort.value
    )
    if not settings.fhir:
        raise SettingsError("there is nothing to watch: pass --fhir URL, or set [fhir] in the settings")
    import uvicorn

    from wardwatch.adapters.monitor import Monitor
    from wardwatch.adapters.web.app import create_app

    # Below warnings, the HTTP libraries log URLs, which hold patients' ids.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    with socket.create_server(("127.0.0.1", settings.ward.port)) as listener:
        monitor = Monitor(settings)
        app = create_app(monitor, _token(monitor.database.path))
        terminal.note(
            f"Serving on http://127.0.0.1:{listener.getsockname()[1]}. wardwatch is not a certified medical device."
        )
        with monitor:
            server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_config=None, timeout_graceful_shutdown=5))
            # uvicorn raises a stop signal again once it has shut down. This lets the monitor stop cleanly after it.
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
            server.run([listener])


def _token(database: Path | None) -> str:
    if os.environ.get("WARDWATCH_TOKEN"):
        return secret("env:WARDWATCH_TOKEN")
    path = Path(
        os.environ.get("WARDWATCH_TOKEN_FILE") or (database.with_suffix(".token") if database else "wardwatch.token")
    )
    if not path.exists() or not path.stat().st_size:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    terminal.note(f"The token is in {path}.")
    return secret(f"file:{path}")
