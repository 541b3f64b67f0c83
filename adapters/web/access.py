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
MAIN = "main token"
_SHORTEST_OFF_LOOPBACK = 20


@dataclass(frozen=True)
class Caller:
    credential: str
    rights: frozenset[Right]
    # As typed at sign-in. Only the credential is proved.
    name: str = ""
    # Set for a board sign-in: what its forms must send back.
    form_key: str = ""

    @property
    def who(self) -> str:
        return audit.who(self.name, self.credential)


def _digest(token: str) -> bytes:
    return sha256(token.strip().encode(errors="replace")).digest()


class Access:
    def __init__(self, settings: Http, main_token: str) -> None:
        named = [(main_token, Caller(MAIN, frozenset(get_args(Right))))]
        named += [(secret(each.secret), Caller(each.name, each.may)) for each in settings.tokens]
        exposed = not settings.host.is_loopback or settings.public_url
        if min(len(token.strip()) for token, _ in named) < (_SHORTEST_OFF_LOOPBACK if exposed else 1):
            raise SettingsError(f"a token cannot be empty, and off loopback needs {_SHORTEST_OFF_LOOPBACK} characters")
        # By digest, so that the time that a look-up takes says nothing about a token.
        self._callers = {_digest(token): caller for token, caller in named}
        # A sign-in is signed with its own token, so it ends when that is changed, and every replica accepts it.
        self._keys = {
            caller.credential: (hmac.digest(key, b"sign-in", sha256), caller) for key, caller in self._callers.items()
        }
        if len(self._keys) < len(named):
            raise SettingsError("two tokens have the same name or the same secret")
        self.session_seconds = int(3600 * settings.session_hours)

    def by_token(self, token: str) -> Caller | None:
        return self._callers.get(_digest(token))

    def session_for(self, caller: Caller, name: str) -> str:
        claims = {"name": name, "jti": secrets.token_urlsafe(16), "exp": int(time.time()) + self.session_seconds}
        return jwt.encode(claims, self._keys[caller.credential][0], "HS256")

    def by_session(self, cookie: str) -> Caller | None:
        for key, caller in self._keys.values():
            try:
                claims = jwt.decode(cookie, key, ["HS256"], options={"require": ["exp", "jti"]})
            except jwt.PyJWTError:
                continue
            return replace(caller, rights=caller.rights - {"write"}, name=claims["name"], form_key=claims["jti"])
        return None


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def needs(right: Right) -> Callable[[Request], Awaitable[None]]:
    async def check(request: Request) -> None:
        if right not in caller_of(request).rights:
            raise HTTPException(403, f"This needs a token that may {right}")

    return check
