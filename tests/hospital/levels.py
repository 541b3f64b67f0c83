"""How ill a synthetic patient is, and the blood results that show it.

The levels lie far from every threshold, so whether someone should be alerting is never a close call.
"""

from enum import IntEnum
from math import exp, log


class Level(IntEnum):
    WELL = 0
    # Below the high band, but a rise from well that is large enough to alert.
    MODERATE = 1
    ILL = 2
    WORSE = 3


# The LOINC code and unit of each thing that is measured.
TESTS = {
    "crp": ("1988-5", "mg/L"),
    "ldh": ("2532-0", "U/L"),
    "lymphocytes_pct": ("736-9", "%"),
    "neutrophils_pct": ("770-8", "%"),
    "platelets": ("777-3", "10*9/L"),
    "urea_nitrogen": ("3094-0", "mg/dL"),
    "potassium": ("2823-3", "mmol/L"),
    "sodium": ("2951-2", "mmol/L"),
    "hemoglobin": ("718-7", "g/dL"),
    "lactate": ("2524-7", "mmol/L"),
    "spo2": ("59408-5", "%"),
    "heart_rate": ("8867-4", "/min"),
}
# For how many hours a value counts. Any other counts for 72.
LIFE_HOURS = {"spo2": 24, "heart_rate": 24}


def _within(ranges, random):
    return {name: round(random.uniform(low, high), 1) for name, (low, high) in ranges.items()}


class Nomogram:
    """Results for `lnlca`, whose published formula gives the true risk."""

    model = "lnlca"
    ages = range(50, 76)
    levels = (Level.WELL, Level.ILL, Level.WORSE)

    def results(self, level, age, random):
        ranges = {
            Level.WELL: {"crp": (3, 9), "lymphocytes_pct": (30, 35), "neutrophils_pct": (55, 62), "ldh": (150, 200)},
            Level.MODERATE: {"crp": (60, 70), "lymphocytes_pct": (12, 14), "neutrophils_pct": (76, 80)},
            Level.ILL: {"crp": (95, 105), "lymphocytes_pct": (9, 10), "neutrophils_pct": (80, 84)},
            Level.WORSE: {"crp": (190, 220), "lymphocytes_pct": (4, 5), "neutrophils_pct": (88, 92)},
        }
        values = _within(ranges[level], random)
        if level != Level.WELL:
            # The LDH is chosen to bring the risk to the level's, whatever the age.
            risk = {Level.MODERATE: 0.42, Level.ILL: 0.75, Level.WORSE: 0.98}[level]
            lacking = log(risk / (1 - risk)) - self._log_odds(values | {"age": age, "ldh": 0})
            values["ldh"] = round(lacking / 0.0070514)
        return values

    def risk(self, inputs):
        """Return the true probability, or None where the formula lacks an input."""
        if not {"age", "crp", "ldh", "lymphocytes_pct", "neutrophils_pct"} <= inputs.keys():
            return None
        return 1 / (1 + exp(-self._log_odds(inputs)))

    def _log_odds(self, inputs):
        """Equation 9 of the nomogram's paper."""
        return (
            -3.662636
            + 0.0735038 * inputs["age"]
            + 0.0110451 * inputs["crp"]
            + 0.0070514 * inputs["ldh"]
            - 0.1624422 * inputs["lymphocytes_pct"]
            - 0.0327053 * inputs["neutrophils_pct"]
        )


class Pooled:
    """Results for `covid-pooled`, which scores with gaps. Those who are ill are so mainly by their CRP and LDH."""

    model = "covid-pooled"
    ages = range(70, 76)
    levels = (Level.WELL, Level.ILL)

    def results(self, level, age, random):
        ranges = {
            Level.WELL: {"crp": (3, 9), "ldh": (150, 200), "lymphocytes_pct": (30, 35), "urea_nitrogen": (10, 14)},
            Level.ILL: {"crp": (300, 310), "ldh": (1500, 1550), "lymphocytes_pct": (9, 10), "urea_nitrogen": (27, 28)},
        }
        normal = {"platelets": (240, 250), "spo2": (96.5, 97.5), "heart_rate": (78, 82)}
        return _within(ranges[level] | normal, random)

    def risk(self, inputs):
        """Return None, because this model has no formula apart from the code under test."""


SCALES = {scale.model: scale for scale in (Nomogram(), Pooled())}
