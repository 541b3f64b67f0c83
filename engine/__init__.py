"""Early warning from routine results. The engine has no network, database, clock or global state."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import Bedside, News2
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
from wardwatch.engine.models.model import Assessment, Model
from wardwatch.engine.models.scorer import Attributions, Predictions, Scorer, Spreads
from wardwatch.engine.records import Diagnosis, Patient, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.refusals import Refusal, RefusalKind
from wardwatch.engine.ward import Ward

if TYPE_CHECKING:
    from wardwatch.engine.alerts.alert import Alert
    from wardwatch.engine.assessment_table import AssessmentTable
    from wardwatch.engine.models.batch import Assessments
    from wardwatch.engine.timeline.charts import Chart, ChartBatch
    from wardwatch.engine.timeline.readings import Reading

__all__ = [
    "Alert",
    "Analyte",
    "Assessment",
    "AssessmentTable",
    "Assessments",
    "Attributions",
    "Bedside",
    "Chart",
    "ChartBatch",
    "Diagnosis",
    "Explanation",
    "Input",
    "InputError",
    "InvalidValueError",
    "Manifest",
    "Model",
    "ModelError",
    "News2",
    "PanelAssessment",
    "Patient",
    "Predictions",
    "Reading",
    "Refusal",
    "RefusalKind",
    "Result",
    "Scorer",
    "SettingsError",
    "Site",
    "Spreads",
    "Stay",
    "UnknownInputError",
    "Ward",
    "WardwatchError",
    "load",
    "save",
    "shipped_models",
]

# The modules of these load numpy, so each is imported only when its name is first used.
_LAZY_MODULES = {
    "Alert": "alerts.alert",
    "AssessmentTable": "assessment_table",
    "Assessments": "models.batch",
    "Chart": "timeline.charts",
    "ChartBatch": "timeline.charts",
    "Reading": "timeline.readings",
}

# A type checker that saw this would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
