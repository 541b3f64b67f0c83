"""What nurses write on a chart for oxygen, consciousness and the SpO2 scale.

Text reads as the normal answer only if every word of it is known. A few words are enough for a graver one.
"""

import re
import unicodedata
from functools import lru_cache

# In percent.
OXYGEN_IN_AIR = 21

_LONGEST = 200
_SEMANTIC_TAG = re.compile(r"\((finding|disorder|procedure|physical object|qualifier value|regime/therapy)\)$")


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile patterns that match whole words, in text that `_plain` has made. A digit may touch them, as in 2LNC."""
    return re.compile(rf"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])")


def _plain(text: str) -> str:
    """Return text in lower case with single spaces. One that is too long for a chart's cell becomes empty."""
    if len(text) > _LONGEST:
        return ""
    words = unicodedata.normalize("NFKC", text).lower().replace("_", " ").split()
    return _SEMANTIC_TAG.sub("", " ".join(words)).strip()


def _has_only(text: str, *known: re.Pattern[str]) -> bool:
    """Say whether nothing but punctuation is left of a text once the known words are taken out."""
    for words in known:
        text = words.sub(" ", text)
    return not re.search(r"[\w?]", text)


_AMOUNT = r"(?<![\w.,])(\d{1,3}(?:[.,]\d+)?|[.,]\d+) ?"
_FLOW = re.compile(_AMOUNT + r"(?:l|lt|ltrs?|lit(?:er|re)s?)(?: ?(?:/|per) ?m(?:in(?:ute)?)?|pm)?(?=$|[^a-z/]|n[cp]\b)")
_PERCENT = re.compile(_AMOUNT + "%")
_AIR = _any_of(
    r"(oxygen|o2)[:( ]+(none|no|nil)|(room|ambient)[- ]?air|air|o?ra|r/a|r\.a\.?|svra|svia|^a$|none|nil",
    r"(no|not on|off|without) (supplemental |supplementary |added )?(oxygen|o2)( therapy)?( device)?|no device",
)
_FILLERS = _any_of(r"patient|pt|is|on|in|via|at|breathing|self[- ]?ventilating|sv|spontaneous(ly)?|required|fio2|a")
# These give oxygen, whatever else the text says.
_OXYGEN_DEVICE = _any_of(
    r"o2|oxygen\w*|nasal (cannulae?|canula|cannulas|prongs?|specs|catheter)|cannulae?|l?n[cp]|n/c|prongs",
    r"hfnc|hhfnc|hfno|hfnp|hfo2?|nhf|hi(gh)?[- ]?flow?|optiflow|airvo|vapotherm|oxymi[sz]er|oxymask",
    r"nrb|nrbm|nrm|(non|partial)[- ]?re-?breath(er|e|ing)?|reservoir|rm",
    r"venturi|heliox|transtracheal|venti[- ]?mask|vm|v(24|28|31|35|40|60)|(simple|hudson)( face)? ?mask|sm|sfm|fm",
    r"face tent|blow[- ]?by|bvm|bag[- ]valve([- ]mask)?|ambu",
)
# These nearly always give oxygen in hospital, but can run on air.
_BREATHING_SUPPORT = _any_of(
    r"(face ?)?mask|(trach\w*) collar|t[- ]?(piece|tube)|tm|humidified",
    r"cpap|cp|bi-?pap|bpap|niv|nippv|nppv|ventilator|vent|ventilated|ventilation|intubated|ett|endotracheal tube",
)
_NOT_IN_USE = _any_of(
    r"no|not|off|without|removed|refus\w+|declin\w+|stopped|ceased|discontinued|d/?c'?d|standby|prn|if|was",
    r"unknown|sats?|saturation|target",
)


def _amounts(pattern: re.Pattern[str], text: str) -> list[float]:
    return [float(amount.replace(",", ".")) for amount in pattern.findall(text)]


