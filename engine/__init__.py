"""Risk of death in hospital from routine results. No network, database, clock or global state."""

from wardwatch.engine.assessment import Assessment, PanelAssessment
from wardwatch.engine.errors import (
    InputError,
    InvalidValueError,
    ModelError,
    SettingsError,
    UnknownInputError,
    WardwatchError,
)
from wardwatch.engine.explanation import Explanation
from wardwatch.engine.models.folder import load, save, shipped_models
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.scorer import Predictions, Scorer
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.ward import Ward

__all__ = [
    "Assessment",
    "Explanation",
    "InputError",
    "InvalidValueError",
    "Manifest",
    "Model",
    "ModelError",
    "PanelAssessment",
    "Patient",
    "Predictions",
    "Result",
    "Scorer",
    "SettingsError",
    "Site",
    "Stay",
    "UnknownInputError",
    "Ward",
    "WardwatchError",
    "load",
    "save",
    "shipped_models",
]
