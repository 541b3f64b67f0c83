import gzip
import random
import re
import tomllib

import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages import adt, merge, message, obx, oru, pid, segment, stamp

from support import LABS, T0, at, equation_9, score, wardwatch
from wardwatch.adapters import hl7v2
from wardwatch.adapters.hl7v2 import reader
from wardwatch.adapters.hl7v2.ack import acknowledgement
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError
from wardwatch.adapters.settings import Settings
from wardwatch.engine import Ward


def ward_of(*messages, **site):
    ward = Ward("lnlca", Settings(**site))
    received = hl7v2.read(
        b"".join(each.encode() if isinstance(each, str) else each for each in messages), Settings(**site)
    )
    assert not received.problems
    ward.add(received)
    return ward


def risks(*messages, **site):
    """The same in every order of arrival."""
    orders = [messages, messages[::-1], *(random.Random(n).sample(messages * 2, 2 * len(messages)) for n in range(3))]
    first, *others = ([(a.patient, a.probability) for a in ward_of(*order, **site).assessments()] for order in orders)
    assert others == [first] * 4
    return first


def crp(**fields):
    others = {name: value for name, value in LABS.items() if name != "crp"}
    return next(
        r
        for r in ward_of(oru(others, more=[obx("crp", 95, **fields)])).charts.chart("p").readings
        if r.result.position and r.result.label == "crp"
    )


def stays(*messages):
    first, second = (ward_of(*order).charts.chart("p").stays for order in (messages, messages[::-1]))
    assert first.admissions == second.admissions
    return first


@pytest.mark.parametrize(
    ("fields", "value", "comparator"),
    [
        ({"f5": "9.5", "f6": "mg/dL^^UCUM"}, 95, ""),
        ({"f5": " 095.0 "}, 95, ""),
        ({"f5": "<15"}, 15, "<"),
        ({"f5": "95~95"}, 95, ""),
        ({"f2": "SN", "f5": ">^160"}, 160, ">"),
        ({"f2": "SN", "f5": "^95"}, 95, ""),
        ({"f2": "ST", "f5": "> 16 mg/dL", "f6": ""}, 160, ">"),
        ({"f2": "ST", "f5": "9,5"}, 9.5, ""),
        ({"f3": "C^crp^L^1988-5^^LOINC"}, 95, ""),
        ({"f6": "^mg/L"}, 95, ""),
        ({"f5": '""'}, None, ""),
        ({"f5": "60~120"}, None, ""),
        ({"f5": "9^5"}, None, ""),
        ({"f5": "1_0"}, None, ""),
        ({"f2": "SN", "f5": "^10^-^20"}, None, ""),
        ({"f2": "SN", "f5": "<>^10"}, None, ""),
        ({"f2": "CWE", "f5": "42^^L"}, None, ""),
        ({"f6": ""}, None, ""),
        ({"f11": "X"}, None, ""),
        ({"f11": "I"}, None, ""),
        ({"f14": "yesterday"}, None, ""),
    ],
)
def test_values(fields, value, comparator):
    reading = crp(**fields)
    assert (reading.value, reading.comparator if value else "") == (value, comparator)
    assert bool(reading.reason) == (value is None)


@pytest.mark.parametrize("unit", ["x10\\S\\9/L", "10^9/L", "10*9/L^^UCUM", "10\\X2A\\3/uL"])
def test_units_are_unescaped(unit):
    assert crp(f3="6690-2^crp^LN", f5="7", f6=unit).value == 7


def test_times_are_in_the_sites_zone_unless_they_say():
    assert ward_of(oru(), timezone="Asia/Shanghai").assessments()[0].time == at(-8)
    assert crp(f14="202003011000+0100").time == at(1)
    assert crp().time == T0
    assert crp(f14="20200301").date_only


def test_a_birthday_does_not_move_with_the_zone():
    born = oru().replace("19500115", "195003020000+0800")
    assert ward_of(born).assessments()[0].inputs["age"].value == 69


