"""`wardwatch.toml`: the site's settings, and those of the live ward. It names secrets, and never holds one."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.schema import Schema
from wardwatch.engine.site import Site


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("a URL starts with https:// and holds no user name or password")
    return url


def _checked_secret(reference: str) -> str:
    if not reference.startswith(("env:", "file:")):
        raise ValueError('a secret is named, not written out: "env:VARIABLE" or "file:PATH"')
    return reference


Url = Annotated[str, AfterValidator(_checked_url)]
Secret = Annotated[str, AfterValidator(_checked_secret)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


def secret(reference: str) -> str:
    kind, _, where = reference.partition(":")
    try:
        value = os.environ.get(where, "") if kind == "env" else Path(where).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot read the secret in {where}: {type(error).__name__}") from None
    if not value.strip():
        raise SettingsError(f"the secret {reference} is empty or not set")
    return value.strip()


class Endpoint(Schema):
    url: Url
    # Certificates to trust in place of the system's. Verification cannot be turned off.
    ca_file: str | None = None
    # Without this, plain http goes only to this machine.
    allow_http: bool = False
    timeout_seconds: Seconds = 30

    def check_transport(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1") and not self.allow_http:
            raise SettingsError("plain http would expose patient data and credentials; use https, or set allow_http")

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        self.check_transport(self.url)
        return self


class Server(Endpoint):
    auth: Literal["none", "bearer", "client_credentials", "smart"] = "none"
    token: Secret | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    private_key: Secret | None = None
    key_id: str | None = None
    # By default, the one in the server's SMART configuration.
    token_url: Url | None = None
    scope: str | None = None

    @model_validator(mode="after")
    def _check_auth(self) -> Self:
        needs = {
            "bearer": ["token"],
            "client_credentials": ["client_id", "client_secret"],
            "smart": ["client_id", "private_key"],
        }
        if lacking := [name for name in needs.get(self.auth, ()) if not getattr(self, name)]:
            raise ValueError(f"auth = {self.auth!r} needs {' and '.join(lacking)}")
        if self.auth == "none" and (self.token or self.client_id):
            raise ValueError("credentials are given, so say which kind with auth")
        return self


class Feed(Server):
    mode: Literal["auto", "ward", "patient"] = "auto"
    poll_seconds: Seconds = 30
    # How long after its time stamp a row may still appear.
    overlap_seconds: Seconds = 180
    reconcile_seconds: Seconds = 3600
    # How far back the first ward-wide poll reads.
    history_days: float = Field(default=30, gt=0, le=36500)
    page_size: int = Field(default=200, ge=1, le=1000)


class Webhook(Endpoint):
    secret: Secret


class WardSettings(Schema):
    model: str = DEFAULT_MODEL
    # Scored and stored beside it, and never acted on.
    silent_models: tuple[str, ...] = ()
    cohort: Literal["covid", "all"] = "covid"
    # Either of these says who is watched, in place of `cohort`.
    group: Annotated[str, Field(pattern=r"^(Group|List)/[^/?#]+$")] | None = None
    patients: tuple[str, ...] = ()
    # A path for SQLite, a PostgreSQL URL, or a secret that holds one.
    database: str = "wardwatch.db"
    port: int = Field(default=8080, ge=0, le=65535)
    sweep_seconds: Seconds = 60
    # The feed's alarm goes off after this long without a new result.
    quiet_minutes: float = Field(default=180, gt=0, le=10**6)

    @property
    def by_list(self) -> bool:
        return bool(self.group or self.patients)


class Settings(Site):
    ward: WardSettings = Field(default_factory=WardSettings)
    alerts: AlertPolicy = Field(default_factory=AlertPolicy)
    fhir: Feed | None = None
    write_back: Server | None = None
    webhook: Webhook | None = None
