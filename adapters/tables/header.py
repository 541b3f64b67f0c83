"""What each column of a table holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.numbers import narrow
from wardwatch.engine.records import Codes
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES, nearest
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.terminology.units import fold
from wardwatch.engine.terminology.values import KNOWN_UNITS

# Where a table has several names for one role, the earlier wins.
_ROLES = {
    "patient": "patient patientid mrn subject subjectid",
    "time": "collected collectedat collectiontime collectiondatetime sampletime time datetime timestamp",
    "date": "collectiondate sampledate date",
    "encounter": "encounter encounterid stay stayid visitid",
    "birth": "birthdate dateofbirth dob",
    "admitted": "admissiontime admissiondate",
    "discharged": "dischargetime dischargedate",
    "death": "deathtime deathdate",
    "died": "died",
    "hospital": "site hospital",
    "loinc": "loinc loinccode",
    "code": "code testcode",
    "test": "analyte input test testname name",
    "system": "system codesystem",
    "value": "value result resultvalue",
    "unit": "unit units",
    "comparator": "comparator",
    "status": "status resultstatus",
    "specimen": "specimen specimentype",
    "result_id": "resultid",
    "version": "version",
    "id": "id",
}
_RESULT_ROLES = ("loinc", "code", "test", "system", "value", "unit", "comparator", "result_id", "version")
_CELL_TYPES = ("neutrophils", "lymphocytes", "monocytes")
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[(.*)\])")
_LOINC_CODE = re.compile(r"\d{1,7}-\d")


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", narrow(name).lower())


_NAMES = {_key(word): analyte.name for analyte in ANALYTES.values() for word in (analyte.label, analyte.name)}
_NAMES |= {"gender": "sex", "haemoglobin": "hemoglobin", "haematocrit": "hematocrit", "creactiveprotein": "crp"}
_NAMES |= {"lactatedehydrogenase": "ldh"}


def _split(title: str) -> tuple[str, str | None]:
    """`CRP (mg/dL)`, `CRP [mg/dL]` or `CRP mg/dL` as a name and a unit."""
    title = " ".join(narrow(title).split())[:200]
    if match := _WITH_UNIT.fullmatch(title):
        return match[1], match[2] or match[3] or None
    name, _, last = title.replace("%", " %").rpartition(" ")
    return (name, last) if name and ("/" in last or last == "%") else (title, None)


class Names:
    """Finds the code that a column's title, or a test's name, stands for."""

    def __init__(self, site: Site) -> None:
        self._local = {_key(code.code): code.code for code in site.codes if not code.system}

    def code(self, name: str, unit: str | None) -> str | Codes | None:
        key = _key(name)
        if key in self._local:
            return (("", self._local[key]),)
        if _LOINC_CODE.fullmatch(name):
            return ((LOINC, name),)
        if key in _CELL_TYPES:  # only the unit tells a share from a count
            forms = (ANALYTES[f"{key}_{form}"] for form in ("pct", "abs"))
            return next((form.name for form in forms if unit and fold(unit) in form.units), None)
        return _NAMES.get(key)

    def titled(self, title: str, unit: str | None = None) -> tuple[str | Codes | None, str | None]:
        """The code and unit of a title that may give its own unit."""
        if _key(title) in self._local:
            return self.code(title, unit), unit
        name, own_unit = _split(title)
        return self.code(name, own_unit or unit), own_unit or unit


@dataclass
class InputColumn:
    index: int
    title: str
    code: str | Codes
    unit: str | None
    # The column that gives each row's unit.
    unit_index: int | None = None


@dataclass
class Header:
    roles: dict[str, int] = field(default_factory=dict)
    inputs: list[InputColumn] = field(default_factory=list)
    # Titles, each with the reason.
    ignored: list[tuple[str, str]] = field(default_factory=list)
    times_in_utc: bool = False

    @property
    def row_per_result(self) -> bool:
        return "value" in self.roles and any(role in self.roles for role in ("loinc", "code", "test"))

    @property
    def usable(self) -> bool:
        return "patient" in self.roles and bool(
            self.row_per_result or self.inputs or {"birth", "died", "admitted"} & set(self.roles)
        )


def is_unit(cell: object) -> bool:
    text = str(cell).strip().strip("()")
    return fold(text) in KNOWN_UNITS and not text.isdigit()


def read_header(cells: Sequence[Any], names: Names, units: Sequence[Any] = ()) -> Header:
    """`units` is a row of units under the titles."""
    header = Header()
    titles = {index: str(cell).strip() for index, cell in enumerate(cells) if cell is not None and str(cell).strip()}
    keys = {index: _key(_split(title)[0]) for index, title in titles.items()}
    for role, aliases in _ROLES.items():
        if named := [index for alias in aliases.split() for index, key in keys.items() if key == alias]:
            header.roles[role] = named[0]
    if (either := header.roles.pop("id", None)) is not None:
        header.roles.setdefault("result_id" if "patient" in header.roles else "patient", either)
    if not header.row_per_result:
        header.roles = {role: index for role, index in header.roles.items() if role not in _RESULT_ROLES}
    header.times_in_utc = "utc" in titles.get(header.roles.get("time", -1), "").lower()
    taken = set(header.roles.values())
    unit_columns = {re.sub("units?$", "", key): index for index, key in keys.items() if key.endswith(("unit", "units"))}
    for index, title in titles.items():
        below = str(units[index] or "").strip().strip("()-") if index < len(units) else ""
        code, unit = names.titled(title, below or None)
        if index not in taken and code:
            header.inputs.append(InputColumn(index, title, code, unit, unit_columns.get(keys[index])))
    taken |= {index for column in header.inputs for index in (column.index, column.unit_index) if index is not None}
    header.ignored = [(title, keys[index]) for index, title in titles.items() if index not in taken]
    return header


def check_header(header: Header, cells: Sequence[Any]) -> None:
    keys = [_key(str(cell or "")) for cell in cells]
    for role, index in header.roles.items():
        if keys.count(keys[index]) > 1:
            raise UnreadableError(f"two columns are named {cells[index]!r}; keep the one that is the {role}")
    for title, key in header.ignored:
        if key in ("unit", "units"):
            raise UnreadableError(f"cannot tell which input the column {title!r} belongs to; name it like 'crp_unit'")


def why_ignored(key: str) -> str:
    if key in _CELL_TYPES:
        return f"it may be a percentage or a count; name it {key}_pct or {key}_abs"
    guess = nearest(key)
    return f"not an input; did you mean {guess}?" if guess else "not an input"