@pytest.mark.parametrize("order", ["order0", ""])
def test_corrections_replace_and_retractions_withdraw(order):
    first, corrected = oru(order=order), oru({"crp": 20}, status="C", reported=5, order=order)
    assert risks(first, corrected) == [("p", equation_9(crp=20))]
    assert risks(first, corrected, oru(order=order, sent=stamp(9))) == [("p", equation_9(crp=20))]
    assert risks(first, oru({"crp": 20}, status="C", order=order)) == [("p", equation_9(crp=20))]
    for status in "DWX":
        assert risks(first, oru({"crp": '""'}, status=status, reported=5, order=order)) == [("p", None)]


def test_a_correction_may_correct_the_time():
    ward = ward_of(oru(hours=10, order="o"), oru(LABS | {"crp": 20}, 3, status="C", reported=12, order="o"))
    assert [(each.time, each.probability) for each in ward.assessments()] == [(at(3), equation_9(crp=20))]


def test_a_standing_order_gives_a_result_each_time():
    days = [oru(LABS | {"crp": 10 * day}, 24 * day, order="o") for day in (1, 2, 3)]
    more = oru({"crp": 5}, 48, status="C", reported=99, order="o"), oru({"crp": ""}, 200, status="I", order="o")
    assert risks(*days, *more) == [("p", equation_9(crp=value)) for value in (10, 5, 30)]


def test_u_makes_a_result_final_without_resending_it():
    early = oru(status="P")
    assert ward_of(early).assessments()[0].preliminary
    (done,) = ward_of(oru(dict.fromkeys(LABS, ""), status="U", reported=3), early).assessments()
    assert (done.probability, done.preliminary) == (equation_9(), False)


@pytest.mark.parametrize("kind", ["OUL^R22", "ORU^R30"])
def test_other_result_messages(kind):
    spm, results = segment("SPM", f17=stamp(0)), [segment("OBR", f3="o"), *(obx(*each) for each in LABS.items())]
    body = [spm, *results] if kind == "OUL^R22" else [*results, spm]
    assert risks(message(kind, stamp(1), pid(), *body)) == [("p", equation_9())]
    control = [each + "" if each != spm else segment("SPM", f11="Q", f17=stamp(0)) for each in body]
    assert risks(message(kind, stamp(1), pid(), *control)) == [("p", None)]


def test_each_patient_of_a_message_gets_their_own_results():
    both = oru() + oru(LABS | {"crp": 20}, patient="q").split("\r", 1)[1]
    assert risks(both) == [("p", equation_9()), ("q", equation_9(crp=20))]


def test_the_course_of_a_stay():
    admit, move, leave = adt("A01", 0), adt("A02", 5, f3="ICU^1"), adt("A03", 9, f36="20")
    assert stays(admit).location() == ("East 4", "12 B")
    assert stays(admit, move).location() == ("ICU", "1")
    assert stays(admit, move, adt("A12", 5)).location() == ("East 4", "12 B")
    assert [(each.start, each.end, each.died) for each in stays(admit, leave).admissions] == [(at(0), at(9), True)]
    assert not stays(admit, leave, adt("A08", 12)).ongoing()
    assert stays(admit, adt("A03", 9, f36="20", person={"f29": stamp(9), "f30": "Y"}), adt("A13", 9)).ongoing()
    assert not stays(admit, adt("A11", 1), adt("A08", 2)).admissions
    assert stays(adt("A04", 0, f2="E"), adt("A06", 3)).ongoing()
    assert stays(adt("A04", 0, f2="E"), adt("A03", 2, f2="E", f36="09"), adt("A01", 3)).ongoing()
    assert not stays(admit, adt("A07", 3, f2="O")).ongoing()
    assert not stays(adt("A01", 0, f19=""), adt("A03", 9, f19="")).ongoing()
    assert stays(adt("A01", 0, f19=""), adt("A03", 9, f19=""), adt("A01", 50, f19="")).ongoing()
    assert risks(admit, adt("A03", 9), oru(hours=2), oru(hours=20)) == [("p", equation_9())]


def test_a_laboratorys_old_copy_undoes_nothing():
    late = (
        oru(hours=2, reported=30)
        .replace("19500115|M", "|U")
        .replace("\rOBR", f"\r{segment('PV1', f2='E', f19='v1')}\rOBR")
    )
    everything = adt("A01", 0), adt("A03", 9, person={"f30": "Y"}), late
    assert [(each.setting, each.finished) for each in stays(*everything).admissions] == [("inpatient", True)]
    assert [(each.sex, each.deceased) for each in ward_of(*everything).charts.chart("p").details] == [("male", True)]
    assert risks(*everything) == [("p", equation_9())]


