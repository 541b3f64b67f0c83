"""Reads FHIR from streams and from Python objects."""

import codecs
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from os import PathLike
from typing import Any, TypeAlias

import msgspec

from wardwatch.adapters.fhir.documents import Documents, as_objects, is_json
from wardwatch.adapters.fhir.json_limits import JsonStream, json_excess
from wardwatch.adapters.fhir.validation import invalidity
from wardwatch.adapters.files import opening
from wardwatch.adapters.files.opening import Portion, Source
from wardwatch.adapters.files.report import Received, Report, UnreadableError, block_origin
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Record
from wardwatch.engine.records.batches import RecordBatch
from wardwatch.engine.records.table import ResultRow, ResultTable

_BATCH = 4096
_BLOCK = 2**18
_XML = "FHIR XML is not supported; ask the server for JSON (Accept: application/fhir+json, or _format=json)"
_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda value: value.item())

_Batch: TypeAlias = list[Record | ResultRow]

log = logging.getLogger(__name__)


class FhirReader:
    """Translates FHIR JSON into records, and notes in a report what it cannot read."""

    def __init__(self, report: Report, strict: bool = False) -> None:
        self._report = report
        self._documents = Documents(report, invalidity if strict else None)

    def stream(self, source: Source) -> Iterator[list[Record]]:
        """Yield the records of one document, or of NDJSON of any length, in batches."""
        return map(as_objects, self._batches(source))

    def stream_tables(self, source: Source) -> Iterator[RecordBatch]:
        """Yield what `stream` does, but with each batch's Observations as one table. It is much quicker."""
        return map(_with_table, self._batches(source))

    def document(self, data: bytes, name: str) -> list[Record]:
        """Return the records of one JSON document. Problems are reported under `name`."""
        if reason := json_excess(data):
            self._report.cannot_read(name, reason)
            return []
        self._documents.read(data, name)
        return as_objects(self._collect())

    def _batches(self, source: Source) -> Iterator[_Batch]:
        try:
            yield from self._stream(source)
        except Exception:
            # What was read before the file broke still counts.
            yield self._collect()
            raise
        yield self._collect()

    def _collect(self) -> _Batch:
        records = self._documents.records
        self._documents.records = []
        return records

    def _stream(self, source: Source) -> Iterator[_Batch]:
        if source.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnreadableError("it is UTF-16, and FHIR JSON must be UTF-8; save it as UTF-8")
        if source.head.startswith(codecs.BOM_UTF8):
            source.stream.read(len(codecs.BOM_UTF8))
        if source.head.lstrip().startswith(b"<"):
            raise UnreadableError(_XML)
        is_first = source.portion.stripe == 0
        json_stream = JsonStream(source.stream)
        opening = json_stream.opening()
        if len(opening) == 2 and not _is_ndjson(source, opening[0][1].strip(), opening[1][1]):
            if is_first:
                yield from self._in_batches(json_stream.whole(opening[0][1] + opening[1][1]), source.name, 0)
            return
        alone = len(opening) == 1 and source.suffix == ".json"
        for position, line in opening if is_first else ():
            yield from self._in_batches(line, source.name if alone else f"{source.name} line", 0 if alone else position)
        if len(opening) == 2:
            yield from self._blocks(source, json_stream, lines_before=opening[-1][0])

    def _in_batches(self, document: bytes, origin: str, position: int) -> Iterator[_Batch]:
        self._documents.read(document, origin, position)
        records = self._collect()
        # Each batch is let go of once it has been given.
        while records:
            yield records[:_BATCH]
            del records[:_BATCH]

    def _blocks(self, source: Source, json_stream: JsonStream, lines_before: int) -> Iterator[_Batch]:
        """Read the rest of an NDJSON file. A line belongs to the block that it starts in."""
        stream = source.stream
        portion = source.portion
        is_striped = portion.stripes > 1
        origin = f"{source.name} line"
        first = stream.tell() if is_striped else 0
        counts = self._report.block_lines.setdefault(source.name, {0: lines_before}) if is_striped else {}
        for block in count(portion.stripe, portion.stripes):
            room = _BLOCK
            if is_striped:
                start = first + block * _BLOCK
                if stream.tell() < start:
                    stream.seek(start - 1)
                    stream.readline(_BLOCK + 1)
                room = start + _BLOCK - stream.tell()
                origin = block_origin(source.name, block + 1)
                lines_before = 0
                if room <= 0:
                    continue
            lines, fault = json_stream.lines(room)
            counts[block + 1] = len(lines)
            self._documents.read_lines(lines, origin, lines_before + 1)
            yield self._collect()
            if fault:
                raise fault
            if not lines:
                return
            lines_before += len(lines)


def _with_table(batch: _Batch) -> RecordBatch:
    rows = [each for each in batch if type(each) is ResultRow]
    others = [each for each in batch if not isinstance(each, ResultRow)] if len(rows) < len(batch) else []
    return [*others, ResultTable.from_rows(rows)] if rows else others


def _is_ndjson(source: Source, first: bytes, second: bytes) -> bool:
    """Judge by content, allowing for a broken first line and for an indented document under an NDJSON name."""
    if first == b"[" or (first == b"{" and not is_json(second)):
        return False
    return source.suffix in opening.NDJSON_SUFFIXES or is_json(first) or (is_json(second) and not first.endswith(b"["))


def read(source: Any, *, strict: bool = False) -> Received:
    """Translate FHIR into the records that `Ward.add` takes.

    `source` is a dict, a `fhir.resources` object, JSON or NDJSON as bytes or text, a `Path`, or any number of those.
    With `strict`, a resource that `fhir.resources` finds invalid is refused.

    Returns the records, and the problems of whatever could not be read.
    Raises InputError if `source` is of any other type.
    """
    report = Report()
    records = list(_records(source, FhirReader(report, strict), report, "resource"))
    if report.unreadable:
        log.warning("%d part(s) of the FHIR input could not be read; see Received.problems", len(report.unreadable))
    return Received(records, report.unreadable)


def _records(source: Any, reader: FhirReader, report: Report, name: str) -> Iterable[Record]:
    # Text is never taken for a path, so that a request's body cannot name a file.
    if isinstance(source, str):
        source = source.encode(errors="replace")
    if isinstance(source, PathLike):
        portions = map(Portion, opening.find_files([source], report))
        return chain.from_iterable(opening.read_portions(portions, reader.stream, report))
    if isinstance(source, bytes | bytearray):
        return chain.from_iterable(opening.read_bytes(bytes(source), name, reader.stream, report))
    if hasattr(source, "model_dump_json"):
        return reader.document(source.model_dump_json().encode(), name)
    if isinstance(source, Mapping):
        try:
            return reader.document(_ENCODER.encode(dict(source)), name)
        except (TypeError, AttributeError, ValueError, RecursionError):
            report.cannot_read(name, "it holds something that JSON cannot")
            return []
    if isinstance(source, Iterable):
        return (record for n, item in enumerate(source, 1) for record in _records(item, reader, report, f"{name} {n}"))
    if name == "resource":
        raise InputError(f"cannot read FHIR from a {type(source).__name__}")
    report.cannot_read(name, "not a FHIR resource")
    return []
