"""Public cohorts, as the engine's own records."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from wardwatch.engine.errors import InputError
from wardwatch.training.cohorts import admission_tables, tongji
from wardwatch.training.cohorts.cohort import Cohort


@dataclass(frozen=True)
class PublicCohort:
    load: Callable[[Path], Cohort]
    # Under `cohorts/`.
    file: str
    sha256: str
    # On GitHub: owner, repository, commit and path.
    copy: str | None
    validation_only: bool = False
    # The condition that all its patients have.
    condition: str | None = "covid"


_YAN = "HAIRLAB/Pre_Surv_COVID_19/c5befb16fd9a7e5fc9d92a9afba83c3c3148600f/data"
PUBLIC = {
    "tongji": PublicCohort(
        tongji.load_main,
        "tongji/time_series_375_prerpocess_en.xlsx",
        "a9b4f468ca2d9d99fa5d943512d932b722797aba6ee1025cc1811c5b749c6cdf",
        f"{_YAN}/time_series_375_prerpocess_en.xlsx",
    ),
    "tongji-test": PublicCohort(
        tongji.load_test,
        "tongji/time_series_test_110_preprocess_en.xlsx",
        "8fe296c0e778cc4485f4ea31d625f467398d2a0bb1f7eb41e001291c037192ef",
        f"{_YAN}/time_series_test_110_preprocess_en.xlsx",
    ),
    "montefiore": PublicCohort(
        admission_tables.montefiore,
        "montefiore/montefiore.xlsx",
        "4a3e00aa44c53126df008fe32968fad5d942351887c608c6d39eac9035972cb9",
        "parhambeiraghdar/Covid-Death-Predictor/03b81f463b46eb0110b5fe3d6031d78e88a10800/"
        "Mortality_incidence_sociodemographic_and_clinical_data_in_COVID19_patients.xlsx",
    ),
    "stonybrook": PublicCohort(
        admission_tables.stonybrook,
        "stonybrook/clinical_data.csv",
        "6248f0c37db20d6102d8781b6d86cfeccd5e275635b3ad75d23b42026460264a",
        "h-aboutalebi/CovidBiochem/f0e4b8c6aec98fd017dde5b06af819729e955df8/"
        "Covid_biochem/pytorch_tabular-main/data/clinical_data.csv",
    ),
    "mangalore": PublicCohort(
        admission_tables.mangalore,
        "mangalore/COVID_study_F1000_2.xlsx",
        "0660465c5f9abb63c4c5d458cdb700857da626d09fdedf2960024f2962d720c2",
        "henryli007/TJU-DM/45d64ba2df6ac1f449415ef2b936abe13edf1f3b/lab3/dataset/COVID_study_F1000_2.xlsx",
    ),
    "divine-wave1": PublicCohort(
        admission_tables.divine,
        "divine-wave1/divine_wave1.csv",
        "57d609384272a10c7b0e244a481d13e6326a24337de8a82db90ee34709edaf7f",
        None,
        validation_only=True,
    ),
}
# The permissively licensed cohorts, which shipped models are fitted on.
POOLED = ("tongji", "montefiore", "stonybrook", "mangalore")


def public_cohort(name: str) -> PublicCohort:
    if name not in PUBLIC:
        raise InputError(f"unknown cohort {name!r}; the public ones are {', '.join(PUBLIC)}")
    return PUBLIC[name]


def cohort_path(name: str, data: Path | None = None) -> Path:
    """`data`, or else WARDWATCH_DATA, is the folder that holds `cohorts/`."""
    folder = data or os.environ.get("WARDWATCH_DATA") or Path.home() / ".cache" / "wardwatch"
    return Path(folder, "cohorts", public_cohort(name).file)


def load_cohort(name: str, data: Path | None = None) -> Cohort:
    known, path = public_cohort(name), cohort_path(name, data)
    if not path.is_file():
        raise InputError(f"{path} is not there; run `wardwatch download {name}`, or set --data or WARDWATCH_DATA")
    # A loader knows the traps of one file. DIVINE's is put together by its user, so its bytes may differ.
    if known.copy and sha256(path.read_bytes()).hexdigest() != known.sha256:
        raise InputError(f"{path} is not the published file; move it away, and run `wardwatch download {name}`")
    return known.load(path)