@lru_cache(maxsize=1024)
def is_on_oxygen(text: str) -> bool | None:
    """Read a delivery device or an amount, such as `2L NC` or `None (Room air)`. Return None if it is not clear."""
    text = _plain(text)
    flows = _amounts(_FLOW, text)
    percentages = _amounts(_PERCENT, text)
    rest = _AIR.sub(" ", _PERCENT.sub(" ", _FLOW.sub(" ", text)))
    if any(flows):
        return True
    if _NOT_IN_USE.search(rest) or any(not OXYGEN_IN_AIR <= each <= 100 for each in percentages):
        return None
    if any(each > OXYGEN_IN_AIR for each in percentages) or _OXYGEN_DEVICE.search(rest):
        return True
    says_air = bool(flows or percentages or _AIR.search(text))
    if says_air and _has_only(rest, _FILLERS, _BREATHING_SUPPORT):
        return False
    return True if _BREATHING_SUPPORT.search(rest) else None


def names_only_oxygen_or_air(text: str) -> bool:
    """Say whether a text says what a patient is breathing, and nothing else."""
    known = (_FLOW, _PERCENT, _AIR, _OXYGEN_DEVICE, _BREATHING_SUPPORT, _FILLERS)
    text = _plain(text)
    # After a number, a lone A is the flag for abnormal, and a bare percentage may be another saturation.
    if text.strip("()") in ("a", "none", "nil") or not re.search("[a-z]", text):
        return False
    return is_on_oxygen(text) is not None and _has_only(text, *known)


def oxygen_flow(text: str) -> float | None:
    """Return the litres a minute in a text such as `2L NC` or `Room air`, or None if it does not say."""
    return _amount_given(text, _FLOW, on_air=0)


def oxygen_concentration(text: str) -> float | None:
    """Return the percentage in a text such as `Venturi 28%` or `Room air`, or None if it does not say."""
    return _amount_given(text, _PERCENT, on_air=OXYGEN_IN_AIR)


def _amount_given(text: str, amount: re.Pattern[str], *, on_air: float) -> float | None:
    on_oxygen = is_on_oxygen(text)
    if not on_oxygen:
        return None if on_oxygen is None else on_air
    text = _plain(text)
    amounts = _amounts(amount, text)
    is_range_or_bound = re.search(r"\d ?l? ?(-|–|to|/) ?\d|[<>≤≥]", text)
    return amounts[0] if len(amounts) == 1 and amounts[0] > on_air and not is_range_or_bound else None


