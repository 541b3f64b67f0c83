import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

import wardwatch.engine

PROBE = """
import os, sys, threading
from wardwatch.engine import Input, Refusal, RefusalKind, Ward, load
load("lnlca").score({"age": 70, "ldh": 420, "crp": 95, "lymphocytes_pct": 12, "neutrophils_pct": 81}).explain()
heavy = ("fhir", "onnx", "wardwatch.adapters", "training", "numpy", "typer", "rich", "fastapi", "httpx", "sklearn")
print([name for name in sys.modules if any(word in name for word in heavy)])
print(len(os.listdir("/proc/self/task")) if sys.platform == "linux" else threading.active_count())
"""


def test_the_engine_loads_nothing_heavy_and_starts_no_thread():
    assert subprocess.check_output([sys.executable, "-c", PROBE], text=True).split() == ["[]", "1"]


def test_the_public_names():
    assert " ".join(wardwatch.engine.__all__) == (
        "Alert Analyte Assessment AssessmentTable Assessments Attributions Bedside Chart ChartBatch Diagnosis "
        "Explanation Input InputError InvalidValueError Manifest Model ModelError News2 PanelAssessment Patient "
        "Predictions Reading Refusal RefusalKind Result Scorer SettingsError Site Spreads Stay UnknownInputError Ward "
        "WardwatchError load save shipped_models"
    )


def test_each_public_name_can_be_imported_and_no_other():
    assert [getattr(wardwatch.engine, name).__name__ for name in wardwatch.engine.__all__] == wardwatch.engine.__all__
    assert set(wardwatch.engine.__all__) <= set(dir(wardwatch.engine))
    with pytest.raises(AttributeError, match="Assesment"):
        _ = wardwatch.engine.Assesment


def test_the_models_import_neither_in_a_circle_nor_what_builds_on_them():
    graph = grimp.build_graph("wardwatch.engine", cache_dir=None)
    models = graph.find_children("wardwatch.engine.models")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in models}
    # Sorting raises an error if there is a circle.
    imported = set(TopologicalSorter(imports).static_order())
    assert {module.split(".")[2] for module in imported}.isdisjoint({"assessment", "ward", "alerts", "timeline"})
