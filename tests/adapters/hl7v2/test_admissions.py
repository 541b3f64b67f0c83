"""Who is in hospital, and where, after ADT messages in any order."""

import random

import pytest
from messages import adt, merge, message, oru, pid, segment, stamp

from support import LABS, at, equation_9
from wardwatch.adapters import hl7v2
from wardwatch.adapters.settings import Settings
from wardwatch.engine import Ward
from wardwatch.engine.eligibility import Cohort, eligibility

COVID = "DG1|1||U07.1^COVID-19^I10"
ADMIT, LEAVE = adt("A01", 0, "p", COVID), adt("A03", 50)


def labs(hours, patient="p", values=LABS, **visit):
    """A panel, with a PV1 if any of its fields is given."""
    text = oru(values, hours, patient)
    return text.replace("\rOBR", f"\r{segment('PV1', **{'f2': 'I'} | visit)}\rOBR") if visit else text


def change(event, hours, patient="p", mrg="MRG", person=(), **visit):
    pv1 = [segment("PV1", **{"f2": "I"} | visit)] if visit else []
    return message(f"ADT^{event}", stamp(hours), pid(patient, **dict(person)), mrg, *pv1)


class State:
    """What the ward makes of a patient. It must be the same in every order of arrival, and with repeats."""

    def __init__(self, *messages, patient="p", cohort="covid", **site):
        settings = Settings(ward={"cohort": cohort}, **site)
        orders = [messages, messages[::-1], random.Random(0).sample(messages * 2, 2 * len(messages))]
        seen = []
        for order in orders:
            received = hl7v2.read("".join(order).encode(), settings)
            assert not received.problems
            ward = Ward("lnlca", settings)
            ward.add(received)
            self.chart = ward.charts.chart(patient)
            self.assessments = ward.assess(self.chart)
            self.watched = eligibility(Cohort.of(settings.ward), self.chart, self.assessments).in_hospital
            self.bed = self.chart.stays.location()
            self.conflicts = " ".join(self.chart.conflicts)
            self.hours = [(each.time - at(0)).total_seconds() / 3600 for each in self.assessments]
            seen.append((self.watched, self.bed, self.conflicts, self.hours))
        assert seen == seen[:1] * 3


STILL_HERE = {
    "a planned discharge": [ADMIT, adt("A08", 5, f45=stamp(30))],
    "a planned discharge on admission": [adt("A01", 0, "p", COVID, f45=stamp(30))],
    "a discharge that is planned for today": [ADMIT, adt("A08", 1, f45=stamp(1)[:8])],
    "a placeholder for a discharge": [ADMIT, adt("A08", 5, f45="99991231"), adt("A08", 6, f45="19000101")],
    "an earlier stay's discharge time": [ADMIT, adt("A08", 5, f45=stamp(-900))],
    "a bed move in the emergency department": [adt("A01", 0, "p", COVID, f2="E"), adt("A02", 2, f2="E")],
    "an update in the emergency department": [adt("A01", 0, "p", COVID, f2="E"), adt("A08", 2, f2="E")],
    "an admission after a bed move": [adt("A02", -1, f2="E"), adt("A01", 0, "p", COVID, f2="E")],
    "obstetrics": [adt("A04", 0, "p", COVID, f2="B")],
    "a late registration": [ADMIT, adt("A04", 1, f2="E")],
    "a cancelled discharge": [ADMIT, adt("A03", 9, f45=stamp(9)), adt("A13", 10)],
    "leave": [ADMIT, adt("A21", 9)],
    "a return from leave": [ADMIT, adt("A21", 9), adt("A22", 20)],
    "a clinic visit": [ADMIT, adt("A04", 3, f2="O", f19="c", f3="Eyes"), adt("A03", 4, f2="O", f19="c", f3="Eyes")],
    "a clinic visit that is left open": [ADMIT, adt("A04", 3, f2="O", f19="c", f3="Eyes")],
    "an old account's discharge": [ADMIT, adt("A08", 9, f19="old", f3="Old", f44=stamp(-900), f45=stamp(-800))],
    "an old account's bed": [ADMIT, adt("A08", 9, f19="old", f3="Old")],
    "a laboratory's discharge time": [adt("A02", 0, "p", COVID), labs(2, f19="v1", f45=stamp(1))],
    "a laboratory's bed": [ADMIT, labs(2, f19="lab", f3="Lab^1")],
    "a duplicate visit's cancellation": [
        ADMIT,
        adt("A01", 1, f19="v2"),
        change("A42", 2, mrg="MRG|p^^^HOSP^MR||||v2", f19="v1"),
        adt("A23", 3, f19="v2"),
    ],
    "an earlier stay's unnumbered discharge": [ADMIT, adt("A03", 9, f19="", f44=stamp(-900), f45=stamp(-800))],
    "a cancelled pre-admission without a number": [ADMIT, adt("A11", 9, f2="P", f19="", f3="")],
    "a discharge and an admission in one minute": [ADMIT, adt("A03", 9, f3="Old"), adt("A01", 9)],
    "a cancellation and an admission in one minute": [ADMIT, adt("A11", 9), adt("A01", 9)],
    "the cancellation of a replaced number": [
        ADMIT,
        change("A50", 2, mrg="MRG|p^^^HOSP^MR||||v1", f19="v2"),
        adt("A11", 3),
    ],
    "the deletion of a duplicate record": [
        ADMIT,
        adt("A29", 4, "twin"),
        merge(5, ("p", "twin")),
        adt("A29", 6, "twin"),
    ],
    "a duplicate record's cancelled visit": [
        ADMIT,
        adt("A01", 1, "twin"),
        adt("A11", 2, "twin"),
        merge(5, ("p", "twin")),
    ],
    "a duplicate record's discharge": [ADMIT, adt("A01", 1, "twin"), adt("A03", 2, "twin"), merge(5, ("p", "twin"))],
    "a malformed time that is not needed": [ADMIT.replace("\rPID", "||||CLERK\rPID")],
    "a mistyped year in EVN-2": [ADMIT.replace("EVN||2020", "EVN||2202")],
}


