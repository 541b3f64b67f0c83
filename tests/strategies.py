"""Random wards, for property tests."""

from hypothesis import strategies as st

from support import at
from wardwatch.engine import Patient, Result, Stay

VALUES = {
    "ldh": [200, 365, 900, -1],
    "crp": [5, 50, 100, "<5"],
    "hs_crp": [41.2, 120],
    "lymphocytes_pct": [5, 14.7, 30],
    "lymphocytes_abs": [0.5, 20],
    "neutrophils_pct": [60, 90],
    "wbc": [4, 12, None],
    "urea_nitrogen": [20, 19.6098, 45],
    "urea": [30, 84.0784],
    "ast": [45, 90],
    "esr": [30, 60],
    "aptt": [30, 45],
    "spo2": [92, 85],
    "respiratory_rate": [20, 32],
    "gcs": [15, 12],
    "diabetes": ["yes", "no"],
    "cancer": ["yes"],
}
HOURS = st.sampled_from([0, 0, 1, 2, 2.5, 24, 73, 100])
PEOPLE = st.sampled_from("ppq")


@st.composite
def results(draw):
    name = draw(st.sampled_from(list(VALUES)))
    return Result(
        draw(PEOPLE),
        at(draw(HOURS)),
        name,
        draw(st.sampled_from(VALUES[name])),
        id=draw(st.sampled_from(["", "", "a", "b", "c", "d"])),
        status=draw(st.sampled_from(["final"] * 5 + ["preliminary", "corrected", "entered-in-error"])),
        encounter=draw(st.sampled_from(["", "e", "f"])),
        version=draw(st.sampled_from(["", "", "2", "10", "x"])),
        updated=draw(st.none() | HOURS.map(at)),
    )


STAYS = st.builds(
    Stay,
    st.sampled_from("ef"),
    PEOPLE,
    HOURS.map(at),
    st.none() | HOURS.map(at),
    st.sampled_from(["inpatient", "emergency"]),
)
# A whole panel, so that most wards have something to score.
BASE = [Patient("p", "1950-01-15", "female"), *(Result("p", at(-3), name, v[0]) for name, v in VALUES.items())]
