"""Sets A and B of the PhysioNet/CinC Challenge 2012: the first 48 hours of stays in Boston's intensive care units."""

import csv
import tarfile
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from zlib import error as ZlibError

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.training.cohorts.cohort import Cohort, rows_of, stand_in_birth

_CREDIT = "Silva et al., Computing in Cardiology 2012;39:245, the PhysioNet/CinC Challenge 2012 (ODC-By)"
_CAUTION = (
    "These are ICU patients, often sedated or ventilated, so a general ward's figures will differ. Only their first "
    "48 hours are recorded, without SpO2, and nobody who died in that time is included."
)
_OBSERVED_FOR = timedelta(hours=48)
# Its times are counted from admission to the ICU, and this stands in for that.
_ADMISSION = datetime(2012, 1, 1, tzinfo=UTC)

# `SaO2` is left out, because it is from a sample of arterial blood and not from an oximeter.
_PARAMETERS = {
    "HR": ("heart_rate", "/min"),
    "RespRate": ("respiratory_rate", "/min"),
    "Temp": ("temperature", "Cel"),
    "GCS": ("gcs", "{score}"),
    "FiO2": ("fio2", "%"),
    "MechVent": ("on_oxygen", None),
    "NISysABP": ("systolic_bp", "mm[Hg]"),
    "NIDiasABP": ("diastolic_bp", "mm[Hg]"),
    "NIMAP": ("mean_bp", "mm[Hg]"),
    "SysABP": ("systolic_bp", "mm[Hg]"),
    "DiasABP": ("diastolic_bp", "mm[Hg]"),
    "MAP": ("mean_bp", "mm[Hg]"),
    "Albumin": ("albumin", "g/dL"),
    "ALP": ("alp", "U/L"),
    "ALT": ("alt", "U/L"),
    "AST": ("ast", "U/L"),
    "Bilirubin": ("bilirubin_total", "mg/dL"),
    "BUN": ("urea_nitrogen", "mg/dL"),
    "Creatinine": ("creatinine", "mg/dL"),
    "Glucose": ("glucose", "mg/dL"),
    "HCO3": ("bicarbonate_serum", "mmol/L"),
    "HCT": ("hematocrit", "%"),
    "K": ("potassium", "mmol/L"),
    "Lactate": ("lactate", "mmol/L"),
    # Its median of 2.0 shows the unit.
    "Mg": ("magnesium", "mg/dL"),
    "Na": ("sodium", "mmol/L"),
    "pH": ("ph_arterial", "[pH]"),
    "Platelets": ("platelets", "10*9/L"),
    "TroponinI": ("troponin_i", "ng/mL"),
    "TroponinT": ("troponin_t", "ng/mL"),
    "WBC": ("wbc", "10*9/L"),
}
# Where one minute has a pressure from an arterial line and one from a cuff, the cuff's counts, as it would on a ward.
_BY_CUFF = {"SysABP": "NISysABP", "DiasABP": "NIDiasABP", "MAP": "NIMAP"}


def load_set(archive: Path) -> Cohort:
    """Read one set. Its outcomes lie beside its archive."""
    return cohort_of(records_in(archive), _outcomes_beside(archive))


def checksum(archive: Path) -> str:
    """Return the SHA-256 of a set's records and outcomes. Copies of the archive are packed in different ways."""
    digest = sha256()
    for lines in (*records_in(archive).values(), _outcomes_beside(archive).read_text(errors="replace").splitlines()):
        digest.update("\n".join([*lines, ""]).encode())
    return digest.hexdigest()


def records_in(archive: Path) -> dict[str, list[str]]:
    """Return the lines of each record, in order of its id. Raises `InputError` if the archive cannot be read."""
    records = {}
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = PurePosixPath(member.name).stem
                if name.isdigit() and member.isfile() and (file := members.extractfile(member)):
                    records[name] = file.read().decode(errors="replace").splitlines()
    except (tarfile.TarError, OSError, EOFError, ZlibError) as error:
        raise InputError(f"{archive} cannot be read as an archive: {error}") from None
    return dict(sorted(records.items()))


def _outcomes_beside(archive: Path) -> Path:
    outcomes = archive.with_name(archive.name.replace("set-", "Outcomes-").replace(".tar.gz", ".txt"))
    if not outcomes.is_file():
        raise InputError(f"{outcomes} is not there; docs/cohorts.md says where to get it")
    return outcomes


def cohort_of(records: Mapping[str, list[str]], outcomes: Path) -> Cohort:
    """Return the patients of some records, given the file of their outcomes."""
    cohort = Cohort(_CREDIT, observed_for=_OBSERVED_FOR, caution=_CAUTION)
    outcome_of = {row["RecordID"]: row for row in rows_of(outcomes)}
    for record, lines in records.items():
        name = f"physionet-{record}"
        rows = list(csv.reader(lines[1:]))
        details = {parameter: float(value) for _, parameter, value in rows if parameter in ("Age", "Gender")}
        stay = _stay(name, outcome_of[record])
        patient = Patient(
            name,
            birth_date=stand_in_birth(details["Age"], _ADMISSION),
            sex={0.0: "female", 1.0: "male"}.get(details["Gender"]),
            died=stay.end if stay.died else None,
        )
        cohort.patients.append(patient)
        cohort.stays.append(stay)
        cohort.results.extend(_results(rows, stay))
    return cohort


def _stay(name: str, outcome: Mapping[str, str]) -> Stay:
    """The outcomes count whole days, or give -1. Every patient was still there after 48 hours."""
    died = outcome["In-hospital_death"] == "1"
    days = int(outcome["Survival" if died else "Length_of_stay"])
    end = _ADMISSION + max(timedelta(days=days), _OBSERVED_FOR)
    return Stay(f"{name}-stay", name, _ADMISSION, end, died=died, finished=True)


def _results(rows: list[list[str]], stay: Stay) -> Iterator[Result]:
    # A value of -1 is missing, and one of 0 is from a sensor that was not connected.
    measured = [(clock, parameter, float(value)) for clock, parameter, value in rows if float(value) > 0]
    taken = {(clock, parameter) for clock, parameter, _ in measured}
    for number, (clock, parameter, value) in enumerate(measured):
        if parameter in _PARAMETERS and (clock, _BY_CUFF.get(parameter)) not in taken:
            name, unit = _PARAMETERS[parameter]
            yield Result(
                patient=stay.patient,
                time=_time_of(clock),
                code=name,
                value=_as_input(parameter, value),
                unit=unit,
                id=f"{stay.patient}-{number}",
                encounter=stay.id,
            )


def _as_input(parameter: str, value: float) -> float | str:
    if parameter == "MechVent":
        # Only its presence is ever recorded, and a ventilator counts as oxygen.
        return "yes"
    return round(100 * value, 6) if parameter == "FiO2" else value


@cache
def _time_of(clock: str) -> datetime:
    hours, minutes = map(int, clock.split(":"))
    return _ADMISSION + timedelta(hours=hours, minutes=minutes)
