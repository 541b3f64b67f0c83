"""Inputs that can be worked out from others. Each formula takes floats or arrays, with NaN for missing."""

from collections.abc import Callable, Container, Mapping
from math import nan
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.flowsheets import OXYGEN_IN_AIR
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
# The lowest Glasgow coma score that is taken for alert, confused, voice and pain. Only the first is more than a custom.
_LOWEST_COMA_SCORES = (15, 14, 9, 4)


class Derivation(Struct, frozen=True):
    """How to work out the input `target` from the inputs `sources`."""

    target: str
    sources: tuple[str, ...]
    formula: Callable[..., Any]
    # It is false where the formula gives an answer although it should not.
    holds: Callable[..., Any] = lambda *_: True
    # The sources that alone say nothing of the target, as a white count says nothing of the differential.
    auxiliary: tuple[str, ...] = ()
    # Its one source is the same quantity by another assay, so a result may be coded as both.
    is_same_quantity: bool = False
    # Each reading of a source is also one of the target. The newest stands, and at one time the gravest does.
    is_by_reading: bool = False
    # What a reader should know about an answer that is not the target's normal one.
    caveat: str = ""

    @property
    def impossible(self) -> str:
        """The reason to refuse an answer that lies outside the target's limits."""
        return f"impossible when worked out from {' and '.join(self.sources)}"

    def could_apply(self, given: Container[str]) -> bool:
        """Say whether the inputs of these names say anything of the target."""
        return any(source in given for source in self.sources if source not in self.auxiliary)

    def apply(self, *sources: Any) -> tuple[Any, Any]:
        """Return the derived values, and whether each is known and possible."""
        value = tidy(self.formula(*sources))
        target = ANALYTES[self.target]
        return value, self.holds(*sources) & (target.low <= value) & (value <= target.high)

    def derive(self, known: Mapping[str, float]) -> float | None:
        """Return one derived value from canonical values by name, or None if it is unknown or impossible."""
        value, is_valid = self.apply(*(known.get(source, nan) for source in self.sources))
        return value if is_valid else None


def _present(*flags: Any) -> Any:
    return sum(flag == 1 for flag in flags)


def _count_is_settled(*flags: Any) -> Any:
    # An unrecorded condition is unknown, not absent. Scores stop counting at two, so two present settle it.
    return (_present(*flags) >= 2) | (sum(flags) >= 0)


def _is_given_oxygen(flow: Any, concentration: Any) -> Any:
    return 1.0 * ((flow > 0) | (concentration > OXYGEN_IN_AIR))


def _level_of_consciousness(coma_score: Any) -> Any:
    return sum(1.0 * (coma_score < lowest) for lowest in _LOWEST_COMA_SCORES)


def _any_is_known(*sources: Any) -> Any:
    return sum(source >= 0 for source in sources) > 0


def _differential(cell: str) -> list[Derivation]:
    """Return the derivations between one kind of white cell's count and its percentage."""
    count = f"{cell}_abs"
    percentage = f"{cell}_pct"
    return [
        Derivation(percentage, (count, "wbc"), lambda cells, wbc: 100 * cells / wbc, auxiliary=("wbc",)),
        Derivation(count, (percentage, "wbc"), lambda share, wbc: share * wbc / 100, auxiliary=("wbc",)),
    ]


_ALL = [
    Derivation("crp", ("hs_crp",), lambda crp: crp, is_same_quantity=True),
    Derivation("urea_nitrogen", ("urea",), lambda urea: urea * (_NITROGEN_MG_PER_MMOL / _UREA_MG_PER_MMOL)),
    Derivation("comorbidities", COMORBIDITIES, _present, holds=_count_is_settled),
    Derivation("on_oxygen", ("oxygen_flow", "fio2"), _is_given_oxygen, holds=_any_is_known, is_by_reading=True),
    Derivation(
        "consciousness",
        ("gcs",),
        _level_of_consciousness,
        holds=_any_is_known,
        is_by_reading=True,
        caveat="consciousness is estimated from a GCS under 15",
    ),
    *_differential("neutrophils"),
    *_differential("lymphocytes"),
    *_differential("monocytes"),
]

DERIVATIONS: Mapping[str, Derivation] = MappingProxyType({derivation.target: derivation for derivation in _ALL})
