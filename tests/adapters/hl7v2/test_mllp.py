import json
import os
import random
import resource
import ssl
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import count

import pytest
from live import ILL, NOW, WELL, admitted, labs
from messages import adt, merge, message, oru, segment
from served import configure, connect, exchange, frame, is_closed, read_ack, serving
from sqlalchemy import func, select

from support import ROOT, bundle, equation_9, score, skip_or_fail, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import schema

KILLS = 40 if os.environ.get("WARDWATCH_FULL") else 3


def test_what_is_answered(tmp_path):
    with serving(configure(tmp_path)) as (process, client, port), connect(port) as line:
        assert exchange(line, oru(control="a\\F\\b")) == ["AA", "a\\F\\b"]
        before = client.get("/patients/p/assessments").json()
        assert before[0]["probability"] == equation_9()
        for sent, code, reason in (
            (oru(WELL, 5, processing="T"), "AR", "MSH-11"),
            (oru(WELL, 5).replace("ORU^R01", "ZZZ^Z01"), "AR", "is not read"),
            (oru(WELL, 5).replace("^^^HOSP", "^^^OTHER"), "AE", "two people"),
            (oru(WELL, 5).replace("PID|", "ZID|"), "AE", "no PID segment"),
            (oru(WELL, 5, "x" * 3000), "AE", "too long"),
            (oru(WELL, 5)[:-30] + "\x0b" + oru(WELL, 7), "AE", "one whole message"),
            (b"\xff\x00Secret", "AE", "MSH"),
            (b"", "AE", "MSH"),
        ):
            answer = exchange(line, sent)
            assert (answer[0], reason in answer[2]) == (code, True), answer
        assert exchange(line, oru(WELL, 5).replace("ORU^R01", "ORM^O01"))[0] == "AA"
        line.sendall(frame(oru()) * 2)
        assert [read_ack(line)[0] for _ in range(2)] == ["AA", "AA"]
        assert [client.post("/hl7v2", content=each).status_code for each in (oru(), "junk")] == [200, 422]
        assert client.get("/patients/p/assessments").json() == before
        process.terminate()
        assert (process.wait(30), "Secret" in process.stderr.read()) == (0, False)


def test_the_listener_needs_the_time_zone(tmp_path):
    run = wardwatch("serve", cwd=configure(tmp_path, timezone=None))
    assert (run.status, "--timezone" in run.err) == (2, True)


def test_nothing_is_accepted_that_is_not_stored(tmp_path):
    with serving(configure(tmp_path)) as (process, client, port), connect(port) as line:
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert exchange(line, oru())[0] == "AR"
        assert client.post("/fhir", json=bundle(labs(WELL, 1))).status_code == 503
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        assert exchange(line, oru())[0] == "AA"


def test_a_stay_through_the_monitor(database):
    monitor = Monitor(Settings(timezone="UTC", ward={"model": "lnlca", "cohort": "covid", "database": database}))

    def send(*messages):
        assert {monitor.receive_hl7(each.encode()).code for each in messages} == {"AA"}
        return [alert.patient for alert in monitor.alerts()]

    assert send(adt("A01", -48, "old", start=NOW), oru(ILL, -9, "old", start=NOW)) == []
    assert send(adt("A08", -8, "old", "DG1|1||U07.1^COVID-19^I10|||W", start=NOW)) == ["old"]
    assert send(merge(-7, ("p", "old"), start=NOW)) == ["p"]
    assert send(oru(WELL, -9, status="C", reported=-6, start=NOW)) == []
    assert send(*(oru(ILL, -hours, start=NOW) for hours in (5, 4, 3))) == ["p"]
    assert send(adt("A03", -1, start=NOW)) == []
    # Of all the repeats of a PID, one is kept from the results, two from the merge and one from the other ADT events.
    with monitor.database.reading() as connection:
        assert connection.scalar(select(func.count()).where(schema.records.c.name == "Patient/p")) == 4
    monitor.stop()


def test_slow_oversized_and_garbled_senders_hold_up_nobody(tmp_path):
    limits = {"port": 0, "max_connections": 10, "max_megabytes": 0.1, "message_seconds": 1, "idle_seconds": 3}
    with serving(configure(tmp_path, mllp=limits)) as (_, client, port), connect(port) as line:
        assert exchange(line, oru())[0] == "AA"
        stalled = [connect(port) for _ in range(30)]
        stalled[-1].sendall(frame(oru(hours=50))[:-20])
        assert exchange(line, oru(hours=5))[0] == "AA"
        assert exchange(line, oru(hours=60, control="big", more=["NTE|" + "x" * 10**6]))[:2] == ["AE", "big"]
        assert exchange(line, oru(hours=10))[0] == "AA"
        for junk in (b"POST / HTTP/1.1\r\n\r\n" + frame(oru(hours=70)), oru(hours=80).encode()):
            with connect(port) as garbled:
                garbled.sendall(junk)
                assert read_ack(garbled)[0] == "AE"
        for each in stalled:
            with each:
                assert is_closed(each)
        assert len(client.get("/patients/p/assessments").json()) == 3


def test_tls_client_certificates_and_peers(tmp_path):
    for name in ("server", "sender", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        )
        own = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command.split(), *own], cwd=tmp_path, check=True, capture_output=True)

    def trusting(name=None):
        context = ssl.create_default_context(cafile=tmp_path / "server.pem")
        if name:
            context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        return context

    def answer(port, name):
        with suppress(OSError), trusting(name).wrap_socket(connect(port), server_hostname="127.0.0.1") as line:
            return exchange(line, oru())
        return None

    tls = {"certificate": "server.pem", "key": "server.key"}
    configure(tmp_path, http=tls, mllp=tls | {"port": 0, "client_ca": "sender.pem", "peers": ["127.0.0.0/8"]})
    with serving(tmp_path, verify=trusting()) as (_, client, port):
        assert [answer(port, name) for name in (None, "stranger", "sender")] == [None, None, ["AA", "1"]]
        assert client.base_url.scheme == "https"
        assert "Secure" in client.post("/board/sign-in", data={"name": "n", "token": "token"}).headers["set-cookie"]
    with serving(configure(tmp_path, mllp=tls | {"port": 0, "peers": ["192.0.2.0/24"]})) as (_, _, port):
        assert answer(port, None) is None


