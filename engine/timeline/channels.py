"""A monitor reports a vital sign every minute, and may do so on several channels. Each reading stands by itself."""

import re
from functools import lru_cache

from wardwatch.engine.records import Codes, Result
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import meaning

# IHE's profile for devices puts a reading's place within the monitor in OBX-4, such as 1.7.4.147842.
_PLACE_IN_DEVICE = re.compile(r"\d+(\.\d+){3,4}")


def is_vital_sign(result: Result) -> bool:
    """Say whether a result is a vital sign by a standard code, or has the sub-id of a monitor's reading."""
    return _names_vital_sign(result.code) or bool(result.sub_id and _PLACE_IN_DEVICE.fullmatch(result.sub_id))


def are_other_channels(one: Result, other: Result) -> bool:
    """Say whether two results for one vital sign are from two sensors, so that neither is a version of the other."""
    if not (is_vital_sign(one) and is_vital_sign(other)):
        return False
    if one.sub_id and other.sub_id and one.sub_id != other.sub_id:
        return True
    if isinstance(one.code, str) or isinstance(other.code, str) or not (one.code and other.code):
        return False
    # Codes of two systems may be one reading that came by two routes.
    (system, code), (other_system, other_code) = one.code[0], other.code[0]
    return system == other_system and code != other_code


@lru_cache(maxsize=4096)
def _names_vital_sign(code: str | Codes) -> bool:
    names = [code] if isinstance(code, str) else [known.analyte for each in code if (known := meaning(*each))]
    return any(name in ANALYTES and ANALYTES[name].kind == "vital" for name in names)
