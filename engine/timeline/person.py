"""Who a patient is, and whether they have died. The registry decides, and a laboratory only fills its gaps."""

from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.records import WITHDRAWN, Patient
from wardwatch.engine.timeline.periods import CLOCK_SKEW, DAY, OPEN_END, Draws, Evidence, Period, written_at
from wardwatch.engine.timeline.versions import Versions, latest
from wardwatch.engine.times import span


class Person(Struct):
    # More than one only if the feed gave different details, and no way to tell which are later.
    details: list[Patient]
    # When the present word on death was first written, if that is known.
    death_stated: datetime | None = None
    # That word came with a result, although the registry knows the patient.
    death_from_result: bool = False
    conflict: str = ""


class Death(Struct, frozen=True):
    has_died: bool = False
    # `OPEN_END` where it is not known.
    time: datetime = OPEN_END
    conflict: str = ""


def person_of(patient: str, records: Versions[Patient], zone: tzinfo) -> Person:
    """Return who a patient is, from records that were sent whole, as partial updates, or both."""
    versions = list(records.versions_of(patient))
    updates = [each for each in versions if each.states]
    if not updates:
        return Person(records.current(patient))
    if len(updates) < len(versions):
        # Where the site has said that its record numbers are its FHIR ids, a patient comes both ways.
        whole = latest([each for each in versions if not each.states])
        updates += (_as_update(each, zone) for each in whole if each.status not in WITHDRAWN)
    return _from_updates(updates, zone)


def _as_update(whole: Patient, zone: tzinfo) -> Patient:
    written = written_at(whole, zone)
    fields = ("birth_date", "sex", "died", "deceased", "alive", "replaced_by", "replaces")
    stated = ("id", *(name for name in fields if getattr(whole, name)))
    return replace(whole, version=str(10 * max(int(written.timestamp()), 0)) if written else "", states=stated)


def _from_updates(updates: Collection[Patient], zone: tzinfo) -> Person:
    """Return the person that some partial updates add up to. Each field is as the best source last stated it."""
    ordered = sorted(
        updates, key=lambda each: (not each.from_result, int(each.version or 0), str(each.updated or ""), repr(each))
    )
    registry = [each for each in ordered if not each.from_result]
    fields = {name: getattr(each, name) for each in ordered for name in each.states}
    last = replace(ordered[-1], replaces=())
    person = Person([replace(last, **fields, states=tuple(fields))])
    on_death = [each for each in ordered if "deceased" in each.states]
    if on_death:
        # Every later message repeats a death, so the time that counts is when it was first put this way.
        word = (on_death[-1].died, on_death[-1].deceased)
        *_, first = takewhile(lambda each: (each.died, each.deceased) == word, reversed(on_death))
        person.death_stated = written_at(first, zone) or written_at(on_death[-1], zone)
        person.death_from_result = on_death[-1].from_result and bool(registry)
    if registry and len(registry) < len(ordered):
        person.conflict = _disagreement(ordered[-len(registry) - 1], registry)
    return person


def _disagreement(from_result: Patient, registry: Sequence[Patient]) -> str:
    """A value that the registry itself once gave is only out of date, and is no conflict."""
    differing = []
    for name, words in (("birth_date", "date of birth"), ("sex", "sex")):
        given = getattr(from_result, name)
        registered = {getattr(each, name) for each in registry} - {None}
        if given and registered and given not in registered:
            differing.append(words)
    if not differing:
        return ""
    return f"results came with another {' and '.join(differing)} than the registry's, and may be someone else's"


def death_of(person: Person, stays: Sequence[Period], zone: tzinfo, draws: Draws) -> Death:
    """Return the patient's death, unless the feed also shows them to be alive."""
    claims = [_stated_death(each, person, stays, zone) for each in person.details if each.died or each.deceased]
    claims += [_death_in(stay, stays) for stay in stays if stay.died]
    if not claims:
        return Death()
    believed = [claim for claim in claims if claim.has_died]
    if not believed:
        return max(claims, key=lambda claim: claim.conflict)
    time = min(claim.time for claim in believed)
    dead_by = time
    if time == OPEN_END:
        # A death without a date came no later than the word of it.
        dead_by = min(filter(None, (_death_stated(each, person, zone) for each in person.details)), default=time)
    open_stays = [stay for stay in stays if stay.is_open and stay.setting == "inpatient"]
    if dead_by != OPEN_END and any(_outlives(stay, dead_by, draws) for stay in open_stays):
        return Death(conflict="a death is recorded, but the patient was admitted, moved or had blood drawn after it")
    return Death(has_died=True, time=time)


def _outlives(stay: Period, death: datetime, draws: Draws) -> bool:
    """A sample may be taken, or be stamped, in the day after a death."""
    is_seen_later = stay.start > death or stay.reinstated >= death or stay.last_seen - death > CLOCK_SKEW
    return is_seen_later or any(time - death > DAY for time in draws.after(death))


def _death_stated(details: Patient, person: Person, zone: tzinfo) -> datetime | None:
    return person.death_stated or written_at(details, zone)


def _stated_death(details: Patient, person: Person, stays: Sequence[Period], zone: tzinfo) -> Death:
    time = span(details.died, zone)[1] if details.died else OPEN_END
    # Systems write such dates for "none".
    if not 1900 < time.year < OPEN_END.year:
        time = OPEN_END
        if not details.deceased:
            return Death()
    in_hospital = [stay for stay in stays if stay.setting in ("inpatient", "emergency")]
    stated = _death_stated(details, person, zone)
    if details.alive:
        return Death(conflict="the record gives a date of death, and also says that the patient is alive")
    if details.died and time != OPEN_END and stated and span(details.died, zone)[0] - stated > DAY:
        return Death(conflict="the date of death is in the future")
    if person.death_from_result and any(stay.is_open and stay.evidence > Evidence.RESULT for stay in in_hospital):
        return Death(conflict="a result says that the patient has died, and the registry does not")
    if time != OPEN_END:
        is_admitted_since = any(stay.start - time > DAY for stay in in_hospital)
    else:
        is_admitted_since = bool(stated) and any(
            stay.is_open and stated and stay.start >= stated for stay in in_hospital
        )
    if is_admitted_since:
        return Death(conflict="a death is recorded, but the patient was admitted after it")
    return Death(has_died=True, time=time)


def _death_in(stay: Period, stays: Sequence[Period]) -> Death:
    if not stay.finished:
        return Death(
            conflict="the discharge disposition says that the patient has died, but no discharge has been sent"
        )
    if any(other.setting == "inpatient" and other.start - stay.end > DAY for other in stays):
        return Death(conflict="an earlier stay is recorded as ending in death")
    return Death(has_died=True, time=stay.end)
