"""What differs between hospitals: time zone, their own inputs and codes, default units, windows and critical values."""

import tomllib
from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, model_validator

from wardwatch.engine.bedside.critical import CriticalSetting
from wardwatch.engine.bedside.rules import BedsideRules, default_rules
from wardwatch.engine.errors import SettingsError, UnknownInputError
from wardwatch.engine.schema import Schema, describe
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import BUILT_IN, Catalog
from wardwatch.engine.terminology.declarations import Hours, InputCode, InputDeclaration
from wardwatch.engine.terminology.values import scale


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}; use a name such as 'Europe/Madrid' or 'UTC'") from None


class Windows(Schema):
    """How long a panel of labs may take, and how long a value of each kind stays usable."""

    panel_hours: Hours = 2
    lab_hours: Hours = 72
    vital_hours: Hours = 24
    symptom_hours: Hours = 14 * 24


class LocalCode(InputCode):
    """A site's own code, with the input that it stands for."""

    input: str


class Site(Schema):
    """One hospital's settings, as docs/site.md describes them.

    Takes the keys of the settings file as keywords. Raises SettingsError if one is unknown, wrong or contradictory.
    """

    timezone: str = "UTC"
    windows: Windows = Field(default_factory=Windows)
    # The inputs that this site has beyond the built-in ones.
    inputs: tuple[InputDeclaration, ...] = ()
    codes: tuple[LocalCode, ...] = ()
    default_units: dict[str, str] = Field(default_factory=dict)
    unit_spellings: dict[str, str] = Field(default_factory=dict)
    # The site's word that its feed carries every diagnosis, so that an unrecorded condition is absent.
    complete_problem_list: bool = False
    # What the site's own codes or names in PV1-2 and Encounter.class mean.
    patient_classes: dict[str, Literal["inpatient", "emergency", "outpatient"]] = Field(default_factory=dict)
    # The changes to the default critical values, by input.
    critical: dict[str, CriticalSetting] = Field(default_factory=dict)

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingsError(describe(error)) from None

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Return the settings in a TOML file. Raises SettingsError if it is unreadable or they are wrong."""
        try:
            return cls(**tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot use the settings in {path}: {error}") from None

    @property
    def zone(self) -> tzinfo:
        """The zone of times that come without one."""
        return _zone(self.timezone)

    @cached_property
    def analytes(self) -> Catalog:
        """Each built-in or declared input, by name."""
        return Catalog(self.inputs) if self.inputs else BUILT_IN

    @cached_property
    def bedside(self) -> BedsideRules:
        """NEWS2's chart, and this site's critical limits."""
        return BedsideRules(self.critical, self.analytes) if self.critical else default_rules()

    @property
    def all_codes(self) -> tuple[LocalCode, ...]:
        """The codes of the declared inputs, and then those of `codes`, which override them."""
        declared = (LocalCode(input=each.name, **dict(code)) for each in self.inputs for code in each.codes)
        return (*declared, *self.codes)

    def with_inputs(self, declarations: Iterable[InputDeclaration]) -> Self:
        """Return these settings with the inputs that a model declares.

        Raises SettingsError if the model and the settings disagree about an input.
        """
        analytes = self.analytes.extended(declarations)
        if analytes is self.analytes:
            return self
        # A copy would otherwise keep the catalog that was cached.
        return self.model_copy(update={"inputs": analytes.declarations, "analytes": analytes})

    def window_hours(self, analyte: Analyte) -> float | None:
        """Return how long a value of an input stays usable, or None if it does for ever."""
        if analyte.window_hours is not None:
            return analyte.window_hours
        windows = self.windows
        by_kind = {"lab": windows.lab_hours, "vital": windows.vital_hours, "symptom": windows.symptom_hours}
        return by_kind.get(analyte.kind)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _zone(self.timezone)
        analytes = self.analytes
        for name, unit in self.default_units.items():
            _check_unit(analytes, name=name, unit=unit, setting="default_units")
        if self.critical:
            BedsideRules(self.critical, analytes)
        mapped: dict[tuple[str, str], LocalCode] = {}
        for position, code in enumerate(self.codes):
            _check_unit(analytes, name=code.input, unit=code.unit, setting=f"codes.{position}.input")
            if mapped.setdefault((code.system, code.code), code) != code:
                raise ValueError(f"code {code.code!r} is mapped in two ways")
        if self.windows.lab_hours < self.windows.panel_hours:
            raise ValueError("windows.lab_hours must be at least windows.panel_hours")
        return self


def _check_unit(analytes: Catalog, *, name: str, unit: str | None, setting: str) -> None:
    try:
        scale(analytes.named(name), unit)
    except UnknownInputError as error:
        raise ValueError(f"{setting}: {error}") from None
