"""Who is calling, and what they may do."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import get_args

import jwt
from fastapi import HTTPException, Request

from wardwatch.adapters.settings import Http, Right, secret
from wardwatch.adapters.store import audit
from wardwatch.engine.errors import SettingsError

COOKIE = "wardwatch"
_MAIN_TOKEN_NAME = "main token"
_SHORTEST_OFF_LOOPBACK = 20
_SESSION_ALGORITHM = "HS256"


@dataclass(frozen=True)
class Caller:
    """Whoever sent a request."""

    # This is the name of their token, or the issuer of a signed one.
    credential: str
    rights: frozenset[Right]
    # This is as they typed it at sign-in. Only the credential is proved.
    name: str = ""
    # After a sign-in to the board, its forms must send this back.
    form_key: str = ""

    @property
    def who(self) -> str:
        """The caller as the audit log names them."""
        return audit.who(self.name, self.credential)


class Access:
    """The tokens that the server takes, and the board's sessions.

    Raises `SettingsError` if a token cannot be read, is too short, or repeats another's name or secret.
    """

    def __init__(self, settings: Http, main_token: str) -> None:
        tokens = [(main_token, Caller(_MAIN_TOKEN_NAME, frozenset(get_args(Right))))]
        tokens += [(secret(token.secret), Caller(token.name, token.may)) for token in settings.tokens]
        is_exposed = not settings.host.is_loopback or settings.public_url
        shortest = _SHORTEST_OFF_LOOPBACK if is_exposed else 1
        if any(len(token.strip()) < shortest for token, _ in tokens):
            raise SettingsError(f"a token cannot be empty, and off loopback needs {_SHORTEST_OFF_LOOPBACK} characters")
        # Tokens are found by their digests, so that the time that a look-up takes says nothing about them.
        self._callers = {_digest(token): caller for token, caller in tokens}
        # A session is signed with its own token, so it ends when that is changed, and every replica accepts it.
        self._session_keys = {
            caller.credential: hmac.digest(digest, b"sign-in", sha256) for digest, caller in self._callers.items()
        }
        if len(self._session_keys) < len(tokens):
            raise SettingsError("two tokens have the same name or the same secret")
        self.session_seconds = int(3600 * settings.session_hours)

    def by_token(self, token: str) -> Caller | None:
        """Return the holder of a bearer token, or None if it is not one of ours."""
        return self._callers.get(_digest(token))

    def session_for(self, caller: Caller, name: str) -> str:
        """Return the cookie for someone who has signed in under this name."""
        claims = {"name": name, "jti": secrets.token_urlsafe(16), "exp": int(time.time()) + self.session_seconds}
        return jwt.encode(claims, self._session_keys[caller.credential], _SESSION_ALGORITHM)

    def by_session(self, cookie: str) -> Caller | None:
        """Return who is signed in with this cookie, or None. A session may never write."""
        for caller in self._callers.values():
            key = self._session_keys[caller.credential]
            try:
                claims = jwt.decode(cookie, key, [_SESSION_ALGORITHM], options={"require": ["exp", "jti"]})
            except jwt.PyJWTError:
                continue
            return replace(caller, rights=caller.rights - {"write"}, name=claims["name"], form_key=claims["jti"])
        return None


def caller_of(request: Request) -> Caller:
    """Return the caller that the middleware has found for this request."""
    caller: Caller = request.scope["caller"]
    return caller


def needs(right: Right) -> Callable[[Request], Awaitable[None]]:
    """Return a dependency for a route, which raises a 403 unless the caller has this right."""

    async def check(request: Request) -> None:
        if right not in caller_of(request).rights:
            raise HTTPException(403, f"This needs a token that may {right}")

    return check


def _digest(token: str) -> bytes:
    return sha256(token.strip().encode(errors="replace")).digest()