def test_merges_carry_results_and_their_later_corrections(tmp_path):
    halves = (
        oru({"ldh": 420, "crp": 95}, patient="a"),
        oru({"lymphocytes_pct": 12, "neutrophils_pct": 81}, patient="b", order="x"),
    )
    joined = (*halves, merge(2, ("p", "a"), ("c", "b")), merge(3, ("p", "c")), adt("A08", 4, "a"))
    assert risks(*joined) == [("p", equation_9())]
    assert risks(*joined, oru({"crp": 20}, status="C", reported=6)) == [("p", equation_9(crp=20))]
    assert risks(oru(), merge(2, ("q", "p")), merge(3, ("p", "q"))) == [("p", equation_9())]
    for number, each in enumerate(joined):
        (tmp_path / f"{number}.hl7").write_text(each, newline="")
    assert [(row["patient"], row["probability"]) for row in score(tmp_path, "--jobs", 3).rows] == [("p", equation_9())]


def test_equal_numbers_from_two_hospitals_never_mix():
    theirs = oru(LABS | {"crp": 20}, 24).replace("^^^HOSP", "^^^OTHER")
    assert {risk for _, risk in risks(oru(), theirs)} == {None}
    unnamed = [oru(hours=n, facility=name).replace("^^^HOSP", "^^^") for n, name in ((0, "A"), (24, "B"))]
    assert {risk for _, risk in risks(*unnamed)} == {None}
    assert len(risks(*unnamed, hl7={"authority": ["A", "B"]})) == 2
    received = hl7v2.read((oru() + theirs).encode(), Settings(hl7={"authority": "HOSP"}))
    assert ["hl7.authority" in each.reason for each in received.problems] == [True]
    both = oru().replace("p^^^HOSP^MR", "999^^^OTHER^MR~p^^^&1.2.3&ISO^PI")
    assert risks(both, hl7={"authority": "1.2.3"}) == [("p", equation_9())]


TWO = oru() + oru(hours=24)


@pytest.mark.parametrize(
    "data",
    [
        TWO.replace("\r", "\n").encode(),
        TWO.replace("\r", "\r\n\r\n").encode("utf-8-sig"),
        (oru().rstrip() + oru(hours=24)).encode(),
        oru().encode("utf-8-sig") + oru(hours=24).encode("utf-8-sig"),
        f"FHS|^~\\&|\rBHS|^~\\&|\r{TWO}BTS|2\rFTS|1\r".encode("utf-8-sig"),
        f"\x0b{oru()}\x1c\r\x0b{oru(hours=24)}\x1c\r".encode(),
        TWO.replace("^~\\&", "^~\\&#").encode(),
        TWO.replace("|", "!").replace("^", "$").encode(),
        TWO.replace("2.5.1||||||", "2.5.1||||||8859/1").replace("Secret", "Muñoz").encode("latin-1"),
        gzip.compress(TWO.encode()),
    ],
)
def test_files_as_they_are_really_saved(data):
    run = score("-", stdin=data)
    assert (run.status, [row["probability"] for row in run.rows]) == (0, [equation_9()] * 2)


def test_a_bad_message_spoils_no_other():
    bad = oru(hours=5).replace("Secret", "Muñoz").encode("cp1252")
    run = score("-", stdin=oru().encode() + bad + message("ORU^R01", stamp(0)).encode())
    assert (run.status, len(run.rows)) == (1, 1)
    assert re.search("message 2: .*encoding.*\n.*message 3: it has no PID", run.err)
    assert len(score("-", "--encoding", "cp1252", stdin=bad).rows) == 1
    assert "UTF-16" in score("-", stdin=oru().encode("utf-16")).err
    assert score("-", stdin=oru().encode()[: oru().index("|81|") + 2]).rows[0]["missing"] == ["neutrophils_pct"]


