"""A model is a folder: `manifest.json`, its weights and `card.md`. Loading reads those three as data, and no more."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.manifest import FORMAT_VERSION, Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.nomogram import nomogram
from wardwatch.engine.models.recalibrated import RecalibratedScorer
from wardwatch.engine.models.rules import RuleScorer
from wardwatch.engine.models.scorer import Scorer
from wardwatch.engine.schema import describe

ScorerFactory: TypeAlias = Callable[[Manifest, bytes], Scorer]

DEFAULT_MODEL = "covid-pooled"
MANIFEST = "manifest.json"
CARD = "card.md"
MAX_FILE_BYTES = 256 * 2**20


def _onnx(manifest: Manifest, weights: bytes) -> Scorer:
    from wardwatch.engine.models.onnx import OnnxScorer

    return OnnxScorer(manifest, weights)


def _additive(manifest: Manifest, weights: bytes) -> Scorer:
    from wardwatch.engine.models.additive import AdditiveScorer

    return AdditiveScorer(manifest, weights)


_SCORERS: Mapping[str, ScorerFactory] = {
    "nomogram": nomogram,
    "rules": RuleScorer,
    "onnx": _onnx,
    "additive": _additive,
}


def _shipped() -> dict[str, Path]:
    package = find_spec("wardwatch.artifacts")
    assert package is not None
    assert package.origin is not None
    # Each folder is found through its manifest, because an editable install links files one by one.
    manifests = Path(package.origin).parent.glob(f"*/{MANIFEST}")
    return {manifest.parent.name: manifest.resolve().parent for manifest in sorted(manifests)}


def shipped_models() -> list[str]:
    """Return the names of the models that come with wardwatch, which `load` takes."""
    return list(_shipped())


def load(model: str | PathLike[str] = DEFAULT_MODEL, *, scorers: Mapping[str, ScorerFactory] | None = None) -> Model:
    """Return a shipped model by its name, or the model in a folder.

    `scorers` adds kinds of scorer that a manifest may name. Each is a factory, which gets the manifest and the bytes
    of the weights. Raises ModelError if the model is unknown, damaged, contradictory or in a newer format.
    """
    try:
        return assemble(*contents(model), scorers)
    except (OSError, ValueError, RuntimeError, ModelError) as error:
        raise ModelError(f"cannot load the model {str(model)!r}: {describe(error)}") from None


def contents(model: str | PathLike[str]) -> tuple[Manifest, bytes, str]:
    """Return a model's manifest, weights and card, checked against each other."""
    shipped = _shipped()
    folder = shipped[model] if isinstance(model, str) and model in shipped else Path(model)
    if not folder.is_dir():
        raise ValueError(f"it is neither a folder nor a shipped model ({', '.join(shipped)})")
    manifest = _parse_manifest(_read(folder, MANIFEST))
    weights = _read_checked(folder, manifest.weights, manifest)
    card = _read_checked(folder, CARD, manifest)
    return manifest, weights, card.decode()


def assemble(
    manifest: Manifest, weights: bytes, card: str = "", scorers: Mapping[str, ScorerFactory] | None = None
) -> Model:
    """Return the model that these parts make. Raises ModelError or ValueError if they do not fit together."""

    def build(manifest: Manifest, weights: bytes) -> Scorer:
        if manifest.scorer not in kinds:
            raise ModelError(f"its scorer {manifest.scorer!r} is not one of {', '.join(kinds)}; pass it in `scorers`")
        return kinds[manifest.scorer](manifest, weights)

    kinds: dict[str, ScorerFactory] = {
        **_SCORERS,
        "recalibrated": partial(RecalibratedScorer, build=build),
        **(scorers or {}),
    }
    return Model(build(manifest, weights), card)


def save(folder: str | PathLike[str], manifest: Manifest, weights: bytes, card: str) -> None:
    """Write a model's folder in the current format, with its checksums.

    It takes the manifest, the bytes of the weights, and the card as Markdown. The folder is made if need be, and files
    of the same names are replaced. Raises OSError if they cannot be written.
    """
    files = {manifest.weights: weights, CARD: card.encode()}
    checksums = {name: sha256(data).hexdigest() for name, data in files.items()}
    sealed = manifest.model_copy(update={"checksums": checksums})
    # A model that takes no measurement has no trigger to state.
    left_out = set() if manifest.takes_measurements else {"trigger"}
    files[MANIFEST] = (sealed.model_dump_json(indent=2, exclude_none=True, exclude=left_out) + "\n").encode()
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        Path(folder, name).write_bytes(data)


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