@pytest.mark.parametrize("messages", STILL_HERE.values(), ids=STILL_HERE)
def test_a_patient_stays_watched_through(messages):
    state = State(*messages, labs(40))
    assert (state.watched, state.bed, state.conflicts) == (True, ("East 4", "12 B"), "")
    assert state.assessments[-1].probability == equation_9()
    assert state.hours[-1] == 40


CONFLICTS = {
    "end date has passed": [ADMIT, adt("A08", 5, f45=stamp(10)), adt("A08", 20, f45=stamp(10))],
    "no discharge has been sent": [ADMIT, adt("A02", 20, f45=stamp(10))],
    "has passed, but": [ADMIT, adt("A03", 9), adt("A13", 10), adt("A08", 11, f45=stamp(9))],
    "also says that the patient is alive": [ADMIT, adt("A08", 5, person={"f29": stamp(4), "f30": "N"})],
    "date of death is in the future": [ADMIT, adt("A08", 5, person={"f29": stamp(9000)})],
    "admitted after it": [adt("A01", 0, "p", COVID, person={"f29": stamp(-9000), "f30": "Y"})],
    "a death is recorded": [adt("A31", -90, person={"f30": "Y"}), ADMIT],
    "blood drawn after it": [ADMIT, adt("A08", 5, person={"f29": stamp(4), "f30": "Y"})],
    "discharge disposition": [ADMIT, adt("A08", 5, f36="20")],
    "ending in death": [adt("A01", -900, f19="v0"), adt("A03", -800, f19="v0", f36="20"), ADMIT],
    "the registry does not": [ADMIT, labs(2).replace("19500115|M", f"19500115|M{'|' * 22}Y")],
    "dated in the future": [adt("A01", 0, "p", COVID, f44="2202" + stamp(0)[4:])],
    "now outpatient": [ADMIT, adt("A08", 5, f2="O")],
    "emergency department has discharged": [adt("A04", -3, f2="E"), ADMIT, adt("A03", 1, f2="E")],
    "transfer was sent after": [ADMIT, adt("A03", 9), adt("A02", 20)],
    "sent after the discharge": [ADMIT, adt("A03", 9), adt("A02", 9.5, f3="ICU^1")],
    "a clinic has discharged": [ADMIT, adt("A03", 9, f2="O", f3="Radiology")],
    "moved or had blood drawn": [ADMIT, adt("A08", 5, person={"f30": "Y"}), adt("A02", 20, person={"f30": "Y"})],
    "death is recorded, but": [
        ADMIT,
        *(adt(each, 39, person={"f29": stamp(38.5), "f30": "Y"}) for each in ("A03", "A13")),
    ],
    "later visit has been discharged": [ADMIT, adt("A01", 5, f19="day"), adt("A03", 9, f19="day")],
    "visit that was cancelled": [ADMIT, adt("A11", 1), labs(30, f19="v1")],
    "class is not known": [adt("A04", 0, "p", COVID, f2="X7")],
    "no admission has been sent": [adt("A01", -99, "p", COVID), adt("A03", -20), labs(30, f19="new", f44=stamp(25))],
}


