"""What drove an assessment."""

from typing import Literal

from msgspec import Struct

from wardwatch.engine.terminology.analytes import Analyte

EffectScale = Literal["log-odds", "probability", "points"]

# Shares of one whole pull against each other, so only their net effect means anything to a reader.
DIFFERENTIAL = ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct", "eosinophils_pct")


def describe_value(analyte: Analyte, value: float | None) -> str:
    """Return an input and its value in a clinician's words, such as "LDH 420 U/L"."""
    return f"{analyte.label} {'(filled in)' if value is None else analyte.show(value)}"


class Explanation(Struct, frozen=True, gc=False):
    """Why an assessment is what it is, as `Assessment.explain` returns it. It prints as text.

    Attributes:
        summary: The rule that fired, or why there is no score.
        values: The canonical values by name, with None for one that was missing.
        scale: `log-odds`, `points` or `probability`. It is None where a rule is the whole explanation.
        baseline: The reference patient's score.
        contributions: Each input's effect. These and the baseline add up to the score, on `scale`.
        descriptions: Each contributing input and its value, in words.
    """

    summary: str
    values: dict[str, float | None]
    scale: EffectScale | None = None
    baseline: float = 0.0
    contributions: dict[str, float] = {}
    descriptions: dict[str, str] = {}

    @property
    def total(self) -> float:
        """The score on `scale`."""
        return self.baseline + sum(self.contributions.values())

    def drivers(self, most: int = 3) -> list[str]:
        """Return up to `most` measured inputs that raise the risk, strongest first, in a clinician's words.

        The percentages of a differential count as one, under the name of the strongest.
        """
        effects = {name: effect for name, effect in self.contributions.items() if self.values[name] is not None}
        if shares := {name: effects.pop(name) for name in DIFFERENTIAL if name in effects}:
            effects[max(shares, key=lambda name: shares[name])] = sum(shares.values())
        raising = sorted((name for name in effects if effects[name] > 0), key=lambda name: -effects[name])
        return [self.descriptions[name] for name in raising[:most]]

    def __str__(self) -> str:
        lines = [self.summary] if self.summary else []
        if self.scale:
            for name, effect in sorted(self.contributions.items(), key=lambda item: -abs(item[1])):
                if effect or self.values[name] is not None:
                    lines.append(f"{effect:+6.2f}  {self.descriptions[name]}")
            lines.append(f"{self.baseline:+6.2f}  baseline")
            lines.append(f"{self.total:+6.2f}  {self.scale} in all")
        return "\n".join(lines)
