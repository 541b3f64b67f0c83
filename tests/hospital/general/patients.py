"""Makes up vital signs and blood results. The figures are assumptions, and were fitted to no hospital's data."""

# Each sign's mean, and its standard deviation between patients and between one patient's sets.
_SPREAD = {
    "respiratory_rate": (17, 1.3, 1.7),
    "spo2": (96.5, 1.2, 1.3),
    "systolic_bp": (128, 14, 12),
    "heart_rate": (80, 11, 8),
    "temperature": (36.7, 0.2, 0.4),
}
_ON_OXYGEN_SHARE = 0.15
_INCOMPLETE_SHARE = 0.2
_SCALE_2_SPO2 = 90

# These score nothing, on either scale for SpO2.
STEADY = {
    "respiratory_rate": (14, 18),
    "spo2": (96, 99),
    "systolic_bp": (115, 140),
    "heart_rate": (62, 88),
    "temperature": (36.4, 37.2),
    "on_oxygen": False,
    "consciousness": "alert",
}
# Each scores at least 7 by these signs alone.
COLLAPSES = {
    "sepsis": {
        "respiratory_rate": (25, 32),
        "heart_rate": (112, 135),
        "systolic_bp": (78, 98),
        "temperature": (39, 40),
    },
    "respiratory failure": {"respiratory_rate": (28, 38), "spo2": (72, 83), "heart_rate": (105, 130)},
    "bleeding": {"respiratory_rate": (21, 26), "heart_rate": (120, 148), "systolic_bp": (65, 88)},
    "opioids": {"respiratory_rate": (5, 8), "spo2": (78, 85), "consciousness": "voice"},
}
NORMAL_LABS = {"potassium": (3.6, 5.0), "sodium": (135, 144), "hemoglobin": (11.0, 15.0), "platelets": (200, 300)}
# For each lab, a value that is critical, one that has drifted further, and one that is clearly worse.
CRITICAL_COURSES = {
    "potassium": (6.6, 6.9, 7.4),
    "sodium": (119, 117, 112),
    "hemoglobin": (6.8, 6.2, 5.4),
    "lactate": (4.4, 5.6, 8.1),
}


def _as_charted(name, value):
    if name == "spo2":
        return min(round(value), 100)
    return round(value, 1 if name in ("temperature", "potassium", "hemoglobin") else None)


def within(ranges, random):
    """Return a value from each range. Anything that is not a range stays as it is."""
    return {
        name: _as_charted(name, random.uniform(*given)) if isinstance(given, tuple) else given
        for name, given in ranges.items()
    }


class Physiology:
    """One patient's usual vital signs."""

    def __init__(self, random):
        self._random = random
        self._usual = {name: random.gauss(mean, between) for name, (mean, between, _) in _SPREAD.items()}
        self._on_oxygen = random.random() < _ON_OXYGEN_SHARE

    def retain_carbon_dioxide(self):
        self._usual["spo2"] = _SCALE_2_SPO2

    def routine_set(self):
        """Return a set with noise. Some sets lack up to three signs."""
        random = self._random
        signs = {name: _as_charted(name, random.gauss(usual, _SPREAD[name][2])) for name, usual in self._usual.items()}
        signs |= {"on_oxygen": self._on_oxygen, "consciousness": "alert"}
        if random.random() < _INCOMPLETE_SHARE:
            for name in random.sample(list(signs), random.randint(1, 3)):
                del signs[name]
        return signs
