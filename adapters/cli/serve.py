"""`wardwatch init`, `check` and `serve`."""

import logging
import os
import secrets
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.settings import Settings, secret
from wardwatch.engine.errors import MissingExtraError, SettingsError

if TYPE_CHECKING:
    from wardwatch.adapters.monitor import Monitor

DEFAULT_CONFIG = Path("wardwatch.toml")
_SERVE_NEEDS = (
    "sqlalchemy",
    "alembic",
    "apscheduler",
    "httpx",
    "jwt",
    "fastapi",
    "httptools",
    "jinja2",
    "prometheus_client",
)

Config = Annotated[Path | None, typer.Option(help="The settings", show_default="wardwatch.toml, if it is there")]
Db = Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="SQLite's file, or a PostgreSQL URL")]
Fhir = Annotated[str | None, typer.Option(metavar="URL", help="The FHIR server to watch")]


class Cohort(StrEnum):
    COVID = "covid"
    ALL = "all"


def require_extra() -> None:
    if lacking := [name for name in _SERVE_NEEDS if not find_spec(name)]:
        raise MissingExtraError(f"The live ward (no {lacking[0]})", "serve")


def saved_settings(config: Path | None, timezone: str | None) -> Settings:
    return reading.site_from(config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None), timezone)


def ward_settings(config: Path | None, timezone: str | None = None, **sections: dict[str, Any]) -> Settings:
    """The file's settings, with the flags that were given on top."""
    require_extra()
    fields = saved_settings(config, timezone).model_dump(exclude_unset=True)
    for section, flags in sections.items():
        if given := {name: value for name, value in flags.items() if value is not None}:
            fields[section] = fields.get(section, {}) | given
    return Settings(**fields)


def init(config: Annotated[Path, typer.Option(help="The file to write")] = DEFAULT_CONFIG) -> None:
    """Write a commented wardwatch.toml."""
    if config.exists():
        raise SettingsError(f"{config} is already there, and was left as it is")
    config.write_bytes(Path(__file__).with_name("wardwatch.toml").read_bytes())
    terminal.say(f"Wrote {config}. Set your time zone and feed in it, then run `wardwatch check`.")


def check(config: Config = None, db: Db = None, fhir: Fhir = None) -> None:
    """Test the settings against the server and the database, and list unmapped codes and units. Sends nothing."""
    settings = ward_settings(config, fhir={"url": fhir}, ward={"database": db})
    from wardwatch.adapters.cli.checkup import checkup

    raise typer.Exit(0 if checkup(settings) else reading.NOTHING_DONE)


def serve(
    config: Config = None,
    port: Annotated[int | None, typer.Option(show_default="8080")] = None,
    db: Db = None,
    model: Annotated[str | None, typer.Option(help="The model that drives alerts")] = None,
    timezone: reading.Timezone = None,
    cohort: Annotated[Cohort | None, typer.Option(show_default="covid")] = None,
    fhir: Fhir = None,
    poll: Annotated[float | None, typer.Option(metavar="SECONDS", show_default="30")] = None,
    mllp: Annotated[int | None, typer.Option(metavar="PORT", help="Also listen for HL7 v2")] = None,
) -> None:
    """Keep every admitted patient's risk current, from pushed FHIR or HL7 v2 or a polled server, and show the board."""
    ward = {"port": port, "database": db, "model": model, "cohort": cohort and cohort.value}
    settings = ward_settings(config, timezone, fhir={"url": fhir, "poll_seconds": poll}, ward=ward, mllp={"port": mllp})
    from wardwatch.adapters.monitor import Monitor

    monitor = Monitor(settings)
    run(monitor, *_token(monitor.database.path))


def run(monitor: "Monitor", token: str, about_token: str, notice: str = "") -> None:
    from wardwatch.adapters.web import server

    def announce(addresses: list[str]) -> None:
        terminal.note(f"Serving on {' and '.join(addresses)}")
        terminal.note(about_token)
        terminal.note("wardwatch is not a certified medical device.")

    # Below warnings, the HTTP libraries log URLs, which hold patients' ids.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    server.serve(monitor, token, announce, notice)


def _token(database: Path | None) -> tuple[str, str]:
    if os.environ.get("WARDWATCH_TOKEN"):
        return secret("env:WARDWATCH_TOKEN"), "The token is in WARDWATCH_TOKEN."
    path = Path(
        os.environ.get("WARDWATCH_TOKEN_FILE") or (database.with_suffix(".token") if database else "wardwatch.token")
    )
    if not path.exists() or not path.stat().st_size:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    return secret(f"file:{path}"), f"The token is in {path}."
