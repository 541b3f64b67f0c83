"""The results and diagnoses in one patient's part of a message."""

from wardwatch.adapters.hl7v2 import people, results
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NO_SEGMENT, Segment, find_segment

MESSAGE_TYPES = (("ORU", "R01"), ("ORU", "R30"), ("ORU", ""), ("OUL", "R22"))


def add_report(context: Context, segments: list[Segment]) -> None:
    """Add the records of one patient's part of a result message, which starts with their PID."""
    specimen_first = context.message.first(context.message.header, 9) == "OUL"
    pid, pv1 = segments[0], find_segment(segments, "PV1")
    name = people.patient_number(context, pid, 3)
    stay = None if pv1 is NO_SEGMENT else people.stay_of_result(context, pv1, name)
    order, specimen, ordered = results.Order(), NO_SEGMENT, []
    for segment in segments:
        if segment[0] == "OBX":
            ordered.append((segment, order))
        elif segment[0] == "OBR":
            order = results.order(context, segment)
            results.add_specimen(context, specimen, order)
        elif segment[0] == "SPM":
            if specimen_first:
                order, specimen = results.Order(), segment
            results.add_specimen(context, segment, order)
    reported = max((each.reported for _, each in ordered if each.reported), default=None)
    context.records.append(people.patient(context, pid, name, "", context.version(context.sent, 0), reported))
    context.records += [stay] if stay else []
    context.records += (results.observation(context, obx, of, name, stay.id if stay else "") for obx, of in ordered)


def add_clinical_segments(
    context: Context, segments: list[Segment], patient: str, *, encounter: str, happened: str | None, version: str
) -> None:
    """Add the DG1 and OBX segments of an ADT message. `happened` and `version` are those of its event."""
    for segment in segments:
        if segment[0] == "DG1":
            context.records.append(results.diagnosis(context, segment, patient, happened, version))
        elif segment[0] == "OBX":
            context.records.append(results.observation(context, segment, results.Order(), patient, encounter))
