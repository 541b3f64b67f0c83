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
# Decoding a server's response may raise these.
NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)
_LONGEST_RETRY_AFTER = 3600
# The timeout is for each read, and a whole response may take this many times as long.
_TIMEOUTS_PER_RESPONSE = 4


class ServerError(WardwatchError):
    """A server did not answer, or not as it should. The status is 0 if no HTTP status says why."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether the server understood, and asking again will not change its mind."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429)


@dataclass(frozen=True)
class Response:
    """A server's response, read whole."""

    status: int
    body: bytes
    # This is when the request was sent, by the server's clock if it states one.
    time: datetime
    # The server asks for a pause of this many seconds.
    retry_after: float


def http_client(endpoint: Endpoint) -> httpx.Client:
    """Return a client for an endpoint. Raises `SettingsError` if its `ca_file` cannot be used."""
    try:
        trust = ssl.create_default_context(cafile=endpoint.ca_file)
    except OSError as error:
        raise SettingsError(f"cannot use the certificates in {endpoint.ca_file}: {error}") from None
    # A proxy from the environment would see all that plain http carries.
    return httpx.Client(verify=trust, timeout=endpoint.timeout_seconds, trust_env=endpoint.url.startswith("https"))


def send(client: httpx.Client, method: str, url: str, **request: Any) -> Response:
    """Send one request, with httpx's keywords, and return the response whatever its status. No redirect is followed.

    Raises `ServerError` if there is no response, or if it is too large or too slow.
    """
    sent_at = datetime.now(UTC)
    deadline = time.monotonic() + _TIMEOUTS_PER_RESPONSE * (client.timeout.read or 30)
    try:
        with client.stream(method, url, **request) as response:
            body = _read_body(response, deadline)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = "its certificate is not trusted; see ca_file" if "CERTIFICATE" in str(error) else type(error).__name__
        raise ServerError(f"no answer from the server: {why}") from None
    if excess := json_excess(body):
        raise ServerError(f"the answer is {excess}")
    stated_time = _parse_date(response.headers.get("Date", ""))
    # The time that the response took is taken off, so that this is no later than the moment of the search.
    server_time = stated_time - (datetime.now(UTC) - sent_at) if stated_time else sent_at
    retry_after = _seconds_to_wait(response.headers.get("Retry-After", ""), now=stated_time or sent_at)
    return Response(status=response.status_code, body=body, time=server_time, retry_after=retry_after)


def _read_body(response: httpx.Response, deadline: float) -> bytes:
    # Each chunk is unpacked whole, so a body that is packed twice could fill the memory in one step.
    if "," in response.headers.get("Content-Encoding", ""):
        raise ServerError("the answer is compressed more than once")
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
            raise ServerError("the answer is too large or too slow; lower page_size")
    return bytes(body)


def _seconds_to_wait(retry_after: str, now: datetime) -> float:
    """Read the header Retry-After, which holds either seconds or a date."""
    retry_after = retry_after.strip()
    if retry_after.isdecimal():
        seconds = float(retry_after[:9])
    else:
        until = _parse_date(retry_after) or now
        seconds = (until - now).total_seconds()
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


def _parse_date(header: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(header)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
