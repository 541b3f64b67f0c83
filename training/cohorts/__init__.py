"""Public cohorts, as the engine's own records."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from wardwatch.engine.errors import InputError
from wardwatch.training.cohorts import admission_tables, physionet, tongji
from wardwatch.training.cohorts.cohort import Cohort


def _checksum_of_file(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class PublicCohort:
    """Where a published cohort is, and how it is read."""

    load: Callable[[Path], Cohort]
    # Its path under `cohorts/`.
    file: str
    sha256: str
    # The owner, repository, commit and path of a copy on GitHub, if it is published as one file.
    copy: str | None
    validation_only: bool = False
    # The condition that all its patients have.
    condition: str | None = "covid"
    # What must give `sha256`. It is None for a file that its user puts together, whose bytes may differ.
    checksum: Callable[[Path], str] | None = _checksum_of_file


_YAN = "HAIRLAB/Pre_Surv_COVID_19/c5befb16fd9a7e5fc9d92a9afba83c3c3148600f/data"
PUBLIC = {
    "tongji": PublicCohort(
        load=tongji.load_main,
        file="tongji/time_series_375_prerpocess_en.xlsx",
        sha256="a9b4f468ca2d9d99fa5d943512d932b722797aba6ee1025cc1811c5b749c6cdf",
        copy=f"{_YAN}/time_series_375_prerpocess_en.xlsx",
    ),
    "tongji-test": PublicCohort(
        load=tongji.load_test,
        file="tongji/time_series_test_110_preprocess_en.xlsx",
        sha256="8fe296c0e778cc4485f4ea31d625f467398d2a0bb1f7eb41e001291c037192ef",
        copy=f"{_YAN}/time_series_test_110_preprocess_en.xlsx",
    ),
    "montefiore": PublicCohort(
        load=admission_tables.montefiore,
        file="montefiore/montefiore.xlsx",
        sha256="4a3e00aa44c53126df008fe32968fad5d942351887c608c6d39eac9035972cb9",
        copy="parhambeiraghdar/Covid-Death-Predictor/03b81f463b46eb0110b5fe3d6031d78e88a10800/"
        "Mortality_incidence_sociodemographic_and_clinical_data_in_COVID19_patients.xlsx",
    ),
    "stonybrook": PublicCohort(
        load=admission_tables.stonybrook,
        file="stonybrook/clinical_data.csv",
        sha256="6248f0c37db20d6102d8781b6d86cfeccd5e275635b3ad75d23b42026460264a",
        copy="h-aboutalebi/CovidBiochem/f0e4b8c6aec98fd017dde5b06af819729e955df8/"
        "Covid_biochem/pytorch_tabular-main/data/clinical_data.csv",
    ),
    "mangalore": PublicCohort(
        load=admission_tables.mangalore,
        file="mangalore/COVID_study_F1000_2.xlsx",
        sha256="0660465c5f9abb63c4c5d458cdb700857da626d09fdedf2960024f2962d720c2",
        copy="henryli007/TJU-DM/45d64ba2df6ac1f449415ef2b936abe13edf1f3b/lab3/dataset/COVID_study_F1000_2.xlsx",
    ),
    "divine-wave1": PublicCohort(
        load=admission_tables.divine,
        file="divine-wave1/divine_wave1.csv",
        sha256="57d609384272a10c7b0e244a481d13e6326a24337de8a82db90ee34709edaf7f",
        copy=None,
        validation_only=True,
        checksum=None,
    ),
    "physionet-a": PublicCohort(
        load=physionet.load_set,
        file="physionet2012/set-a.tar.gz",
        sha256="e34eff082982862a2210f0c586cd0fa64b3da8b43d995e4d1fb3ab525c36fa4d",
        copy=None,
        condition=None,
        checksum=physionet.checksum,
    ),
    "physionet-b": PublicCohort(
        load=physionet.load_set,
        file="physionet2012/set-b.tar.gz",
        sha256="83fd42a20ea4befab7618a2da62a71a7cc09b4663af18119da6c307991c65a14",
        copy=None,
        condition=None,
        checksum=physionet.checksum,
    ),
}
# The permissively licensed cohorts, which shipped models are fitted on.
POOLED = ("tongji", "montefiore", "stonybrook", "mangalore")


def public_cohort(name: str) -> PublicCohort:
    """Return the public cohort of this name. Raises `InputError` if there is none."""
    if name not in PUBLIC:
        raise InputError(f"unknown cohort {name!r}; the public ones are {', '.join(PUBLIC)}")
    return PUBLIC[name]


def cohort_path(name: str, data: Path | None = None) -> Path:
    """Return where a cohort's file belongs. `data`, or else WARDWATCH_DATA, is the folder that holds `cohorts/`."""
    folder = data or os.environ.get("WARDWATCH_DATA") or Path.home() / ".cache" / "wardwatch"
    return Path(folder, "cohorts", public_cohort(name).file)


def load_cohort(name: str, data: Path | None = None) -> Cohort:
    """Read a public cohort. Raises `InputError` if its file is missing, or is not the published one."""
    known = public_cohort(name)
    path = cohort_path(name, data)
    get_it = f"run `wardwatch download {name}`" if known.copy else "get it as docs/cohorts.md says"
    if not path.is_file():
        raise InputError(f"{path} is not there; {get_it}, or set --data or WARDWATCH_DATA")
    # A loader knows the traps of one file.
    if known.checksum and known.checksum(path) != known.sha256:
        raise InputError(f"{path} is not the published file; move it away, and {get_it}")
    return known.load(path)