def test_killing_it_under_load_loses_no_acknowledged_message(database, tmp_path):
    configure(tmp_path, {"database": database})
    accepted, numbers, chance = [], count(), random.Random(0)

    def by_mllp(served):
        with suppress(OSError), connect(served.mllp_port) as line:
            while exchange(line, oru(ILL, -1, name := f"p{next(numbers)}", start=NOW)) == ["AA", "1"]:
                accepted.append(name)

    def by_http(served):
        with suppress(Exception):
            while served.client.post(
                "/fhir", json=bundle([*admitted(name := f"p{next(numbers)}"), *labs(ILL, 1, name)])
            ).is_success:
                accepted.append(name)

    for _ in range(KILLS):
        with serving(tmp_path) as served, ThreadPoolExecutor() as senders:
            assert served.client.get("/health").is_success
            for send in (by_mllp, by_http) * 2:
                senders.submit(send, served)
            time.sleep(0.3 + 0.4 * chance.random())
            served.process.kill()
    print(f"{len(accepted)} accepted")
    assert len(accepted) > 5 * KILLS
    with serving(tmp_path) as (_, client, _):
        alerted = [alert["patient"] for alert in client.get("/alerts").json()]
    assert len(alerted) == len(set(alerted))
    assert set(accepted) <= set(alerted)


def as_messages(resources):
    """One patient's stay. It knows only FHIR's JSON and HL7's field numbers."""

    def local(text):
        return f"{datetime.fromisoformat(text).astimezone(Settings(timezone='Asia/Shanghai').zone):%Y%m%d%H%M%S}"

    (patient,), (stay,), draws = resources["Patient"], resources["Encounter"], defaultdict(list)
    person = {
        "f3": f"{patient['id']}^^^TJ^MR",
        "f7": patient["birthDate"].replace("-", ""),
        "f8": patient["gender"][0].upper(),
    }
    start, end, pid = local(stay["period"]["start"]), local(stay["period"]["end"]), segment("PID", **person)
    yield "ADT^A01", start, pid, segment("PV1", f2="I", f19=stay["id"], f44=start)
    for each in resources["Observation"]:
        quantity = each["valueQuantity"]
        value = f"{quantity.get('comparator', '')}^{quantity['value']}"
        obx = segment(
            "OBX", f2="SN", f3=f"{each['code']['coding'][0]['code']}^^LN", f5=value, f6=quantity["code"], f11="F"
        )
        draws[local(each["effectiveDateTime"])].append(obx)
    for drawn, results in sorted(draws.items()):
        yield "ORU^R01", drawn, pid, segment("OBR", f3=f"o{drawn}", f7=drawn), *results
    yield (
        "ADT^A03",
        end,
        pid,
        segment("PV1", f2="I", f19=stay["id"], f36="20" if "hospitalization" in stay else "01", f45=end),
    )


def without_source_ids(row):
    inputs = {
        name: {k: v for k, v in given.items() if k not in ("source", "derived_from")}
        for name, given in row["inputs"].items()
    }
    return row | {"inputs": inputs, "encounter": (row["encounter"] or "").rpartition(":")[2], "stale": None}


@pytest.mark.parametrize("interface", ["mllp", "fhir"])
def test_tongji_through_each_interface_equals_score(tongji_fhir, tmp_path, interface):
    if not os.environ.get("WARDWATCH_NODE_TOOLS"):
        skip_or_fail("set WARDWATCH_NODE_TOOLS")
    charts = defaultdict(lambda: defaultdict(list))
    for path in (tongji_fhir / "serial").glob("*.ndjson"):
        for each in map(json.loads, path.read_text().splitlines()):
            charts[each.get("subject", {"reference": each["id"]})["reference"].rpartition("/")[2]][path.stem].append(
                each
            )
    expected = score(tongji_fhir / "serial", "--timezone", "Asia/Shanghai", model="covid-pooled").rows
    with serving(configure(tmp_path, {"model": "covid-pooled"}, timezone="Asia/Shanghai")) as (_, client, port):
        if interface == "mllp":
            news = sorted((each for chart in charts.values() for each in as_messages(chart)), key=lambda each: each[1])
            messages = [message(*each, control=number) for number, each in enumerate(news)]
            command = ["node", "--experimental-websocket", ROOT / "tests" / "mllp_client.mjs", str(port)]
            done = subprocess.run(command, input=json.dumps(messages), capture_output=True, text=True, check=True)
            assert done.stdout.split() == ["AA"] * len(messages)
            from_file = score(
                "-", "--timezone", "Asia/Shanghai", model="covid-pooled", stdin="".join(messages).encode()
            )
        else:
            for kind in ("Observation", "Encounter", "Patient"):
                for chart in charts.values():
                    assert client.post("/fhir", json=bundle(chart[kind])).status_code == 200
        stored = [each for patient in sorted(charts) for each in client.get(f"/patients/{patient}/assessments").json()]
    print(len(stored), "assessments")
    assert len(expected) > 1000
    assert [each | {"stale": None} for each in stored] == [
        each | {"stale": None} for each in (from_file.rows if interface == "mllp" else expected)
    ]
    assert list(map(without_source_ids, stored)) == list(map(without_source_ids, expected))
