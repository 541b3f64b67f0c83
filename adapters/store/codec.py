"""Records as stored: JSON by field name, without defaults, so that a later release can add fields."""

from hashlib import blake2b
from typing import Any, TypeAlias

import msgspec

from wardwatch.engine.records import Patient, Result, Stay

Kept: TypeAlias = Result | Patient | Stay

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Result, Patient, Stay)}
_DEFAULTS = {kind: {field.name: field.default for field in msgspec.structs.fields(kind)} for kind in _KINDS.values()}
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: value.item())


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def encode(record: Kept) -> bytes:
    defaults = _DEFAULTS[type(record)]
    fields = {
        k: v for k, v in msgspec.structs.asdict(record).items() if v != defaults[k] and k not in ("origin", "position")
    }
    return _ENCODER.encode([type(record).__name__, fields])


def decode(bodies: list[str]) -> list[Kept]:
    kept = []
    for kind, fields in msgspec.json.decode(f"[{','.join(bodies)}]"):
        if type(fields.get("code")) is list:
            fields["code"] = tuple(map(tuple, fields["code"]))
        kept.append(_KINDS[kind](**fields))
    return kept


def name_of(record: Kept) -> str:
    """What all its versions share."""
    return (
        record.id
        if isinstance(record, Result)
        else f"{'Patient' if isinstance(record, Patient) else 'Encounter'}/{record.id}"
    )
