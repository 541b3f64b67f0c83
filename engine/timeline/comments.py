"""Tells a result from the comments that laboratories send under its code."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import TypeAlias

from wardwatch.engine.records import STAGES, WITHDRAWN, Result
from wardwatch.engine.records.results import COMMENT
from wardwatch.engine.terminology.answers import covid_finding
from wardwatch.engine.terminology.values import KNOWN_UNITS, is_quantity

_DIGITS = re.compile(r"[<>=≤≥\s+-]*\d[\d.,\s]*")
# An answer such as "SARS-CoV-2 RNA not detected" is at most this many words long.
_ANSWER_WORDS = 5


class Content(IntEnum):
    """How much a value says. Text is a comment on any version of the same result that says more."""

    PROSE = 0
    PROSE_WITH_FINDING = 1
    ANSWER = 2
    NUMBER = 3


# How much a result says by the words and units of its own input. A site's validator knows those.
KnownContent: TypeAlias = Callable[[Result], Content]


@lru_cache(maxsize=4096)
def content_of(text: str) -> Content:
    """Return whether a value that came as text is a number, a test's answer, or only words."""
    if _DIGITS.fullmatch(text) or is_quantity(text, KNOWN_UNITS):
        return Content.NUMBER
    finding = covid_finding(text)
    words = len(text.split())
    if finding is None or (finding == "inconclusive" and words > 1):
        return Content.PROSE
    return Content.ANSWER if words <= _ANSWER_WORDS else Content.PROSE_WITH_FINDING


def no_known_content(result: Result) -> Content:
    """Stand in for a site's knowledge of its inputs' own words and units, where there is none."""
    return Content.PROSE


def comments_among(versions: list[Result], known_content: KnownContent) -> set[Result]:
    """Return the versions of one id that are comments, or that withdraw only a comment."""
    if not any(each.fault == COMMENT or isinstance(each.value, str) for each in versions):
        return set()
    reported = {
        each: content_in(each, known_content)
        for each in versions
        if each.status not in WITHDRAWN and each.value is not None
    }
    most = max(reported.values(), default=Content.PROSE)
    comments = {each for each, content in reported.items() if content < most and not each.fault}
    comments.update(each for each in versions if each.fault == COMMENT)
    value_sub_ids = {each.sub_id for each in reported if each not in comments}
    comment_sub_ids = {each.sub_id for each in comments} - value_sub_ids - {""}
    comment_texts = {each.value for each in comments} - {None}
    for each in versions:
        if each.status in WITHDRAWN:
            is_text = each.value is not None and content_in(each, known_content) < most
            is_numbered_apart = each.sub_id not in ("", *value_sub_ids) and not (
                each.sub_id == "1" and "" in value_sub_ids
            )
            names_a_comment = each.value is None and each.sub_id in comment_sub_ids
            if names_a_comment or each.value in comment_texts or (is_text and is_numbered_apart):
                comments.add(each)
    return comments


def content_in(result: Result, known_content: KnownContent) -> Content:
    """Return how much a version's value says."""
    if not isinstance(result.value, str):
        return Content.NUMBER
    content = max(content_of(result.value), known_content(result))
    # A correction often explains itself, and its finding still counts.
    is_correction = STAGES.get(result.status) == STAGES["corrected"]
    return Content.ANSWER if is_correction and content is Content.PROSE_WITH_FINDING else content
