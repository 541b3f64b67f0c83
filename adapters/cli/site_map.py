"""A draft of `[[codes]]` for the unmapped codes. All of it is commented out, since a name is no proof of a test."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from wardwatch.adapters.presentation.wording import printable
from wardwatch.adapters.tables.names import Names
from wardwatch.engine.records import Result
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import short
from wardwatch.engine.terminology.units import fold
from wardwatch.engine.timeline.readings import Reading

_HEADING = """\
# A draft. Check each test's specimen and method with the laboratory. Then remove the "# " from the four lines of each
# entry that you confirm, fill in its input, and add it to your settings. A suggestion goes by the test's name alone."""


def draft_map(readings: Iterable[Reading], site: Site) -> Iterator[str]:
    """Yield the lines of the draft. The codes with a suggestion come first, and then the most common."""
    unmapped: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for reading in readings:
        code = reading.result.code
        if reading.analyte is None and code:
            unmapped[("", code) if isinstance(code, str) else code[0]].append(reading.result)
    names = Names(Site(inputs=site.inputs))
    guesses = {key: _guess(names, key[1], results[0]) for key, results in unmapped.items()}
    yield _HEADING
    for key in sorted(unmapped, key=lambda key: (not guesses[key], -len(unmapped[key]), key)):
        results = unmapped[key]
        guess = guesses[key]
        units = sorted({result.unit or result.unit_text for result in results})
        numbers = [result.value for result in results if isinstance(result.value, float)]
        seen = f"{results[0].label[:100] or 'No name'}: {len(results):,} results"
        seen += f", median {short(median(numbers))}" if numbers else ""
        yield "\n## " + printable(f"{seen}, in {', '.join(unit[:40] or 'no unit' for unit in units[:5])}")
        if guess and any(fold(unit) not in site.analytes[guess].units for unit in units):
            yield "## Its unit needs an entry too: `unit` here if it has none, or else one in [unit_spellings]."
        yield "# [[codes]]"
        for field, text in (("system", key[0]), ("code", key[1]), ("input", guess)):
            yield f"# {field} = {json.dumps(printable(text), ensure_ascii=False)}"


def _guess(names: Names, code: str, result: Result) -> str:
    found = (names.code(text, result.unit) for text in (result.label, code) if text)
    return next((name for name in found if isinstance(name, str)), "")
