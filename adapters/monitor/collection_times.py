"""Which of a patient's stored results can be found by their time of collection, as a window finds them."""

from collections import defaultdict
from collections.abc import Collection

from wardwatch.adapters.monitor.new_versions import readings_of
from wardwatch.adapters.monitor.stored_charts import Version
from wardwatch.engine.records import Entry, OrderWithdrawal, Result
from wardwatch.engine.timeline.orders import WithdrawalIndex
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.timeline.windows import can_be_found_by_time, collection_time


def indexed_afresh(versions: Collection[Version], validator: ResultValidator) -> list[Version]:
    """Work out each result's collection time again, since a new time zone or map of codes may have changed it."""
    entries = [version.record for version in versions if isinstance(version.record, Entry)]
    times = {key: collection_time(own) for key, own in readings_of(validator, entries).items()}
    for same_id in _by_id(entries).values():
        if not can_be_found_by_time(same_id, [times.get(id(each)) for each in same_id], validator.known_content):
            times.update(dict.fromkeys(map(id, same_id)))
    return [version._replace(collected=times.get(id(version.record))) for version in versions]


def _by_id(entries: Collection[Entry]) -> dict[str, list[Entry]]:
    by_id = defaultdict(list)
    for entry in entries:
        by_id[entry.id].append(entry)
    return by_id


def is_split(versions: Collection[Version]) -> bool:
    """Say whether a result has versions both with and without a collection time, as when a new one entangles it."""
    timeless = {each.record.id for each in versions if each.collected is None and isinstance(each.record, Entry)}
    return any(each.collected is not None and each.record.id in timeless for each in versions)


def _near_withdrawals(versions: Collection[Version], among: Collection[Version]) -> list[Result]:
    """Return the results that are found by time, and share an order number with the withdrawal of a whole order."""
    withdrawals = [each.record for each in among if isinstance(each.record, OrderWithdrawal)]
    if not withdrawals:
        return []
    index = WithdrawalIndex(withdrawals)
    by_time = (each.record for each in versions if each.collected is not None)
    return [record for record in by_time if isinstance(record, Result) and index.near(record)]


def meet_a_withdrawal(new: Collection[Version], versions: Collection[Version]) -> bool:
    """Say whether a new result may change which draw of its order a withdrawal is about."""
    return bool(_near_withdrawals(new, versions))


def has_withdrawn_draws(versions: Collection[Version]) -> bool:
    """Say whether a withdrawal chooses among several draws of an order, and so needs to see them all."""
    names = {result.id for result in _near_withdrawals(versions, versions)}
    return len({(each.record.id, each.collected) for each in versions if each.record.id in names}) > len(names)
