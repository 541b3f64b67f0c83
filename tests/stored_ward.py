"""A live ward whose jobs and clock a test moves by hand, and a webhook that answers as it is told."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from live import NOW

from support import bundle
from wardwatch.adapters.fhir import read
from wardwatch.adapters.monitor import Monitor, Settings


class StoredWard:
    def __init__(self, database, now=NOW, ward=(), **settings):
        self.now = now
        self.events = []
        self._settings = {"timezone": "UTC"} | settings
        chosen = {"model": "lnlca", "cohort": "all", "database": str(database)} | dict(ward)
        # None leaves a setting at its default.
        self._settings["ward"] = {name: value for name, value in chosen.items() if value is not None}
        self.monitor = None
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.monitor.stop()

    def restart(self, **settings):
        if self.monitor:
            self.monitor.stop()
        self.monitor = Monitor(Settings(**self._settings | settings), self.events.append, clock=lambda: self.now)

    def push(self, *resources):
        return self.monitor.receive(read(bundle(resources)))

    def send(self, *messages):
        for message in messages:
            answer = self.monitor.receive_hl7(message.encode())
            assert answer.code == "AA", answer.error

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def news(self):
        """Run every job, and return the types of the events since the last call, other than assessments."""
        assert self.monitor.run(), self.monitor.health()
        types = [event.type for event in self.events if not event.type.startswith("assessment")]
        self.events.clear()
        return types

    def values(self, name, patient="p"):
        """Return the value that each assessment used for an input."""
        assessments = self.monitor.assessments(patient) or ()
        return [each["inputs"].get(name, {}).get("value") for each in assessments]

    @property
    def health(self):
        return self.monitor.health()

    @property
    def faults(self):
        return self.health["faults"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(event)
        self.server.tried.append(event)
        if status == 200:
            self.server.accepted.append(event)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(folder):
    """Yield a server whose `answer` gives the status for an event, and whose `settings` lead to it."""
    (folder / "key").write_text("key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer = lambda event: 200
        server.tried = []
        server.accepted = []
        server.settings = {"url": f"http://127.0.0.1:{server.server_port}", "secret": f"file:{folder / 'key'}"}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
