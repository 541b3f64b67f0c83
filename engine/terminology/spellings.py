"""The many ways to write one unit, folded into one key."""

import re
import unicodedata
from functools import lru_cache

_LONGEST = 100

# IEEE 11073 units, which monitors send by number or by name.
_MDC_UNITS = (
    ("262656", "DIMLESS", "1"),
    ("262688", "PERCENT", "%"),
    ("268384", "VOL_PERCENT", "vol%"),
    ("263136", "PH", "[pH]"),
    ("264320", "X_SEC", "s"),
    ("264672", "PER_MIN", "/min"),
    # Monitors use this one for breaths as well.
    ("264864", "BEAT_PER_MIN", "bpm"),
    ("264896", "PULS_PER_MIN", "{beats}/min"),
    ("264928", "RESP_PER_MIN", "{breaths}/min"),
    ("265216", "X_L_PER_MIN", "L/min"),
    ("265216", "L_PER_MIN", "L/min"),
    ("266016", "MMHG", "mm[Hg]"),
    ("265987", "KILO_PASCAL", "kPa"),
    ("268192", "DEGC", "Cel"),
    ("266560", "FAHR", "[degF]"),
    ("264256", "G_PER_DL", "g/dL"),
    ("264274", "MILLI_G_PER_DL", "mg/dL"),
    ("266866", "MILLI_MOLE_PER_L", "mmol/L"),
    ("266994", "MILLI_EQUIV_PER_L", "meq/L"),
)
_MDC = {key: unit for number, name, unit in _MDC_UNITS for key in (number, f"MDC_DIM_{name}")}

# The first three are an HL7 escape, and UTF-8 that was read as Latin-1.
_SIGNS = {"\\S\\": "^", "Âµ": "u", "Â°": "°", "µ": "u", "\N{GREEK SMALL LETTER MU}": "u", "º": "°", "×": "x", "·": "."}
_SIGNS |= {"\N{RING ABOVE}": "°", "\N{GREEK CAPITAL LETTER MU}": "u", "\N{MINUS SIGN}": "-"}
# These say what is measured, so they are kept, wherever they stand. Other UCUM annotations mean nothing.
_SUBSTANCES = {
    "feu": re.compile(r"feu|fibrinogen[- ]equivalent( units?)?"),
    "ddu": re.compile(r"d-?du|d-dimer units?"),
    "beats": re.compile(r"beats?"),
    "breaths": re.compile(r"breaths?|respirations?"),
    "bun": re.compile(r"\bbun\b|(urea[-_ ]?)?nitrogen|(?<=\{)(urea[-_ ]?)?n(?=\})"),
    "urea": re.compile(r"urea"),
}
# These are applied in turn, to text in lower case.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"per ?cent(age)?|\bpct\b", "%"),
        (r"\bper\b", "/"),
        (r"10\s*\((\d+)\)", r"10*\1"),
        (r"[\s()\[\]]", ""),
        (r"^[-_,.]+|[-_,./]+$|[-_](?=/)", ""),
        (r"micro|mc(?=g|l|mol|kat)", "u"),
        (r"milli(?!on)", "m"),
        (r"deci", "d"),
        (r"nano", "n"),
        (r"pico", "p"),
        (r"femto", "f"),
        (r"kilo", "k"),
        (r"lit(er|re)s?", "l"),
        (r"met(er|re)s?", "m"),
        (r"gram(me)?s?|gms?(?=[/%])", "g"),
        (r"moles?", "mol"),
        (r"equivalents?", "eq"),
        (r"katals?", "kat"),
        (r"pascals?", "pa"),
        (r"(of)?mercury", "hg"),
        (r"international|intl?\.?(?=unit)", "i"),
        (r"units?(?=/)", "u"),
        (r"min(ute)?s?|mn$", "min"),
        (r"h(ou)?rs?$", "h"),
        (r"^sec(ond)?s?$", "s"),
        (r"°|degrees?|^o(?=[cf]$)", "deg"),
        (r"^(deg)?(celsius|centigrade|cel)$", "cel"),
        (r"^(deg)?[-_.]?(fah?renh[ei]+t|fahr?)$|^deg[-_.]f$|^fdeg$", "degf"),
        (r"[./*]?(min|h|[dmun]?l)\^?-1$", r"/\1"),
        (r"/100ml$|(?<=g)%$", "/dl"),
        (r"^(1|#|counts?)/", "/"),
        (r"\.mm-3$", "/mm3"),
        (r"m[*^]3", "m3"),
        # Some laboratory systems write a hyphen where they cannot write a caret. No count is in thousandths of a cell.
        (r"^(x?10)-(?=\d{1,2}(cells?)?/)", r"\1*"),
        (r"^b\.p\.m$", "bpm"),
    )
]

