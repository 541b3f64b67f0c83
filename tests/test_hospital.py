"""The live ward agrees with a synthetic hospital that knows the truth, and would not if a known fault came back."""

from collections import Counter

import pytest
from hospital.check import run
from hospital.faults import FAULTS, GENERAL_FAULTS
from hospital.general import check as general
from hospital.general.habits import HABITS as GENERAL_HABITS
from hospital.general.plot import GeneralPlan
from hospital.habits import HABITS
from hospital.plot import Plan, stories
from hospital.story import Message

POOLED_HABITS = tuple(name for name, habit in HABITS.items() if habit.model == "covid-pooled")
PLANS = [
    Plan(stays=200, seed=1),
    Plan(stays=80, seed=2, cohort="all"),
    Plan(stays=80, seed=3, cohort="listed"),
    Plan(stays=50, seed=4, model="covid-pooled"),
    Plan(stays=12, seed=5, model="covid-pooled", habits=POOLED_HABITS),
]


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: f"{plan.model}-{plan.cohort}-{plan.stays}")
def test_the_ward_agrees_with_the_hospital(plan, tmp_path):
    outcome = run(plan, str(tmp_path / "ward.db"))
    assert outcome.disagreements == []
    assert outcome.counts["pages"] > plan.stays / 2
    assert outcome.counts["restarts"] > 0
    assert outcome.habits["repeat"] > 0
    assert outcome.habits["out_of_order"] > 0


def test_a_ward_on_postgresql_agrees_with_the_hospital(postgres):
    outcome = run(Plan(stays=50, seed=6), postgres.new_database())
    assert outcome.disagreements == []
    assert outcome.counts["pages"] > 25


def test_every_habit_occurs_in_each_dialect_that_has_it():
    played = Counter((story.dialect, name) for plan in PLANS for story in stories(plan) for name in story.habits)
    dialects = {name: [habit.dialect] if habit.dialect else ["hl7", "fhir"] for name, habit in HABITS.items()}
    assert [(each, name) for name in HABITS for each in dialects[name] if not played[each, name]] == []


def test_the_seed_decides_the_messages():
    def messages(seed):
        steps = (step for story in stories(Plan(stays=20, seed=seed)) for step in story.steps)
        return [(step.arrives, step.body) for step in steps if isinstance(step, Message)]

    assert messages(1) == messages(1) != messages(2)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_that_is_put_back_is_caught(fault, tmp_path, monkeypatch):
    plan = Plan(stays=4, seed=7, model=fault.model, habits=(fault.habit,))
    assert run(plan, str(tmp_path / "sound.db")).disagreements == []
    fault.put_back(monkeypatch)
    caught = run(plan, str(tmp_path / "faulty.db")).disagreements
    assert fault.symptom in {each.kind for each in caught}


def test_the_default_ward_agrees_with_every_habit_of_a_general_ward(tmp_path):
    plan = GeneralPlan(stays=4 * len(GENERAL_HABITS), seed=1, habits=tuple(GENERAL_HABITS))
    outcome = general.run(plan, str(tmp_path / "ward.db"))
    assert outcome.disagreements == []
    assert GENERAL_HABITS.keys() | {"repeat", "out_of_order"} == outcome.habits.keys()
    assert outcome.counts["collapses"] > 40
    assert outcome.counts["checks of the unwell"] > 200


def test_the_default_ward_agrees_with_whole_stays_on_a_general_ward(tmp_path):
    outcome = general.run(GeneralPlan(stays=40, seed=2), str(tmp_path / "ward.db"))
    assert outcome.disagreements == []
    assert outcome.counts["pages"] > 10


def test_a_ward_on_postgresql_agrees_with_a_general_ward(postgres):
    plan = GeneralPlan(stays=12, seed=3, habits=("collapse_on_a_monitor", "second_collapse", "merge_during_a_collapse"))
    outcome = general.run(plan, postgres.new_database())
    assert outcome.disagreements == []
    assert outcome.counts["collapses"] == 16


@pytest.mark.parametrize("fault", GENERAL_FAULTS.values(), ids=GENERAL_FAULTS)
def test_a_fault_that_is_put_back_on_a_general_ward_is_caught(fault, tmp_path, monkeypatch):
    plan = GeneralPlan(stays=4, seed=7, habits=(fault.habit,))
    assert general.run(plan, str(tmp_path / "sound.db")).disagreements == []
    fault.put_back(monkeypatch)
    caught = general.run(plan, str(tmp_path / "faulty.db")).disagreements
    assert fault.symptom in {each.kind for each in caught}
