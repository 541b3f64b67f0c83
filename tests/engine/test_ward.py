"""The eight rules, from results to assessments."""

from datetime import date, datetime

import pytest
from msgspec.structs import replace

from support import LOINC, SEVENTY, T0, at, equation_9, panel, result
from wardwatch.engine import InputError, Patient, Result, SettingsError, Site, Stay, Ward
from wardwatch.engine.records import Diagnosis


def assess(*records, model="lnlca", patient=SEVENTY, **site):
    ward = Ward(model, Site(**site))
    ward.add([patient, *records])
    return ward.assessments()


def only(*records, **options):
    (assessment,) = assess(*records, **options)
    return assessment


def coded(*codes, value=420, unit="U/L"):
    return [*panel(ldh=None), result(tuple((LOINC, c) if isinstance(c, str) else c for c in codes), value, unit=unit)]


def test_an_assessment_carries_its_inputs_and_their_sources():
    answer = only(*panel(ldh=None), result("ldh", 7, 1, unit="ukat/L", id="lab-1", encounter="e"))
    assert (answer.patient, answer.encounter, answer.time, answer.probability) == ("p", "e", at(1), equation_9())
    ldh = answer.inputs["ldh"]
    assert (ldh.value, ldh.unit, ldh.time, ldh.source) == (420, "U/L", at(1), "lab-1")


class TestIdentity:
    def test_every_coding_is_looked_at(self):
        assert only(*coded(("urn:local", "X"), "2532-0", "14804-9")).probability == equation_9()

    @pytest.mark.parametrize(
        "codes", [["2530-4"], ["2532-0", "2530-4"], ["2532-0", "1920-8"], ["14805-6"], [("urn:local", "ldh")]]
    )
    def test_look_alikes_contradictions_and_unknown_codes_give_no_input(self, codes):
        assert only(*coded(*codes)).missing == ("ldh",)

    @pytest.mark.parametrize("code", [("urn:local", "X"), (LOINC, "14805-6")])
    def test_the_site_map_adds_codes_and_their_units(self, code):
        entry = {"system": code[0], "code": code[1], "input": "ldh", "unit": "ukat/L"}
        assert only(*coded(code, value=7, unit=""), codes=[entry]).probability == equation_9()

    def test_a_missing_unit_is_refused_unless_the_site_gives_it(self):
        assert "no unit" in only(*coded("2532-0", unit=None)).warnings[0]
        assert only(*coded("2532-0", unit=None), default_units={"ldh": "U/L"}).probability == equation_9()
        assert only(*coded("2532-0", unit="kg"), default_units={"ldh": "U/L"}).missing == ("ldh",)
        assert only(*coded("2532-0", unit="Enh/L"), unit_spellings={"Enh/L": "U/L"}).probability == equation_9()

    def test_a_bound_counts_as_its_number(self):
        answer = only(*panel(crp="> 160 mg/L"))
        assert (answer.probability, answer.inputs["crp"].comparator) == (equation_9(crp=160), ">")

    @pytest.mark.parametrize(
        ("settings", "fault"),
        [
            ({"timezone": "Mars/Olympus"}, "unknown time zone"),
            ({"default_units": {"crp": "U/L"}}, "not a unit of crp"),
            ({"codes": [{"code": "X", "input": "lhd"}]}, "unknown input"),
            ({"codes": [{"code": "X", "input": "ldh"}, {"code": "X", "input": "ast"}]}, "two ways"),
            ({"window": {}}, "window"),
        ],
    )
    def test_wrong_settings_are_refused(self, settings, fault):
        with pytest.raises(SettingsError, match=fault):
            Site(**settings)


