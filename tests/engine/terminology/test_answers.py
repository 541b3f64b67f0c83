import pytest

from wardwatch.engine import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import coded_answer
from wardwatch.engine.terminology.values import measure

POSITIVE = """
POS
Pos.
+
+ve
Reactive
Presumptive positive
Presumptive positive, pending confirmation
Weakly positive
POSITIVE (A)
**DETECTED**
SARS-CoV-2 RNA DETECTED
Detected (qualifier value)
Severe acute respiratory syndrome coronavirus 2 detected (finding)
Positive for 2019-nCoV
COVID-19 (+)
Detected (Ct 23.5)
Detected Reference range: Not detected
DETECTED. A negative result does not rule out infection.
Detected; internal control not detected
Positive, previously negative
SARS-CoV-2 and influenza A detected
Influenza A: Not detected SARS-CoV-2: Detected RSV: Not detected
Influenza A negative; SARS-CoV-2 positive
Negative for influenza A, B and RSV, positive for SARS-CoV-2
Negative for influenza, SARS-CoV-2 detected
No influenza, SARS-CoV-2 detected
SARS-CoV-2 ORF1ab detected, S gene not detected
COVID +
260373001
LA6576-8
COVID-19 confirmed
Detected, not quantified
Detected. This test has not been cleared or approved.
Positive. No further testing needed
SARS-CoV-2 detected, no variant identified
positiv
Détecté
陽性
"""
NEGATIVE = """
NOT DETECTED
NotDetected
NEG
ND
-
Non-reactive
undetected
Undetectable
None detected
No SARS-CoV-2 RNA detected
SARS-CoV-2 RNA was not detected.
SARS-CoV-2 could not be detected
No evidence of SARS-CoV-2
Not detected (qualifier value)
Presumptive negative
Not detected. A positive result indicates SARS-CoV-2 infection.
Negative, positive control valid
Negative (previously positive)
Influenza A DETECTED; SARS-CoV-2 NOT DETECTED
Influenza A positive, SARS-CoV-2 negative
Positive for influenza A, negative for SARS-CoV-2
Positive for RSV, SARS-CoV-2 not detected
No influenza A, B or SARS-CoV-2 detected
Neither influenza nor SARS-CoV-2 detected
Confirmed negative
Absence of SARS-CoV-2 RNA
nicht nachgewiesen
No detectado
Non détecté
Não detectado
"""
REFUSED = """
Inconclusive
Invalid
Pending
Equivocal
Not done
+/-
23.5
Positive?
False positive
Detected - wrong patient
No result
Blood present in sample
Positive/Negative
Detected in pooled specimen
Influenza A DETECTED
Positive for RSV
Detected: rhinovirus
Coronavirus OC43 detected
Positive for influenza A, SARS-CoV-2 pending
Influenza B detected. SARS-CoV-2 to follow
SARS-CoV-2 IgG positive
History of COVID-19, positive in 2020
Contact with a COVID-19 positive person
Suspected COVID-19
SARS-CoV-2 RNA
"""


def covid(text):
    try:
        return measure(ANALYTES["covid"], text, None)[0]
    except InvalidValueError:
        return "refused"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (text, expected)
        for texts, expected in ((POSITIVE, 1), (NEGATIVE, 0), (REFUSED, "refused"))
        for text in texts.strip().splitlines()
    ],
)
def test_a_written_result_says_whether_the_virus_was_found(text, expected):
    assert covid(text) == expected


@pytest.mark.parametrize(
    ("codings", "words", "expected"),
    [
        ([("SCT", "10828004")], [], 1),
        ([("L", "17"), ("urn:oid:2.16.840.1.113883.6.96", "260373001")], ["See report"], 1),
        ([("LN", "LA6576-8")], [], 1),
        ([("http://loinc.org", "LA11882-0")], [], 1),
        ([("SCT", "840533007")], ["Severe acute respiratory syndrome coronavirus 2 (organism)"], 1),
        ([("HL70078", "DET")], [], 1),
        ([("", "POS")], ["Abnormal"], 1),
        ([("L", "2")], ["", "Abnormal", "Detected"], 1),
        ([("LN", "LA11883-8")], [], 0),
        ([("http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation", "ND")], [], 0),
        ([("L", "NEG")], ["SARS-CoV-2 RNA"], 0),
        ([("SCT", "1240591000000102")], [], 0),
        ([("L", "1")], ["Not detected"], 0),
        ([("L", "ND")], ["Not done"], "refused"),
        ([("SCT", "455371000124106")], [], "refused"),
        ([("SCT", "462371000124108")], ["Detected in pooled specimen"], "refused"),
        ([("SCT", "840546002")], ["Exposure to severe acute respiratory syndrome coronavirus 2 (event)"], "refused"),
        ([("SCT", "260373001")], ["Influenza A detected"], "refused"),
        ([("SCT", "260373001")], ["Not detected"], "refused"),
    ],
)
def test_every_coding_and_word_of_a_coded_result_is_read(codings, words, expected):
    assert covid(coded_answer(codings, words)) == expected


def test_a_coded_quantity_is_its_words_and_never_a_code_of_digits():
    assert coded_answer([("L", "160")], []) is None
    assert coded_answer([("L", "7")], ["High", "GT 160"]) == "GT 160"
    assert coded_answer([("L", "NEG")], ["<5"]) == "<5"


def test_only_a_plain_answer_counts_for_another_condition():
    assert measure(ANALYTES["hiv"], "POS", None) == (1, "")
    for text in ("-", "SARS-CoV-2 detected"):
        with pytest.raises(InvalidValueError, match="neither"):
            measure(ANALYTES["diabetes"], text, None)
