"""The settings of the ports that wardwatch listens on: `[http]`, `[mllp]` and `[cds]`."""

from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

from pydantic import Field, IPvAnyAddress, IPvAnyNetwork, model_validator

from wardwatch.adapters.settings.fields import Port, Seconds, Url
from wardwatch.adapters.settings.secrets import Secret
from wardwatch.engine.schema import Schema

# `write` feeds results, `read` sees patients, and `act` acknowledges and snoozes.
Right = Literal["read", "write", "act"]


class ListenerSettings(Schema):
    """What the HTTP and MLLP listeners both have: an address, TLS and limits."""

    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    # These two are the paths of PEM files.
    certificate: str | None = None
    key: str | None = None
    # Off loopback, no TLS is an error unless the site says that something else encrypts the link.
    allow_plaintext: bool = False
    max_connections: int = Field(default=200, ge=1, le=10_000)
    max_megabytes: float = Field(default=16, gt=0, le=512)
    # A whole message or request must arrive within this time.
    message_seconds: Seconds = 30

    @property
    def max_bytes(self) -> int:
        """The size of the largest message or request that is taken."""
        return int(self.max_megabytes * 2**20)

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        if not (self.host.is_loopback or self.certificate or self.allow_plaintext):
            raise ValueError("off loopback, set certificate and key, or allow_plaintext if a proxy or tunnel encrypts")
        return self


class Mllp(ListenerSettings):
    """The listener for HL7 v2."""

    port: Port = 2575
    idle_seconds: Seconds = 3600
    # If any are given, only these addresses or networks may connect.
    peers: tuple[IPvAnyNetwork, ...] = ()
    # Senders' certificates must come from this authority.
    client_ca: str | None = None

    @model_validator(mode="after")
    def _check_peers(self) -> Self:
        if self.client_ca and not self.certificate:
            raise ValueError("client_ca needs certificate and key")
        if not (self.host.is_loopback or self.peers or self.client_ca):
            raise ValueError("MLLP has no password, so off loopback it needs peers or client_ca")
        return self


class Token(Schema):
    """A bearer token, and the rights of whoever holds it."""

    name: Annotated[str, Field(min_length=1)]
    secret: Secret
    may: frozenset[Right] = Field(min_length=1)


class Http(ListenerSettings):
    """The listener for the API, the board and CDS Hooks."""

    # Browsers and the EHR reach it at this address. An IP address or localhost needs no setting.
    public_url: Url | None = None
    other_names: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = ()
    session_hours: float = Field(default=12, gt=0, le=24 * 366)
    refresh_seconds: Seconds = 15


class CdsClient(Schema):
    """An EHR that may call the CDS Hooks service with tokens that it signs."""

    issuer: str
    # This is a file with its JSON Web Key Set.
    keys: str


class Cds(Schema):
    """The CDS Hooks service."""

    clients: tuple[CdsClient, ...] = ()
    # This is the system of the Patient.identifier that HL7 v2 messages know the patient by.
    identifier_system: str | None = None