@pytest.mark.parametrize(("words", "messages"), CONFLICTS.items(), ids=CONFLICTS)
def test_a_conflict_keeps_the_patient_watched_and_is_shown(words, messages):
    state = State(*messages, labs(40))
    assert state.watched
    assert words in state.conflicts
    assert (state.hours[-1], state.assessments[-1].probability) == (40, equation_9())
    assert any(words in warning for warning in state.assessments[-1].warnings)


GONE = {
    "a laboratory's own visit number": [ADMIT, labs(2, f19="lab"), LEAVE],
    "a laboratory's number for each order": [ADMIT, labs(2, f19="lab1"), labs(30, f19="lab2"), LEAVE],
    "an update on an old account": [ADMIT, adt("A08", 9, f19="old"), LEAVE],
    "an update on an old account afterwards": [ADMIT, LEAVE, adt("A08", 55, f19="old", f44=stamp(-900))],
    "an update that clears the discharge time": [ADMIT, LEAVE, adt("A08", 55, f45='""')],
    "an update with the discharge time": [ADMIT, adt("A08", 55, f45=stamp(50))],
    "a new visit number": [ADMIT, change("A50", 9, mrg="MRG|p^^^HOSP^MR||||v1", f19="v2"), adt("A03", 50, f19="v2")],
    "a discharge under the old number": [ADMIT, change("A50", 9, mrg="MRG|p^^^HOSP^MR||||v1", f19="v2"), LEAVE],
    "a merge of visits": [ADMIT, adt("A01", 1, f19="v2"), change("A42", 2, mrg="MRG|||||v2", f19="v1"), LEAVE],
    "a new account": [
        adt("A01", 0, "p", COVID, f19="", person={"f18": "a1"}),
        change("A49", 9, mrg="MRG|p^^^HOSP^MR||a1", person={"f18": "a2"}),
        adt("A03", 50, f19="", person={"f18": "a2"}),
    ],
    "a new number on becoming an inpatient": [
        adt("A04", 0, "p", COVID, f19="e1"),
        adt("A06", 3, "p", "MRG|p^^^HOSP^MR||||e1"),
        LEAVE,
    ],
    "a discharge by account alone": [
        adt("A01", 0, "p", COVID, person={"f18": "a"}),
        adt("A03", 50, f19="", person={"f18": "a"}),
    ],
    "a discharge without a number": [ADMIT, adt("A03", 50, f19="")],
    "an admission without a number": [adt("A01", 0, "p", COVID, f19=""), LEAVE],
    "an earlier stay that was never discharged": [adt("A01", -900, f19="v0"), ADMIT, LEAVE],
    "a planned discharge that comes": [ADMIT, adt("A08", 5, f45=stamp(30)), LEAVE],
    "a discharge time in a mistyped year": [ADMIT, adt("A03", 50, f45="2002" + stamp(50)[4:])],
    "a discharge time far ahead": [ADMIT, adt("A03", 50, f45="2202" + stamp(50)[4:])],
    "an admission in a mistyped year": [ADMIT.replace("EVN||2020", "EVN||2202"), LEAVE],
    "a transfer that is entered late": [ADMIT, LEAVE, adt("A02", 60).replace("\rPID", f"||||{stamp(20)}\rPID")],
    "a transfer under a new number": [ADMIT, adt("A02", 9, f19="v2", f3="ICU^1"), adt("A03", 50, f19="v2")],
    "a discharge that repeats the emergency class": [
        adt("A01", 0, "p", COVID, f2="E"),
        adt("A02", 2),
        adt("A03", 50, f2="E"),
    ],
    "a pre-admission afterwards": [ADMIT, LEAVE, adt("A04", 55, f2="P", f19="next", f3="")],
    "a change to outpatient": [ADMIT, adt("A07", 50, f2="O")],
    "a death": [ADMIT, adt("A08", 55, person={"f29": stamp(50), "f30": "Y"})],
}


