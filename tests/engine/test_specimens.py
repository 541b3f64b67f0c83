"""Only the patient's blood, in a fit state, gives a blood test."""

import pytest

from support import SEVENTY, equation_9, panel, result
from wardwatch.engine import Site, Ward
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import SNOMED
from wardwatch.engine.terminology.specimens import unfit_reason, wrong_specimen


def codes(*said):
    return tuple(each if isinstance(each, tuple) else ("", each) for each in said)


@pytest.mark.parametrize(
    ("analyte", "said"),
    [
        ("ldh", [("HL70487", "PLR")]),
        ("ldh", [("L", "PLR")]),
        ("ldh", [(SNOMED, "418564007")]),
        ("ldh", ["Fluid, Pleural"]),
        ("ldh", ["Blood-stained pleural fluid"]),
        ("ldh", ["Body fluid"]),
        ("ldh", ["Liquide péritonéal"]),
        ("creatinine", [("http://terminology.hl7.org/CodeSystem/v2-0487", "UR")]),
        ("creatinine", ["24 h URINE"]),
        ("creatinine", ["JP drain"]),
        ("glucose", ["csf"]),
        ("urea", ["Peritoneal dialysate"]),
        ("lactate", ["Blood", "Cord blood, arterial"]),
        ("potassium", ["BPU"]),
        ("wbc", ["Bone marrow"]),
        ("spo2", ["Venous"]),
        ("spo2", [(SNOMED, "119298005")]),
        ("spo2", ["Blood", "Pulmonary artery"]),
        ("spo2", ["CBLD"]),
        ("ph_arterial", ["BLDV"]),
        ("bicarbonate_arterial", ["Mixed venous blood"]),
        ("ph_venous", ["BLDA"]),
        ("covid", ["Quality control"]),
    ],
)
def test_a_result_from_another_specimen_is_not_the_analyte(analyte, said):
    assert "measured in" in wrong_specimen(ANALYTES[analyte], codes(*said))


@pytest.mark.parametrize(
    ("fluid", "abbreviations"),
    [
        ("pleural fluid", ["PLFL", "Pl. fl.", "PL-FLD", "pleu", "PLEURFLD", "PLFL2"]),
        ("peritoneal fluid", ["ASC", "asc_fl", "PERIT", "Paracent."]),
        ("urine", ["URN", "UR24", "24HUR", "24HRURINE", "Random Ur"]),
        ("cerebrospinal fluid", ["CSF4", "C.S.F.", "SP FL"]),
        ("joint fluid", ["SYN", "SYNFL"]),
        ("dialysate", ["PDF"]),
        ("a body fluid", ["BF", "PF", "BFLD", "U", "U24H"]),
    ],
)
def test_a_local_abbreviation_of_another_fluid_is_not_blood(fluid, abbreviations):
    for each in abbreviations:
        assert f"measured in {fluid}," in wrong_specimen(ANALYTES["ldh"], codes(("L", each))), each


@pytest.mark.parametrize(
    "said",
    [
        ["NAFL"],
        ["Na Fl"],
        ["FLUOR"],
        ["Asc. aorta"],
        ["K2"],
        ["S1"],
        ["PL"],
        ["PLA"],
        ["BLD2"],
        ["PF", "Plasma, frozen"],
    ],
)
def test_a_tube_or_a_site_that_resembles_such_an_abbreviation_is_accepted(said):
    assert wrong_specimen(ANALYTES["ldh"], codes(*said)) == ""


@pytest.mark.parametrize(
    ("analyte", "said"),
    [
        ("ldh", []),
        ("ldh", [("L", "GOLD"), "SST tube"]),
        ("ldh", ["Venous blood"]),
        ("ldh", ["XXX", "ORH", "Other"]),
        ("lactate", ["GAS", "Blood gas"]),
        ("urea", ["Blood, pre dialysis"]),
        ("glucose", ["Capillary blood", "Body fluid"]),
        ("inr", ["Plasma, platelet poor"]),
        ("spo2", ["BLDA"]),
        ("spo2", ["Urine"]),
        ("temperature", ["Urinary bladder"]),
        ("heart_rate", ["BLDV"]),
        ("ph_blood_unspecified", ["BLDV"]),
        ("ph_venous", ["Pulmonary artery"]),
        ("covid", [(SNOMED, "258500001"), "Nasopharyngeal swab"]),
        ("covid", ["Sputum"]),
    ],
)
def test_a_fitting_unknown_or_irrelevant_specimen_is_accepted(analyte, said):
    assert wrong_specimen(ANALYTES[analyte], codes(*said)) == ""


@pytest.mark.parametrize(
    ("said", "state"),
    [
        ([("HL70493", "HEM")], "hemolyzed"),
        ([("HL70490", "RC")], "clotted"),
        (["QS"], "insufficient"),
        ([(SNOMED, "281288006")], "hemolyzed"),
        (["COOL", "Grossly haemolysed"], "hemolyzed"),
        (["Quantity not sufficient"], "insufficient"),
        (["Not tested: sample hemolysed"], "hemolyzed"),
        (["Hemolysed, no result"], "hemolyzed"),
        (["Slightly hemolysed, clotted"], "clotted"),
        (["Clotted, slightly hemolysed"], "clotted"),
        (["not hemolysed but contaminated"], "contaminated"),
    ],
)
def test_an_unfit_specimen_has_a_reason(said, state):
    assert unfit_reason(codes(*said)) == f"the specimen was {state}"


@pytest.mark.parametrize(
    "said",
    [
        [],
        [("HL70493", "COOL"), "Cool"],
        ["FROZ", "ROOM", "CFU", "LIVE"],
        [("L", "RM"), "Room temperature"],
        ["Not hemolysed"],
        ["non-haemolysed"],
        ["No visible hemolysis or clots"],
        ["Hemolysis: none"],
        ["Hemolysis, slight"],
        ["Hemolysis 1+"],
        [("HL70493", "HEM"), "Hemolyzed", "Slightly hemolyzed"],
        ["Icteric"],
    ],
)
def test_a_harmless_condition_has_none(said):
    assert unfit_reason(codes(*said)) == ""


@pytest.mark.parametrize("hours", [0, 1, 9])
def test_another_fluid_starts_no_panel_and_displaces_nothing_even_under_a_sites_code(hours):
    ward = Ward("lnlca", Site(codes=[{"system": "L", "code": "LDH", "input": "ldh"}]))
    pleural = result((("L", "LDH"),), 1900, hours, unit="U/L", specimen=codes("PLR"))
    (assessment,) = ward.add([SEVENTY, *panel(), pleural])["p"]
    assert assessment.probability == equation_9()
    assert [each.look_alike for each in ward.charts.chart("p").readings if each.reason] == [True]
