"""Values, units, flags, codes, times and character sets."""

import pytest
from messages import obx, segment
from reports import obr, readings, records_of, report, values

from wardwatch.adapters.hl7v2.message import Message
from wardwatch.engine import Patient

LONDON = {"timezone": "Europe/London"}


def reading(site=(), **fields):
    (only,) = readings(report(1, obr(), obx("crp", 95, **fields)), **dict(site))
    return only


@pytest.mark.parametrize(
    ("fields", "value", "comparator"),
    [
        *(({"f5": text}, 95, "") for text in ("95^", "95^^", "95^mg/L", "95^95", "^95", "95^^^F")),
        ({"f2": "SN", "f5": "95"}, 95, ""),
        ({"f2": "SN", "f5": "^95^^"}, 95, ""),
        ({"f2": "CQ", "f5": "9.5^mg/dL&&UCUM", "f6": ""}, 95, ""),
        ({"f5": "95^mg/dL"}, None, ""),
        ({"f5": ">^160"}, 160, ">"),
        ({"f2": "SN", "f5": "^1^/^2"}, None, ""),
        ({"f5": "9.5", "f6": "MGDL^^L^mg/dL^^UCUM"}, 95, ""),
        ({"f6": "U17^milligrams^L^^mg/L"}, 95, ""),
        ({"f6": "^^^^^^^^mg/L"}, 95, ""),
        ({"f6": "mg/L^^L^mg/dL^^UCUM"}, None, ""),
        ({"f8": ">"}, 95, ">"),
        ({"f8": "L~<^Off scale low^HL70078"}, 95, "<"),
        ({"f5": ">=95", "f8": ">"}, 95, ">="),
        *(({"f8": flag}, 95, "") for flag in ("H", "HH", "A", "N", "null", "NA", "POS", '""')),
        *(({"f8": flag}, None, "") for flag in ("INV", "H~QCF", "NAV", "NA^^NULLFL", "X^^L^QCF^^HL70078")),
    ],
)
def test_values_units_and_flags(fields, value, comparator):
    found = reading(**fields)
    assert (found.value, found.comparator) == (value, comparator)


@pytest.mark.parametrize("unit", ["10^9/L^^UCUM", "10^3/mm^3", "K^^L^10^3/uL^^UCUM", "x10(3)/mcL"])
def test_a_count_keeps_its_power_of_ten(unit):
    assert reading(f3="6690-2^^LN", f5=7, f6=unit).value == 7


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"f2": "CWE", "f5": "X1^^L^260373001^^SCT"}, 1),
        ({"f2": "CWE", "f5": "^^^^^^^^SARS-CoV-2 RNA DETECTED"}, 1),
        ({"f2": "CE", "f5": "POS"}, 1),
        ({"f2": "CE", "f5": "^Not detected"}, 0),
        ({"f2": "ST", "f5": "260373001^Detected^SCT"}, 1),
        ({"f2": "TX", "f5": "SARS-CoV-2 RNA: DETECTED~Please isolate the patient"}, 1),
        ({"f2": "ST", "f5": "", "f8": "POS"}, 1),
        ({"f2": "ST", "f5": "See comment", "f8": "A~DET"}, 1),
        ({"f2": "NM", "f5": "23.4", "f8": "POS"}, 1),
        ({"f2": "ST", "f5": "Not detected", "f8": "A"}, 0),
        ({"f2": "ST", "f5": "", "f8": "A"}, None),
    ],
)
def test_answers(fields, value):
    assert reading(f3="94500-6^^LN", f6="", **fields).value == value


@pytest.mark.parametrize(
    "fields", [{"f2": "ST", "f5": "132/84", "f6": ""}, {"f2": "SN", "f5": "^132^/^84", "f6": "mm[Hg]"}]
)
def test_a_pressure_pair_gives_both_pressures(fields):
    site = {"codes": [{"system": "L", "code": "BP", "input": "systolic_bp", "unit": "mm[Hg]"}]}
    pressures = readings(report(1, obr(), obx("crp", 95, f3="BP^Blood pressure^L", **fields)), **site)
    assert {each.analyte.name: each.value for each in pressures} == {"systolic_bp": 132, "diastolic_bp": 84}


