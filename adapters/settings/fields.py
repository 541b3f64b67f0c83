"""The types of field that several sections of the settings share."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("a URL starts with https:// and holds no user name or password")
    return url


Url = Annotated[str, AfterValidator(_checked_url)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]
Port = Annotated[int, Field(ge=0, le=65535)]
