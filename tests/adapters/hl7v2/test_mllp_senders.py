"""Senders that do not wait for each acknowledgement."""

import resource
import socket
import ssl
import struct
import subprocess
from contextlib import closing

import pytest
from messages import oru
from served import configure, connect, exchange, frame, read_ack, serving
from servers import wait_for

from wardwatch.adapters.monitor import Monitor, Settings


def asking(message, conditions):
    return message.replace("|2.5.1||||", f"|2.5.1|||{conditions}", 1)


def burst(prefix, conditions, count=30, padding=0):
    """Return some patients' ids, and a frame for each."""
    patients = [f"{prefix}{number}" for number in range(count)]
    note = ["NTE|1||" + "x" * padding]
    return patients, b"".join(frame(asking(oru(patient=each, more=note), conditions)) for each in patients)


def wait_until_scored(client, patients):
    wait_for(lambda: client.get(f"/patients/{patients[-1]}/assessments").is_success)
    return [each for each in patients if client.get(f"/patients/{each}/assessments").is_success]


def reset(line):
    line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    line.close()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(configure(tmp_path_factory.mktemp("senders"))) as served:
        yield served


@pytest.mark.parametrize("conditions", ["NE|NE", "|", "AL|AL"])
@pytest.mark.parametrize("ending", [socket.socket.close, reset])
def test_every_frame_is_stored_after_its_sender_has_gone(served, conditions, ending):
    patients, frames = burst(f"{ending.__name__}{conditions.replace('|', '')}", conditions)
    line = connect(served.mllp_port)
    line.sendall(frames)
    ending(line)
    assert wait_until_scored(served.client, patients) == patients


def test_a_burst_that_is_larger_than_the_network_holds_is_stored(served):
    patients, frames = burst("large", "|", count=60, padding=100_000)
    with connect(served.mllp_port) as line:
        line.sendall(frames)
    assert wait_until_scored(served.client, patients) == patients


def test_a_sender_that_half_closes_gets_every_acknowledgement(served):
    with connect(served.mllp_port) as line:
        line.sendall(burst("half", "AL|AL", count=10)[1])
        line.shutdown(socket.SHUT_WR)
        assert [each[0] for each in iter(lambda: read_ack(line), None)] == ["CA", "AA"] * 10


def test_a_sender_that_never_reads_is_not_held_up(served):
    # Each acknowledgement repeats the long control id, so they soon fill the sender's buffer.
    repeats = frame(asking(oru(control="c" * 400, facility="f" * 400), "AL|AL")) * 150
    patients, frames = burst("deaf", "|", count=3)
    with closing(socket.socket()) as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
        line.connect(("127.0.0.1", served.mllp_port))
        line.sendall(repeats + frames)
        assert wait_until_scored(served.client, patients) == patients


def test_frames_that_follow_stray_bytes_are_stored(served):
    patients, frames = burst("stray", "NE|NE", count=3)
    with connect(served.mllp_port) as line:
        line.sendall(frames.replace(b"\x1c\r", b"\x1c\r?"))
        assert read_ack(line)[0] == "AE"
    assert wait_until_scored(served.client, patients) == patients


def test_only_what_was_asked_for_is_sent_and_every_refusal_is_counted(served):
    with connect(served.mllp_port) as line:
        line.sendall(frame(asking(oru(processing="T"), "NE|NE")) + frame(asking(oru(), "ER|ER")))
        assert exchange(line, asking(oru(control="last"), "AL|NE")) == ["CA", "last"]
    assert 'hl7_messages_total{ack="AR"} 1.0' in served.client.get("/metrics").text


@pytest.mark.parametrize(("conditions", "code"), [("AL|NE", "CA"), ("AL|AL", "CA"), ("NE|AL", "AA"), ("NE|NE", "AA")])
def test_http_answers_with_one_acknowledgement(served, conditions, code):
    response = served.client.post("/hl7v2", content=asking(oru(), conditions))
    assert (response.status_code, response.text.split("\r")[1:]) == (200, [f"MSA|{code}|1", ""])


def test_a_stop_stores_what_has_arrived(tmp_path):
    patients, frames = burst("p", "NE|NE", count=100)
    with serving(configure(tmp_path)) as (process, _, port), connect(port) as line:
        assert exchange(line, oru())[0] == "AA"
        line.sendall(frames + frame(oru(patient="cut"))[:-20])
        process.terminate()
        assert process.wait(60) == 0
        assert "ended before its MLLP frame" in process.stderr.read()
    monitor = Monitor(Settings(ward={"model": "lnlca", "database": str(tmp_path / "wardwatch.db")}))
    assert [each for each in (*patients, "cut") if monitor.assessments(each)] == patients
    monitor.stop()


def test_a_message_that_will_not_be_sent_again_waits_for_the_database(tmp_path):
    patients, frames = burst("p", "NE|NE", count=3)
    with serving(configure(tmp_path)) as (process, client, port):
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        with connect(port) as line:
            line.sendall(frames)
        wait_for(lambda: "not stored" in process.stderr.readline())
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        assert wait_until_scored(client, patients) == patients


def test_every_frame_is_stored_over_tls_too(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", "key", "-out", "pem"], cwd=tmp_path, check=True, capture_output=True)
    patients, frames = burst("p", "|")
    context = ssl.create_default_context(cafile=tmp_path / "pem")
    with serving(configure(tmp_path, mllp={"port": 0, "certificate": "pem", "key": "key"})) as (_, client, port):
        with context.wrap_socket(connect(port), server_hostname="127.0.0.1") as line:
            assert exchange(line, oru())[0] == "AA"
            line.sendall(frames)
        assert wait_until_scored(client, patients) == patients
