"""`wardwatch.toml`: the site's settings, and those of the live ward. It names secrets, and never holds one."""

import os
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyAddress, IPvAnyNetwork, model_validator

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
Port = Annotated[int, Field(ge=0, le=65535)]
# `write` feeds results, `read` sees patients, and `act` acknowledges and snoozes.
Right = Literal["read", "write", "act"]
FeedKind = Literal["laboratory", "vital_signs", "admissions"]


def checked_encoding(encoding: str) -> str:
    try:
        b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise SettingsError(f"unknown encoding {encoding!r}; use one such as utf-8, cp1252 or utf-16") from None
    return encoding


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
    port: Port = 8080
    sweep_seconds: Seconds = 60
    # The alarm goes off when a kind of feed that the site sends has brought nothing new for this long.
    quiet_minutes: float = Field(default=180, gt=0, le=10**6)
    # Another limit for one kind of feed. With 0, that kind is not watched.
    quiet_minutes_by_feed: dict[FeedKind, Annotated[float, Field(ge=0, le=10**6)]] = Field(default_factory=dict)
    # How long unmapped and refused results are kept, to be scored if the settings come to accept them.
    keep_unused_days: float = Field(default=14, gt=0, le=3660)

    @property
    def by_list(self) -> bool:
        return bool(self.group or self.patients)


class ListenerSettings(Schema):
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    # PEM files.
    certificate: str | None = None
    key: str | None = None
    # Off loopback, no TLS is an error unless the site says that something else encrypts the link.
    allow_plaintext: bool = False
    max_connections: int = Field(default=200, ge=1, le=10_000)
    max_megabytes: float = Field(default=16, gt=0, le=512)
    # For a whole message or request to arrive.
    message_seconds: Seconds = 30

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 2**20)

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        if not (self.host.is_loopback or self.certificate or self.allow_plaintext):
            raise ValueError("off loopback, set certificate and key, or allow_plaintext if a proxy or tunnel encrypts")
        return self


class Mllp(ListenerSettings):
    port: Port = 2575
    idle_seconds: Seconds = 3600
    # Addresses or networks that may connect.
    peers: tuple[IPvAnyNetwork, ...] = ()
    # The authority that senders' certificates must come from.
    client_ca: str | None = None

    @model_validator(mode="after")
    def _check_peers(self) -> Self:
        if self.client_ca and not self.certificate:
            raise ValueError("client_ca needs certificate and key")
        if not (self.host.is_loopback or self.peers or self.client_ca):
            raise ValueError("MLLP has no password, so off loopback it needs peers or client_ca")
        return self


class Token(Schema):
    name: Annotated[str, Field(min_length=1)]
    secret: Secret
    may: frozenset[Right] = Field(min_length=1)


class Http(ListenerSettings):
    # As browsers and the EHR reach it, if not by an IP address or as localhost.
    public_url: Url | None = None
    other_names: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = ()
    session_hours: float = Field(default=12, gt=0, le=24 * 366)
    refresh_seconds: Seconds = 15


class CdsClient(Schema):
    issuer: str
    # A file with its JSON Web Key Set.
    keys: str


class Cds(Schema):
    clients: tuple[CdsClient, ...] = ()
    # The system of the Patient.identifier that HL7 v2 messages know the patient by.
    identifier_system: str | None = None


class Hl7(Schema):
    # The names of the one authority whose patient numbers are used.
    authority: Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)] = ()
    # For messages whose MSH-18 does not say.
    encoding: Annotated[str, AfterValidator(checked_encoding)] = "utf-8"
    # The values of MSH-11 that a live ward takes.
    processing_ids: tuple[str, ...] = ("P",)
    # The values of PV1-36 that mean death.
    death_dispositions: tuple[str, ...] = ("20", "40", "41", "42", "EXP", "EXPIRED")
    # False for senders that write a wrong zone in MSH-7. Their times that have no zone are then in the site's.
    zone_from_msh7: bool = True
    # False answers every message with one AA, AE or AR, whatever MSH-15 and MSH-16 ask.
    enhanced_mode: bool = True
    # The site's word that those numbers are also the FHIR server's Patient ids.
    numbers_are_fhir_ids: bool = False


class Settings(Site):
    hl7: Hl7 = Field(default_factory=Hl7)
    mllp: Mllp | None = None
    http: Http = Field(default_factory=Http)
    cds: Cds = Field(default_factory=Cds)
    ward: WardSettings = Field(default_factory=WardSettings)
    alerts: AlertPolicy = Field(default_factory=AlertPolicy)
    fhir: Feed | None = None
    write_back: Server | None = None
    webhook: Webhook | None = None
