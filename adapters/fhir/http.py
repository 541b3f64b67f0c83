"""One HTTP exchange, with limits. Its errors name no URL, because a URL can hold a patient's id."""

import ssl
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from wardwatch.adapters.fhir.json_limits import json_excess
from wardwatch.adapters.settings import Endpoint
from wardwatch.engine.errors import SettingsError, WardwatchError

MAX_RESPONSE_BYTES = 128 * 2**20
# What decoding a server's answer may raise.
NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)
_LONGEST_RETRY_AFTER = 3600


class ServerError(WardwatchError):
    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def is_refusal(self) -> bool:
        """The server understood, and asking again will not change its mind."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429)


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    # By the server's clock, if it says.
    time: datetime
    retry_after: float


def http_client(endpoint: Endpoint) -> httpx.Client:
    try:
        trust = ssl.create_default_context(cafile=endpoint.ca_file)
    except OSError as error:
        raise SettingsError(f"cannot use the certificates in {endpoint.ca_file}: {error}") from None
    # A proxy from the environment would see all that plain http carries.
    return httpx.Client(verify=trust, timeout=endpoint.timeout_seconds, trust_env=endpoint.url.startswith("https"))


def _date(header: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(header)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def send(client: httpx.Client, method: str, url: str, **request: Any) -> Answer:
    """Follows no redirect."""
    body, asked, deadline = bytearray(), datetime.now(UTC), time.monotonic() + 4 * (client.timeout.read or 30)
    try:
        with client.stream(method, url, **request) as response:
            # Each chunk is unpacked whole, so an answer that is packed twice could fill the memory in one step.
            if "," in response.headers.get("Content-Encoding", ""):
                raise ServerError("the answer is compressed more than once")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                    raise ServerError("the answer is too large or too slow; lower page_size")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = "its certificate is not trusted; see ca_file" if "CERTIFICATE" in str(error) else type(error).__name__
        raise ServerError(f"no answer from the server: {why}") from None
    if excess := json_excess(bytes(body)):
        raise ServerError(f"the answer is {excess}")
    # Less the time that the answer took, so that it is no later than the moment of the search.
    stated = _date(response.headers.get("Date", ""))
    now = stated - (datetime.now(UTC) - asked) if stated else asked
    wait = response.headers.get("Retry-After", "").strip()
    seconds = float(wait[:9]) if wait.isdecimal() else ((_date(wait) or now) - (stated or now)).total_seconds()
    return Answer(response.status_code, bytes(body), now, min(max(seconds, 0), _LONGEST_RETRY_AFTER))
