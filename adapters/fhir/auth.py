"""Bearer tokens: fixed, or from OAuth client credentials or SMART Backend Services."""

import hashlib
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
from jwt.utils import base64url_encode

from wardwatch.adapters.fhir.http import NOT_JSON, Response, ServerError, send
from wardwatch.adapters.settings import Server, secret
from wardwatch.engine.errors import SettingsError

_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# RFC 7638 takes the thumbprint of an RSA or EC key from these members.
_THUMBPRINT_MEMBERS = ("crv", "e", "kty", "n", "x", "y")
_ACCEPT = {"Accept": "application/json"}
_ASSERTION_SECONDS = 240
_USUAL_TOKEN_SECONDS = 300
# A token is renewed after this share of its life.
_RENEW_AFTER_SHARE = 0.8


def _signing_key(reference: str) -> tuple[Any, str]:
    """Return the private key that a secret holds, and the algorithm that SMART signs with for it."""
    pem = secret(reference)
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        raise SettingsError("private_key is not an unencrypted PEM key") from None
    if isinstance(key, rsa.RSAPrivateKey):
        return key, "RS384"
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.key_size == 384:
        return key, "ES384"
    raise SettingsError("private_key must be RSA, or on the curve P-384")


def public_key_set(*servers: Server | None) -> dict[str, list[dict[str, str]]]:
    """Return the JSON Web Key Set that a site registers with those of the servers that use SMART."""
    keys = []
    for server in servers:
        if server and server.auth == "smart" and (key := _public_key(server)) not in keys:
            keys.append(key)
    return {"keys": keys}


def _public_key(server: Server) -> dict[str, str]:
    """Return the server's public key as a JSON Web Key. Without `key_id`, its `kid` is its thumbprint."""
    key, algorithm = _signing_key(server.private_key or "")
    whole = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    members = {name: whole[name] for name in _THUMBPRINT_MEMBERS if name in whole}
    thumbprint = base64url_encode(hashlib.sha256(msgspec.json.encode(members)).digest()).decode()
    return members | {"kid": server.key_id or thumbprint, "alg": algorithm, "use": "sig"}


def _json_fields(response: Response) -> dict[str, Any]:
    try:
        return msgspec.json.decode(response.body, type=dict[str, Any])
    except NOT_JSON:
        return {}


def _required_field(response: Response, name: str, source: str) -> str:
    value = _json_fields(response).get(name) if response.status == 200 else None
    if not isinstance(value, str):
        raise ServerError(f"{source} answered {response.status} and gave no {name}", 401, response.retry_after)
    return value


class Credentials:
    """Signs in to one server. Its secrets are read whenever they are needed, so they can change without a restart."""

    def __init__(self, server: Server, http: httpx.Client, scope: str) -> None:
        self._server = server
        self._http = http
        self._scope = server.scope or scope
        self._token = ""
        self._renew_at = 0.0
        self._lock = threading.Lock()
        # The secrets are read once now, so that a mistake in them shows at the start.
        for reference in filter(None, (server.token, server.client_secret)):
            secret(reference)
        if server.private_key:
            _signing_key(server.private_key)

    def headers(self, renew: bool = False) -> dict[str, str]:
        """Return the headers that authorize a request. With `renew`, a new token is fetched even if one is held."""
        if self._server.auth == "none":
            return {}
        if self._server.auth == "bearer":
            return {"Authorization": f"Bearer {secret(self._server.token or '')}"}
        with self._lock:
            if renew or time.monotonic() >= self._renew_at:
                self._renew()
            return {"Authorization": f"Bearer {self._token}"}

    def _renew(self) -> None:
        asked_at = time.monotonic()
        url = self._server.token_url or self._discover_token_url()
        self._server.check_transport(url)
        response = self._ask_by_assertion(url) if self._server.auth == "smart" else self._ask_by_secret(url)
        self._token = _required_field(response, "access_token", "the token endpoint")
        # The token is opaque, so only `expires_in` says when it ends.
        lifetime = str(_json_fields(response).get("expires_in", "")).partition(".")[0]
        seconds = float(lifetime) if lifetime.isdecimal() else _USUAL_TOKEN_SECONDS
        self._renew_at = asked_at + _RENEW_AFTER_SHARE * seconds

    def _discover_token_url(self) -> str:
        url = f"{self._server.url.rstrip('/')}/.well-known/smart-configuration"
        response = send(self._http, "GET", url, headers=_ACCEPT)
        return _required_field(response, "token_endpoint", "the SMART configuration")

    def _ask_by_secret(self, url: str) -> Response:
        name = quote(self._server.client_id or "", safe="")
        password = quote(secret(self._server.client_secret or ""), safe="")
        return send(self._http, "POST", url, headers=_ACCEPT, data=self._form(), auth=(name, password))

    def _ask_by_assertion(self, url: str) -> Response:
        response = self._send_assertion(url, {"kid": _public_key(self._server)["kid"]})
        is_key_refused = response.status in (400, 401) and _json_fields(response).get("error") != "invalid_scope"
        if is_key_refused and not self._server.key_id:
            # A server that holds the key under another id may still find it when none is named.
            return self._send_assertion(url, {})
        return response

    def _send_assertion(self, url: str, header: dict[str, str]) -> Response:
        key, algorithm = _signing_key(self._server.private_key or "")
        claims = {
            "iss": self._server.client_id,
            "sub": self._server.client_id,
            "aud": url,
            "exp": int(time.time()) + _ASSERTION_SECONDS,
            "jti": uuid.uuid4().hex,
        }
        assertion = jwt.encode(claims, key, algorithm=algorithm, headers=header)
        proof = {"client_assertion_type": _ASSERTION_TYPE, "client_assertion": assertion}
        return send(self._http, "POST", url, headers=_ACCEPT, data=self._form() | proof)

    def _form(self) -> dict[str, str]:
        return {"grant_type": "client_credentials", "scope": self._scope}
