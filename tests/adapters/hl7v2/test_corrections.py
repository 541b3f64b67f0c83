"""Sub-ids, comments, cancellations, and versions whose times mislead."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages import merge, obx, segment, stamp
from msgspec.structs import replace
from reports import obr, readings, records_of, report, used, values

from support import at
from wardwatch.engine import Result

YEAR = 365 * 24
LONDON = {"timezone": "Europe/London"}
FIRST = report(1, obr(), obx("crp", 150, f4=1))


def crp(sent, value, status="F", hours=0, order=(), **fields):
    return report(sent, obr(hours, **dict(order)), obx("crp", value, status, **fields))


def covid(sent, value, status="F", **fields):
    return crp(sent, value, status, **{"f2": "ST", "f3": "94500-6^^LN", "f6": ""} | fields)


def stored_by_the_last_release(sent):
    """It kept nothing of an order but its number, in the id."""
    blank = {"sub_id": "", "filler_number": "", "placer_number": "", "service": "", "drawn": None, "specimen": ()}
    return [replace(each, **blank) if isinstance(each, Result) else each for each in records_of(sent)]


@pytest.mark.parametrize("kind", ["TX", "FT", "ST"])
@pytest.mark.parametrize("sub_id", ["", "1", "2"])
@pytest.mark.parametrize("status", ["F", "C"])
def test_a_comment_never_erases_the_value(kind, sub_id, status):
    for text in ("Phoned to the ward", "2 attempts to phone", "Positive", "line one~line two", "word " * 60):
        comment = obx("crp", text, status, f2=kind, f4=sub_id, f6="")
        assert values(report(1, obr(), obx("crp", 150, f4=1), comment)) == [150]
        assert values(FIRST, report(2, obr(), comment)) == [150]
        assert values(FIRST, report(2, obr(0.5), comment)) == [150]


def test_an_attachment_or_a_withdrawn_comment_leaves_the_value():
    assert values(FIRST, crp(2, "^AP^PDF^Base64^AAAA", f2="ED"), crp(3, "", f2="TX")) == [150]
    assert values(FIRST, crp(2, "Phoned", f2="TX", f14="later")) == [150]
    comment = crp(2, "Phoned", f2="TX", f4=2)
    assert values(FIRST, comment, crp(3, "", "D", f2="TX", f4=2)) == [150]
    assert values(FIRST, crp(3, "Phoned", "D", f2="TX", f4=2)) == [150]
    assert values(FIRST, comment, crp(3, "Wrong patient", "W", f2="ST", f4=1)) == []


def test_text_that_is_the_result_still_corrects_it():
    assert values(FIRST, crp(2, ">160", "C", f2="ST")) == [160]
    assert values(FIRST, crp(2, "15 mg/L", "C", f2="TX")) == [15]
    assert values(FIRST, crp(2, "Cancelled", "C", f2="ST")) == []
    assert values(FIRST, crp(2, "see note", "C")) == []
    assert values(covid(1, "Detected"), covid(2, "Infection control contacted", f2="TX")) == [1]
    assert values(covid(1, "Detected"), covid(2, "Not detected", "C")) == [0]
    assert values(covid(1, "Detected"), covid(2, "Inconclusive", "C")) == []


@pytest.mark.parametrize("before", ["", "1", "1.1"])
@pytest.mark.parametrize("after", ["", "1", "2"])
def test_a_correction_reaches_its_result_however_it_is_numbered(before, after):
    first = crp(1, 15, f4=before)
    for original in (first, stored_by_the_last_release(first)):
        assert values(original, crp(2, 150, "C", f4=after)) == [150]
        assert values(original, crp(2, "", "W", f4=after)) == []
    assert values(crp(1, 15, "P", f4=before), crp(2, 150, f4=after)) == [150]


def test_two_sub_ids_are_two_results():
    both = report(1, obr(), obx("crp", 150, f4=1), obx("crp", 140, f4=2))
    assert values(both) == [140, 150]
    assert values(both, crp(2, "", "D", f4=2)) == [150]
    assert values(both, crp(2, 14, "C", f4=2)) == [14, 150]
    replaced = report(2, obr(), obx("crp", 150, "D", f4=1), obx("crp", 15, f4=2))
    assert values(FIRST, replaced) == values(replaced) == [15]


@pytest.mark.parametrize("kept", ["", "1", "3"])
@pytest.mark.parametrize("status", ["F", "P"])
@pytest.mark.parametrize("fields", [{}, {"f2": "ST"}, {"f2": "ST", "f5": "Not performed"}, {"f14": stamp(0.05)}])
def test_a_part_that_could_not_be_done_leaves_the_value_of_another(kept, status, fields):
    first = crp(1, 150, status, f4=kept)
    cancelled = obx("crp", "", "X", f4=2, **fields)
    assert values(first, report(2, obr(), cancelled)) == [150]
    assert values(report(1, obr(), obx("crp", 150, status, f4=kept), cancelled)) == [150]
    assert values(first, report(2, obr(), cancelled), crp(3, 15, "C", f4=kept)) == [15]


@pytest.mark.parametrize(("before", "after"), [("2", "2"), ("2", ""), ("", "1"), ("", "")])
def test_a_cancellation_reaches_its_own_part(before, after):
    first = crp(1, 150, f4=before)
    for original in (first, stored_by_the_last_release(first)):
        assert values(original, crp(2, "", "X", f4=after)) == []


def test_a_cancellation_reaches_another_part_by_its_value_or_with_its_order():
    assert values(FIRST, crp(2, 150, "X", f4=2)) == []
    assert values(FIRST, crp(2, "", "X", order={"f25": "X"}, f4=2)) == []


def test_one_code_at_two_times_is_two_results():
    both = report(3, obr(), obx("crp", 150, f14=stamp(0)), obx("crp", 140, "C", f14=stamp(2)))
    assert used(both) == [("crp", 0, 150), ("crp", 2, 140)]


@pytest.mark.parametrize(
    "segments",
    [
        [obr(f25="X")],
        [obr(None, f25="X")],
        [obr(f3="", f2="P1", f25="X")],
        [obr(f4="CHEM", f22=stamp(1), f25="X"), obx("ldh", "", "X")],
        *([f"ORC|{control}", obr()] for control in ("CA", "OC", "CR")),
        [segment("ORC", f1="SC", f5="CA"), obr()],
        [segment("ORC", f1="OC", f3="K1")],
    ],
)
def test_an_order_is_cancelled_without_its_results_being_listed(segments):
    first = report(1, obr(f2="P1", f4="CHEM", f22=stamp(1)), obx("crp", 150, f14=stamp(0.25)), obx("ldh", 300))
    other = crp(1, 20, hours=-9, order={"f3": "K0"})
    assert values(first, other, report(2, *segments)) == [20]
    assert values(first, report(2, *segments), crp(3, 140, order={"f2": "P1", "f22": stamp(3)})) == [140]


def test_a_cancellation_reaches_old_and_merged_results():
    cancel = report(2, obr(f25="X"))
    assert values(stored_by_the_last_release(crp(1, 150, f14=stamp(0.25))), cancel) == []
    assert values(FIRST.replace("|p^", "|q^"), merge(1.5, ("p", "q")), cancel) == []


def test_a_cancellation_spares_the_other_tests_of_its_accession():
    first = report(1, obr(f4="CRP"), obx("crp", 150), obr(f4="LDH"), obx("ldh", 300))
    assert values(first, report(2, obr(f4="LDH", f25="X"))) == [150]
    assert values(report(1, "ORC|RE", obr(f3="a"), obx("crp", 150), "ORC|CA", obr(f3="b"))) == [150]
    assert values(report(1, segment("ORC", f5="CA"), obr(f25="F"), obx("crp", 150))) == [150]


@pytest.mark.parametrize("listed", [[], [obx("crp", "", "X")]])
def test_cancelling_one_draw_of_a_standing_order_spares_the_others(listed):
    days = FIRST, crp(25, 160, hours=24)
    assert values(*days, report(40, obr(48, f25="X"), *listed)) == [150, 160]
    assert values(*days, report(40, obr(None, f25="X"), *listed)) == [150, 160]
    assert values(*days, report(40, obr(24, f25="X"), *listed)) == [150]
    assert values(*days, report(40, obr(0, f25="X"), *listed)) == [160]
    for first in (FIRST, stored_by_the_last_release(FIRST)):
        assert values(first, report(3, obr(2, f25="X"), *listed)) == [150]


def test_a_standing_orders_draws_do_not_replace_each_other():
    assert values(crp(1, 150, "P"), crp(25, 160, hours=24)) == [150, 160]
    assert values(FIRST, crp(25, 160, "C", hours=24)) == [150, 160]
    assert values(FIRST, crp(25, 160, hours=24), crp(30, 15, "C", hours=0.5)) == [15, 160]
    assert values(crp(1, 15, "P"), crp(2, 150, hours=0.25)) == [150]
    assert values(FIRST, report(5, obr(None, f6=stamp(24), f25="X"))) == [150]


def test_a_draw_months_into_a_standing_order_is_not_taken_for_a_misdated_one():
    much_later = crp(2001, 160, hours=2000)
    assert values(FIRST, report(25, obr(24, f25="X")), much_later) == [150, 160]
    assert values(FIRST, crp(3, 15, "C", hours=0.5), much_later) == [15, 160]


@pytest.mark.parametrize("has_report_time", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "expected"), [("F", "C", [150]), ("P", "F", [150]), ("F", "W", []), ("C", "D", [])]
)
def test_the_repeated_autumn_hour(before, after, expected, has_report_time):
    def version(clock, value, status):
        times = {"f7": "20211031003000", "f22": f"20211031{clock}" if has_report_time else ""}
        return crp(f"20211031{clock}", value, status, order=times)

    assert values(version("015000", 15, before), version("011000", 150, after), **LONDON) == expected
    assert values(version("011000", 15, after), version("020500", 99, "F"), **LONDON) == [99]


def test_two_corrections_in_the_repeated_hour_go_by_their_zone():
    def correction(sent, value):
        return crp(sent, value, "C", order={"f7": "20211031003000", "f22": sent[:14]})

    assert values(correction("20211031015000+0100", 15), correction("20211031011000+0000", 150), **LONDON) == [150]


@pytest.mark.parametrize("collected", [0, YEAR])
@pytest.mark.parametrize("reported", [None, 1, YEAR + 1])
@pytest.mark.parametrize("sent", [1, YEAR + 1])
def test_a_correction_wins_over_a_result_that_is_dated_a_year_ahead(collected, reported, sent):
    wrong = crp(sent, 15, hours=collected, order={"f22": stamp(reported) if reported else ""})
    for order in ({}, {"f22": stamp(2)}):
        assert used(wrong, crp(2, 150, "C", order=order)) == [("crp", 0, 150)]
    assert values(wrong, crp(2, "", "W", hours=collected)) == []


def test_a_report_time_after_the_message_does_not_excuse_a_future_result():
    assert values(crp(1, 150, hours=YEAR, order={"f22": stamp(YEAR + 1)})) == []
    assert values(crp("20200301", 150, hours=14)) == [150]


def test_a_correction_with_only_a_date_follows_that_days_result():
    first = crp(1, 15, order={"f22": stamp(1)})
    assert values(first, crp(2, 150, "C", order={"f22": "20200301"})) == [150]
    assert values(first, crp("20200301", 150, "C")) == [150]


@settings(max_examples=60, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["", "1", "2"]), st.sampled_from("CWXN")), max_size=6),
    st.randoms(use_true_random=False),
)
def test_a_standing_order_ends_as_the_laboratory_left_it(changes, random):
    truth = {day: 100 + day for day in range(4)}
    sent = [crp(24 * day + 1, value, hours=24 * day, f4=1) for day, value in truth.items()]
    for hour, (day, sub_id, change) in enumerate(changes, 100):
        if change == "N":
            sent.append(crp(hour, "Phoned to the ward", "C", 24 * day, f2="TX", f4=sub_id))
        elif change == "C":
            truth[day] = hour + 100
            sent.append(crp(hour, truth[day], "C", 24 * day, f4=sub_id))
        else:
            truth.pop(day, None)
            sent.append(report(hour, obr(24 * day, f25="X")) if change == "X" else crp(hour, "", "W", 24 * day, f4=1))
    random.shuffle(sent)
    in_use = {each.time: each.value for each in readings(*sent) if each.verdict == "used"}
    assert in_use == {at(24 * day): value for day, value in truth.items()}


@pytest.mark.parametrize(
    "words", ["Wrong patient, please disregard", "Specimen mislabeled", "Hemolyzed", "Cancelled by lab"]
)
def test_a_correction_may_take_a_value_back_in_its_own_words(words):
    assert values(FIRST, crp(2, words, "C", f2="ST")) == []
    assert values(covid(1, "Detected"), covid(2, words, "C")) == []


@pytest.mark.parametrize(
    "later",
    [
        crp(2, "", f2="ST", f4=2),
        crp(2, "Comment not applicable", "X", f2="TX", f4=2),
        crp(2, "1430", f2="TX", f4=2, f6=""),
        crp(2, "", "I", f4=1),
    ],
)
def test_a_later_part_with_no_measurement_leaves_the_value(later):
    assert values(FIRST, later) == [150]


def test_a_withdrawal_that_adds_the_fillers_number_finds_a_result_that_had_only_the_placers():
    first = crp(1, 150, order={"f2": "P1", "f3": ""})
    assert values(first) == [150]
    assert values(first, crp(2, "", "W", order={"f2": "P1", "f3": "F1"})) == []


@pytest.mark.parametrize(
    "caveat", ["Negative results do not preclude infection.", "Not Detected is the expected result"]
)
def test_a_line_break_parts_a_finding_from_its_caveat(caveat):
    assert values(covid(1, rf"Detected\.br\{caveat}", f2="FT")) == [1]


def test_an_answer_in_a_later_part_can_be_withdrawn():
    assert values(covid(1, "Detected", f4=2), covid(2, "", "W", f4=2)) == []
