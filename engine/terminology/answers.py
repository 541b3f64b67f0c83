"""Answers in words: yes or no for a condition, and what a laboratory writes of a test for SARS-CoV-2."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Literal, TypeAlias

from wardwatch.engine.terminology.flowsheets import consciousness, is_on_oxygen

Finding: TypeAlias = Literal["positive", "negative", "inconclusive"]

CONFLICT = "conflicting answers"
_LONGEST = 2000

_YES = ("yes", "y", "true", "1", "present", "positive", "pos", "detected", "reactive")
_NO = ("no", "n", "false", "0", "absent", "negative", "neg", "not detected", "non-reactive", "nonreactive")
_YES_OR_NO = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
# These mean something only as a test's whole result. In a column of conditions, a dash may mean "not known".
_SHORTHAND = dict.fromkeys(("+", "++", "+++", "(+)", "det", "rr", "wr"), True)
_SHORTHAND |= dict.fromkeys(("-", "(-)", "nd", "ndet", "nr"), False)


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile patterns that match whole words, in text that is in lower case and has no accents."""
    return re.compile(rf"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])")


_SARS_COV_2 = _any_of(
    r"sars[-_ ]?(cov|coronavirus)[-_ ]?2",
    r"severe acute respiratory (syndrome )?coronavirus 2",
    r"(2019[- ]?)?(ncov|novel coronavirus)",
    r"covid([- ]?19)?",
    r"coronavirus disease (20)?19",
    r"sars-related coronavirus|sarbecovirus",
)
_OTHER_GERM = _any_of(
    r"(influenza|flu|grippe|gripe)( virus)?( ?[ab](?![a-z]))?( ?(/|,|&|\+|and|or) ?b)?",
    r"rsv|hmpv|mers(-cov)?|229e|hku1|nl63|oc43|h\dn\d|parainfluenza|respiratory syncytial",
    r"(?!corona)[a-z]{4,}virus|(human|seasonal) coronavirus|other [a-z ]*(virus|pathogen)(es|s)?",
    r"mycoplasma|bordetella|chlamyd[a-z]+|legionella|strep[a-z]*",
)
_GENE = _any_of(r"genes?|orf ?1[ab]*|rdrp|target ?\d")
_POSITIVE = (
    r"pos|positi[vf][eoa]?|positief|\+ve|\(\+\)|\+$|reactive|reaktiv|reagente"
    r"|detect(ed|able|ee?|ad[oa]|avel)|nachgewiesen|nachweisbar|rilevato|aangetoond|陽性|阳性"
)
# These are a finding only beside a germ: "blood present" is none.
_PRESENT = r"present|found|identified|isolated|confirmed"
_NEGATIVE = r"neg|negati[vf][eoa]?|negatief|-ve|\(-\)|absent|absence|陰性|阴性"
_NEGATED = rf"(not|non|un|in|nao|nicht|niet|pas)[-_ ]?(be |been )?({_POSITIVE}|{_PRESENT})"
_UNRELIABLE = (
    r"inconclusive|indetermin[a-z]+|equivocal|borderline|invalid|void|error|wrong|false|fail[a-z]*|inhibit[a-z]*|pooled"
    r"|cancel+ed|rejected|insufficient|unsatisfactory|contaminat[a-z]*|grenzwertig|fraglich|douteux|\+/-"
)
# The order matters: at one place in the text, the first kind that matches is taken.
_WORD_KINDS = {
    "covid": _any_of("COVID"),
    "other": _any_of("OTHER"),
    "negative": _any_of(_NEGATED, _NEGATIVE, r"none|no(?! (result|sample|specimen|swab|test))"),
    "inconclusive": _any_of(
        _UNRELIABLE,
        r"pending|await[a-z]*|ordered|to follow|in progress",
        r"possibl[ey]|suspected|exposure|contact|unable|cannot|no|not|never|neither|nicht",
    ),
    "positive": _any_of(_POSITIVE),
    "present": _any_of(_PRESENT),
}
# After the first clause, one without any of these is only a comment, such as "no further test needed".
_BEARS_ON_RESULT = _any_of("COVID|OTHER", _NEGATED, _POSITIVE, _NEGATIVE, _UNRELIABLE)
_WORDS = re.compile("|".join(f"(?P<{kind}>{words.pattern})" for kind, words in _WORD_KINDS.items()))
_GERMS = frozenset(("covid", "other"))
# "No SARS-CoV-2 RNA detected". It reaches over a comma only in a list that ends with "or".
_NONE_FOUND = re.compile(
    rf"\b(?:no|none|neither|kein[a-z]*|aucun)\b((?:.{{0,80}}\bn?or\b)?[^,]{{0,60}}?)\b(?:{_POSITIVE}|{_PRESENT})\b"
)
# The rest of the sentence gives the expected result, or says what the laboratory will do next.
_REFERENCE = _any_of(
    r"(ref|reference|normal (range|value)|expected|(pending|awaiting) confirmation)\b.*",
    r"(not detected|negative) is (the )?(expected|normal|reference)\b.*",
)
# A clause with one of these is not about this test's result, and nor is the rest of its sentence.
_ASIDE = _any_of(
    r"controls?|ig[gma]|antibod[a-z]+|serology|vaccin[a-z]+|history|previous(ly)?|prior|past|confirmation",
    r"an? (positive|negative|detected|not detected)|(positive|negative|detected) results",
    r"if|do|does|may|should|indicat(es?|ive)|rule[sd]? out",
)
_SENTENCE_END = re.compile(r"[;\n\r|~]|\.(?!\d)")
_CLAUSE_START = re.compile(r"(?=,|\((?![-+]\))| - |\bbut\b)")
_SEMANTIC_TAG = re.compile(r"\s*\((qualifier value|finding)\)$")


