"""Inputs that can be worked out from others. Each formula takes floats or arrays, with NaN for missing."""

from collections.abc import Callable, Container, Mapping
from math import nan
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.values import tidy

# What `comorbidities` counts: the Charlson groups as the 4C score takes them, plus obesity.
COMORBIDITIES = (
    "heart_disease",
    "lung_disease",
    "kidney_disease",
    "liver_disease",
    "dementia",
    "neurological_disease",
    "connective_tissue_disease",
    "diabetes",
    "hiv",
    "cancer",
    "obesity",
)
_UREA_MG_PER_MMOL = 6.0056
_NITROGEN_MG_PER_MMOL = 2.8014


class Derivation(Struct, frozen=True):
    target: str
    sources: tuple[str, ...]
    formula: Callable[..., Any]
    # Where the formula gives an answer although it should not.
    holds: Callable[..., Any] = lambda *_: True

    @property
    def impossible(self) -> str:
        return f"impossible when worked out from {' and '.join(self.sources)}"

    def could_apply(self, given: Container[str]) -> bool:
        # A white count alone says nothing about the differential.
        return any(source in given for source in self.sources if source != "wbc")

    def apply(self, *sources: Any) -> tuple[Any, Any]:
        """The derived values, and whether each is known and possible."""
        value, target = tidy(self.formula(*sources)), ANALYTES[self.target]
        return value, self.holds(*sources) & (target.low <= value) & (value <= target.high)

    def derive(self, known: Mapping[str, float]) -> float | None:
        value, valid = self.apply(*(known.get(source, nan) for source in self.sources))
        return value if valid else None


def _present(*flags: Any) -> Any:
    return sum(flag == 1 for flag in flags)


def _count_is_settled(*flags: Any) -> Any:
    # An unrecorded condition is unknown, not absent. Scores stop counting at two, so two present settle it.
    return (_present(*flags) >= 2) | (sum(flags) >= 0)


_ALL = [
    Derivation("crp", ("hs_crp",), lambda crp: crp),
    Derivation("urea_nitrogen", ("urea",), lambda urea: urea * (_NITROGEN_MG_PER_MMOL / _UREA_MG_PER_MMOL)),
    Derivation("comorbidities", COMORBIDITIES, _present, _count_is_settled),
]
for _cell in ("neutrophils", "lymphocytes", "monocytes"):
    _ALL.append(Derivation(f"{_cell}_pct", (f"{_cell}_abs", "wbc"), lambda count, wbc: 100 * count / wbc))
    _ALL.append(Derivation(f"{_cell}_abs", (f"{_cell}_pct", "wbc"), lambda share, wbc: share * wbc / 100))

DERIVATIONS: Mapping[str, Derivation] = MappingProxyType({derivation.target: derivation for derivation in _ALL})