# The parts of a count, each with its power of ten.
_MULTIPLES = {"": 0, "lakh": 5, "lakhs": 5, "lac": 5, "lacs": 5, "giga": 9, "gpt": 9, "tera": 12, "tpt": 12}
_MULTIPLES |= dict.fromkeys(("k", "th", "tho", "thou", "thous", "thsd", "thsnd", "thousand", "thousands", "tsd"), 3)
_MULTIPLES |= dict.fromkeys(("m", "mill", "mio", "million", "millions", "mpt"), 6)
_MULTIPLES |= dict.fromkeys(("bil", "bill", "billion"), 9)
_VOLUMES_IN_A_LITRE = {"l": 0, "dl": 1, "ml": 3, "cc": 3, "cm3": 3, "nl": 9, "pl": 12}
_VOLUMES_IN_A_LITRE |= dict.fromkeys(("ul", "mm3", "cumm", "cu.mm", "cmm", "c.mm", "mmc", "cubicmm"), 6)
_COUNT = re.compile(
    r"[x*]?(?:1(?P<zeros>0+)|(?:10(?:\*\*|[*^~sx]|\.?e|exp)?|1?e)\+?(?P<power>\d{1,2})|(?P<multiple>[a-z]*?))"
    r"\.?(?:cells?)?/(?P<volume>.+)"
)


@lru_cache(maxsize=4096)
def fold(unit: str) -> str:
    """Return one key for all the ways to write a unit: in any case or spacing, in words, or with annotations."""
    if len(unit) > _LONGEST:
        return unit
    text = _MDC.get(unit.strip().upper(), unit)
    for sign, plain in _SIGNS.items():
        text = text.replace(sign, plain)
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    # G/L is giga, not grams: the one place where case decides.
    text = re.sub(r"^\W*G(?=\s*(\{[^}]*\})?\s*/\s*[Ll](?![A-Za-z]))", "giga", text).lower()
    substances = ""
    for substance, pattern in _SUBSTANCES.items():
        text, found = pattern.subn("", text)
        substances += f"{{{substance}}}" if found else ""
    # An annotation that stands alone, such as {score}, is all that there is to go by.
    text = re.sub(r"\{[^}]*\}", "", text).strip() or text.strip().strip("{}")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    # Punctuation alone, such as a dash, is not the same as no unit.
    return (_as_count(text) or text) + substances or unit.strip()


def _as_count(text: str) -> str | None:
    """Write any count per volume as a power of ten per litre. Return None for any other unit."""
    match = _COUNT.fullmatch(text)
    if match is None or match["volume"] not in _VOLUMES_IN_A_LITRE:
        return None
    if match["zeros"]:
        power = len(match["zeros"])
    elif match["power"]:
        power = int(match["power"])
    elif match["multiple"] in _MULTIPLES:
        power = _MULTIPLES[match["multiple"]]
    else:
        return None
    # A small multiple per mL keeps its own key, because it is so often a slip for µL.
    if match["volume"] == "ml" and power < 6:
        return f"10*{power}/ml"
    return f"10*{power + _VOLUMES_IN_A_LITRE[match['volume']]}/l"
