import pytest
from messages import adt, segment, stamp
from reports import used

COVID = "U07.1^COVID-19^I10"


def diagnosed(hours, code=COVID, **fields):
    return adt("A08", hours, "p", segment("DG1", f3=code, **fields))


def hours_with_covid(*messages):
    return [hours for name, hours, value in used(*messages) if name == "covid" and value]


@pytest.mark.parametrize("code", [COVID, "C19^Covid^L^U07.1^^I10", "U07.1^^I10^C19^^L", "J12.82^^I10^U07.1^^I10"])
def test_either_triplet_counts_and_a_deletion_by_the_standard_code_reaches_it(code):
    assert hours_with_covid(diagnosed(0, code)) == [0]
    assert hours_with_covid(diagnosed(0, code), diagnosed(5, "U071^^I10", f21="D")) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"f21": "D"},
        {"f21": "D", "f5": stamp(0)},
        {"code": "", "f20": "dx1", "f21": "D"},
        {"code": "J18.9^^I10", "f20": "dx1", "f21": "U"},
        {"f6": "RO"},
        {"f4": "COVID-19 ruled out"},
        {"code": "U07.1 A^^I10"},
    ],
)
def test_a_deleted_or_ruled_out_diagnosis_takes_every_earlier_mention_with_it(fields):
    mentions = diagnosed(0, f20="dx1"), diagnosed(2, f20="dx1")
    assert hours_with_covid(*mentions, diagnosed(5, **fields)) == []
    assert hours_with_covid(mentions[0], diagnosed(5, **fields), diagnosed(2000)) == [2000]


def test_what_does_not_rule_it_out():
    assert hours_with_covid(diagnosed(0, f4="COVID-19 cannot be excluded")) == [0]
    assert hours_with_covid(diagnosed(0), diagnosed(5, "J18.9^^I10", f21="D")) == [0]
    assert hours_with_covid(diagnosed(0, f20="dx1"), diagnosed(5, f20="dx1", f21="U")) == [0, 5]
    changed_type = adt("A08", 5, "p", segment("DG1", f3=COVID, f21="D"), segment("DG1", f3=COVID, f21="A"))
    assert hours_with_covid(diagnosed(0), changed_type) == [0, 5]


def test_a_diagnosis_that_is_still_to_be_ruled_out_does_not_count():
    assert hours_with_covid(diagnosed(0, f4="R/O COVID-19")) == []


def test_a_repeated_diagnosis_counts_from_its_own_date():
    assert hours_with_covid(*(diagnosed(hours, f5=stamp(-5000)) for hours in (0, 24, 48))) == [-5000]
    assert hours_with_covid(diagnosed(3, f5="unknown")) == [3]


@pytest.mark.parametrize("text", ["COVID-19, influenza ruled out", "COVID-19 pneumonia, r/o PE", "COVID, PE excluded"])
def test_ruling_out_another_disease_leaves_the_diagnosis(text):
    assert hours_with_covid(diagnosed(0), diagnosed(5, f"U07.1^{text}^I10"), diagnosed(6, f4=text)) == [0, 5, 6]


@pytest.mark.parametrize("code", ["U07.1", "U07.1^^ICD", "U07.1 G^^I10GM", "U07.11^^I10AM", "U07.1^^1.2.752.116.1.1.1"])
def test_the_code_for_covid_counts_whatever_its_system_is_called(code):
    assert hours_with_covid(diagnosed(0, code)) == [0]
