"""Secrets. The settings name where each one is, and never hold one."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from wardwatch.engine.errors import SettingsError


def _checked_secret(reference: str) -> str:
    if not reference.startswith(("env:", "file:")):
        raise ValueError('a secret is named, not written out: "env:VARIABLE" or "file:PATH"')
    return reference


Secret = Annotated[str, AfterValidator(_checked_secret)]


def secret(reference: str) -> str:
    """Return the secret that "env:VARIABLE" or "file:PATH" names. Raises `SettingsError` if it is missing or empty."""
    kind, _, place = reference.partition(":")
    try:
        value = os.environ.get(place, "") if kind == "env" else Path(place).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot read the secret in {place}: {type(error).__name__}") from None
    if not value.strip():
        raise SettingsError(f"the secret {reference} is empty or not set")
    return value.strip()