@given(st.integers(1, 400))
def test_messages_are_found_wherever_a_block_ends(size):
    data = (TWO * 2).encode()
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    assert list(reader.split(blocks)) == [oru(hours=n).rstrip().encode() for n in (0, 24, 0, 24)]


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 900), st.integers(0, 9), st.sampled_from([*'|^~\\&\r"0-+.9é\0', "", "MSH|", "9" * 30])
        ),
        max_size=6,
    )
)
def test_a_damaged_message_is_read_or_refused_and_always_answered(edits):
    text = adt("A03", 9, "p", "DG1|1||U07.1^^I10", f44=stamp(0)) + oru() + merge(2, ("p", "q"))
    for position, length, junk in edits:
        text = text[:position] + junk + text[position + length :]
    received = hl7v2.read(text.encode(), Settings(timezone="Asia/Shanghai"))
    Ward("lnlca").add(received)
    assert received.records or received.problems
    assert not any("Secret" in each.reason for each in received.problems)
    ack = acknowledgement(text.encode(), T0, MessageError(Fault.DATA, "a|b\rPID|c"))
    assert [(each[0][0], len(each)) for each in hl7.parse(ack.decode("latin-1"))][1:] == [("MSA", 4), ("ERR", 9)]


def test_inspect_drafts_a_map_that_maps_nothing_until_it_is_confirmed(tmp_path):
    local = oru().replace("1988-5^crp^LN", 'x"1^C-reactive protein^WinPath').encode()
    draft = wardwatch("inspect", "-", "--format", "map", stdin=local).out
    assert tomllib.loads(draft) == {}
    (tmp_path / "site.toml").write_text(re.sub(r"^# (?=\[\[|\w+ = )", "", draft, flags=re.MULTILINE))
    assert score("-", "--config", tmp_path / "site.toml", stdin=local).rows[0]["probability"] == equation_9()


@pytest.fixture
def hl7_samples(samples):
    return samples.parent / "hl7v2"


def test_every_sample_is_read_or_refused_with_a_reason(hl7_samples):
    paths, refused = sorted(hl7_samples.rglob("*.hl7")), set()
    for path in paths:
        received = hl7v2.read(path, Settings())
        Ward().add(received)
        assert received.records or received.problems
        refused |= {each.reason for each in received.problems}
    assert len(paths) > 80
    assert refused == {f"{kind} is not read" for kind in ("ACK^R01", "ACK^ACK", "VXU^V04", "MDM^T02")}


def test_the_samples_fields_are_those_that_the_hl7_package_finds(hl7_samples):
    compared = 0
    for path in hl7_samples.rglob("*.hl7"):
        for data in list(reader.split([path.read_bytes()]))[:20]:
            ours, theirs = Message.decode(data, "utf-8"), hl7.parse(re.sub("[\r\n]+", "\r", data.decode()))
            found = [each for each in ours.segments if each[0] == "OBX"]
            for number, each in enumerate(found, 1):
                for field in (n for n in (3, 6, 11, 14) if each.field(n) and "&" not in each[n]):
                    assert ours.first(each, field) == theirs.extract_field("OBX", number, field).strip()
                    compared += 1
    assert compared > 2000


@pytest.mark.parametrize("step", [1, -1])
def test_nists_sequences_end_in_the_right_values(hl7_samples, step):
    def after(*names):
        rows = wardwatch(
            "inspect", *(hl7_samples / "nist-lri" / f"LRI_{n}.hl7" for n in names[::step]), "--format", "jsonl"
        ).rows
        return sorted((row["analyte"], row["value"]) for row in rows if row["verdict"] == "used")

    assert after("1.0_1.1-NG", "1.0_2.1-NG") == [("esr", 20)]
    for profile in ("NG", "GU"):
        assert ("hematocrit", 41) in after(f"2.1_1.1-{profile}")
        assert after(f"2.1_1.1-{profile}", f"2.1_2.1-{profile}") == []
        for early, late in (("2.0_0.1", "2.0_1.1"), ("2.2_1.1", "2.2_2.1")):
            assert after(f"{early}-{profile}", f"{late}-{profile}") == after(f"{late}-{profile}") != []
    amended = [(hl7_samples / "nist-lri" / f"LRI_2.2_{n}.1-NG.hl7").read_bytes() for n in (1, 2)]
    assert [each.birth_date for each in ward_of(*amended[::step]).charts.chart("PATID1249").details] == ["2010-12-27"]
