"""What each column of a table holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import is_empty, text_of
from wardwatch.adapters.tables.limits import MAX_COLUMNS, too_many_columns
from wardwatch.adapters.tables.names import Names, key_of, split_unit
from wardwatch.engine.records import Codes

# A role is what a column holds if that is not an input. Each has the keys of its possible titles.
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
LIFE_DATES = ("birth", "admitted", "discharged", "death")


@dataclass(frozen=True)
class InputColumn:
    """A column whose title names an input or a code."""

    index: int
    title: str
    code: str | Codes
    kind: str
    unit: str | None
    # The column that gives each row's unit.
    unit_index: int | None


@dataclass(frozen=True)
class Header:
    """What a table's titles say about its columns."""

    # The position of each role's column.
    roles: dict[str, int]
    inputs: list[InputColumn]
    # The title and the key of each column that is not used.
    ignored: list[tuple[str, str]]
    times_in_utc: bool

    @property
    def row_per_result(self) -> bool:
        return _names_results(self.roles)

    @property
    def is_timed(self) -> bool:
        return "time" in self.roles or "date" in self.roles

    @property
    def value_columns(self) -> list[int]:
        """The positions of the columns that hold measured values."""
        of_inputs = [column.index for column in self.inputs]
        return [*of_inputs, self.roles["value"]] if self.row_per_result else of_inputs


def is_header(cells: Sequence[Any], names: Names) -> bool:
    """Say whether a row has titles for a patient and for something about them. Raises UnreadableError if too wide."""
    if len(cells) > MAX_COLUMNS:
        raise too_many_columns()
    header = read_header(cells, names)
    has_content = header.value_columns or header.roles.keys() & {"birth", "died", "admitted"}
    return "patient" in header.roles and bool(has_content)


def is_unit_row(cells: Sequence[Any], titles: Sequence[Any], names: Names) -> bool:
    """Say whether the row under the titles holds their units.

    Overlooking one would put every value in the wrong unit, so units that are unknown count too.
    """
    header = read_header(titles, names)
    texts = [text_of(cell) for cell in cells]
    if len(texts) < 2 or any(re.fullmatch(r"[\d.,]+", text) and text != "1" for text in texts):
        return False
    patient = header.roles["patient"]
    if patient >= len(texts) or not texts[patient]:
        return True
    # Dates and values with their units are data, as are the F of a sex and any other choice that looks like a unit.
    if any(re.match(r"[<>\d]", text) and not names.is_unit(text) for text in texts):
        return False
    codes = {column.index: column.code for column in header.inputs}
    return any(
        len(text) > 1 and names.is_unit(text) and not names.is_choice(codes.get(index, ()), text)
        for index, text in enumerate(texts)
    )


def read_header(cells: Sequence[Any], names: Names, units: Sequence[Any] = ()) -> Header:
    """Return what a row of titles says. `units` is a row of units under it."""
    titles = {index: str(cell).strip() for index, cell in enumerate(cells) if not is_empty(cell)}
    keys = {index: key_of(split_unit(title)[0]) for index, title in titles.items()}
    roles = _find_roles(keys)
    unit_columns = {re.sub("units?$", "", key): index for index, key in keys.items() if key.endswith(("unit", "units"))}
    inputs = []
    for index, title in titles.items():
        below = str(units[index] or "").strip().strip("()-") if index < len(units) else ""
        code, unit = names.titled(title, below or None)
        if code and index not in roles.values():
            unit_index = unit_columns.get(keys[index])
            inputs.append(InputColumn(index, title, code, kind=names.kind(code), unit=unit, unit_index=unit_index))
    used = {*roles.values(), *(column.index for column in inputs), *(column.unit_index for column in inputs)}
    return Header(
        roles=roles,
        inputs=inputs,
        ignored=[(title, keys[index]) for index, title in titles.items() if index not in used],
        times_in_utc="time" in roles and "utc" in titles[roles["time"]].lower(),
    )


def check_header(header: Header, cells: Sequence[Any]) -> None:
    """Raise UnreadableError if the titles leave a doubt about which column is which."""
    keys = [key_of(str(cell or "")) for cell in cells]
    for role, index in header.roles.items():
        if keys.count(keys[index]) > 1:
            raise UnreadableError(f"two columns are named {cells[index]!r}; keep the one that is the {role}")
    for title, key in header.ignored:
        if key in ("unit", "units"):
            raise UnreadableError(f"cannot tell which input the column {title!r} belongs to; name it like 'crp_unit'")


def _find_roles(keys: dict[int, str]) -> dict[str, int]:
    roles = {}
    for role, aliases in _ROLES.items():
        if named := [index for alias in aliases.split() for index, key in keys.items() if key == alias]:
            roles[role] = named[0]
    if "id" in roles:
        # It is the patient's, unless they have another column.
        roles.setdefault("result_id" if "patient" in roles else "patient", roles.pop("id"))
    if _names_results(roles):
        return roles
    return {role: index for role, index in roles.items() if role not in _RESULT_ROLES}


def _names_results(roles: dict[str, int]) -> bool:
    return "value" in roles and any(role in roles for role in ("loinc", "code", "test"))
