"""The rules around a scorer's arithmetic. One patient and an array of them are both scored by these."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import inf, nan
from typing import Any, Literal, NamedTuple

from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.scorer import Scorer
from wardwatch.engine.terminology.analytes import short

Status = Literal["scored", "insufficient_data", "not_applicable"]
# A longer list of labs, of which any few would do, only hides the point. `missing` still has them all.
_MOST_LABS_NAMED = 8


class Gaps(NamedTuple):
    """What follows from the inputs that a patient lacks."""

    # The inputs that stand in the way of a score, and the same in words.
    missing: tuple[str, ...] = ()
    reason: str | None = None
    # The inputs that the model does without, if nothing stands in the way.
    imputed: tuple[str, ...] = ()
    # Those of them that make the score a lower bound.
    uncounted: tuple[str, ...] = ()


class ScoringRules:
    """Says whether a patient can be scored, what to warn of, and which band a score is in.

    A slot is an input's position in the manifest. Raises ModelError if the scorer cannot keep the manifest's promises.
    """

    def __init__(self, scorer: Scorer) -> None:
        manifest = scorer.manifest
        unfilled = [spec.name for spec in manifest.inputs if not spec.required and spec.fill is None]
        if unfilled and not scorer.fills_gaps:
            raise ModelError(f"this scorer fills no gaps, so {', '.join(unfilled)} must be required or have a fill")
        self.scorer = scorer
        self.manifest = manifest
        self.catalog = manifest.analytes
        self.names = manifest.input_names
        self.analytes = tuple(self.catalog[name] for name in self.names)
        self.age_slot = self.names.index("age") if "age" in self.names else None
        # What the scorer gets in place of each missing value.
        self.fills = tuple(nan if spec.fill is None else spec.fill for spec in manifest.inputs)
        self.training_ranges = tuple(spec.training_range or (-inf, inf) for spec in manifest.inputs)
        self.bands = tuple(band.name for band in manifest.bands)
        # Where each band but the first starts.
        self.band_edges = tuple(band.lowest for band in manifest.bands[1:])
        # The two reasons why a model may not apply to a patient.
        self.wrong_age = f"the model is for patients {manifest.population.ages_in_words}"
        self.no_answer = "no rule applies" if scorer.rules else "the model gives no valid score for these values"
        # Patients have few different sets of gaps.
        self.gaps = lru_cache(maxsize=4096)(self._gaps)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoringRules, (self.scorer,)

    def _gaps(self, slots: Sequence[int]) -> Gaps:
        """Return what follows when the inputs in these slots are missing."""
        specs = self.manifest.inputs
        allowed = self.manifest.max_missing
        labs = [slot for slot in slots if self.analytes[slot].kind == "lab"]
        are_too_many = len(labs) > allowed
        missing = tuple(self.names[slot] for slot in slots if specs[slot].required or (are_too_many and slot in labs))
        if not missing:
            unfilled = tuple(self.names[slot] for slot in slots if specs[slot].fill is None)
            return self._without_measurements(slots) or Gaps(
                imputed=tuple(self.names[slot] for slot in slots),
                uncounted=unfilled if self.scorer.gives_lower_bounds else (),
            )
        reason = f"missing {', '.join(missing)}"
        optional = [self.names[slot] for slot in labs if not specs[slot].required]
        if are_too_many and len(optional) > _MOST_LABS_NAMED:
            taken = sum(analyte.kind == "lab" for analyte in self.analytes)
            too_few = f"too few labs: it has {taken - len(labs)} of the model's {taken}, and needs {taken - allowed}"
            required = [name for name in missing if name not in optional]
            reason = f"missing {', '.join(required)}; {too_few}" if required else too_few
        elif are_too_many and optional:
            reason += f"; the model can do without {allowed} labs at most"
        return Gaps(missing=missing, reason=reason)

    def _without_measurements(self, slots: Sequence[int]) -> Gaps | None:
        """Return the gaps of a patient who has no measurement at all, if the manifest asks for vital signs to trigger.

        `max_missing` counts only labs, so a set of unusable vital signs would otherwise be scored from age alone.
        """
        if self.manifest.trigger == "labs" or "trigger" not in self.manifest.model_fields_set:
            return None
        measurements = [slot for slot, analyte in enumerate(self.analytes) if analyte.is_measurement]
        if not set(measurements) <= set(slots):
            return None
        missing = tuple(self.names[slot] for slot in measurements)
        return Gaps(missing=missing, reason=f"missing {', '.join(missing)}; the model needs at least one")

    def lower_bound(self, points: float, gaps: Gaps) -> str:
        """Return what to say of a score that would be higher, or the same, without its gaps."""
        return f"the score is at least {short(points)}; missing {', '.join(gaps.uncounted)}"

    def range_warning(self, slot: int, value: float) -> str:
        """Return the warning for a value that lies outside its input's training range."""
        low, high = self.training_ranges[slot]
        show = self.analytes[slot].show
        return f"{self.names[slot]} {show(value)} is outside the training range ({short(low)} to {show(high)})"