class TestVersions:
    @pytest.mark.parametrize(
        ("older", "newer"),
        [
            ({"version": "9"}, {"version": "10"}),
            ({"version": "1", "updated": at(9)}, {"version": "2", "updated": at(1)}),
            (
                {"version": "z", "updated": "2020-03-01T12:00:00+05:00"},
                {"version": "a", "updated": "2020-03-01T09:00:00Z"},
            ),
            ({"issued": at(1)}, {"issued": at(2)}),
            ({"status": "preliminary"}, {}),
            ({}, {"status": "corrected"}),
            ({"version": "1", "status": "entered-in-error"}, {"version": "2"}),
        ],
    )
    def test_the_latest_wins_in_either_order(self, older, newer):
        versions = [result("ldh", 900, id="a", **older), result("ldh", 420, id="a", **newer)]
        for order in (versions, versions[::-1]):
            answer = only(*panel(ldh=None), *order)
            assert (answer.probability, answer.warnings) == (equation_9(), ())

    @pytest.mark.parametrize("status", ["cancelled", "deleted", "entered-in-error"])
    def test_a_withdrawal_brings_back_the_value_before(self, status):
        withdrawal = Result("", None, (), None, id="a", status=status)
        answers = assess(*panel(), withdrawal, result("ldh", 900, 24, id="a"), result("crp", 95, 24))
        assert [answer.probability for answer in answers] == [equation_9()] * 2

    def test_a_correction_to_another_patient_rescores_both(self):
        ward = Ward("lnlca")
        ward.add([SEVENTY, *panel(ldh=None), result("ldh", 420, id="a", version="1")])
        changed = ward.add([result("ldh", 420, patient="q", id="a", version="2")])
        assert changed["p"][0].missing == ("ldh",)
        assert changed["q"][0].inputs["ldh"].value == 420

    def test_copies_that_differ_with_no_later_one_are_refused(self):
        answer = only(*panel(), result("ldh", 900))
        assert answer.missing == ("ldh",)
        assert "given twice" in answer.warnings[0]

    def test_two_results_of_one_instant_prefer_the_exact_and_say_so(self):
        answer = only(*panel(crp=None), result("crp", ">10", id="b"), result("crp", 95, id="a"))
        assert answer.probability == equation_9()
        assert "another, different result" in answer.warnings[0]

    def test_preliminary_counts_and_is_marked(self):
        answer = only(*panel(ldh=None), result("ldh", 420, status="preliminary"))
        assert (answer.probability, answer.preliminary, answer.warnings) == (
            equation_9(),
            True,
            ("ldh is preliminary",),
        )


class TestTime:
    @pytest.mark.parametrize("time", [datetime(2020, 3, 1, 9), "2020-03-01T09:00", "2020-03-01T03:00:00-05:00"])
    def test_a_time_without_a_zone_is_in_the_sites(self, time):
        assert only(*(replace(each, time=time) for each in panel()), timezone="Europe/Madrid").time == T0

    def test_a_date_alone_counts_and_is_flagged(self):
        answer = only(*(replace(each, time=date(2020, 3, 1)) for each in panel()))
        assert answer.time == at(-8)
        assert "no time" in answer.warnings[0]

    @pytest.mark.parametrize(
        "time", [None, "2020-03", "yesterday", "0001-01-01T00:00:00+05:00", "9999-12-31", "1900-01-01"]
    )
    def test_a_result_without_a_usable_time_is_left_out(self, time):
        assert only(*panel(ldh=None), Result("p", time, "ldh", 420)).missing == ("ldh",)

    def test_age_is_in_completed_years_on_the_sites_calendar(self):
        born = Patient("p", "1950-03-02")
        assert only(*panel(15), patient=born).inputs["age"].value == 69
        assert only(*panel(15), patient=born, timezone="Europe/Madrid").inputs["age"].value == 70

    def test_a_year_of_birth_gives_an_age_and_a_warning(self):
        answer = only(*panel(), patient=Patient("p", "1950"))
        assert answer.inputs["age"].value == 69
        assert "a year out" in answer.warnings[0]

    def test_records_that_disagree_about_birth_give_no_age(self):
        assert only(Patient("p", "1980-01-01", "male"), *panel()).missing == ("age",)


class TestPanels:
    def test_a_panel_runs_two_hours_from_its_first_lab_and_is_timed_at_its_last(self):
        answers = assess(result("crp", 90), *panel(1), result("crp", 99, 2), result("ldh", 500, 2.01))
        assert [answer.time for answer in answers] == [at(2), at(2.01)]

    def test_a_lab_that_the_model_does_not_take_moves_no_panel(self):
        labs = *panel(0), result("ldh", 500, 1)
        assert assess(result("magnesium", 2, -1.5), *labs, result("magnesium", 2, 1.5)) == assess(*labs)

    def test_its_id_stays_while_it_fills(self):
        assert only(result("ldh", 420)).id == only(result("ldh", 420), *panel(1, ldh=None)).id != only(*panel(1)).id

    def test_vital_signs_and_unused_labs_make_no_assessment(self):
        answers = assess(result("heart_rate", 80, -1.5), *panel(), result("ldh", 500, 1), result("sodium", 140, 9))
        assert [answer.time for answer in answers] == [at(1)]

    def test_labs_last_72_hours(self):
        _, within, past = assess(*panel(), result("ldh", 500, 72), result("ldh", 600, 75))
        assert within.probability == equation_9(ldh=500)
        assert past.missing == ("crp", "lymphocytes_pct", "neutrophils_pct")
        assert assess(*panel(), result("ldh", 600, 75), windows={"lab_hours": 96})[1].status == "scored"

    @pytest.mark.parametrize(("hours", "used"), [(-24, True), (-24.1, False), (0, True), (0.1, False)])
    def test_vital_signs_last_24_hours_and_never_come_from_the_future(self, hours, used):
        answers = assess(result("crp", 95), result("spo2", 90, hours), model="isaric-4c")
        assert [("spo2" in answer.inputs) for answer in answers if answer.trigger == "labs"] == [used]

    def test_nothing_comes_from_a_later_panel_or_another_patient(self):
        answers = assess(*panel(ldh=None), *panel(3), *panel(patient="q"))
        assert [answer.missing for answer in answers] == [("ldh",), (), ("age",)]

    def test_a_newer_refused_value_is_mentioned(self):
        later = assess(*panel(), result("crp", 20, 24, unit="furlongs"), *panel(24, crp=None))[1]
        assert later.probability == equation_9()
        assert later.warnings[0].startswith("a newer crp was refused: unit 'furlongs'")

    def test_a_share_derives_only_from_its_own_panels_white_count(self):
        counts = {"lymphocytes_pct": None, "lymphocytes_abs": 1.2}
        together, apart = assess(*panel(wbc=10, **counts), *panel(96, **counts), result("wbc", 10, 90))
        assert together.probability == equation_9()
        assert len(together.inputs["lymphocytes_pct"].derived_from) == 2
        assert apart.missing == ("lymphocytes_pct",)
        assert only(*panel(), result("lymphocytes_abs", 3, 1), result("wbc", 10, 1)).probability == equation_9()

    def test_counts_of_different_panels_are_never_divided_into_each_other(self):
        _, later = assess(result("wbc", 2), result("neutrophils_abs", 9, 24), model="covid-pooled")
        assert "neutrophils_pct" not in later.inputs
        assert later.explain().values.get("neutrophils_pct") is None


