"""The table that a model is fitted on: a row for each patient, with their inputs at admission and their outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wardwatch.engine.errors import WardwatchError
from wardwatch.engine.terminology.catalog import BUILT_IN, Catalog
from wardwatch.training.data.arrays import Floats, Mask, Rows, known

# hs-CRP and urea feed other inputs, a count of conditions adds nothing to them, and COVID-19 says who the patients are.
_LEFT_OUT = ("hs_crp", "urea", "comorbidities", "covid")
# An input must be known for this many patients to be used.
FEWEST_MEASURED = 30


def trainable_inputs(analytes: Catalog) -> tuple[str, ...]:
    """Return the inputs that a dataset has columns for. The built-in ones come first."""
    return tuple(name for name in analytes if name not in _LEFT_OUT)


INPUTS = trainable_inputs(BUILT_IN)
LABS = tuple(name for name in INPUTS if BUILT_IN[name].kind == "lab")


class TrainingError(WardwatchError):
    """These patients cannot give this model or report."""


@dataclass(frozen=True)
class Dataset:
    """Some patients. Each array has a row for each of them."""

    # It has a column for each of `inputs`, in canonical units. A choice is its position, and NaN is missing.
    values: Floats
    died: Mask
    site: Rows
    # The lowest and highest age that each patient may have. They differ where a cohort gives only bands.
    age_range: Floats
    credits: tuple[str, ...] = ()
    # Who and what was left out on the way here.
    notes: tuple[str, ...] = ()
    # The built-in inputs, and those that the site has declared.
    analytes: Catalog = BUILT_IN
    # A condition that every patient is known to have, such as `covid`.
    condition: str | None = None

    def __len__(self) -> int:
        return len(self.died)

    @classmethod
    def of(cls, columns: dict[str, Any], died: Any, site: Any = "all", analytes: Catalog = BUILT_IN) -> "Dataset":
        """Make one from columns of canonical numbers that have already been checked."""
        inputs = trainable_inputs(analytes)
        values = np.full((len(died), len(inputs)), np.nan)
        for name, column in columns.items():
            values[:, inputs.index(name)] = column
        age = values[:, inputs.index("age")]
        return cls(
            values=values,
            died=np.asarray(died, dtype=bool),
            site=np.broadcast_to(np.asarray(site), len(died)),
            age_range=np.column_stack([age, age]),
            analytes=analytes,
        )

    @classmethod
    def pooled(cls, parts: Sequence["Dataset"]) -> "Dataset":
        """Join datasets that have the same inputs."""
        conditions = {part.condition for part in parts}
        return cls(
            values=np.concatenate([part.values for part in parts]),
            died=np.concatenate([part.died for part in parts]),
            site=np.concatenate([part.site for part in parts]),
            age_range=np.concatenate([part.age_range for part in parts]),
            credits=tuple(credit for part in parts for credit in part.credits),
            notes=tuple(note for part in parts for note in part.notes),
            analytes=parts[0].analytes,
            condition=conditions.pop() if len(conditions) == 1 else None,
        )

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names of its columns."""
        return trainable_inputs(self.analytes)

    @property
    def declared_names(self) -> tuple[str, ...]:
        """The names of the inputs that the site has declared."""
        return tuple(declaration.name for declaration in self.analytes.declarations)

    @property
    def sites(self) -> list[str]:
        """The names of its sites, the largest first."""
        names, counts = np.unique(self.site, return_counts=True)
        return [str(name) for name in names[np.argsort(-counts, kind="stable")]]

    def sites_measuring(self, name: str) -> set[str]:
        """Return the sites at which anyone has a value for an input."""
        return set(self.site[~np.isnan(self.column(name))])

    def column(self, name: str) -> Floats:
        return self.values[:, self._position(name)]

    def matrix(self, names: Sequence[str]) -> Floats:
        return self.values[:, [self._position(name) for name in names]]

    def take(self, rows: Rows) -> "Dataset":
        """Return some of the patients, given by position or by a mask."""
        return replace(
            self, values=self.values[rows], died=self.died[rows], site=self.site[rows], age_range=self.age_range[rows]
        )

    def with_columns(self, names: Sequence[str], columns: Floats | float) -> "Dataset":
        """Return a copy in which some inputs have other values."""
        values = self.values.copy()
        values[:, [self._position(name) for name in names]] = columns
        return replace(self, values=values)

    def measured(self, names: Sequence[str], share: float = 0.0) -> tuple[str, ...]:
        """Return those of some inputs that vary, and that enough patients and at least this share of all have."""
        fewest = max(FEWEST_MEASURED, share * len(self))
        observed = {name: known(self.column(name)) for name in names}
        return tuple(name for name, values in observed.items() if len(values) >= fewest and np.ptp(values) > 0)

    def labs_among(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.analytes[name].kind == "lab"]

    def named_columns(self, names: Sequence[str]) -> dict[str, Any]:
        """Return some columns as `Model.score_many` takes them, with each choice as its word."""
        columns: dict[str, Any] = {}
        for name in names:
            values = self.column(name)
            choices = self.analytes[name].choices
            if choices:
                positions = np.nan_to_num(values + 0.5, nan=len(choices)).astype(int)
                columns[name] = np.array([*choices, None], dtype=object)[positions]
            else:
                columns[name] = values
        return columns

    def _position(self, name: str) -> int:
        if name not in self.inputs:
            raise TrainingError(f"{name} cannot be an input of a trained model")
        return self.inputs.index(name)
