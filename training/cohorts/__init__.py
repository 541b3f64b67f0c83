"""Public cohorts, as the engine's own records."""

import os
from pathlib import Path

from wardwatch.engine.errors import InputError
from wardwatch.training.cohorts import tongji
from wardwatch.training.cohorts.cohort import Cohort

_LOADERS = {"tongji": tongji.load_main, "tongji-test": tongji.load_test}


def load_cohort(name: str, data: Path | None = None) -> Cohort:
    """`data`, or else WARDWATCH_DATA, is the folder that holds `cohorts/`."""
    if name not in _LOADERS:
        raise InputError(f"unknown cohort {name!r}; the public ones are {', '.join(_LOADERS)}")
    folder = data or os.environ.get("WARDWATCH_DATA")
    if not folder:
        raise InputError("say where the cohorts are, with --data or WARDWATCH_DATA: the folder that holds cohorts/")
    return _LOADERS[name](Path(folder, "cohorts"))
