"""Result messages written segment by segment, and the values that they leave in use."""

from itertools import permutations

from messages import message, pid, segment, stamp

from support import T0
from wardwatch.adapters import hl7v2
from wardwatch.adapters.settings import Settings
from wardwatch.engine.timeline.filing import Charts


def obr(hours=0, **fields):
    return segment("OBR", **{"f3": "K1", "f7": "" if hours is None else stamp(hours)} | fields)


def spm(kind="SER", **fields):
    return segment("SPM", f4=kind, **fields)


def report(sent, *segments, kind="ORU^R01", **header):
    """`sent` is in hours after T0, or is the text of MSH-7."""
    return message(kind, sent if isinstance(sent, str) else stamp(sent), pid(), *segments, **header)


def records_of(sent, **site):
    """Records are passed on as they are, so that a test can stand in for what a store holds."""
    if isinstance(sent, list):
        return sent
    received = hl7v2.read(sent.encode() if isinstance(sent, str) else sent, Settings(**site))
    assert not received.problems
    return received.records


def readings(*messages, **site):
    charts = Charts(Settings(**site))
    for each in messages:
        charts.add(records_of(each, **site))
        charts.chart("p")  # What is worked out now must not outlive the next message.
    return charts.chart("p").readings


def used(*messages, **site):
    """The input, hour and value of each result in use. They must be the same in every order, and with repeats."""
    outcomes = {
        tuple(
            sorted(
                {
                    (each.analyte.name, (each.time - T0).total_seconds() / 3600, each.value)
                    for each in readings(*order, **site)
                    if each.verdict == "used"
                }
            )
        )
        for order in (*permutations(messages), messages * 2)
    }
    assert len(outcomes) == 1
    return list(outcomes.pop())


def values(*messages, **site):
    return [value for _, _, value in used(*messages, **site)]
