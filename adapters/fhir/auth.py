"""Bearer tokens: fixed, or from OAuth client credentials or SMART Backend Services."""

import threading
import time
import uuid
from typing import Any
from urllib.parse import quote

import httpx
import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wardwatch.adapters.fhir.http import ServerError, send
from wardwatch.adapters.settings import Server, secret
from wardwatch.engine.errors import SettingsError

_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


def _signing_key(reference: str) -> tuple[Any, str]:
    try:
        key = load_pem_private_key(secret(reference).encode(), None)
    except (ValueError, TypeError) as error:
        raise (
            error if isinstance(error, SettingsError) else SettingsError("private_key is not an unencrypted PEM key")
        ) from None
    if isinstance(key, rsa.RSAPrivateKey):
        return key, "RS384"
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.key_size == 384:
        return key, "ES384"
    raise SettingsError("private_key must be RSA, or on the curve P-384")


class Credentials:
    """Secrets are read each time that they are needed, so that they can be rotated without a restart."""

    def __init__(self, server: Server, http: httpx.Client, scope: str) -> None:
        self._server, self._http, self._scope = server, http, server.scope or scope
        self._token, self._renew_at, self._lock = "", 0.0, threading.Lock()
        for reference in filter(None, (server.token, server.client_secret)):
            secret(reference)
        if server.private_key:
            _signing_key(server.private_key)

    def headers(self, renew: bool = False) -> dict[str, str]:
        if self._server.auth == "none":
            return {}
        if self._server.auth == "bearer":
            return {"Authorization": f"Bearer {secret(self._server.token or '')}"}
        with self._lock:
            if renew or time.monotonic() >= self._renew_at:
                self._renew()
            return {"Authorization": f"Bearer {self._token}"}

    def _json(self, what: str, key: str, method: str, url: str, **request: Any) -> dict[str, Any]:
        answer = send(self._http, method, url, headers={"Accept": "application/json"}, **request)
        try:
            fields = msgspec.json.decode(answer.body, type=dict[str, Any]) if answer.status == 200 else {}
        except (msgspec.DecodeError, RecursionError):
            fields = {}
        if not isinstance(fields.get(key), str):
            raise ServerError(f"{what} answered {answer.status} and gave no {key}", 401, answer.retry_after)
        return fields

    def _renew(self) -> None:
        server, asked = self._server, time.monotonic()
        discovery = f"{server.url.rstrip('/')}/.well-known/smart-configuration"
        url = (
            server.token_url
            or self._json("the SMART configuration", "token_endpoint", "GET", discovery)["token_endpoint"]
        )
        server.check_transport(url)
        form, basic = {"grant_type": "client_credentials", "scope": self._scope}, None
        if server.auth == "smart":
            key, algorithm = _signing_key(server.private_key or "")
            claims = {
                "iss": server.client_id,
                "sub": server.client_id,
                "aud": url,
                "exp": int(time.time()) + 240,
                "jti": uuid.uuid4().hex,
            }
            assertion = jwt.encode(claims, key, algorithm, {"kid": server.key_id} if server.key_id else None)
            form |= {"client_assertion_type": _ASSERTION, "client_assertion": assertion}
        else:
            basic = quote(server.client_id or "", safe=""), quote(secret(server.client_secret or ""), safe="")
        granted = self._json("the token endpoint", "access_token", "POST", url, data=form, auth=basic)
        lifetime = str(granted.get("expires_in", "")).partition(".")[0]
        # The token is opaque, so only `expires_in` says when it ends.
        self._token, self._renew_at = (
            granted["access_token"],
            asked + 0.8 * (float(lifetime) if lifetime.isdecimal() else 300),
        )
