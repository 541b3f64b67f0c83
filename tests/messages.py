"""Synthetic HL7 v2 messages."""

from datetime import timedelta

from support import CODES, LABS, T0
from wardwatch.engine.terminology.analytes import ANALYTES


def stamp(hours, start=T0):
    return f"{start + timedelta(hours=hours):%Y%m%d%H%M%S}"


def segment(name, **fields):
    """Fields by number, as `f3="..."`."""
    numbered = {int(key[1:]): str(value) for key, value in fields.items()}
    return "|".join([name, *(numbered.get(n, "") for n in range(1, max(numbered, default=0) + 1))])


def message(kind, sent, *segments, control="1", processing="P", facility="HOSP", charset=""):
    header = f"MSH|^~\\&|LAB|{facility}|||{sent}||{kind}|{control}|{processing}|2.5.1||||||{charset}"
    return "\r".join((header, *segments)) + "\r"


def pid(patient="p", **fields):
    return segment("PID", **{"f3": f"{patient}^^^HOSP^MR", "f5": "Secret^Name", "f7": "19500115", "f8": "M"} | fields)


def obx(name, value, status="F", **fields):
    usual = {"f2": "NM", "f3": f"{CODES[name]}^{name}^LN", "f5": value, "f6": ANALYTES[name].unit, "f11": status}
    return segment("OBX", **usual | fields)


def oru(values=LABS, hours=0, patient="p", *, status="F", reported=None, order=None, start=T0, more=(), **header):
    reported = stamp(hours + 1 if reported is None else reported, start)
    obr = segment("OBR", f3=f"order{hours}" if order is None else order, f7=stamp(hours, start), f22=reported)
    results = (obx(name, value, status) for name, value in values.items())
    return message("ORU^R01", header.pop("sent", reported), pid(patient), obr, *results, *more, **header)


def adt(event, hours, patient="p", *more, start=T0, person=(), **visit):
    pv1 = segment("PV1", **{"f2": "I", "f3": "East 4^12^B", "f19": "v1"} | visit)
    evn = segment("EVN", f2=stamp(hours, start))
    return message(f"ADT^{event}", stamp(hours, start), evn, pid(patient, **dict(person)), pv1, *more)


def merge(hours, *pairs, start=T0):
    """Each pair is the survivor, and who is merged into them."""
    groups = (each for survivor, old in pairs for each in (pid(survivor), f"MRG|{old}^^^HOSP^MR"))
    return message("ADT^A40", stamp(hours, start), *groups)
