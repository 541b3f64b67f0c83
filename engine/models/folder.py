"""A model is a folder: `manifest.json`, its weights and `card.md`. Loading reads those three as data, and no more."""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from wardwatch.engine.bedside.news2 import News2Scorer
from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.folder_files import CARD, MANIFEST, contents, shipped_folders
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.nomogram import nomogram
from wardwatch.engine.models.recalibrated import RecalibratedScorer
from wardwatch.engine.models.rules import RuleScorer
from wardwatch.engine.models.scorer import Scorer
from wardwatch.engine.schema import describe

ScorerFactory: TypeAlias = Callable[[Manifest, bytes], Scorer]

DEFAULT_MODEL = "covid-pooled"


def _onnx(manifest: Manifest, weights: bytes) -> Scorer:
    from wardwatch.engine.models.onnx import OnnxScorer

    return OnnxScorer(manifest, weights)


def _additive(manifest: Manifest, weights: bytes) -> Scorer:
    from wardwatch.engine.models.additive import AdditiveScorer

    return AdditiveScorer(manifest, weights)


_SCORERS: Mapping[str, ScorerFactory] = {
    "nomogram": nomogram,
    "rules": RuleScorer,
    "news2": News2Scorer,
    "onnx": _onnx,
    "additive": _additive,
}


def shipped_models() -> list[str]:
    """Return the names of the models that come with wardwatch, which `load` takes."""
    return list(shipped_folders())


def load(model: str | PathLike[str] = DEFAULT_MODEL, *, scorers: Mapping[str, ScorerFactory] | None = None) -> Model:
    """Return a shipped model by its name, or the model in a folder.

    `scorers` adds kinds of scorer that a manifest may name. Each is a factory, which gets the manifest and the bytes
    of the weights. Raises ModelError if the model is unknown, damaged, contradictory or in a newer format.
    """
    try:
        return assemble(*contents(model), scorers)
    except (OSError, ValueError, RuntimeError, ModelError) as error:
        raise ModelError(f"cannot load the model {str(model)!r}: {describe(error)}") from None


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
