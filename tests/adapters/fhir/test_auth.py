import base64
import hashlib
import json
from urllib.parse import parse_qsl

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from wardwatch.adapters.fhir.auth import public_key_set
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.settings import Server

KEYS = {"RSA": lambda: rsa.generate_private_key(65537, 2048), "EC": lambda: ec.generate_private_key(ec.SECP384R1())}


@pytest.fixture(params=KEYS)
def smart(request, ehr, tmp_path):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key").write_bytes(KEYS[request.param]().private_bytes(*form))
    key = f"file:{tmp_path / 'key'}"
    return {"url": ehr.url, "token_url": f"{ehr.url}/token", "auth": "smart", "client_id": "ward", "private_key": key}


def sign_in(ehr, server, takes):
    """Return the assertions that a client sends, to a server that takes those that pass a test."""
    assertions = []

    def answer(method, target, headers, body):
        if target != "/token":
            return 200, {}
        assertions.append(dict(parse_qsl(body.decode()))["client_assertion"])
        is_taken = takes(jwt.get_unverified_header(assertions[-1]))
        return (200, {"access_token": "token"}) if is_taken else (400, {"error": "invalid_client"})

    ehr.answer = answer
    client = FhirClient(server, "")
    with client.http:
        client.get("metadata")
    return assertions


@pytest.mark.parametrize("key_id", [None, "ours"])
def test_an_assertion_names_a_key_of_the_public_set(ehr, smart, key_id):
    server = Server(**smart, key_id=key_id)
    (assertion,) = sign_in(ehr, server, lambda header: "kid" in header)
    (public,) = public_key_set(server, None, server)["keys"]
    assert jwt.decode(assertion, jwt.PyJWK(public).key, [public["alg"]], audience=server.token_url)["iss"] == "ward"
    members = {name: value for name, value in public.items() if name not in ("kid", "alg", "use")}
    assert set(members) in ({"e", "kty", "n"}, {"crv", "kty", "x", "y"})
    digest = hashlib.sha256(json.dumps(members, sort_keys=True, separators=(",", ":")).encode()).digest()
    thumbprint = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    assert jwt.get_unverified_header(assertion)["kid"] == public["kid"] == (key_id or thumbprint)


def test_a_key_that_was_registered_under_another_id_still_works(ehr, smart):
    assertions = sign_in(ehr, Server(**smart), lambda header: header.get("kid", "theirs") == "theirs")
    assert ["kid" in jwt.get_unverified_header(each) for each in assertions] == [True, False]