@pytest.mark.parametrize("cohort", ["covid", "all"])
@pytest.mark.parametrize("messages", GONE.values(), ids=GONE)
def test_a_patient_leaves_after(messages, cohort):
    state = State(*messages, labs(40), labs(60), cohort=cohort)
    assert (state.watched, state.conflicts, state.hours[-1]) == (False, "", 40)


@pytest.mark.parametrize("cohort", ["covid", "all"])
@pytest.mark.parametrize("event", ["A11", "A23", "A29"])
def test_a_visit_or_person_that_is_deleted_is_not_watched(event, cohort):
    assert not State(ADMIT, labs(2), adt(event, 5), adt("A08", 6), cohort=cohort).watched
    assert State(ADMIT, labs(2), adt(event, 5), adt("A01", 6), cohort=cohort).watched


def test_everyone_includes_a_patient_who_is_back_in_the_emergency_department():
    back = adt("A04", 500, f2="E", f19="v2")
    assert State(ADMIT, LEAVE, back, labs(501), cohort="all").watched
    assert not State(back, labs(501), adt("A03", 504, f2="E", f19="v2"), cohort="all").watched


def test_a_site_maps_its_own_classes():
    own = adt("A04", 0, "p", COVID, f2="obs", f3="East 4")
    assert not State(own).watched
    assert State(own, patient_classes={"OBS": "inpatient"}).watched
    assert not State(adt("A01", 0, "p", COVID, f2="D"), patient_classes={"D": "outpatient"}).watched
    assert State(adt("A01", 0, "p", COVID, f2="O"), patient_classes={"O": "inpatient"}).watched


def test_a_transfer_is_no_departure_and_loses_no_blood():
    moved = State(ADMIT, adt("A03", 9), labs(10), adt("A01", 11, f19="v2", f3="ICU^1"))
    assert (moved.watched, moved.bed, moved.hours, moved.chart.stays.departures()) == (True, ("ICU", "1"), [10], [])


@pytest.mark.parametrize("visit", ["v1", "v2", ""])
def test_a_readmission_follows_a_departure_whatever_its_number(visit):
    first = "v1" if visit else ""
    state = State(adt("A01", 0, f19=first), labs(2), adt("A03", 9, f19=first), adt("A01", 90, f19=visit), labs(92))
    assert state.chart.stays.departures() == [at(9)]
    assert len({each.encounter for each in state.assessments}) == 2


def test_a_cancelled_transfer_puts_the_patient_back():
    assert State(ADMIT, adt("A02", 5, f3="ICU^1"), adt("A12", 6, f3="")).bed == ("East 4", "12 B")


def test_a_cancelled_discharge_in_the_repeated_hour_follows_the_discharge():
    night = [
        ADMIT,
        message("ADT^A03", "20201025015000", pid(), "PV1||I"),
        message("ADT^A13", "20201025011000", pid(), "PV1||I"),
    ]
    assert State(*night, timezone="Europe/London").watched


def test_two_patients_swap_beds():
    both = pid("p"), segment("PV1", f2="I", f3="W^2", f19="v1"), pid("q"), segment("PV1", f2="I", f3="W^1", f19="v2")
    messages = adt("A01", 0, f3="W^1"), adt("A01", 0, "q", f3="W^2", f19="v2"), message("ADT^A17", stamp(5), *both)
    assert [State(*messages, patient=each).bed for each in "pq"] == [("W", "2"), ("W", "1")]


