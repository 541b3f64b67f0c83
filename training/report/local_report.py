"""What `validate`, `recalibrate` and `replay` write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import msgspec

from wardwatch.adapters.files.outputs import new_file
from wardwatch.training.evaluation.estimates import Estimate
from wardwatch.training.report.blocks import Section, as_html


@dataclass(frozen=True)
class Report:
    """A verdict in a few sentences, the sections of a page, and the figures for its JSON."""

    title: str
    verdict: Sequence[str]
    sections: Sequence[Section]
    figures: Mapping[str, Any]

    def json(self) -> bytes:
        """Return the verdict and the figures as a JSON file."""
        return msgspec.json.format(msgspec.json.encode(_for_json({"verdict": self.verdict, **self.figures}))) + b"\n"

    def write(self, page: Path) -> None:
        """Write the page, and the JSON beside it. Neither may be there yet."""
        page.parent.mkdir(parents=True, exist_ok=True)
        with new_file(page) as html, new_file(page.with_suffix(".json")) as figures:
            html.write(as_html(self.title, self.sections).encode())
            html.flush()  # A full disk must show before the JSON gets its name.
            figures.write(self.json())


def _for_json(value: Any) -> Any:
    if isinstance(value, Estimate):
        return None if isnan(value.value) else value._asdict()
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return {key: _for_json(inner) for key, inner in value.items()}
    return list(map(_for_json, value)) if isinstance(value, list | tuple) else value


def left_out(counts: Mapping[str, int]) -> list[str]:
    """Return a line that counts the patients who were left out for each reason, if any were."""
    listed = ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
    return [f"Left out: {listed}."] if listed else []
