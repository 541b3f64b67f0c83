from hypothesis import given
from hypothesis import strategies as st

from support import SEVENTY, at, panel
from wardwatch.engine import Ward, load
from wardwatch.engine.alerts import AlertPolicy

MODEL, POLICY = load("lnlca"), AlertPolicy()


def trajectory(levels):
    """A panel every six hours, with these values of LDH."""
    panels = (panel(6 * n, ldh=ldh, crp=20, lymphocytes_pct=20) for n, ldh in enumerate(levels))
    return Ward(MODEL).add([SEVENTY, *(each for own in panels for each in own)])["p"]


def live(levels):
    alerts, whole = [], trajectory(levels)
    for n in range(len(whole)):
        alerts = POLICY.review(alerts, whole[: n + 1], at(6 * n))
    return alerts


def test_a_patient_at_the_cut_off_does_not_flap():
    edge = next(ldh for ldh in range(100, 1500, 10) if trajectory([ldh])[0].band == "high")
    levels = [edge, edge - 10, edge - 10] * 4
    assert {each.band for each in trajectory(levels)} == {"moderate", "high"}
    assert [(alert.reason, alert.state) for alert in live(levels)] == [("high", "open")]
    assert [(alert.reason, alert.state) for alert in live([*levels, 2000])] == [
        ("high", "superseded"),
        ("worse", "open"),
    ]


def test_a_steep_rise_alerts_below_the_high_band():
    top = next(ldh for ldh in range(100, 1500, 10) if trajectory([ldh])[0].probability > 0.32)
    assert [(alert.reason, alert.band) for alert in live([100, top])] == [("rise", "moderate")]
    assert live([top, top]) == []


@given(st.lists(st.integers(100, 1500), min_size=1, max_size=10))
def test_catching_up_gives_the_same_alerts_and_reviewing_again_changes_nothing(levels):
    whole, now = trajectory(levels), at(6 * len(levels))
    alerts = POLICY.review([], whole, now)
    assert [(each.id, each.state) for each in alerts] == [(each.id, each.state) for each in live(levels)]
    assert POLICY.review(alerts, whole, now) == alerts
    assert sum(each.state == "open" for each in alerts) in ((1,) if whole[-1].band == "high" else (0, 1))
