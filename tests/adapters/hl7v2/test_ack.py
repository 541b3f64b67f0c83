import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages import oru

from support import T0
from wardwatch.adapters.hl7v2.ack import acknowledgement
from wardwatch.adapters.hl7v2.framing import FrameReader, framed
from wardwatch.adapters.hl7v2.message import Fault, MessageError
from wardwatch.adapters.monitor import Monitor, Settings


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    database = str(tmp_path_factory.mktemp("acks") / "ward.db")
    monitor = Monitor(Settings(timezone="UTC", ward={"model": "lnlca", "database": database}))
    yield monitor
    monitor.stop()


def asking(message, conditions):
    return message.replace("|2.5.1||||", f"|2.5.1|||{conditions}", 1).encode()


def codes(answer):
    return " ".join(str(hl7.parse(ack.decode()).segment("MSA")[1]) for ack in answer.acks)


@pytest.mark.parametrize(
    ("conditions", "stored", "malformed", "rejected"),
    [
        ("|", "AA", "AE", "AR"),
        ("NE|AL", "AA", "AE", "AR"),
        ("AL|NE", "CA", "CE", "CR"),
        ("AL|AL", "CA AA", "CE", "CR"),
        ("AL|ER", "CA", "CE", "CR"),
        ("NE|NE", "", "", ""),
        ("ER|NE", "", "CE", "CR"),
        ("ER|AL", "AA", "CE", "CR"),
        ("NE|ER", "", "AE", "AR"),
        ("SU|NE", "CA", "", ""),
        ("SU|ER", "CA", "AE", "AR"),
        ("NE|SU", "AA", "", ""),
        ("AL|", "CA", "CE", "CR"),
        ("|AL", "AA", "AE", "AR"),
        ("NE|", "AA", "AE", "AR"),
        ("|NE", "CA", "CE", "CR"),
        ("ER|", "", "CE", "CR"),
        ('""|USA', "AA", "AE", "AR"),
    ],
)
def test_a_sender_gets_the_acknowledgements_that_it_asks_for(monitor, conditions, stored, malformed, rejected):
    messages = oru(), oru(patient="x" * 3000), oru(processing="T")
    answers = [monitor.receive_hl7(asking(each, conditions)) for each in messages]
    assert [codes(each) for each in answers] == [stored, malformed, rejected]
    assert [each.code for each in answers] == ["AA", "AE", "AR"]
    assert [each.is_silent_refusal for each in answers] == [False, not malformed, not rejected]


def test_a_site_can_keep_original_mode_for_every_sender(tmp_path):
    ward = {"model": "lnlca", "database": str(tmp_path / "ward.db")}
    monitor = Monitor(Settings(timezone="UTC", ward=ward, hl7={"enhanced_mode": False}))
    assert [codes(monitor.receive_hl7(asking(oru(), each))) for each in ("AL|", "AL|AL", "NE|NE")] == ["AA"] * 3
    monitor.stop()


def test_a_refusal_that_the_sender_does_not_hear_is_logged(monitor, caplog):
    answer = monitor.receive_hl7(asking(oru(processing="T", sent="20200301090000"), "NE|NE"))
    assert b"MSA|AR|1" in answer.ack
    assert "of 20200301090000 was refused (AR), and its sender asked not to be told" in caplog.text


def test_acknowledgements_do_not_go_back_and_forth(monitor):
    accept, application = monitor.receive_hl7(asking(oru(), "AL|AL")).acks
    header = hl7.parse(application.decode()).segment("MSH")
    assert [str(header[number]) for number in (15, 16)] == ["NE", "NE"]
    assert monitor.receive_hl7(accept.replace(b"|NE|NE", b"")).acks == ()


@pytest.mark.parametrize(
    ("version", "message_type", "msa", "err"),
    [
        ("2.1", "ACK", "MSA|AE|1|why", "ERR|^^^102"),
        ("2.2", "ACK^R01", "MSA|AE|1|why", "ERR|^^^102&Data type error&HL70357&&why"),
        ("2.3", "ACK^R01", "MSA|AE|1|why", "ERR|^^^102&Data type error&HL70357&&why"),
        ("2.3.1", "ACK^R01^ACK", "MSA|AE|1|why", "ERR|^^^102&Data type error&HL70357&&why"),
        ("2.4^AUS", "ACK^R01^ACK", "MSA|AE|1|why", "ERR|^^^102&Data type error&HL70357&&why"),
        ("2.5", "ACK^R01^ACK", "MSA|AE|1|why", "ERR|||102^Data type error^HL70357|E||||why"),
        ("2.6", "ACK^R01^ACK", "MSA|AE|1|why", "ERR|||102^Data type error^HL70357|E||||why"),
        ("2.7", "ACK^R01^ACK", "MSA|AE|1", "ERR|||102^Data type error^HL70357|E||||why"),
        ("2.8.2", "ACK^R01^ACK", "MSA|AE|1", "ERR|||102^Data type error^HL70357|E||||why"),
    ],
)
def test_each_version_has_its_own_layout(version, message_type, msa, err):
    ack = acknowledgement(oru().replace("2.5.1", version).encode(), T0, MessageError(Fault.DATA, "why"))
    header, *others = ack.decode().split("\r")[:-1]
    fields = header.split("|")
    assert (fields[8], fields[11:], others) == (message_type, [version], [msa, err])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=30).filter(lambda data: b"\x1c" not in data)), st.integers(1, 40))
def test_frames_are_the_same_however_the_bytes_are_cut(messages, size):
    stream = b"".join(map(framed, messages))
    reader = FrameReader(max_bytes=20)
    frames = [frame for start in range(0, len(stream), size) for frame in reader.feed(stream[start : start + size])]
    assert [(frame.data, bool(frame.error)) for frame in frames] == [(each, len(each) > 20) for each in messages]
    assert reader.finish() == []
