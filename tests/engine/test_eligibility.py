"""Who belongs to a cohort, and for which stays."""

import pytest

from support import LABS, at
from wardwatch.engine import Patient, Result, Stay, Ward
from wardwatch.engine.eligibility import Cohort, eligibility


def decide(cohort, *records, is_listed=False):
    """Judge a patient who had one stay with a panel, and is in another a year later."""
    ward = Ward("lnlca")
    stays = [Stay("first", "p", at(0), at(48), finished=True), Stay("second", "p", at(9000))]
    labs = [Result("p", at(hour), name, value) for hour in (1, 9001) for name, value in LABS.items()]
    ward.add([Patient("p", "1950-01-01"), *stays, *labs, *records])
    chart = ward.charts.chart("p")
    place = eligibility(cohort, chart, ward.assess(chart), is_listed=is_listed)
    return place.is_member, [each.encounter for each in place.assessments], place.in_hospital


def test_an_infection_counts_for_its_own_stay_only():
    assert decide(Cohort("covid")) == (False, [], False)
    assert decide(Cohort("covid"), Result("p", at(2), "covid", "yes")) == (True, ["first"], False)


@pytest.mark.parametrize(("hour", "stays"), [(2, ["first", "second"]), (100, ["second"])])
def test_a_lasting_condition_counts_from_when_it_is_recorded(hour, stays):
    assert decide(Cohort("diabetes"), Result("p", at(hour), "diabetes", "yes")) == (True, stays, True)


def test_a_list_takes_the_place_of_the_condition():
    cohort = Cohort("covid", by_list=True)
    assert decide(cohort, is_listed=True) == decide(Cohort()) == (True, ["first", "second"], True)
    assert decide(cohort, Result("p", at(2), "covid", "yes")) == (False, [], False)
