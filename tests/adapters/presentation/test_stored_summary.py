import msgspec

from wardwatch.adapters.presentation.patient_summary import PatientSummary


def test_a_summary_that_the_last_release_stored_is_read_whole():
    stored = '{"course":[[null,"very_high",null,3]],"by_number":true,"obstacle":"no LDH","person":"71, male"}'
    summary = msgspec.json.decode(stored, type=PatientSummary)
    assert summary.has_hl7_number
    assert summary.why_unscored == "no LDH"
    assert summary.age_and_sex == "71, male"
    assert summary.risk.words == "very high"
