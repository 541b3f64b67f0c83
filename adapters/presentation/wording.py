"""How text and numbers are shown to people, the same in every output."""

from datetime import datetime, timedelta, tzinfo

# What a clinician should know while the ward's health has one of these faults.
FAULT_WARNINGS = {
    "admissions": "Admissions are not arriving, so new patients may be missing",
    "codes": "A test may have been renamed, so risks may lack it",
    "intake": "Some records could not be stored, so risks may be out of date",
    "messages": "Some messages were refused, so risks may be out of date",
    "scoring": "Some patients could not be rescored",
}


def printable(text: str) -> str:
    """Shows control characters as escapes, so that text from a feed cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def band_label(band: str) -> str:
    return band.replace("_", " ")


def percent(probability: float) -> str:
    """Never rounds to a certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def percent_range(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0]).removesuffix('%')} to {percent(interval[1])}"


def iso_time(time: datetime | None) -> str:
    return time.isoformat().replace("+00:00", "Z") if time else ""


def local_time(time: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}"


def ago(elapsed: timedelta) -> str:
    minutes = int(elapsed.total_seconds() // 60)
    if minutes < -5:
        return "dated in the future"
    if minutes < 120:
        return f"{max(minutes, 0)} min ago"
    return f"{minutes // 60} h ago" if minutes < 72 * 60 else f"{minutes // 1440} days ago"
