"""ICD-10 codes as countries write them, and the blocks that they lie in."""

import re
from collections.abc import Iterable

from msgspec import Struct

# A field may hold several codes, joined by a dagger, an asterisk or an exclamation mark. Germany adds letters for the
# certainty (G confirmed, V suspected, A excluded, Z past) and the side (R, L, B).
_DIAGNOSIS = re.compile(
    r"(?<![A-Z0-9])(?P<code>[A-Z]\d[\dAB](?:\.?[\dA-Z]{1,4})?)(?P<letters>(?:[-.!*+†‡\s]*[GVAZRLB]{1,2}(?![A-Z\d]))*)"
)
_ATTACHED_LETTERS = re.compile(r"(?<=\d)(?=[GVAZRLB]{1,2}\b)")


class Diagnosis(Struct, frozen=True):
    # It has no dot.
    code: str
    excluded: bool
    past: bool
    suspected: bool

    def lies_in(self, blocks: Iterable[str]) -> bool:
        """Say whether the code is a kind of any block: E11.9 is a kind of E11, which lies in E10-E14."""
        ranges = (block.replace(".", "").split("-") for block in blocks)
        return any(ends[0] <= self.code[: len(ends[0])] <= ends[-1] for ends in ranges)


def diagnoses(text: str, *, german: bool) -> list[Diagnosis]:
    """Return each code in a field, such as `J12.8† U07.1! G`."""
    text = text[:100].upper()
    # Elsewhere a last letter may be part of the code, as in the American M06.0A. No country has one under U07.
    if german or text.startswith("U07"):
        text = _ATTACHED_LETTERS.sub(" ", text)
    return [
        Diagnosis(
            code=match["code"].replace(".", ""),
            excluded="A" in match["letters"],
            past="Z" in match["letters"],
            suspected="V" in match["letters"],
        )
        for match in _DIAGNOSIS.finditer(text)
    ]