MOVES = {
    "A45": change("A45", 20, "q", "MRG|p^^^HOSP^MR||||v1", f19="v1"),
    "A45 with a new number": change("A45", 20, "q", "MRG|p^^^HOSP^MR||||v1", f19="v9"),
    "A44": change("A44", 20, "q", "MRG|p^^^HOSP^MR||a1", person={"f18": "a1"}),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_moved_visit_takes_its_results_and_diagnosis_and_nothing_else(move):
    earlier = adt("A01", -900, f19="v0"), labs(-890), adt("A03", -800, f19="v0")
    stay = adt("A01", 0, "p", COVID, person={"f18": "a1"}), labs(2, f19="v1"), labs(6), labs(10, f19="lab")
    corrected = oru({"crp": 20}, 6, "q", status="C", reported=30)
    wrong, right = (State(*earlier, *stay, move, corrected, patient=each) for each in "pq")
    assert (wrong.watched, wrong.hours) == (False, [-890])
    assert (right.watched, right.hours, right.bed) == (True, [2, 6, 10], ("East 4", "12 B"))
    assert right.assessments[1].probability == equation_9(crp=20)
    assert not State(*stay, move, adt("A03", 50, "q"), patient="q").watched


def test_a_visit_can_be_moved_back():
    messages = ADMIT, labs(6), MOVES["A45"], change("A45", 25, "p", "MRG|q^^^HOSP^MR||||v1", f19="v1")
    assert [(state.watched, state.hours) for state in (State(*messages, patient=each) for each in "pq")] == [
        (True, [6]),
        (False, []),
    ]


@pytest.mark.parametrize("event", ["A18", "A30", "A34", "A36", "A39", "A40", "A47"])
def test_each_kind_of_merge_moves_the_stay(event):
    state = State(ADMIT, labs(2), change(event, 5, "q", "MRG|p^^^HOSP^MR"), patient="q")
    assert (state.watched, state.hours) == (True, [2])


@pytest.mark.parametrize(
    ("earlier", "is_merged"),
    [
        ("p^^^HOSP^AN", False),
        ("p^^^HOSP^PI", False),
        ("p^^^HOSP^SS~other^^^HOSP^MR", False),
        ("x^^^HOSP^SS~p^^^HOSP^MRN", True),
        ("x^^^HOSP^MR~p^^^HOSP^MR", True),
        ("p", True),
    ],
)
def test_a_merge_joins_only_numbers_of_one_type(earlier, is_merged):
    messages = ADMIT, labs(2), change("A47", 5, "q", f"MRG|{earlier}")
    assert [State(*messages, patient=each).hours for each in "pq"] == ([[], [2]] if is_merged else [[2], []])


def test_a_result_does_not_rewrite_the_registrys_birth_date_and_sex():
    state = State(ADMIT, labs(2).replace("19500115|M", "19800101|F"))
    assert state.assessments[0].probability == equation_9()
    assert "another date of birth and sex" in state.conflicts
    corrected = State(adt("A01", 0, person={"f7": "19800101"}), adt("A08", 1), labs(2).replace("19500115", "19800101"))
    assert (corrected.assessments[0].probability, corrected.conflicts) == (equation_9(), "")
    assert State(adt("A01", 0, person={"f7": ""}), labs(2)).assessments[0].probability == equation_9()


def test_a_discharge_after_a_merge_ends_the_stay():
    assert not State(ADMIT, merge(5, ("q", "p")), adt("A03", 9, "q"), patient="q").watched


def test_a_day_procedure_does_not_end_the_admission_around_it():
    daily = (labs(hours, f19="lab") for hours in range(2, 170, 24))
    state = State(ADMIT, *daily, adt("A01", 100, f19="day", f3="Endoscopy"), adt("A03", 103, f19="day"))
    assert (state.watched, state.hours[-1]) == (True, 146)


def test_a_transfer_under_a_new_number_just_after_a_discharge_is_no_departure():
    state = State(ADMIT, adt("A03", 9), adt("A02", 9.5, f19="v2", f3="ICU^1"))
    assert (state.watched, state.bed, state.chart.stays.departures()) == (True, ("ICU", "1"), [])


def test_ending_a_moved_visit_under_its_first_patient_ends_nothing():
    assert State(ADMIT, labs(6), MOVES["A45"], adt("A11", 21), patient="q").watched


def test_an_account_moves_when_only_the_pid_names_it():
    stay = adt("A01", 0, "p", COVID, person={"f18": "a1"}), labs(2, f19="v1")
    moved = State(*stay, change("A44", 20, "q", "MRG|p^^^HOSP^MR", person={"f18": "a1"}), patient="q")
    assert (moved.watched, moved.hours) == (True, [2])


def test_a_temporary_number_that_is_given_to_someone_else_names_that_person():
    stranger = adt("A01", 20, "p", COVID, f19="v9", person={"f7": "19900101"}), labs(22).replace("19500115", "19900101")
    messages = ADMIT, labs(2), change("A47", 5, "q", "MRG|p^^^HOSP^MR"), *stranger
    states = (State(*messages, patient=each) for each in "qp")
    assert [(state.watched, state.hours) for state in states] == [(True, [2]), (True, [22])]