_LETTERS = {"a": "alert", "c": "confused", "v": "responds to voice", "p": "responds to pain", "u": "unresponsive"}
_SCALE_NAME = re.compile(r"^ac?vpu ?[-:=]? ?")
# Alone, before its explanation, or in brackets after it.
_LETTER = re.compile(r"^([acvpu])(?=$| ?[-–=:(](?!o))|\(([acvpu])\)$")
_ORIENTED = r"(?:a ?(?:&|\+|/|and)? ?a? ?(?:&|\+|/|x|and)? ?o|orient(?:at)?ed|o(?= ?x))"
_FAILS_TO = r"(?:no|not|non|never|doesn't|cannot|unable to)[- ]?(?:\w+ )?(?:respon\w+|a?rous\w+|react\w*)"
_VOICE = r"(?:voice|verbal\w*|speech|sound|name)"
# A patient who fails only to respond to voice may still respond to pain.
_EVEN_TO_PAIN = rf"(?![a-z]| to {_VOICE}(?!.*pain))"
_NOT_CONFUSED = _any_of(r"(no|not|without|denies) (new |acute |newly )?(confus\w+|delirium|drowsy|drowsiness)")
# From the gravest to the mildest. The first that a text has is its level.
_LEVELS = {
    "unresponsive": _any_of(
        rf"un-?responsive{_EVEN_TO_PAIN}|unconscious|coma|comatose|una?rous(e)?able|not conscious",
        _FAILS_TO + _EVEN_TO_PAIN,
    ),
    "pain": _any_of(
        r"^pain(ful)?( stimul\w+| only)?$|to (\w+ )?pain(ful)?|pain(ful)?[- ]respon\w+",
        r"stupor\w*|obtunded|semi-?coma\w*",
        r"un-?responsive|semi[- ]?conscious|difficult to a?rouse|a?rous\w+ to stimul\w+",
        _FAILS_TO,
    ),
    "voice": _any_of(
        rf"^{_VOICE}( stimul\w+| only)?$",
        rf"(respon\w+|alerts?|a?rous\w+|react\w*|a?wake(n)?s|opens?|eyes)( only)? to {_VOICE}",
        rf"{_VOICE}[- ]respon\w+|drowsy|drowsiness|sleepy|letharg\w+|somnolen\w+|sedated|a?rous(e)?able",
        r"(not|non|un|isn't|no longer|less)[- ]?(\w+ )?(alert|awake)",
    ),
    "confused": _any_of(
        r"confus\w+|disorient\w+|deliri\w+|cvpu|altered( mental\w*)?|not orient\w+",
        rf"({_ORIENTED}|alert) ?[x×] ?[012]|{_ORIENTED} (only )?to (self|person|name)(?!.*time)",
    ),
}
_ALERT = _any_of(rf"{_ORIENTED}( ?[x×] ?[34])?|alert|fully (conscious|awake)")
_BESIDE_ALERT = _any_of(
    r"patient|pt|is|and|mentally|fully|awake|conscious|responsive|calm|cooperative",
    r"to person,? place,? (and )?time(,? (and )?situation)?",
)


@lru_cache(maxsize=1024)
def consciousness(text: str) -> str | None:
    """Read a level of ACVPU from its letter or the usual words. Return None if it is not clear."""
    text = _SCALE_NAME.sub("", _plain(text))
    text = _LETTER.sub(lambda letter: _LETTERS[letter[1] or letter[2]], text)
    text = _NOT_CONFUSED.sub(" ", text).strip()
    if level := next((level for level, words in _LEVELS.items() if words.search(text)), None):
        return level
    return "alert" if _ALERT.search(text) and _has_only(text, _ALERT, _BESIDE_ALERT) else None


_SPO2_SCALE = re.compile(r"(?:use |on )?(?:news ?2? )?(?:(?:spo2|sp02|oxygen saturation) )?scale[-: ]*(1|2|one|two)")
_TARGET_RANGE = re.compile(r"[-,:( ]*(?:target )?\d\d ?%? ?(?:-|–|to) ?\d\d ?%?\)?$")


def is_on_second_scale(text: str) -> bool | None:
    """Read which of NEWS2's SpO2 scales a text names. Return None for any other text, such as a diagnosis."""
    named = _SPO2_SCALE.fullmatch(_TARGET_RANGE.sub("", _plain(text)))
    return named[1] in ("2", "two") if named else None


_COMA_TOTAL = re.compile(r"(?:gcs[ :=]*)?(?:(?P<total>\d{1,2}) ?(?:/ ?15|t)?)?[ =(]*(?P<parts>e.*)?")
_COMA_PARTS = re.compile(r"e ?([1-4])[ ,+]*v ?([1-5]|t)[ ,+]*m ?([1-6])\)?")


def coma_score(text: str) -> float | None:
    """Read a Glasgow coma score written as `14/15`, `E3V4M6` or `10T`. Return None for any other text."""
    written = _COMA_TOTAL.fullmatch(_plain(text))
    if not written or not (written["total"] or written["parts"]):
        return None
    if not written["parts"]:
        return float(written["total"])
    parts = _COMA_PARTS.fullmatch(written["parts"])
    if not parts:
        return None
    # A tube prevents speech, which by convention counts as 1.
    total = sum(1 if part == "t" else int(part) for part in parts.groups())
    return float(total) if int(written["total"] or total) == total else None
