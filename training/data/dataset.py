"""A row per patient: canonical inputs at admission, and whether they died."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wardwatch.engine.errors import WardwatchError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Floats, Mask, Rows

# hs-CRP and urea feed other inputs, and a count of conditions adds nothing to the conditions.
INPUTS = tuple(name for name in ANALYTES if name not in ("hs_crp", "urea", "comorbidities", "covid"))
_COLUMNS = {name: column for column, name in enumerate(INPUTS)}


class TrainingError(WardwatchError):
    """These patients cannot give this model."""


@dataclass(frozen=True)
class Dataset:
    # A column for each of INPUTS, with NaN for missing.
    values: Floats
    died: Mask
    site: Rows
    # The lowest and highest age that each patient may have. They differ where a cohort gives only bands.
    age_range: Floats
    credits: tuple[str, ...] = ()
    # Who and what was left out on the way here.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.died)

    @classmethod
    def of(cls, columns: dict[str, Any], died: Any, site: Any = "all") -> "Dataset":
        """From canonical numbers that have already been checked."""
        values = np.full((len(died), len(INPUTS)), np.nan)
        for name, column in columns.items():
            values[:, _COLUMNS[name]] = column
        age = values[:, [_COLUMNS["age"]] * 2]
        return cls(values, np.asarray(died, dtype=bool), np.broadcast_to(np.asarray(site), len(died)), age)

    @classmethod
    def pooled(cls, parts: Sequence["Dataset"]) -> "Dataset":
        arrays = (np.concatenate([getattr(p, name) for p in parts]) for name in ("values", "died", "site", "age_range"))
        values, died, site, age_range = arrays
        credits, notes = (tuple(text for p in parts for text in getattr(p, name)) for name in ("credits", "notes"))
        return cls(values, died, site, age_range, credits, notes)

    @property
    def sites(self) -> list[str]:
        """Largest first."""
        names, counts = np.unique(self.site, return_counts=True)
        return [str(name) for name in names[np.argsort(-counts, kind="stable")]]

    def column(self, name: str) -> Floats:
        return self.values[:, _COLUMNS[name]]

    def matrix(self, names: Sequence[str]) -> Floats:
        return self.values[:, [_COLUMNS[name] for name in names]]

    def take(self, rows: Rows) -> "Dataset":
        return replace(
            self, values=self.values[rows], died=self.died[rows], site=self.site[rows], age_range=self.age_range[rows]
        )

    def with_columns(self, names: Sequence[str], columns: Floats | float) -> "Dataset":
        values = self.values.copy()
        values[:, [_COLUMNS[name] for name in names]] = columns
        return replace(self, values=values)

    def measured(self, names: Sequence[str], share: float = 0.0) -> tuple[str, ...]:
        """Those that vary, and that at least 30 patients and this share of all have."""
        known = ((name, self.column(name)[~np.isnan(self.column(name))]) for name in names)
        return tuple(name for name, seen in known if len(seen) >= max(30, share * len(self)) and np.ptp(seen) > 0)

    def named_columns(self, names: Sequence[str]) -> dict[str, Any]:
        """As `Model.score_many` takes them."""
        columns: dict[str, Any] = {}
        for name in names:
            values, choices = self.column(name), ANALYTES[name].choices
            words = np.array([*(choices or ()), None], dtype=object)
            columns[name] = words[np.where(np.isnan(values), 2, values >= 0.5)] if choices else values
        return columns


def labs_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if ANALYTES[name].kind == "lab"]