@pytest.mark.parametrize("identifier", ["^Lac^M", "Lac", "^^^Lac&M", "^^^^^^^^Lac"])
def test_a_name_without_a_code_needs_the_sites_map(identifier):
    fields = {"f2": "ST", "f3": identifier, "f5": "3.4", "f6": "mmol/L"}
    assert reading(**fields).verdict == "ignored"
    assert reading({"codes": [{"code": "Lac", "input": "lactate"}]}, **fields).value == 3.4


def test_a_monitors_own_code_is_known_by_its_standard_name():
    found = reading(f3="m-5^MDC_PRESS_BLD_NONINV_SYS^MDC", f6="266016^MDC_DIM_MMHG^MDC")
    assert (found.analyte.name, found.value) == ("systolic_bp", 95)


@pytest.mark.parametrize(
    ("sent", "collected", "expected"),
    [
        ("20210710090000+0000", "20210710080000", "2021-07-10T08:00"),
        ("20210710090000", "20210710080000", "2021-07-10T07:00"),
        ("20210710090000-0500", "20210710080000+0100", "2021-07-10T07:00"),
        ("20210710090000123Z", "20210710080000500", "2021-07-10T08:00"),
        ("20210710090000", "20210709240000", "2021-07-09T23:00"),
        ("yesterday", "2021-07-10 08:00", "2021-07-10T07:00"),
        # MSH-7 has the site's own offset, and the clocks changed after the sample was taken.
        ("20210328090000+0100", "20210327230000", "2021-03-27T23:00"),
        ("20211031090000+0000", "20211030230000", "2021-10-30T22:00"),
        ("20211031011000+0000", "20211031015000", "2021-10-31T00:50"),
        ("20211031011000+0000", "20211031010500", "2021-10-31T01:05"),
    ],
)
def test_the_time_of_collection(sent, collected, expected):
    (found,) = readings(report(sent, obr(f7=collected), obx("crp", 150)), **LONDON)
    assert (found.value, f"{found.time:%Y-%m-%dT%H:%M}") == (150, expected)


def test_a_site_can_ignore_a_wrong_zone_in_msh7():
    sent = report("20210710090000+0000", obr(f7="20210710080000"), obx("crp", 150))
    assert readings(sent, hl7={"zone_from_msh7": False}, **LONDON)[0].time.hour == 7


def test_a_malformed_time_costs_only_what_needs_it():
    timed = obx("crp", 150, f14="20200301080000")
    assert values(report(1, obr(f7="soon", f22="later"), timed, obx("ldh", 300), segment("SPM", f17="x"))) == [150]
    assert "OBR-7 is not a time" in readings(report(1, obr(f7="soon"), obx("ldh", 300)))[0].reason


# Each name holds the byte of a field separator in its encoding.
@pytest.mark.parametrize(
    ("charset", "codec", "name", "site"),
    [
        ("~ISO IR87", "iso2022_jp", "日向", {}),
        ("ISO IR6~ISO IR87~ISO IR159", "iso2022_jp", "日向", {}),
        ("", "iso2022_jp", "日向", {}),
        ("BIG-5", "big5", "醫院", {}),
        ("GB 18030-2000", "gb18030", "東", {}),
        ("Shift_JIS", "shift_jis", "ポ", {}),
        ("~ISO IR87", "cp932", "ポ", {"hl7": {"encoding": "cp932"}}),
    ],
)
def test_bytes_that_look_like_delimiters(charset, codec, name, site):
    assert b"|" in name.encode(codec)
    text = report(1, obr(), obx("crp", 150, f3=f"1988-5^{name}^LN"), charset=charset).replace("Secret", name)
    for data in (text.encode(codec), text.replace("|LAB|", f"|{name}|").encode(codec))[: 2 if charset else 1]:
        (found,) = readings(data, **site)
        assert (found.value, found.result.label) == (150, name)
        assert [each.birth_date for each in records_of(data, **site) if isinstance(each, Patient)] == ["1950-01-15"]


def test_a_reply_can_repeat_a_header_that_holds_such_bytes():
    data = report(1, charset="BIG-5", facility="醫院", control="42").encode("big5")
    header = Message.outline(data).header
    assert (header[4].encode("latin-1").decode("big5"), header[10]) == ("醫院", "42")


def test_a_switch_of_character_set_may_be_written_as_an_escape_sequence():
    name = "\\M2442\\F|8~\\C2842\\"
    (found,) = readings(report(1, obr(), obx("crp", 150, f3=f"1988-5^{name}^LN"), charset="~ISO IR87"))
    assert (found.value, found.result.label) == (150, "日向")
