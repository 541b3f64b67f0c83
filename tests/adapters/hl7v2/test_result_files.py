"""Whole files of invented results, each with the site's settings of the same name."""

import tomllib
from pathlib import Path

import pytest

from wardwatch.adapters import hl7v2
from wardwatch.adapters.settings import Settings
from wardwatch.engine.timeline.filing import Charts

FOLDER = Path(__file__).with_name("results")
VITAL_SIGNS = {"spo2": 93, "heart_rate": 104, "respiratory_rate": 26, "temperature": 38.2, "systolic_bp": 101}
LABS = [("crp", 150), ("lymphocytes_abs", 0.6), ("urea_nitrogen", 38)]


def readings_in_use(name):
    path = FOLDER / f"{name}.toml"
    settings = Settings(timezone="Europe/London", **(tomllib.loads(path.read_text()) if path.exists() else {}))
    received = hl7v2.read(FOLDER / f"{name}.hl7", settings)
    assert not received.problems
    charts = Charts(settings)
    charts.add(received)
    return [each for each in charts.chart("Z100").readings if each.verdict == "used"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bp-pair", [("systolic_bp", 132), ("diastolic_bp", 84)] * 2),
        ("correction-in-repeated-hour", [("crp", 150)]),
        ("iso2022jp", [("glucose", 140), *LABS]),
        ("monitor-units", VITAL_SIGNS.items()),
        ("msh7-milliseconds", [("crp", 150)]),
        ("name-without-code", [("lactate", 3.4)]),
        ("other-fluid-as-blood", []),
        ("venous-gas-as-spo2", [("spo2", 97), *LABS]),
    ],
)
def test_the_values_in_use(name, expected):
    assert sorted((each.analyte.name, each.value) for each in readings_in_use(name)) == sorted(expected)


def test_a_zone_that_only_msh7_states():
    assert [each.time.isoformat() for each in readings_in_use("zone-only-in-msh7")] == ["2021-07-10T08:00:00+00:00"]
