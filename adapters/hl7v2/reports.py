"""The results and diagnoses in one patient's part of a message."""

from wardwatch.adapters.hl7v2 import identifiers, people
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.diagnoses import diagnoses
from wardwatch.adapters.hl7v2.message import NO_SEGMENT, Segment, find_segment
from wardwatch.adapters.hl7v2.orders import orders_in
from wardwatch.adapters.hl7v2.results import OrderReport, with_siblings_marked

MESSAGE_TYPES = frozenset(
    (
        *(("ORU", event) for event in ("", "R01", "R30", "R31", "R32")),
        *(("OUL", event) for event in ("R21", "R22", "R23", "R24")),
    )
)


def add_report(context: Context, segments: list[Segment]) -> None:
    """Add the records of one patient's part of a result message, which starts with their PID."""
    pid = segments[0]
    pv1 = find_segment(segments, "PV1")
    name = identifiers.patient_number(context, pid)
    stay = None if pv1 is NO_SEGMENT else people.stay_of_result(context, pv1, name)
    reports = [OrderReport(context, order, name, stay.id if stay else "") for order in orders_in(context, segments)]
    reported = max((report.reported for report in reports if report.reported), default=None)
    context.records.append(
        people.patient(context, pid, name, event="", version=context.version(context.sent, 0), updated=reported)
    )
    if stay:
        context.records.append(stay)
    _add_results(context, reports)


def add_clinical_segments(
    context: Context, segments: list[Segment], patient: str, *, encounter: str, happened: str | None, version: str
) -> None:
    """Add the DG1 and OBX segments of an ADT message. `happened` and `version` are those of its event."""
    context.records += diagnoses(context, segments, patient, happened, version)
    if observations := [segment for segment in segments if segment[0] == "OBX"]:
        orders = orders_in(context, observations)
        _add_results(context, [OrderReport(context, order, patient, encounter) for order in orders])


def _add_results(context: Context, reports: list[OrderReport]) -> None:
    context.records += with_siblings_marked([record for report in reports for record in report.records()])
