"""Finds the input or code that a column's title, or a test's name, stands for."""

import re

from wardwatch.adapters.tables.cells import narrow
from wardwatch.engine.records import Codes
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.terminology.units import fold

_OTHER_NAMES = {
    "gender": "sex",
    "haemoglobin": "hemoglobin",
    "haematocrit": "hematocrit",
    "creactiveprotein": "crp",
    "lactatedehydrogenase": "ldh",
}
# The keys of the titles that charts of vital signs have. `PR` and `O2` are left out, because each means several things.
_CHART_TITLES = {
    "respiratory_rate": "rr resp resps resprate respiration respirations respirationrate",
    "heart_rate": "hr pulse pulserate",
    "spo2": "sp02 sats o2sat o2sats o2saturation oxygensaturation pulseox pulseoximetry",
    "systolic_bp": "bp bloodpressure nibp nbp abp sbp systolic sysbp bpsys bpsystolic systolicbloodpressure",
    "diastolic_bp": "dbp diastolic diabp diasbp bpdia bpdiastolic diastolicbloodpressure",
    "mean_bp": "map mbp meanarterialpressure meanbloodpressure",
    "temperature": "temp bodytemp bodytemperature",
    "gcs": "gcstotal gcsscore glasgowcomascale glasgowcomascore",
    "consciousness": "avpu acvpu avcpu levelofconsciousness consciouslevel",
    "on_oxygen": "oxygen ono2 airoroxygen airoxygen airoro2 supplementaloxygen supplementalo2 oxygentherapy o2therapy",
    "oxygen_flow": "o2flow o2flowrate oxygenflowrate",
    "fio2": "fi02 inspiredoxygenconcentration",
    "hypercapnic": "spo2scale2 usespo2scale2",
}
_OTHER_NAMES |= {key: name for name, keys in _CHART_TITLES.items() for key in keys.split()}
# These stand for a code, which says more of their values than the input's name would.
_DEVICE_TITLES = [
    gas + noun for gas in ("o2", "oxygen") for noun in ("device", "delivery", "deliverydevice", "deliverymethod")
]
_CODED_TITLES: dict[str, Codes] = dict.fromkeys(_DEVICE_TITLES, ((LOINC, "107117-4"),))
_CODED_TITLES |= dict.fromkeys(("spo2scale", "news2scale", "news2spo2scale"), (("", "SPO2_SCALE"),))
# Only the unit tells whether one of these is a percentage or a count.
_CELL_TYPES = ("neutrophils", "lymphocytes", "monocytes")
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[(.*)\])")
_TEMPERATURE_IN = re.compile(r"((?:body[ _]?)?temp(?:erature)?)[ _,.]*((?:°|º|deg[ _]?)?[cf]|celsius|fahrenheit)", re.I)
_LOINC_CODE = re.compile(r"\d{1,7}-\d")


def key_of(name: str) -> str:
    """Return a name without its case, spaces and punctuation, which is how titles are compared."""
    return re.sub(r"[\W_]+", "", narrow(name).lower().replace("₂", "2"))


def split_unit(title: str) -> tuple[str, str | None]:
    """Return the name and the unit in `CRP (mg/dL)`, `CRP [mg/dL]` or `CRP mg/dL`."""
    title = " ".join(narrow(title).split())[:200]
    if match := _WITH_UNIT.fullmatch(title):
        return match[1], match[2] or match[3] or None
    if match := _TEMPERATURE_IN.fullmatch(title):
        return match[1], match[2]
    name, _, last = title.replace("%", " %").rpartition(" ")
    return (name, last) if name and ("/" in last or last == "%") else (title, None)


class Names:
    """The names that a site's tables may use: those of the built-in and declared inputs, and its own codes."""

    def __init__(self, site: Site) -> None:
        self._analytes = site.analytes
        self._local_codes = {key_of(code.code): code.code for code in site.all_codes if not code.system}
        # Where two have one key, a name goes before a label, and a built-in input before a declared one.
        analytes = list(self._analytes.values())[::-1]
        self._inputs = _OTHER_NAMES | {key_of(analyte.label): analyte.name for analyte in analytes}
        self._inputs |= {key_of(analyte.name): analyte.name for analyte in analytes}
        self._inputs.pop("", None)
        self._inputs_by_code = {(code.system, code.code): code.input for code in site.all_codes}
        self._declared_labels = {each.label.lower(): each.name for each in site.inputs if each.label}

    def code(self, name: str, unit: str | None) -> str | Codes | None:
        """Return the input or the code that a name stands for, or None if it is unknown."""
        key = key_of(name)
        if key in self._local_codes:
            return (("", self._local_codes[key]),)
        if _LOINC_CODE.fullmatch(name):
            return ((LOINC, name),)
        if name in self._analytes:
            return name
        if key in _CELL_TYPES:
            forms = (self._analytes[f"{key}_{form}"] for form in ("pct", "abs"))
            return next((form.name for form in forms if unit and fold(unit) in form.units), None)
        return self._inputs.get(key) or _CODED_TITLES.get(key)

    def titled(self, title: str, unit: str | None = None) -> tuple[str | Codes | None, str | None]:
        """Return the code and the unit of a title, whose own unit goes before `unit`."""
        if key_of(title) in self._local_codes:
            return self.code(title, unit), unit
        name, own_unit = split_unit(title)
        if own_unit and title.lower() in self._declared_labels:
            # What looks like a unit is part of the label, as in "Pain (at rest)".
            return self._declared_labels[title.lower()], unit
        return self.code(name, own_unit or unit), own_unit or unit

    def kind(self, code: str | Codes) -> str:
        """Return an input's kind. A code is taken for a lab's, unless it stands for a chart's title."""
        if isinstance(code, str):
            return self._analytes[code].kind
        return "vital" if code in _CODED_TITLES.values() else "lab"

    def is_unit(self, text: str) -> bool:
        """Say whether a text is a unit of any input."""
        bare = text.strip().strip("()")
        return fold(bare) in self._analytes.units and not bare.isdigit()

    def is_choice(self, code: str | Codes, text: str) -> bool:
        """Say whether a text is one of an input's choices."""
        inputs = [code] if isinstance(code, str) else filter(None, map(self._inputs_by_code.get, code))
        return any(text.lower() in self._analytes[name].spellings for name in inputs)

    def why_unknown(self, key: str) -> str:
        """Return why a column with this key is not used, with any hint."""
        if key in _CELL_TYPES:
            return f"it may be a percentage or a count; name it {key}_pct or {key}_abs"
        guess = self._analytes.nearest(key)
        return f"not an input; did you mean {guess}?" if guess else "not an input"
