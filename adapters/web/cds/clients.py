"""Checks the tokens that EHRs sign."""

import time
from pathlib import Path
from typing import Any

import jwt
from fastapi import HTTPException
from sqlalchemy import delete, select

from wardwatch.adapters.settings import Cds
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.web.access import Caller
from wardwatch.engine.errors import SettingsError

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_REQUIRED_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
_LEEWAY_SECONDS = 60
_LONGEST_LIFE_SECONDS = 3600


def read_keys(path: str) -> list[jwt.PyJWK]:
    """Return the keys in a JSON Web Key Set. Raises `SettingsError` if the file cannot be read as one."""
    try:
        return jwt.PyJWKSet.from_json(Path(path).read_text(encoding="utf-8-sig")).keys
    except (OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
        raise SettingsError(f"{path} cannot be read as a JSON Web Key Set: {type(error).__name__}") from None


class CdsClients:
    """The EHRs that may call. Their keys come only from the settings, whatever a token's `jku` says."""

    def __init__(self, settings: Cds, database: Database) -> None:
        self._keys_by_issuer = {client.issuer: read_keys(client.keys) for client in settings.clients}
        self._database = database

    def caller(self, token: str, url: str) -> Caller:
        """Return the EHR that signed a token for this URL. Raises a 401 if the token is not good, or is used again."""
        issuer, claims = self._verify(token, url)
        expires = int(claims["exp"])
        if expires > time.time() + _LONGEST_LIFE_SECONDS + _LEEWAY_SECONDS:
            raise _refused("it lasts for over an hour")
        self._spend(issuer, claims["jti"], expires)
        return Caller(credential=issuer, rights=frozenset(("read", "act")))

    def _verify(self, token: str, url: str) -> tuple[str, dict[str, Any]]:
        """Return the token's issuer and its claims."""
        try:
            issuer = str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
            key_id = jwt.get_unverified_header(token).get("kid")
            key = next((known.key for known in self._keys_by_issuer.get(issuer, ()) if known.key_id == key_id), None)
            if key is None:
                raise _refused("its issuer and key are not in cds.clients")
            claims = jwt.decode(
                token,
                key,
                algorithms=_ALGORITHMS,
                options={"require": _REQUIRED_CLAIMS},
                audience=url,
                leeway=_LEEWAY_SECONDS,
            )
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            raise _refused(type(error).__name__) from None
        return issuer, claims

    def _spend(self, issuer: str, token_id: str, expires: int) -> None:
        """Record a token as used, in the database, so that no replica takes it again."""
        digest = codec.digest(repr((issuer, token_id)).encode())
        spent = schema.spent_tokens
        long_expired = spent.c.expires < time.time() - 2 * _LEEWAY_SECONDS
        with self._database.writing() as connection:
            self._database.lock(connection, [digest])
            connection.execute(delete(spent).where(long_expired))
            if connection.scalar(select(spent.c.digest).where(spent.c.digest == digest)):
                raise _refused("it has been used before")
            connection.execute(spent.insert(), {"digest": digest, "expires": expires})


def _refused(reason: str) -> HTTPException:
    return HTTPException(401, f"The signed token is refused: {reason}", {"WWW-Authenticate": "Bearer"})
