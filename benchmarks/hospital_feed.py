"""The HL7 v2 feed of a synthetic hospital: hourly vital signs on the wards, bedside monitors, and daily labs."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil, exp, log
from statistics import NormalDist
from typing import NamedTuple

MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)
LONGEST_STAY = 30 * DAY
# The hospital has been running for 30 days, and its morning labs are being reported.
TODAY = datetime(2026, 3, 31, 7, tzinfo=UTC)

# The time that those in a bed have spent there is log-normal, with a median of 3 days and a mean of about 4.5.
_LOG_DAYS_IN_BED = NormalDist(log(3), 0.9)
_COVID_SHARE = 0.1
_LAB_DELAY = timedelta(hours=2)
_COLLAPSE_LASTS = timedelta(hours=3)


class Test(NamedTuple):
    code: str
    unit: str
    usual: float
    spread: float
    collapsed: float


VITAL_SIGNS = (
    Test("59408-5^^LN", "%", 97.5, 0.7, 84),
    Test("9279-1^^LN", "/min", 16, 1.5, 32),
    Test("8867-4^^LN", "/min", 76, 6, 135),
    Test("8480-6^^LN", "mm[Hg]", 126, 7, 84),
    Test("8310-5^^LN", "Cel", 36.9, 0.3, 39.2),
)
MONITORED_SIGNS = (
    Test("150456^MDC_PULS_OXIM_SAT_O2^MDC", "262688^MDC_DIM_PERCENT^MDC", 97.5, 0.7, 84),
    Test("151562^MDC_RESP_RATE^MDC", "264928^MDC_DIM_RESP_PER_MIN^MDC", 16, 1.5, 32),
    Test("147842^MDC_ECG_HEART_RATE^MDC", "264864^MDC_DIM_BEAT_PER_MIN^MDC", 76, 6, 135),
    Test("150021^MDC_PRESS_BLD_NONINV_SYS^MDC", "266016^MDC_DIM_MMHG^MDC", 126, 7, 84),
    Test("150344^MDC_TEMP^MDC", "268192^MDC_DIM_DEGC^MDC", 36.9, 0.3, 39.2),
)
LABS = (
    Test("1988-5^^LN", "mg/L", 12, 2, 220),
    Test("2532-0^^LN", "U/L", 200, 15, 800),
    Test("731-0^^LN", "10*3/uL", 1.8, 0.2, 0.4),
    Test("6690-2^^LN", "10*3/uL", 7, 0.8, 16),
    Test("777-3^^LN", "10*3/uL", 250, 20, 90),
    Test("2160-0^^LN", "mg/dL", 0.9, 0.1, 2.5),
    Test("3094-0^^LN", "mg/dL", 15, 2, 50),
    Test("2823-3^^LN", "mmol/L", 4.2, 0.2, 6.8),
    Test("2951-2^^LN", "mmol/L", 139, 2, 130),
    Test("718-7^^LN", "g/dL", 12.5, 0.5, 9),
)


class Sent(NamedTuple):
    time: datetime
    patient: str
    collected: datetime
    message: bytes


@dataclass
class Bed:
    """One synthetic inpatient. Their messages follow from their number alone, so any process can make them."""

    number: int
    is_monitored: bool
    admitted: datetime
    collapses: tuple[datetime, ...] = ()

    @property
    def patient(self):
        return f"synthetic-{self.number}"

    def feed(self, start, end):
        """Yield the messages that are sent from `start` until just before `end`."""
        if start <= self.admitted < end:
            has_covid = random.Random(self.number).random() < _COVID_SHARE
            yield self._sent("ADT^A01", self.admitted, self.admitted, ["DG1|1||U07.1^^I10"] * has_covid)
        period, tests, status = (MINUTE, MONITORED_SIGNS, "R") if self.is_monitored else (60 * MINUTE, VITAL_SIGNS, "F")
        for time in _times(self.admitted + MINUTE, period, start, end):
            yield self._results(tests, status, sent=time, collected=time)
        first_labs = self.admitted + _LAB_DELAY + 10 * MINUTE
        reported = TODAY - LONGEST_STAY + self.number % 240 * MINUTE
        mornings = _times(reported, DAY, max(start, first_labs + 6 * 60 * MINUTE), end)
        for time in (*[first_labs] * (start <= first_labs < end), *mornings):
            yield self._results(LABS, "F", sent=time, collected=time - _LAB_DELAY)

    def _results(self, tests, status, *, sent, collected):
        stamp = f"{collected:%Y%m%d%H%M%S}"
        order = f"{status}{len(tests)}-{stamp}"
        chance = random.Random(f"{self.number} {order}")
        is_ill = any(start <= collected < start + _COLLAPSE_LASTS for start in self.collapses)
        segments = [f"OBR|1||{order}||||{stamp}"]
        for test in tests:
            noise = min(max(chance.gauss(), -2.5), 2.5) * test.spread
            value = (test.collapsed if is_ill else test.usual) + noise
            segments.append(f"OBX||NM|{test.code}||{value:.1f}|{test.unit}|||||{status}")
        return self._sent("ORU^R01", sent, collected, segments)

    def _sent(self, event, sent, collected, segments):
        stamp = f"{sent:%Y%m%d%H%M%S}"
        lines = (
            f"MSH|^~\\&|FEED|HOSP|||{stamp}||{event}|{self.number}-{stamp}|P|2.5.1",
            f"PID|||{self.patient}^^^HOSP^MR||Synthetic||{1940 + self.number % 50}0101|{'FM'[self.number % 2]}",
            f"PV1||I|Ward {self.number // 25}^^{self.number % 25}{'|' * 16}visit-{self.number}",
            *segments,
        )
        return Sent(sent, self.patient, collected, "\r".join(lines).encode())


def _times(first, period, start, end):
    """Return those of some regular times that lie from `start` until just before `end`."""
    steps = range(max(ceil((start - first) / period), 0), ceil((end - first) / period))
    return [first + step * period for step in steps]


def hospital(beds, measured_for):
    """Return the beds, of which one in 20 is monitored. Each kind has the same mix of stays, up to one of 30 days.

    One patient in five has collapsed and recovered before. So that there are alerts to time, one in five of those on
    the wards, and every other monitored one, collapses within `measured_for` of `TODAY`.
    """
    chance = random.Random(0)
    monitored = max(beds // 20, 1)
    made = []
    for is_monitored, count in ((True, monitored), (False, beds - monitored)):
        for rank in range(count):
            usual = DAY * exp(_LOG_DAYS_IN_BED.inv_cdf(1 - (rank + 0.5) / count))
            stay = min(usual, LONGEST_STAY) if rank else LONGEST_STAY
            admitted = (TODAY - stay).replace(microsecond=0) + chance.randrange(3600) * timedelta(seconds=1)
            collapses = [admitted + chance.random() * stay / 2] * (rank % 5 == 2 or not rank)
            if rank % (2 if is_monitored else 5) == 0:
                collapses.append(TODAY + chance.random() * measured_for)
            made.append(Bed(len(made), is_monitored, admitted, tuple(collapses)))
    return made


def feed(beds, start, end):
    """Return the messages of some beds in a period, in order of time."""
    return sorted(sent for bed in beds for sent in bed.feed(start, end))
