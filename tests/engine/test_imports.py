import subprocess
import sys

import wardwatch.engine

PROBE = """
import os, sys, threading
from wardwatch.engine import Ward, load
load("lnlca").score({"age": 70, "ldh": 420, "crp": 95, "lymphocytes_pct": 12, "neutrophils_pct": 81}).explain()
heavy = ("fhir", "onnx", "wardwatch.adapters", "training", "numpy", "typer", "rich", "fastapi", "httpx", "sklearn")
print([name for name in sys.modules if any(word in name for word in heavy)])
print(len(os.listdir("/proc/self/task")) if sys.platform == "linux" else threading.active_count())
"""


def test_the_engine_loads_nothing_heavy_and_starts_no_thread():
    assert subprocess.check_output([sys.executable, "-c", PROBE], text=True).split() == ["[]", "1"]


def test_the_public_names():
    assert " ".join(wardwatch.engine.__all__) == (
        "Assessment Explanation InputError InvalidValueError Manifest Model ModelError PanelAssessment Patient "
        "Predictions Result Scorer SettingsError Site Stay UnknownInputError Ward WardwatchError load save "
        "shipped_models"
    )
