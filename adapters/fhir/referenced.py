"""Gets the Specimens and Locations that results and stays refer to. Lacking one never costs a result or a poll."""

import logging
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain

from wardwatch.adapters.fhir.client import FhirClient, Page
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.settings import Server
from wardwatch.engine.records import Location, Record, Result, Specimen, Stay

log = logging.getLogger(__name__)

_INCLUDES = {"Observation": "Observation:specimen", "Encounter": "Encounter:location"}
_ID = re.compile(r"[A-Za-z0-9._-]{1,255}")
_KINDS = ("Specimen", "Location")
# What the server has refused, or does not have, is asked for again after this long.
_REFUSAL_SECONDS = 600
# After this many failures in a row, the rest of a type wait for the next poll.
_MOST_FAILURES = 3
_MOST_REMEMBERED = 10_000

# This takes names such as `Specimen/1`, and returns those that need not be fetched.
Held = Callable[[Collection[str]], Collection[str]]


class Referenced:
    """Fetches Specimens and Locations, and remembers which the server has refused.

    Each type is read with a token of its own, so that a client that may not have its scope keeps all the others.
    """

    def __init__(self, server: Server, client: FhirClient, stopping: threading.Event | None = None) -> None:
        self._client = client
        self._readers = {
            kind: FhirClient(server, f"system/{kind}.read", attempts=1, stopping=stopping, http=client.http)
            for kind in _KINDS
        }
        self._includes = dict(_INCLUDES)
        # The key is a resource's name (`Specimen/1`), a type's search (`Specimen?`) or a whole type.
        self._refused_until: dict[str, float] = {}
        self._types_referred_to: set[str] = set()
        # These could not be fetched, and are tried again at the next poll.
        self._pending: set[str] = set()
        self._lock = threading.Lock()

    def search(self, kind: str, parameters: Mapping[str, str], page_size: int) -> Iterator[Page]:
        """Search as the client does, and have the server include what the matches refer to, if it will."""
        include = self._includes.get(kind)
        if include:
            try:
                yield from self._client.search(kind, {**parameters, "_include": include}, page_size)
                return
            except ServerError as error:
                if error.status == 429:
                    raise
        yield from self._client.search(kind, parameters, page_size)
        # Only now is it known that `_include` was what failed.
        self._includes.pop(kind, None)

    def changes(self, parameters: Mapping[str, str], page_size: int) -> list[Record]:
        """Return the changed resources of the types that have been referred to, such as a sample found unfit."""
        records: list[Record] = []
        for kind in _KINDS:
            if kind in self._types_referred_to and not (self._is_refused(kind) or self._is_refused(f"{kind}?")):
                try:
                    pages = self._readers[kind].search(kind, parameters, page_size)
                    records += chain.from_iterable(page.records for page in pages)
                except ServerError as error:
                    log.warning("Changes to %s resources could not be read: %s", kind, error)
                    if error.is_refusal or error.status == 401:
                        self._note_refusal(f"{kind}?")
        return records

    def complete(self, records: Iterable[Record], held: Held) -> list[Record]:
        """Fetch by id, once each, what the records refer to and neither hold nor have in `held`."""
        records = list(records)
        fetched: list[Record] = []
        included = (record for record in records if isinstance(record, Specimen | Location))
        done = {f"{type(record).__name__}/{record.id}" for record in included}
        wanted = {name for record in records for name in _references(record)}
        self._types_referred_to.update(name.partition("/")[0] for name in wanted)
        while wanted := wanted - done:
            done |= wanted
            found = self._fetch(wanted.difference(held(wanted)))
            fetched += found
            # A bed is part of a room, and that of a ward.
            wanted = {name for record in found for name in _references(record)}
        return fetched

    def retry(self) -> list[Record]:
        """Fetch what could not be had before."""
        with self._lock:
            names = self._pending
            self._pending = set()
        found = self._fetch(names)
        return found + self.complete(found, held=lambda _: ())

    def _fetch(self, names: Collection[str]) -> list[Record]:
        found: list[Record] = []
        failures = dict.fromkeys(_KINDS, 0)
        for name in names:
            kind, _, resource_id = name.partition("/")
            if self._is_refused(name):
                continue
            if self._is_refused(kind) or failures[kind] >= _MOST_FAILURES:
                self._postpone(name)
                continue
            try:
                records = self._read(kind, resource_id).records
            except ServerError as error:
                log.warning("A %s could not be read, so what refers to it is used without it: %s", kind, error)
                failures[kind] += 1
                if error.is_refusal or error.status == 401:
                    # One resource may be closed to us while the others are not.
                    self._note_refusal(kind if failures[kind] >= _MOST_FAILURES else name)
                else:
                    self._postpone(name)
                continue
            failures[kind] = 0
            found += records
            if not records:
                self._note_refusal(name)
        return found

    def _read(self, kind: str, resource_id: str) -> Page:
        try:
            return self._readers[kind].read(kind, resource_id)
        except ServerError as error:
            if error.status != 401:
                raise
        # A server that grants no such scope may still let the usual token read the type.
        return self._client.read(kind, resource_id)

    def _note_refusal(self, name: str) -> None:
        with self._lock:
            if len(self._refused_until) >= _MOST_REMEMBERED:
                self._refused_until.clear()
            self._refused_until[name] = time.monotonic() + _REFUSAL_SECONDS

    def _is_refused(self, name: str) -> bool:
        return time.monotonic() < self._refused_until.get(name, 0)

    def _postpone(self, name: str) -> None:
        """Keep a name for the next poll. Past the limit, it is left to the next full read of its patient."""
        with self._lock:
            if len(self._pending) < _MOST_REMEMBERED:
                self._pending.add(name)


def _references(record: Record) -> list[str]:
    if isinstance(record, Result):
        return _names("Specimen", [record.specimen_id])
    if isinstance(record, Stay):
        return _names("Location", record.places)
    if isinstance(record, Location):
        return _names("Location", [record.part_of])
    return []


def _names(kind: str, ids: Iterable[str]) -> list[str]:
    """A contained resource, or one that is known only by an identifier, has no id on the server."""
    return [f"{kind}/{resource_id}" for resource_id in ids if _ID.fullmatch(resource_id)]
