import pytest
from messages import obx, segment, stamp
from reports import obr, readings, report, spm, used, values

LOCAL = {"codes": [{"system": "L", "code": "LDH", "input": "ldh"}, {"code": "sO2", "input": "spo2"}]}
SERUM, PLEURAL = spm("SER^Serum^HL70487", f1=1), spm("PLR^Pleural fluid^HL70487", f1=2)


def ldh(value, status="F", **fields):
    return obx("ldh", value, status, f3="LDH^LDH^L", **fields)


@pytest.mark.parametrize(
    ("kind", "segments"),
    [
        ("ORU^R01", [obr(f15="PLR^Pleural fluid"), ldh(1900), PLEURAL]),
        ("ORU^R01", [obr(f15="PLR&Pleural fluid&HL70070"), ldh(1900)]),
        ("ORU^R01", [obr(f15="FLU^^^&Left pleural space"), ldh(1900)]),
        ("ORU^R01", [obr(), ldh(1900), spm("X9^^L^418564007^^SCT")]),
        ("ORU^R01", [obr(), ldh(1900), spm("^^^^^^^^Pleural fluid")]),
        ("ORU^R01", [obr(), ldh(1900), spm("", f8="^Pleural cavity")]),
        ("ORU^R01", [obr(), PLEURAL, ldh(1900)]),
        ("ORU^R01", [obr(), ldh(1900), SERUM, PLEURAL]),
        ("ORU^R01", [obr(), ldh(1900), segment("OBX", f2="ST", f3="31208-2^^LN", f5="Pleural fluid", f11="F")]),
        ("ORU^R01", [obr(), segment("OBX", f2="TX", f3="FT^Fluid type^L", f5="Ascites", f11="F"), ldh(1900)]),
        ("ORU^R01", [obr(), obx("ldh", 31, f3="2160-0^Creatinine^LN", f6="mg/dL"), spm("UR^Urine^HL70487")]),
        ("OUL^R21", [segment("SAC", f6="PLR"), "ORC|RE", obr(), ldh(1900)]),
        ("OUL^R22", [PLEURAL, obr(f3="other"), "ORC|RE", obr(), "ORC|RE", ldh(1900)]),
        ("OUL^R23", [spm(""), segment("OBX", f2="CWE", f3="66746-9^^LN", f5="PLR", f11="F"), obr(), ldh(1900)]),
        ("OUL^R24", [obr(), "ORC|RE", PLEURAL, ldh(1900)]),
    ],
)
def test_another_fluid_is_refused_wherever_it_is_named(kind, segments):
    (reading,) = [each for each in readings(report(1, *segments, kind=kind), **LOCAL) if each.analyte]
    assert "measured in" in reading.reason


@pytest.mark.parametrize(
    ("kind", "segments"),
    [
        ("ORU^R01", [obr(), ldh(300), SERUM, obr(), ldh(1900), PLEURAL]),
        ("ORU^R01", [obr(), SERUM, ldh(300), PLEURAL, ldh(1900)]),
        ("ORU^R01", [obr(), ldh(300), SERUM, ldh(1900), PLEURAL]),
        ("ORU^R01", [obr(), ldh(300, f4=1), ldh(1900, f4=2), SERUM, PLEURAL]),
        ("ORU^R01", [obr(), ldh(300, f33="a"), ldh(1900, f33="b"), spm("PLR", f2="b"), spm(f2="a")]),
        ("ORU^R01", [obr(), obx("ldh", 300), SERUM, spm("UR")]),
        ("ORU^R01", [obr(), ldh(300), spm(f21="RH"), SERUM]),
        ("ORU^R01", [obr(f3="", f15="PLR"), ldh(1900), obr(f3=""), ldh(300)]),
        ("OUL^R22", [PLEURAL, obr(), ldh(1900), SERUM, obr(), ldh(300)]),
    ],
)
def test_each_of_several_specimens_has_its_own_results(kind, segments):
    assert values(report(1, *segments, kind=kind), **LOCAL) == [300]


def test_two_fluids_under_one_order_are_corrected_apart():
    serum, pleural = report(1, obr(), ldh(300), SERUM), report(2, obr(), ldh(1900), PLEURAL)
    assert values(serum, pleural, **LOCAL) == [300]
    assert values(report(1, obr(), ldh(300)), pleural, **LOCAL) == [300]
    assert values(serum, pleural, report(3, obr(), ldh(1800, "C"), PLEURAL), **LOCAL) == [300]
    assert values(serum, pleural, report(3, obr(), ldh("", "W"), PLEURAL), **LOCAL) == [300]
    assert values(serum, pleural, report(3, obr(), ldh(310, "C"), spm("BLD")), **LOCAL) == [310]


