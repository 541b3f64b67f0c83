import pytest

from wardwatch.engine import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import (
    ICD10,
    LOINC,
    MDC,
    SNOMED,
    _answer_codes,
    _other_codes,
    code_system,
    loinc_codes,
    meaning,
    required_form,
)
from wardwatch.engine.terminology.forms import value_under

GM = "http://fhir.de/CodeSystem/bfarm/icd-10-gm"
NAMES = {
    LOINC: "LN loinc https://loinc.org/ http://loinc.org|2.77 2.16.840.1.113883.6.1 urn:oid:2.16.840.1.113883.6.1",
    SNOMED: "SCT SNM SNOMED-CT http://snomed.info/sct/731000124108 urn:oid:2.16.840.1.113883.6.96",
    MDC: f"MDC {MDC} 2.16.840.1.113883.6.24",
    ICD10: f"""I10 I10C ICD10 ICD-10-CM ICD10GM2016 I10G2006 ICD10AM ICD10CA CIM10 CIE-10 CID10 {GM} {ICD10}-cm
        http://fhir.de/CodeSystem/dimdi/icd-10-gm http://hl7.org/fhir/sid/icd-10-am http://hl7.org/fhir/sid/icd-10-uk
        https://smt.esante.gouv.fr/terminologie-cim-10 http://terminology.hl7.org/CodeSystem/icd10CA
        http://id.who.int/icd/release/10/2019 2.16.840.1.113883.6.3 urn:oid:2.16.840.1.113883.6.90
        urn:oid:2.16.840.1.113883.6.3.2 2.16.840.1.113883.6.135 2.16.840.1.113883.6.94""",
}


def counted_as(system, code):
    found = meaning(system, code)
    return found.analyte if found and found.relation == "same" else None


@pytest.mark.parametrize(("uri", "name"), [(uri, name) for uri, names in NAMES.items() for name in names.split()])
def test_a_code_system_has_one_uri_under_all_its_names(uri, name):
    assert code_system(name) == uri


@pytest.mark.parametrize(
    "name", ["", "L", "I10P", "ICD-10-PCS", "http://www.cms.gov/Medicare/Coding/ICD10", "I9C", "2.16.840.1.113883.6.4"]
)
def test_other_systems_keep_their_names(name):
    assert code_system(name) == name


@pytest.mark.parametrize(
    ("system", "codes", "expected"),
    [
        ("MDC", "150456|MDC_PULS_OXIM_SAT_O2", "spo2"),
        ("MDC", "147842|149530|MDC_PULS_RATE_NON_INV", "heart_rate"),
        (MDC, "151562|151578", "respiratory_rate"),
        (MDC, "150344|188424", "temperature"),
        (MDC, "150021|150037|150301", "systolic_bp"),
        (MDC, "150022|150302|MDC_PRESS_BLD_ART_ABP_DIA", "diastolic_bp"),
        (MDC, "150087|150045|150388|150332", None),
        ("LN", "2710-2", "spo2"),
        ("", "1988-5|150456|E11.9", None),
        ("", "U07.1|U07.2", "covid"),
        ("SCT", "431314004|103228002", "spo2"),
        ("SCT", "86290005", "respiratory_rate"),
        ("SCT", "364075005", "heart_rate"),
        ("SCT", "386725007", "temperature"),
        ("SCT", "271649006|75367002", "systolic_bp"),
        ("SCT", "709044004|714152005", "kidney_disease"),
        ("SCT", "413839001", "lung_disease"),
        ("SCT", "22298006", "heart_disease"),
        ("SCT", "840539006|1240581000000104|1119302008", "covid"),
        ("SCT", "271650006", "diastolic_bp"),
        ("SCT", "840544004|840546002|1240591000000102|1321541000000108|431855005", None),
        ("LN", "94534-5|94759-8|95409-9|95406-5|94500-6|97097-0|95209-3", "covid"),
        ("LN", "94563-4|94762-2|94745-7|96829-7|92142-9", None),
        ("I10", "U07.1|u071|U07.1!|U07.10|U07.2|J12.82|J1282|U07.1 G|U07.1G|U07.1 V|J12.8† U07.1!|R05+U07.1", "covid"),
        ("I10", "U07.1 A|U07.1A|U071A|U07.1!Z|U07.1! A|U07.13|U07.0|U07|U07.3|U08.9|U09.9|Z20.822|Z86.16|J12.8", None),
        ("I10", "E11.2†|E11.20+ N08.3*|E11.90 G|E119|E11.-|E11.A", "diabetes"),
        ("I10C", "I21.4|I21.A1|I25.2|I50.23", "heart_disease"),
        ("I10C", "M06.0A", "connective_tissue_disease"),
        ("I10C", "C4A.9|C7A.00|C84.Z0|C50.9 G R", "cancer"),
        ("I10", "N18|N18.9|N18.6", "kidney_disease"),
        ("I10", "N18.31|E66.3|J45.9|C50.9 V|C50.9 RZ", None),
        (GM, "E11.90A|C50.9Z|C61A", None),
        ("urn:oid:1.2.276.0.76.5.409", "U07.1", "covid"),
        ("urn:oid:1.2.276.0.76.5.409", "I12345|C09AA05", None),
    ],
)
def test_a_code_counts_as_its_input(system, codes, expected):
    assert {code: counted_as(system, code) for code in codes.split("|")} == dict.fromkeys(codes.split("|"), expected)


def test_no_covid_test_is_for_antibodies_or_a_quantity():
    names = [known.name for known in loinc_codes().values() if known.analyte == "covid"]
    assert len(names) > 70
    assert [name for name in names if any(word in name for word in (" Ab ", "Ig", "Threshold", "volume"))] == []


def has_verhoeff_check_digit(code):
    def multiply(a, b):
        return (a + b if a < 5 else a - b) % 5 + 5 * ((a < 5) != (b < 5))

    check = 0
    for place, digit in enumerate(map(int, reversed(code))):
        for _ in range(place % 8):
            digit = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[digit]
        check = multiply(check, digit)
    return check == 0


def test_each_snomed_code_has_a_right_check_digit_and_each_meaning_is_an_input():
    codes = [code for system, code in (*_other_codes(), *_answer_codes()) if system == SNOMED]
    assert [code for code in codes if not has_verhoeff_check_digit(code)] == []
    assert not has_verhoeff_check_digit("840539007")
    assert {known.analyte for known in _other_codes().values()} <= set(ANALYTES)


@pytest.mark.parametrize(
    ("codes", "fits", "unfit"),
    [(["85354-9"], "132/84", 100.0), (["55284-4"], "132/84 mmHg", "100"), (["95423-0"], "COVID-19 detected", "POS")],
)
def test_a_value_under_a_panel_code_must_say_what_it_is(codes, fits, unfit):
    form = required_form(meaning(LOINC, code) for code in codes)
    assert value_under(form, fits, None) == fits
    with pytest.raises(InvalidValueError, match="coded as"):
        value_under(form, unfit, None)


def test_a_systolic_code_beside_a_panel_code_needs_no_pair():
    assert required_form([meaning(LOINC, "85354-9"), meaning(LOINC, "8480-6")]) == ""
