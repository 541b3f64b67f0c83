"""Records as stored: JSON by field name, without defaults, so that a later release can add fields."""

from hashlib import blake2b
from typing import Any, TypeAlias, get_args

import msgspec

from wardwatch.engine.records import Entry, Location, Patient, Specimen, Stay

Kept: TypeAlias = Entry | Specimen | Patient | Stay | Location

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Kept)}
_DEFAULTS = {kind: {field.name: field.default for field in msgspec.structs.fields(kind)} for kind in _KINDS.values()}
# These say where and how a record was read, which is no part of what it says.
_NOT_STORED = frozenset(("origin", "position", "label"))
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: value.item())


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def encode(record: Kept) -> bytes:
    defaults = _DEFAULTS[type(record)]
    fields = {
        name: value
        for name, value in msgspec.structs.asdict(record).items()
        if value != defaults[name] and name not in _NOT_STORED
    }
    return _ENCODER.encode([type(record).__name__, fields])


def digest_of(record: Kept) -> str:
    """Return the key of a version. Versions that share it say the same, so only the latest of them is kept."""
    ignored: dict[str, Any] = {"received": None}
    if isinstance(record, Stay) and record.event not in ("", "result"):
        # The order of a stay's events matters, so only a resend of the same event is a repeat.
        ignored["updated"] = None
    elif record.states and not isinstance(record, Entry):
        # Every HL7 v2 message repeats the patient and the visit.
        ignored |= {"version": "", "updated": None}
    return digest(encode(msgspec.structs.replace(record, **ignored)))


def decode(bodies: list[str]) -> list[Kept]:
    kept = []
    for kind, fields in msgspec.json.decode(f"[{','.join(bodies)}]"):
        for name, value in fields.items():
            if type(value) is list:
                fields[name] = _as_tuple(value)
        kept.append(_KINDS[kind](**fields))
    return kept


def as_stored(record: Kept) -> Kept:
    """Return a record as it will be when it is read back, with its times as text."""
    return decode([encode(record).decode()])[0]


def _as_tuple(items: list[Any]) -> tuple[Any, ...]:
    """JSON has only lists, and a record must be hashable."""
    return tuple([_as_tuple(item) if type(item) is list else item for item in items])


def name_of(record: Kept) -> str:
    """Return the name that all versions of a record share."""
    if isinstance(record, Entry):
        return record.id
    kind = "Encounter" if isinstance(record, Stay) else type(record).__name__
    return f"{kind}/{record.id}"
