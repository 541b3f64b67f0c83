"""How text and numbers are shown to people, the same in every output."""

from datetime import datetime, timedelta, tzinfo

from wardwatch.engine.models.manifest import Trigger

# A clinician should know this while the ward's health has one of these faults.
FAULT_WARNINGS = {
    "admissions": "Admissions are not arriving, so new patients may be missing",
    "codes": "A test may have been renamed, so risks may lack it",
    "intake": "Some records could not be stored, so risks may be out of date",
    "messages": "Some messages were refused, so risks may be out of date",
    "scoring": "Some patients could not be rescored",
}
# These name the measurements that start a model's assessments.
TRIGGER_WORDS: dict[Trigger, str] = {"labs": "labs", "vitals": "vital signs", "both": "labs and vital signs"}
_ONE_MEASUREMENT: dict[Trigger, str] = {"labs": "a lab", "vitals": "a vital sign", "both": "a lab or vital sign"}

# Clocks differ a little, so a time that is only this far ahead counts as now.
_CLOCK_SKEW_MINUTES = 5


def printable(text: str) -> str:
    """Show control characters as escapes, so that text from a feed cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def capitalized(text: str) -> str:
    """Return text as the start of a sentence. Unlike `str.capitalize`, it leaves "SpO2" as it is."""
    return text[:1].upper() + text[1:]


def band_label(band: str) -> str:
    """Return a band's name in words, for where its model is not known. Otherwise use `Manifest.band_label`."""
    return band.replace("_", " ")


def no_panel_reason(trigger: Trigger) -> str:
    """Say why a patient has no assessment at all from a model with this trigger."""
    return f"no usable panel holds {_ONE_MEASUREMENT[trigger]} that this model takes"


def percent(probability: float) -> str:
    """Return a probability as a whole percentage. It is never rounded to a certainty."""
    if probability < 0.01:
        return "<1%"
    if probability > 0.99:
        return ">99%"
    return f"{probability:.0%}"


def percent_range(interval: tuple[float, float]) -> str:
    """Return an interval of probability in words, such as "12 to 40%"."""
    low, high = interval
    return f"{percent(low).removesuffix('%')} to {percent(high)}"


def iso_time(time: datetime | None) -> str:
    """Return a time in ISO 8601, with "Z" for UTC. No time gives an empty string."""
    return time.isoformat().replace("+00:00", "Z") if time else ""


def local_time(time: datetime, zone: tzinfo) -> str:
    """Return a time to the minute, as a clock in this zone shows it."""
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}"


def ago(elapsed: timedelta) -> str:
    """Say how long ago something was: in minutes for two hours, then in hours for three days, and then in days."""
    minutes = elapsed // timedelta(minutes=1)
    if minutes < -_CLOCK_SKEW_MINUTES:
        return "dated in the future"
    if elapsed < timedelta(hours=2):
        return f"{max(minutes, 0)} min ago"
    if elapsed < timedelta(days=3):
        return f"{minutes // 60} h ago"
    return f"{elapsed.days} days ago"