class TestConditions:
    DIABETES, CANCER = result("diabetes", "yes", -9000), result("cancer", "yes", -50)

    def count(self, *conditions, **site):
        found = only(result("crp", 95), *conditions, model="isaric-4c", **site).inputs.get("comorbidities")
        return found and found.value

    def test_an_unrecorded_condition_is_unknown_unless_the_site_says_otherwise(self):
        assert self.count() is self.count(self.DIABETES) is None
        assert self.count(self.DIABETES, self.CANCER) == 2
        assert self.count(self.DIABETES, complete_problem_list=True) == 1

    def test_one_recorded_later_or_ended_before_does_not_count(self):
        assert self.count(self.DIABETES, replace(self.CANCER, time=at(1))) is None
        assert self.count(self.DIABETES, Diagnosis(patient="p", time=at(-50), code="cancer", until=at(-1))) is None


class TestStays:
    STAY = Stay("e", "p", at(-2), at(30))

    def times(self, *records, **options):
        return [(answer.time - T0).total_seconds() / 3600 for answer in assess(*records, **options)]

    @pytest.mark.parametrize("encounter", ["e", ""])
    def test_nothing_after_discharge_is_scored(self, encounter):
        assert self.times(self.STAY, *panel(30, encounter=encounter), *panel(31, encounter=encounter)) == [30]

    def test_nothing_after_death_is_scored_and_a_date_means_its_end(self):
        assert self.times(*panel(), *panel(15), *panel(19), patient=replace(SEVENTY, died="2020-03-01")) == [0, 15]
        assert self.times(replace(self.STAY, died=True), *panel(), *panel(40, encounter="other")) == [0]

    def test_a_readmission_is_scored_with_its_emergency_labs(self):
        later = [Stay("ed", "p", at(100), at(104), "emergency"), Stay("f", "p", at(104))]
        answers = assess(self.STAY, *later, *panel(), *panel(60), *panel(101), *panel(110), *panel(200, encounter="g"))
        assert [answer.encounter for answer in answers] == ["e", "ed", "f", "f"]

    def test_leaving_one_ward_is_not_discharge(self):
        leg = Stay("icu", "p", at(-2), at(5), part_of="e")
        assert only(self.STAY, leg, *panel(10, encounter="icu")).encounter == "e"

    def test_an_emergency_visit_left_open_does_not_outlast_the_admission(self):
        assert self.times(Stay("ed", "p", at(-5), None, "emergency"), self.STAY, *panel(), *panel(40)) == [0]

    def test_a_copy_that_has_ended_beats_one_that_has_not(self):
        assert self.times(self.STAY, replace(self.STAY, end=None), *panel(40, encounter="e")) == []

    def test_an_outpatient_is_outside_the_models_population(self):
        visit = Stay("v", "p", at(-1), at(1), "outpatient")
        assert only(visit, *panel(encounter="v")).status == "not_applicable"
        assert only(visit, self.STAY, *panel(encounter="v")).status == "scored"


def test_a_ward_says_what_it_takes():
    with pytest.raises(InputError, match=r"fhir\.read"):
        Ward("lnlca").add([{"resourceType": "Observation"}])
