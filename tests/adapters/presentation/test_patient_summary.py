"""A summary of a stay with many sets of vital signs."""

from live import NORMAL_SIGNS

from support import LABS, SEVENTY, at, result
from wardwatch.adapters.presentation.patient_summary import summarize, summarized
from wardwatch.engine import Stay, Ward


def observed(hours, **changes):
    return [result(name, value, hours) for name, value in (NORMAL_SIGNS | changes).items()]


def summary_of(records, model="news2", only=lambda assessments: assessments):
    ward = Ward(model, every_measurement=True)
    assessments = ward.add([SEVENTY, *records])["p"]
    return summarize(ward.charts.chart("p"), only(assessments), ward=ward)


def test_a_trend_spans_hours_however_often_the_signs_are_taken():
    sets = (
        observed(
            step / 2, respiratory_rate=16 if step < 92 else 22, heart_rate=115 if step < 92 else 125, temperature=38.5
        )
        for step in range(96)
    )
    summary = summary_of(each for one_set in sets for each in one_set)
    assert summary.trend == "up from 3"
    assert summary.course[0].time == at(4)


def test_news2_can_rise_within_a_band():
    assert summary_of([*observed(0), *observed(6, heart_rate=115, respiratory_rate=22)]).trend == "up from 0"


def test_the_assessments_that_are_kept_for_a_summary_are_enough():
    records = [each for hours in range(70) for each in observed(hours, heart_rate=60 + hours)]

    def with_few_before(start):
        def only(assessments):
            return summarized(assessments[:start]) + assessments[start:]

        return summary_of(records, only=only)

    assert [with_few_before(start) for start in (1, 50, 66, 69, 70)] == [summary_of(records)] * 5


def test_a_news2_that_has_aged_out_is_still_shown_and_is_overdue():
    later_labs = [result(name, value, 100) for name, value in LABS.items()]
    summary = summary_of([*observed(0, heart_rate=135), *later_labs], "lnlca")
    assert (summary.news2.points, summary.news2.due, summary.vital_signs.time) == (3, at(1), at(0))


def test_the_findings_of_an_earlier_stay_are_not_shown():
    first = [Stay("first", "p", at(0), at(5)), *observed(1, heart_rate=135), result("potassium", 7, 1)]
    assert summary_of(first).critical == ["potassium 7 mmol/L"]
    readmitted = summary_of([*first, Stay("second", "p", at(500))])
    assert (readmitted.news2, readmitted.critical) == (None, [])
