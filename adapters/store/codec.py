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
        k: v
        for k, v in msgspec.structs.asdict(record).items()
        if v != defaults[k] and k not in ("origin", "position", "label")
    }
    return _ENCODER.encode([type(record).__name__, fields])


def keyed(record: Kept) -> tuple[str, str]:
    """Its digest and body. Every HL7 v2 message repeats the patient and the visit, so only the last repeat is kept."""
    body = encode(record)
    is_repeat = record.states and not isinstance(record, Result)
    return digest(
        encode(msgspec.structs.replace(record, version="", updated=None)) if is_repeat else body
    ), body.decode()


def decode(bodies: list[str]) -> list[Kept]:
    kept = []
    for kind, fields in msgspec.json.decode(f"[{','.join(bodies)}]"):
        if type(fields.get("code")) is list:
            fields["code"] = tuple(map(tuple, fields["code"]))
        if "states" in fields:
            fields["states"] = tuple(fields["states"])
        kept.append(_KINDS[kind](**fields))
    return kept


def name_of(record: Kept) -> str:
    """What all its versions share."""
    return (
        record.id
        if isinstance(record, Result)
        else f"{'Patient' if isinstance(record, Patient) else 'Encounter'}/{record.id}"
    )
