"""Checks the tokens that EHRs sign."""

import time
from pathlib import Path

import jwt
from fastapi import HTTPException
from sqlalchemy import delete, select

from wardwatch.adapters.settings import Cds
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.web.access import Caller
from wardwatch.engine.errors import SettingsError

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_LEEWAY_SECONDS, _LONGEST_LIFE_SECONDS = 60, 3600
_SPENT = schema.spent_tokens.c


def read_keys(path: str) -> list[jwt.PyJWK]:
    try:
        return jwt.PyJWKSet.from_json(Path(path).read_text(encoding="utf-8-sig")).keys
    except (OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
        raise SettingsError(f"{path} cannot be read as a JSON Web Key Set: {type(error).__name__}") from None


def _refused(reason: object) -> HTTPException:
    return HTTPException(401, f"The signed token is refused: {reason}", {"WWW-Authenticate": "Bearer"})


class CdsClients:
    """Keys come only from the settings, whatever a token's `jku` says."""

    def __init__(self, settings: Cds, database: Database) -> None:
        self._keys, self._database = {each.issuer: read_keys(each.keys) for each in settings.clients}, database

    def caller(self, token: str, url: str) -> Caller:
        try:
            issuer = str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
            key_id = jwt.get_unverified_header(token).get("kid")
            key = next((each.key for each in self._keys.get(issuer, ()) if each.key_id == key_id), None)
            if key is None:
                raise _refused("its issuer and key are not in cds.clients")
            required = ["iss", "aud", "exp", "iat", "jti"]
            claims = jwt.decode(token, key, _ALGORITHMS, {"require": required}, audience=url, leeway=_LEEWAY_SECONDS)
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            raise _refused(type(error).__name__) from None
        now, digest = time.time(), codec.digest(repr((issuer, claims["jti"])).encode())
        if int(claims["exp"]) > now + _LONGEST_LIFE_SECONDS + _LEEWAY_SECONDS:
            raise _refused("it lasts for over an hour")
        with self._database.writing() as connection:
            self._database.lock(connection, [digest])
            connection.execute(delete(schema.spent_tokens).where(_SPENT.expires < now - 2 * _LEEWAY_SECONDS))
            if connection.scalar(select(_SPENT.digest).where(_SPENT.digest == digest)):
                raise _refused("it has been used before")
            connection.execute(schema.spent_tokens.insert(), {"digest": digest, "expires": int(claims["exp"])})
        return Caller(issuer, frozenset(("read", "act")))