def test_a_correction_may_change_the_specimen_and_does_not_by_leaving_it_out():
    assert values(report(1, obr(), ldh(1900), SERUM), report(2, obr(), ldh(1900, "C"), PLEURAL), **LOCAL) == []
    assert values(report(1, obr(), ldh(1900), PLEURAL), report(2, obr(), ldh(1800, "C")), **LOCAL) == []


def test_specimens_of_one_order_keep_their_own_times():
    segments = obr(), spm(f17=stamp(0)), ldh(300), spm(f17=stamp(4)), ldh(400)
    assert used(report(5, *segments), **LOCAL) == [("ldh", 0, 300), ("ldh", 4, 400)]


@pytest.mark.parametrize(
    "code",
    ["59408-5^^LN", "2708-6^^LN^59408-5^^LN", "150456^^MDC", "MDC_PULS_OXIM_SAT_O2^^MDC", "431314004^^SCT", "SpO2"],
)
def test_an_oximeters_reading_counts_beside_a_venous_gas(code):
    site = {"codes": [{"code": name, "input": "spo2"} for name in ("sO2", "SpO2")]}
    saturations = [obx("ldh", 85, f3=code, f6="%"), obx("ldh", 52, f3="sO2", f6="%")]
    assert values(report(1, obr(f15="BLDV"), *saturations), **site) == [85]
    assert values(report(1, obr(f15="Quality control"), *saturations), **site) == []


def test_a_venous_saturation_does_not_replace_the_oximeters():
    oximeter = report(0, obr(-0.25, f3="N1"), obx("ldh", 97, f3="59408-5^SpO2^LN", f6="%"))
    gas = report(1, obr(f15="Venous"), segment("OBX", f2="ST", f3="sO2^M", f5=52, f6="%", f11="F"), kind="ORU^R30")
    assert values(oximeter, gas, **LOCAL) == [97]
    assert values(oximeter, gas.replace("Venous", "Arterial"), **LOCAL) == [97, 52]


@pytest.mark.parametrize(
    ("order", "specimen", "reason"),
    [
        *(({}, {"f11": role}, "control") for role in ("Q", "C^Calibrator^HL70369", "V", "E", "B", "P~Q")),
        ({}, {"f11": "F"}, "proficiency"),
        ({"f15": "SER^^^^^^Q"}, {}, "control"),
        ({"f15": "SER^^^^^^O&&HL70369"}, {}, "proficiency"),
        ({}, {"f20": "N", "f21": "RC^Clotting^HL70490"}, "clotted"),
        ({}, {"f21": "X17^^L"}, "rejected"),
        ({}, {"f24": "COOL~HEM^^HL70493"}, "hemolyzed"),
        ({}, {"f24": "^Grossly haemolysed"}, "hemolyzed"),
    ],
)
def test_controls_and_unfit_specimens_give_no_result(order, specimen, reason):
    (reading,) = readings(report(1, obr(**order), obx("ldh", 300), spm(**specimen)))
    assert reason in reading.reason


@pytest.mark.parametrize("fields", [{"f11": "P"}, {"f20": "N"}, {"f21": "None"}, {"f24": "COOL"}, {"f8": "UMB"}])
def test_a_fit_specimen_gives_its_results_even_if_it_is_used_up(fields):
    assert values(report(1, obr(), obx("ldh", 300), spm(**fields))) == [300]


def test_a_specimen_that_is_rejected_later_takes_its_results_with_it():
    assert values(report(1, obr(), obx("ldh", 300), SERUM), report(2, obr(), spm(f21="RI"))) == []


def test_a_specimens_temperature_is_not_the_patients():
    warmth = obx("ldh", 37, f3="8310-5^Temperature^LN", f6="Cel")
    assert values(report(1, obr(), obx("ldh", 300), SERUM, warmth)) == [300]
    assert values(report(1, spm(f17=stamp(0)), warmth, obr(), obx("ldh", 300), kind="OUL^R22")) == [300]
    assert values(report(1, obr(), obx("ldh", 300), warmth, SERUM)) == [300, 37]
    assert values(report(1, obr(), obx("ldh", 300), SERUM, obx("crp", 95))) == [95, 300]


def test_a_fluid_that_only_a_name_gives_is_refused():
    for_fluid = obr(f4="LDHPF^LDH, Pleural Fluid^L")
    assert values(report(1, for_fluid, obx("ldh", 1900))) == []
    assert values(report(1, obr(), obx("ldh", 1900, f3="2532-0^LDH pleural fluid^LN"))) == []
    assert values(report(1, for_fluid, ldh(1900), obx("ldh", 300)), **LOCAL) == [300]


@pytest.mark.parametrize(
    ("specimen", "expected"),
    [(spm("SER", f24="CLOT"), [300]), (spm("PLAS", f24="CLOT"), []), (spm("SER", f24="^Hemolysis index 0"), [300])],
)
def test_a_specimens_normal_state_is_no_fault(specimen, expected):
    assert values(report(1, obr(), obx("ldh", 300), specimen)) == expected
