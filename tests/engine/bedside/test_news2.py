"""NEWS2 against the College's chart. The numbers here are copied from the chart, and not from the model's weights."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardwatch.engine import Patient, Result, Ward, load

NEWS2 = load("news2")
WELL = {
    "respiratory_rate": 16,
    "spo2": 98,
    "on_oxygen": "no",
    "systolic_bp": 125,
    "heart_rate": 70,
    "consciousness": "alert",
    "temperature": 37.0,
}
# Both ends of each of the chart's cells, with its points.
CHART = {
    "respiratory_rate": [(4, 8, 3), (9, 11, 1), (12, 20, 0), (21, 24, 2), (25, 60, 3)],
    "spo2": [(50, 91, 3), (92, 93, 2), (94, 95, 1), (96, 100, 0)],
    "systolic_bp": [(50, 90, 3), (91, 100, 2), (101, 110, 1), (111, 219, 0), (220, 280, 3)],
    "heart_rate": [(25, 40, 3), (41, 50, 1), (51, 90, 0), (91, 110, 1), (111, 130, 2), (131, 220, 3)],
    "temperature": [(30, 35.0, 3), (35.1, 36.0, 1), (36.1, 38.0, 0), (38.1, 39.0, 1), (39.1, 42, 2)],
}
SCALE_2 = {
    "no": [(50, 83, 3), (84, 85, 2), (86, 87, 1), (88, 92, 0), (93, 100, 0)],
    "yes": [(50, 83, 3), (84, 85, 2), (86, 87, 1), (88, 92, 0), (93, 94, 1), (95, 96, 2), (97, 100, 3)],
}
START = datetime(2024, 3, 1, 8, tzinfo=UTC)


def points(**changes):
    values = WELL | changes
    one = NEWS2.score(values).points
    columns = {name: ([v[0]], v[1]) if isinstance(v, tuple) else [v] for name, v in values.items()}
    assert NEWS2.score_many(columns).points.tolist() == [one]
    assert on_a_ward(values).news2 == one
    return one


def on_a_ward(values, model="news2", born="1950-01-01"):
    results = [Result("p", START, name, *(v if isinstance(v, tuple) else (v,))) for name, v in values.items()]
    return Ward(model).add([Patient("p", born), *results])["p"][-1]


@pytest.mark.parametrize(("name", "cell"), [(name, cell) for name, cells in CHART.items() for cell in cells])
def test_both_ends_of_each_cell(name, cell):
    low, high, expected = cell
    assert (points(**{name: low}), points(**{name: high})) == (expected, expected)


@pytest.mark.parametrize(("oxygen", "cell"), [(oxygen, cell) for oxygen, cells in SCALE_2.items() for cell in cells])
def test_both_ends_of_each_cell_of_scale_2(oxygen, cell):
    *ends, expected = cell
    for spo2 in ends:
        assert points(spo2=spo2, on_oxygen=oxygen, hypercapnic="yes") == expected + 2 * (oxygen == "yes")


def test_oxygen_and_consciousness():
    assert points(on_oxygen="yes") == points(on_oxygen="yes", hypercapnic="no") == 2
    assert [points(consciousness=word) for word in ("confused", "voice", "pain", "unresponsive")] == [3] * 4


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"temperature": (100.4, "[degF]")}, 0),
        ({"temperature": (100.5, "[degF]")}, 1),
        ({"temperature": 35.04}, 3),
        ({"temperature": 35.05}, 1),
        ({"temperature": 39.05}, 2),
        ({"spo2": 95.4}, 1),
        ({"spo2": 95.5}, 0),
        ({"respiratory_rate": 8.4}, 3),
    ],
)
def test_values_are_rounded_to_the_charts_precision(changes, expected):
    assert points(**changes) == expected


@pytest.mark.parametrize(
    ("changes", "total", "band", "word", "hours"),
    [
        ({}, 0, "low", "low", 12),
        ({"heart_rate": 95}, 1, "low", "low", 6),
        ({"heart_rate": 120, "on_oxygen": "yes"}, 4, "low", "low", 6),
        ({"heart_rate": 140}, 3, "moderate", "low-medium", 1),
        ({"heart_rate": 140, "spo2": 95}, 4, "moderate", "low-medium", 1),
        ({"heart_rate": 120, "on_oxygen": "yes", "spo2": 95}, 5, "high", "medium", 1),
        ({"heart_rate": 140, "spo2": 90}, 6, "high", "medium", 1),
        ({"heart_rate": 120, "on_oxygen": "yes", "spo2": 95, "respiratory_rate": 22}, 7, "very_high", "high", 0.5),
    ],
)
def test_bands_words_and_when_observations_are_due(changes, total, band, word, hours):
    answer = NEWS2.score(WELL | changes)
    assert (answer.points, answer.band, NEWS2.manifest.band_label(band), answer.probability) == (
        total,
        band,
        word,
        None,
    )
    shown = on_a_ward(WELL | changes).bedside.news2
    assert (shown.band, shown.label, shown.due) == (band, word, START + timedelta(hours=hours))


def test_an_incomplete_set_is_a_lower_bound():
    mild = NEWS2.score({"heart_rate": 115, "spo2": 97})
    assert (mild.status, mild.band, mild.points) == ("insufficient_data", None, 2)
    assert mild.reason.startswith("the score is at least 2; missing respiratory_rate, on_oxygen")
    grave = NEWS2.score({"heart_rate": 140, "spo2": 85})
    assert (grave.status, grave.band, grave.points) == ("scored", "high", 6)
    assert "at least 6" in grave.warnings[0]
    assert on_a_ward({"heart_rate": 115}).bedside.news2.words == "at least 2"


@given(
    st.fixed_dictionaries(
        {name: st.integers(int(cells[0][0]), cells[-1][1]) for name, cells in CHART.items()}
        | {name: st.sampled_from(["no", "yes"]) for name in ("on_oxygen", "hypercapnic")}
        | {"consciousness": st.sampled_from(["alert", "voice"])}
    ),
    st.sets(st.sampled_from(list(WELL)), min_size=1, max_size=6),
)
def test_a_gap_never_adds_points_and_is_never_low(values, gaps):
    kept = {name: value for name, value in values.items() if name not in gaps}
    partial = NEWS2.score(kept)
    assert partial.points <= NEWS2.score(values).points
    assert partial.band != "low"
    shown = on_a_ward(kept)
    assert (shown.points, shown.band, shown.reason) == (partial.points, partial.band, partial.reason)
    assert (shown.news2, shown.bedside.news2.band) == (partial.points, partial.band)


@pytest.mark.parametrize(("name", "sent"), [("consciousness", "see comment"), ("respiratory_rate", 0)])
def test_a_sign_that_cannot_be_read_is_not_taken_for_its_older_value(name, sent):
    ward = Ward()
    for hours, values in enumerate([WELL, WELL | {name: sent}, WELL]):
        ward.add(Result("p", START + timedelta(hours=hours), *item) for item in values.items())
    shown = [(each.news2, each.news2_band, each.news2_missing) for each in ward.assessments()]
    assert shown == [(0, "low", ()), (0, None, (name,)), (0, "low", ())]
    assert ward.table(ward.charts.batch(["p"])).bedside.news2_band.tolist() == ["low", None, "low"]


def test_it_is_not_for_children():
    assert NEWS2.score(WELL | {"age": 15}).status == "not_applicable"
    assert NEWS2.score(WELL | {"age": 16}).status == "scored"
    assert on_a_ward(WELL, "covid-pooled", born="2015-01-01").news2 is None
