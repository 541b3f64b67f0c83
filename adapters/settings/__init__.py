"""`wardwatch.toml`: the site's settings, and those of the live ward. It names secrets, and never holds one."""

from pydantic import Field

from wardwatch.adapters.settings.endpoints import Endpoint, Feed, Server, Webhook
from wardwatch.adapters.settings.hl7 import Hl7, checked_encoding
from wardwatch.adapters.settings.listeners import Cds, CdsClient, Http, ListenerSettings, Mllp, Right, Token
from wardwatch.adapters.settings.secrets import secret
from wardwatch.adapters.settings.ward import FeedKind, WardSettings
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.site import Site

__all__ = [
    "Cds",
    "CdsClient",
    "Endpoint",
    "Feed",
    "FeedKind",
    "Hl7",
    "Http",
    "ListenerSettings",
    "Mllp",
    "Right",
    "Server",
    "Settings",
    "Token",
    "WardSettings",
    "Webhook",
    "checked_encoding",
    "secret",
]


class Settings(Site):
    """The whole settings file. Each field here is one of its sections, beside those that `Site` gives the engine."""

    hl7: Hl7 = Field(default_factory=Hl7)
    mllp: Mllp | None = None
    http: Http = Field(default_factory=Http)
    cds: Cds = Field(default_factory=Cds)
    ward: WardSettings = Field(default_factory=WardSettings)
    alerts: AlertPolicy = Field(default_factory=AlertPolicy)
    fhir: Feed | None = None
    write_back: Server | None = None
    webhook: Webhook | None = None