def yes_or_no(text: str) -> bool | None:
    """Read a plain yes or no. Return None for any other text."""
    return _YES_OR_NO.get(_SEMANTIC_TAG.sub("", text.strip().lower()[:_LONGEST]).removesuffix("."))


def names_sars_cov_2(text: str) -> bool:
    return bool(_SARS_COV_2.search(_plain(text)))


@lru_cache(maxsize=1024)
def covid_finding(text: str) -> Finding | None:
    """Read what a result says of SARS-CoV-2. Return None if it says nothing, as when it names only another virus."""
    whole = _SHORTHAND.get(text.strip().lower(), yes_or_no(text))
    if whole is not None:
        return "positive" if whole else "negative"
    if len(text) > _LONGEST:
        return None
    marked = _OTHER_GERM.sub(" OTHER ", _SARS_COV_2.sub(" COVID ", _plain(text)))
    sentences = list(_sentences(marked))
    statements = [statement for sentence in sentences for statement in _statements(sentence)]
    # Beside another virus, a finding that names none could be about either.
    subjects = {"covid"} if any("OTHER" in sentence for sentence in sentences) else {"covid", ""}
    findings = {finding for subject, finding in statements if subject in subjects}
    if findings == {"positive", "negative"} and _GENE.search(marked):
        return "positive"  # Some variants fail one of a test's gene targets.
    return "inconclusive" if len(findings) > 1 else next(iter(findings), None)


def best_answer(*, standard: list[str], words: list[str], local: list[str]) -> str | None:
    """Choose the text to read from all that a coded value holds.

    `standard` has the meanings of its known codes, `words` its displays and texts, and `local` its other codes.
    """
    telling = [word for word in words if not word.strip().isdigit() and covid_finding(word)]
    if {"positive", "negative"} <= {covid_finding(answer) for answer in standard + telling}:
        return CONFLICT
    # One letter beside a code may be the sender's own key for it.
    at_bedside = [answer for answer in standard + words if len(answer) > 1 and _is_well(answer) is not None]
    if standard and len(set(map(_is_well, at_bedside))) > 1:
        return CONFLICT
    preferred = (
        # "Detected" beside the name of another virus must not be read alone.
        *(answer for answer in standard + telling if names_sars_cov_2(answer)),
        *(word for word in words if _OTHER_GERM.search(_plain(word))),
        *standard,
        *telling,
        *at_bedside,
        *(word for word in words if re.search(r"\d", word) and not names_sars_cov_2(word)),
        # One letter is too little to go by: N may be normal, negative or not done.
        *(code for code in local if code.upper() not in ("N", "Y") and covid_finding(code)),
        *words,
        *local,
    )
    return next(iter(preferred), None)


def _is_well(text: str) -> bool | None:
    """Say whether a text is the normal answer for consciousness or oxygen. Return None if it is about neither."""
    if level := consciousness(text):
        return level == "alert"
    on_oxygen = is_on_oxygen(text)
    return None if on_oxygen is None else not on_oxygen


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text[:_LONGEST].lower().replace("?", " suspected "))
    return re.sub("[\u2010-\u2015\u2212]", "-", "".join(each for each in letters if not unicodedata.combining(each)))


def _sentences(text: str) -> Iterator[str]:
    """Yield each sentence without its comments and asides."""
    is_first = True
    for sentence in _SENTENCE_END.split(text):
        kept = ""
        for clause in _CLAUSE_START.split(_REFERENCE.sub("", " ".join(sentence.split()))):
            if _ASIDE.search(clause):
                break
            if is_first or _BEARS_ON_RESULT.search(clause):
                kept += clause
            is_first = is_first and not clause
        yield _NONE_FOUND.sub(r"negative \1", kept)


def _statements(sentence: str) -> list[tuple[str, Finding]]:
    """Pair each germ of a sentence with its finding, which may come before or after it. "" stands for no germ."""
    runs = _runs(sentence)
    # A list shares one finding, as in "Negative for influenza, RSV and SARS-CoV-2". Otherwise each clause has its own.
    if len(runs) % 2 == 0 and not _GENE.search(sentence):
        return _paired(runs)
    return [statement for clause in _CLAUSE_START.split(sentence) for statement in _paired(_runs(clause))]


def _runs(text: str) -> list[set[str]]:
    """Return the kinds of the words that matter, with germs and findings in turn."""
    kinds = (str(match.lastgroup) for match in _WORDS.finditer(text))
    return [set(run) for _, run in groupby(kinds, key=lambda kind: kind in _GERMS)]


def _paired(runs: list[set[str]]) -> list[tuple[str, Finding]]:
    germs = [run for run in runs if run <= _GERMS]
    findings = [_agreed(run) for run in runs if not run <= _GERMS]
    if not germs:
        return [("", _agreed(run)) for run in runs if run != {"present"}]
    if len(germs) == len(findings):
        return [(germ, finding) for run, finding in zip(germs, findings, strict=True) for germ in run]
    # The order of the words does not say which finding is whose, so only one that they all share can be taken.
    if len(set(findings)) == 1 and all(run == {"covid"} for run in germs):
        return [("covid", findings[0])]
    return [(germ, "inconclusive") for run in germs for germ in run if findings]


def _agreed(kinds: set[str]) -> Finding:
    if kinds <= {"positive", "present"}:
        return "positive"
    return "negative" if kinds - {"present"} == {"negative"} else "inconclusive"
