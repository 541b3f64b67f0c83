"""The settings of the servers that wardwatch calls: `[fhir]`, `[write_back]` and `[webhook]`."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from wardwatch.adapters.settings.fields import Seconds, Url
from wardwatch.adapters.settings.secrets import Secret
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.schema import Schema

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_FIELDS_NEEDED_BY_AUTH = {
    "bearer": ["token"],
    "client_credentials": ["client_id", "client_secret"],
    "smart": ["client_id", "private_key"],
}


class Endpoint(Schema):
    """An address that wardwatch calls, and how the link to it is secured."""

    url: Url
    # These certificates are trusted in place of the system's. Verification cannot be turned off.
    ca_file: str | None = None
    # Without this, plain http goes only to this machine.
    allow_http: bool = False
    timeout_seconds: Seconds = 30

    def check_transport(self, url: str) -> None:
        """Raise `SettingsError` if a call to this URL would cross the network unencrypted, and that is not allowed."""
        parts = urlsplit(url)
        if parts.scheme != "https" and parts.hostname not in _LOOPBACK_NAMES and not self.allow_http:
            raise SettingsError("plain http would expose patient data and credentials; use https, or set allow_http")

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        self.check_transport(self.url)
        return self


class Server(Endpoint):
    """A FHIR server, and how wardwatch signs in to it."""

    auth: Literal["none", "bearer", "client_credentials", "smart"] = "none"
    token: Secret | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    private_key: Secret | None = None
    key_id: str | None = None
    # By default, it is the one in the server's SMART configuration.
    token_url: Url | None = None
    scope: str | None = None

    @model_validator(mode="after")
    def _check_auth(self) -> Self:
        needed = _FIELDS_NEEDED_BY_AUTH.get(self.auth, ())
        if lacking := [name for name in needed if not getattr(self, name)]:
            raise ValueError(f"auth = {self.auth!r} needs {' and '.join(lacking)}")
        if self.auth == "none" and (self.token or self.client_id):
            raise ValueError("credentials are given, so say which kind with auth")
        return self


class Feed(Server):
    """The FHIR server that is polled for patients and results."""

    mode: Literal["auto", "ward", "patient"] = "auto"
    poll_seconds: Seconds = 30
    # A resource may still appear this long after its time stamp.
    overlap_seconds: Seconds = 180
    reconcile_seconds: Seconds = 3600
    # The first ward-wide poll reads this far back.
    history_days: float = Field(default=30, gt=0, le=36500)
    page_size: int = Field(default=200, ge=1, le=1000)


class Webhook(Endpoint):
    """The address that events are posted to, and the secret that signs them."""

    secret: Secret
