"""What differs between hospitals: time zone, local codes, default units and time windows."""

import tomllib
from datetime import UTC, tzinfo
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, ValidationError, model_validator

from wardwatch.engine.errors import SettingsError
from wardwatch.engine.schema import Schema, describe
from wardwatch.engine.terminology.analytes import ANALYTES, analyte_named
from wardwatch.engine.terminology.values import scale


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}; use a name such as 'Europe/Madrid' or 'UTC'") from None


InputName = Annotated[str, AfterValidator(lambda name: analyte_named(name).name)]
Hours = Annotated[float, Field(ge=0, le=24 * 366)]


class Windows(Schema):
    panel_hours: Hours = 2
    lab_hours: Hours = 72
    vital_hours: Hours = 24
    symptom_hours: Hours = 14 * 24


class LocalCode(Schema):
    # Empty for a table's column or test name.
    system: str = ""
    code: str
    input: InputName
    # For results that come without one.
    unit: str | None = None


class Site(Schema):
    timezone: str = "UTC"
    windows: Windows = Field(default_factory=Windows)
    codes: tuple[LocalCode, ...] = ()
    default_units: dict[InputName, str] = Field(default_factory=dict)
    unit_spellings: dict[str, str] = Field(default_factory=dict)
    # The site's word that its feed carries every diagnosis, so that an unrecorded condition is absent.
    complete_problem_list: bool = False
    # What the site's own codes or names in PV1-2 and Encounter.class mean.
    patient_classes: dict[str, Literal["inpatient", "emergency", "outpatient"]] = Field(default_factory=dict)

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingsError(describe(error)) from None

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls(**tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot use the settings in {path}: {error}") from None

    @property
    def zone(self) -> tzinfo:
        return _zone(self.timezone)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _zone(self.timezone)
        for name, unit in (*self.default_units.items(), *((code.input, code.unit) for code in self.codes)):
            scale(ANALYTES[name], unit)
        mapped: dict[tuple[str, str], LocalCode] = {}
        for code in self.codes:
            if mapped.setdefault((code.system, code.code), code) != code:
                raise ValueError(f"code {code.code!r} is mapped in two ways")
        if self.windows.lab_hours < self.windows.panel_hours:
            raise ValueError("windows.lab_hours must be at least windows.panel_hours")
        return self
