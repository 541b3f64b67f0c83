"""Checks of where a command will write. They come before the long work, so that a mistake costs no time."""

import re
from datetime import datetime
from pathlib import Path

from wardwatch.adapters.files.urls import is_taken
from wardwatch.engine.errors import InputError


def check_new_folder(folder: Path) -> None:
    """Raise `InputError` if writing to the folder would overwrite something."""
    if is_taken(str(folder)):
        raise InputError(f"{folder} is not empty; choose a new folder, so that nothing is overwritten")


def check_model_name(name: str | None) -> None:
    """Raise `InputError` if a name was given that a model cannot have."""
    if name and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise InputError("--name takes letters, digits, dots, dashes and underscores")


def report_destination(out: Path | None, kind: str) -> Path:
    """Return the new folder or .html file that a report goes to. By default, it is named by its kind and the time."""
    if out is None:
        now = datetime.now()
        hundredths = now.microsecond // 10_000
        out = Path(f"{kind}-{now:%Y%m%d-%H%M%S}-{hundredths:02}")
    if out.suffix != ".html":
        check_new_folder(out)
    elif out.exists() or out.with_suffix(".json").exists():
        raise InputError(f"{out} or its JSON is already there; choose a new name, so that nothing is overwritten")
    return out
