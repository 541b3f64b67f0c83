"""Finds a model's folder, and reads its files as data."""

import json
from hashlib import sha256
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from wardwatch.engine.models.manifest import FORMAT_VERSION, Manifest

MANIFEST = "manifest.json"
CARD = "card.md"
MAX_FILE_BYTES = 256 * 2**20


def shipped_folders() -> dict[str, Path]:
    """Return the folder of each model that comes with wardwatch, by name."""
    package = find_spec("wardwatch.artifacts")
    assert package is not None
    assert package.origin is not None
    # Each folder is found through its manifest, because an editable install links files one by one.
    manifests = Path(package.origin).parent.glob(f"*/{MANIFEST}")
    return {manifest.parent.name: manifest.resolve().parent for manifest in sorted(manifests)}


def contents(model: str | PathLike[str]) -> tuple[Manifest, bytes, str]:
    """Return a model's manifest, weights and card, checked against each other."""
    shipped = shipped_folders()
    folder = shipped[model] if isinstance(model, str) and model in shipped else Path(model)
    if not folder.is_dir():
        raise ValueError(f"it is neither a folder nor a shipped model ({', '.join(shipped)})")
    manifest = _parse_manifest(_read(folder, MANIFEST))
    weights = _read_checked(folder, manifest.weights, manifest)
    card = _read_checked(folder, CARD, manifest)
    return manifest, weights, card.decode()


def _parse_manifest(data: bytes) -> Manifest:
    try:
        fields = json.loads(data)
    except ValueError as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if type(version) is not int:
        raise ValueError(f"{MANIFEST} has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(f"its format version {version} is newer than {FORMAT_VERSION}; upgrade wardwatch")
    return Manifest.model_validate(fields)


def _read(folder: Path, name: str) -> bytes:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{name} is a link to outside the folder")
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return path.read_bytes()


def _read_checked(folder: Path, name: str, manifest: Manifest) -> bytes:
    data = _read(folder, name)
    if sha256(data).hexdigest() != manifest.checksums.get(name):
        raise ValueError(f"{name} does not match its checksum in the manifest: it is damaged, or was edited")
    return data
