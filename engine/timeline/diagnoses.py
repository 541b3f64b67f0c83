"""Which mentions of a diagnosis stand. An admissions feed may repeat one under a new date in every message."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from wardwatch.engine.records import WITHDRAWN, Codes, Diagnosis, DiagnosisWithdrawal
from wardwatch.engine.timeline.recency import latest
from wardwatch.engine.times import Moment


def standing(
    versions: Iterable[Diagnosis], withdrawals: Collection[DiagnosisWithdrawal]
) -> dict[Diagnosis, tuple[int, Diagnosis]]:
    """Return the versions of one id that stand, in the form that `orders.standing` has. Each date is one mention."""
    mentions: defaultdict[Moment | None, list[Diagnosis]] = defaultdict(list)
    for each in versions:
        mentions[each.time].append(each)
    return {
        each: (number, each)
        for number, mention in enumerate(mentions.values())
        if not _is_withdrawn(mention, withdrawals)
        for each in latest(mention)
    }


def _is_withdrawn(mention: list[Diagnosis], withdrawals: Collection[DiagnosisWithdrawal]) -> bool:
    current = latest(mention)
    if current[0].status in WITHDRAWN:
        # It stays on the chart, to show why the diagnosis does not count.
        return False
    naming = (each for each in withdrawals if any(_names(each, version) for version in mention))
    return any(latest([*current, each]) == [each] for each in naming)


def _names(withdrawal: DiagnosisWithdrawal, diagnosis: Diagnosis) -> bool:
    shares_code = not _bare(withdrawal.code).isdisjoint(_bare(diagnosis.code))
    shares_identifier = bool(withdrawal.identifier) and withdrawal.identifier == diagnosis.identifier
    if withdrawal.status in WITHDRAWN:
        return shares_code or shares_identifier
    return shares_identifier and not shares_code


def _bare(codes: str | Codes) -> set[str]:
    codings = (("", codes),) if isinstance(codes, str) else codes
    return {code.replace(".", "").upper() for _, code in codings}
