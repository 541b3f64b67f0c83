"""A FHIR server that misbehaves on purpose, as real ones do. It also receives webhooks."""

import json
import random
import ssl
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FAULTS = ("429", "500", "time-out", "broken page", "expired token")


def _outcome(status):
    return status, {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "processing"}]}


class FaultyServer:
    def __init__(self):
        self.resources, self.deleted, self.hooks = {}, set(), []
        self.dialect, self.fault_rate, self.needs_token = "store", 0, False
        self._charts = defaultdict(dict)
        self.injected, self.retry_after = Counter(), "0"
        self._random, self._lock, self._pages, self._token = random.Random(0), threading.RLock(), [], 0
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.ehr, self._http.handle_error = self, lambda *_: None  # clients are killed mid-request
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def use_tls(self, pem):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def put(self, *resources, late=0):
        """All with one time stamp, in whole seconds and `late` seconds in the past."""
        stamp = (datetime.now(UTC) - timedelta(seconds=late)).isoformat(timespec="seconds")
        with self._lock:
            for each in resources:
                key = each["resourceType"], each["id"]
                version = int(self.resources.get(key, {}).get("meta", {}).get("versionId", 0)) + 1
                meta = {} if self.dialect == "epic" else {"meta": {"versionId": str(version), "lastUpdated": stamp}}
                self._unfile(key)
                self.resources[key] = self._chart_of(each)[key] = each | meta

    def delete(self, kind, name):
        with self._lock:
            self._unfile((kind, name))
            del self.resources[kind, name]
            self.deleted.add((kind, name))

    def _chart_of(self, resource):
        return self._charts[resource["resourceType"], resource.get("subject", {}).get("reference")]

    def _unfile(self, key):
        if key in self.resources:
            del self._chart_of(self.resources[key])[key]

    def all(self, kind):
        with self._lock:
            return [each for (own, _), each in self.resources.items() if own == kind]

    def next_fault(self):
        with self._lock:
            if self._random.random() >= self.fault_rate:
                return None
            fault = min(FAULTS, key=self.injected.__getitem__)
            self.injected[fault] += 1
            self._token += fault == "expired token"
            return fault

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        path, query = url.path.strip("/").split("/"), dict(parse_qsl(url.query))
        with self._lock:
            if path == ["hook"]:
                self.hooks.append((headers, body))
                return 200, {}
            if path[0] == ".well-known":
                return 200, {"token_endpoint": f"{self.url}/token"}
            if path == ["token"]:
                known = headers.get("Authorization") == "Basic d2FyZDpzZWNyZXQ="  # ward:secret
                return (200, {"access_token": f"t{self._token}", "expires_in": 3600}) if known else _outcome(401)
            if self.needs_token and headers.get("Authorization") != f"Bearer t{self._token}":
                return _outcome(401)
            if path == ["metadata"]:
                listed = [] if self.dialect == "epic" else [{"name": "_lastUpdated"}]
                written = [{"type": "RiskAssessment"}] * (self.dialect == "store")
                return 200, {"rest": [{"resource": [{"type": "Observation", "searchParam": listed}, *written]}]}
            if path[0] == "page":
                return 200, self._page(int(path[1]), int(path[2]))
            if method == "PUT":
                self.put(json.loads(body))
            if len(path) == 2:
                found = self.resources.get(tuple(path))
                return (200, found) if found else _outcome(410 if tuple(path) in self.deleted else 404)
            return self._search(path[0], query)

    def _search(self, kind, query):
        if self.dialect != "store" and "patient" not in query:
            return _outcome(400)
        if self.dialect == "epic" and kind == "Observation" and not {"category", "code"} & set(query):
            return _outcome(400)
        if self.dialect == "cerner" and {"_lastUpdated", "date"} <= set(query):
            return _outcome(400)
        tests = {
            "status": lambda r, wanted: r["status"] == wanted,
            "category": lambda r, wanted: wanted in str(r.get("category", "laboratory")),
            "code": lambda r, wanted: any(
                f"{each.get('system')}|{each['code']}" in wanted.split(",") for each in r["code"].get("coding", ())
            ),
            "date": lambda r, wanted: _not_before(r["effectiveDateTime"], wanted),
            "_lastUpdated": lambda r, wanted: _not_before(r["meta"]["lastUpdated"], wanted),
        }
        asked = [(test, query[name]) for name, test in tests.items() if name in query]
        pool = self._charts[kind, f"Patient/{query['patient']}"].values() if "patient" in query else self.all(kind)
        found = [each for each in pool if all(test(each, wanted) for test, wanted in asked)]
        self._random.shuffle(found)
        self._pages.append((found, int(query["_count"])))
        return 200, self._page(len(self._pages) - 1, 0)

    def _page(self, search, start):
        found, size = self._pages[search]
        more = [{"relation": "next", "url": f"{self.url}/page/{search}/{start + size}"}] * (start + size < len(found))
        entries = [{"resource": each} for each in found[start : start + size]]
        return {"resourceType": "Bundle", "type": "searchset", "link": more, "entry": entries}


def _not_before(moment, bound):
    return datetime.fromisoformat(moment).astimezone(UTC) >= datetime.fromisoformat(bound.removeprefix("ge"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        ehr, length = self.server.ehr, int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        fault = ehr.next_fault()
        refused = fault in ("429", "500")
        status, answer = _outcome(int(fault)) if refused else ehr.answer(self.command, self.path, self.headers, body)
        content = json.dumps(answer).encode()
        content = content[: len(content) // 2] if fault == "broken page" else content
        time.sleep(0.7 if fault == "time-out" else 0)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if fault == "429":
                self.send_header("Retry-After", ehr.retry_after)
            self.end_headers()
            self.wfile.write(content)

    do_PUT = do_POST = do_GET

    def log_message(self, *_):
        pass
