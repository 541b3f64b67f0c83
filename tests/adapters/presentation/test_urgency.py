"""What an open alert adds to a patient's summary."""

from bed import Bed
from live import NORMAL_SIGNS

from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.presentation.urgency import earlier_findings


def test_an_alerts_finding_is_shown_once_it_has_aged_out_even_beside_a_new_one():
    bed = Bed("news2")

    def earlier():
        summary = summarize(bed.ward.charts.chart("p"), bed.ward.assessments("p"), ward=bed.ward)
        return earlier_findings(summary, bed.alerts[-1])

    bed.labs(0, {"potassium": 7})
    assert earlier() == ()
    bed.labs(300, NORMAL_SIGNS | {"heart_rate": 135})
    assert "potassium 7 mmol/L" in earlier()
