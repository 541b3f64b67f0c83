"""What a value means under a code that says more, or less, than the name of its input does."""

from typing import Literal, TypeAlias

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.answers import names_sars_cov_2, yes_or_no
from wardwatch.engine.terminology.flowsheets import is_on_oxygen
from wardwatch.engine.terminology.written import parse

Form: TypeAlias = Literal[
    "",
    # The code is a panel's, so the value must be a pressure such as 132/84.
    "pair",
    # The code is a test's for several viruses, so the answer must name SARS-CoV-2.
    "named",
    # The code itself says that the patient is on oxygen, or on air, and needs no value.
    "oxygen",
    "air",
    # The value is a delivery device, where the N of NEWS2's chart stands for a nasal cannula.
    "device",
    # The value is the number of an SpO2 scale, where 1 does not mean yes.
    "scale",
    # The value is a part of NEWS2 in points.
    "oxygen_points",
    "scale_1_points",
    "scale_2_points",
]

_POINTS = ("0", "1", "2", "3")
# Under these forms, only the listed values are answers.
_ANSWERS_IN_POINTS = {
    "oxygen_points": {"0": "no", "2": "yes"},
    "scale_1_points": dict.fromkeys(_POINTS, "no"),
    "scale_2_points": dict.fromkeys(_POINTS, "yes"),
}
# Under these, any other value is read as usual.
_OWN_ANSWERS = {"device": {"n": "yes", "v": "yes", "h": "yes"}, "scale": {"1": "no", "2": "yes"}}


def value_under(form: Form, value: float | str | None, unit: str | None) -> float | str | None:
    """Return a value as it would be written under its input's name. Raises InvalidValueError if it does not fit."""
    word = "" if value is None else str(value).strip().lower().removesuffix(".0")
    if form == "pair" and not (isinstance(value, str) and parse(value, ()).paired):
        raise InvalidValueError("coded as a blood pressure panel, but not a pair such as 120/80")
    if form == "named" and not (isinstance(value, str) and names_sars_cov_2(value)):
        raise InvalidValueError("coded as a test for several viruses, and its answer does not name SARS-CoV-2")
    if form == "oxygen":
        # Beside this code, a number is the flow or the concentration.
        return "yes" if not word or (isinstance(value, float) and (unit or value > 1)) else value
    if form == "air":
        return _breathing_air(word, unit)
    if word and form in _ANSWERS_IN_POINTS:
        if word not in _ANSWERS_IN_POINTS[form]:
            raise InvalidValueError("coded as a part of NEWS2, but not points that it can score")
        return _ANSWERS_IN_POINTS[form][word]
    return _OWN_ANSWERS.get(form, {}).get(word, value)


def _breathing_air(word: str, unit: str | None) -> str:
    """Return whether a patient is on oxygen, from the value beside the code for breathing room air."""
    if not word:
        return "no"
    if not unit and word != "0" and (is_true := yes_or_no(word)) is not None:
        return "no" if is_true else "yes"
    on_oxygen = is_on_oxygen(f"{word} {unit or ''}")
    if on_oxygen is None:
        raise InvalidValueError("coded as breathing room air, with a value that does not confirm it")
    return "yes" if on_oxygen else "no"
