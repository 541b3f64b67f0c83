"""What drove an assessment."""

from typing import Literal

from msgspec import Struct

from wardwatch.engine.terminology.analytes import ANALYTES

EffectScale = Literal["log-odds", "probability", "points"]

_DIFFERENTIAL = ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct", "eosinophils_pct")


class Explanation(Struct, frozen=True, gc=False):
    """`baseline` plus the `contributions` is the score, on `scale`. A rule list has only its `rule`."""

    # Why there is no score, or the rule that fired.
    summary: str
    # Canonical values by name; None where one was missing.
    values: dict[str, float | None]
    scale: EffectScale | None = None
    baseline: float = 0.0
    contributions: dict[str, float] = {}

    @property
    def total(self) -> float:
        return self.baseline + sum(self.contributions.values())

    def drivers(self, most: int = 3) -> list[str]:
        """The measured inputs that raise the risk, strongest first, in a clinician's words."""
        effects = {name: effect for name, effect in self.contributions.items() if self.values[name] is not None}
        # Shares of one whole pull against each other, so only their net effect means anything to a reader.
        if shares := {name: effects.pop(name) for name in _DIFFERENTIAL if name in effects}:
            effects[max(shares, key=lambda name: shares[name])] = sum(shares.values())
        raising = sorted((name for name in effects if effects[name] > 0), key=lambda name: -effects[name])
        return [self._words(name) for name in raising[:most]]

    def _words(self, name: str) -> str:
        analyte, value = ANALYTES[name], self.values[name]
        return f"{analyte.label} {'(filled in)' if value is None else analyte.show(value)}"

    def __str__(self) -> str:
        lines = [self.summary] if self.summary else []
        if self.scale:
            ranked = sorted(self.contributions.items(), key=lambda item: -abs(item[1]))
            ranked = [(name, effect) for name, effect in ranked if effect or self.values[name] is not None]
            lines += (f"{effect:+6.2f}  {self._words(name)}" for name, effect in ranked)
            lines += (f"{self.baseline:+6.2f}  baseline", f"{self.total:+6.2f}  {self.scale} in all")
        return "\n".join(lines)
