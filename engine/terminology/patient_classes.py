"""What the class of a visit says about whether its patient is in a bed."""

from collections.abc import Mapping

from wardwatch.engine.records import Setting, Stay

# HL7 v2's table 0004, HL7 v3's encounter codes, and their usual names. B is obstetrics, and P a pre-admission.
_CODES: dict[Setting, str] = {
    "inpatient": "I,B,IMP,ACUTE,NONAC,OBSENC,SS,IP,INP,INPATIENT,INPATIENT ENCOUNTER,OBSERVATION,OBSTETRICS",
    "emergency": "E,EMER,EMERGENCY",
    "outpatient": "O,R,AMB,HH,VR,FLD,PRENC,OP,OUTPATIENT,AMBULATORY",
    "unknown": "P,PREADMIT",
}
_STANDARD = {code: setting for setting, codes in _CODES.items() for code in codes.split(",")}


class PatientClasses:
    """The standard classes, with a site's own on top."""

    def __init__(self, local: Mapping[str, Setting]) -> None:
        self._local = {code.strip().upper(): setting for code, setting in local.items()}

    def local_setting(self, stay: Stay) -> Setting | None:
        """Return what the site says that a stay's class means, if it says."""
        return _look_up(stay, self._local) if self._local else None

    def setting(self, stay: Stay) -> Setting | None:
        """Return what a stay's class means, or None if that is not known."""
        stated = None if stay.setting == "unknown" else stay.setting
        return self.local_setting(stay) or stated or _look_up(stay, _STANDARD)


def _look_up(stay: Stay, table: Mapping[str, Setting]) -> Setting | None:
    codes = (code.strip().upper() for code in stay.classes)
    return next((table[code] for code in codes if code in table), None)
