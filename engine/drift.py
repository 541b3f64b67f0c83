"""Notices when a test's results stop looking like its earlier ones, as after an unannounced change of unit."""

from math import exp, log
from zlib import crc32

from msgspec import Struct

from wardwatch.engine.terminology.analytes import ANALYTES, Analyte

WINDOW = 40
# The sickest patients have the most draws, and would otherwise pass for a change in the whole ward.
MOST_PER_PATIENT = 2
_FEWEST_BASELINE = 40
_FULL_BASELINE = 300
# A new unit moves all of these by one factor. A sicker or healthier ward does not, and the lower half of many tests
# is held up by a limit of detection.
_QUANTILES = (0.5, 0.7, 0.9)
_LOW_QUANTILE = 0.2
_BACK_FILL = 2 * 86400
_MOST_LATE = 0.25
_MANY_IMPOSSIBLE = 5
_LEAST_SHIFT = 0.3
_SURE_SHIFT = log(3)
# These range over several powers of ten from one week's patients to the next.
_WIDE = dict.fromkeys(("troponin_i", "troponin_t", "nt_probnp", "procalcitonin", "d_dimer_feu", "d_dimer_ddu"), log(30))
# Liver injury puts these up a hundredfold, and a few such patients at once are nothing unusual.
_WIDE |= dict.fromkeys(("ast", "alt"), log(5))


def patient_mark(patient: str) -> int:
    """Return a number that is enough to count the patients in a window, and too little to say who they are."""
    return crc32(patient.encode(errors="replace")) % 256


def _level(ordered: list[float], quantile: float) -> float:
    return log(max(ordered[int(quantile * (len(ordered) - 1) + 0.5)], 1e-6))


def _levels(values: list[float]) -> list[float]:
    ordered = sorted(values)
    return [_level(ordered, quantile) for quantile in _QUANTILES]


def _impossible(analyte: Analyte, values: list[float]) -> int:
    """Zeros are left out: some systems send one for "no result"."""
    return len([value for value in values if value > analyte.high or 0 < value < analyte.low])


class UnitWatch(Struct):
    """One input's results in their order of arrival. The first few hundred become the baseline, and it then stays."""

    input: str
    baseline: list[float] = []
    # Of the baseline.
    levels: list[float] = []
    # Each is a patient's mark, and a value, or None for one whose unit was refused.
    recent: list[tuple[int, float | None]] = []
    # The recent median over the baseline's.
    ratio: float | None = None
    alarm: str = ""
    # Of collection, in seconds since 1970.
    newest: float = 0.0
    # Of the last results, those that were collected long before it.
    late_share: float = 0.0

    def add(self, patient: int, value: float | None, collected: float, analyte: Analyte | None = None) -> None:
        """Take one result. An input that is not built in needs its `analyte`."""
        # A back-fill comes a patient at a time, perhaps the dead last, and would look like a change.
        is_late = collected < self.newest - _BACK_FILL
        self.newest = max(self.newest, collected)
        self.late_share += (is_late - self.late_share) / WINDOW
        if is_late or self.late_share > _MOST_LATE:
            return
        self._make_room_for(patient)
        self.recent.append((patient, value))
        if len(self.recent) > WINDOW:
            _, oldest = self.recent.pop(0)
            if oldest is not None and not self.alarm and len(self.baseline) < _FULL_BASELINE:
                self.baseline.append(oldest)
                self.levels = _levels(self.baseline)
        # A stored window may be from before there was a limit for each patient.
        is_mixed = len({mark for mark, _ in self.recent}) >= WINDOW / MOST_PER_PATIENT
        if is_mixed and len(self.recent) == WINDOW and len(self.baseline) >= _FEWEST_BASELINE:
            values = [value for _, value in self.recent if value is not None]
            self.alarm = self._judge(values, analyte or ANALYTES[self.input])

    def _make_room_for(self, patient: int) -> None:
        """Keep only a patient's latest results. The ones that go do not join the baseline."""
        own = [position for position, (mark, _) in enumerate(self.recent) if mark == patient]
        for position in own[::-1][MOST_PER_PATIENT - 1 :]:
            del self.recent[position]

    def _judge(self, values: list[float], analyte: Analyte) -> str:
        if len(values) < WINDOW / 2:
            return "most recent results have a unit or value that cannot be read"
        if _impossible(analyte, values) >= _MANY_IMPOSSIBLE > 5 * _impossible(analyte, self.baseline[-WINDOW:]):
            return "several recent results are impossible, as if its unit had changed"
        shifts = [now - then for now, then in zip(_levels(values), self.levels, strict=True)]
        self.ratio = exp(shifts[0])
        limit = _WIDE.get(self.input) or min(_LEAST_SHIFT + self.levels[-1] - self.levels[0], _SURE_SHIFT)
        if self.alarm:  # It ends only when every level is well back, so that it does not flicker.
            has_shifted = max(map(abs, shifts)) >= limit
        else:
            has_shifted = max(shifts) <= -limit or (min(shifts) >= limit and self._lowest_rose(values, limit / 2))
        if not has_shifted:
            return ""
        return f"recent results run {'higher' if sum(shifts) > 0 else 'lower'} than before, as if its unit had changed"

    def _lowest_rose(self, values: list[float], least: float) -> bool:
        """A run of very sick patients raises the upper half of a test such as AST. A new unit raises the lowest too."""
        now = [value for value in values if value > 0]
        then = [value for value in self.baseline if value > 0]
        return not (now and then) or _level(sorted(now), _LOW_QUANTILE) - _level(sorted(then), _LOW_QUANTILE) >= least
