"""Sends each file to the reader of its format."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.files.opening import JSON_SUFFIXES, TABLE_SUFFIXES, Portion, Source, read_portions
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.hl7v2.reader import looks_like_hl7, read_messages
from wardwatch.adapters.settings import Hl7
from wardwatch.adapters.tables.reader import read_table
from wardwatch.engine.records.batches import RecordBatch
from wardwatch.engine.site import Site

_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "Zstandard is not supported; unpack it first, or use gzip",
    b"\xd0\xcf\x11\xe0": "an old-style or encrypted Excel file; save it as .xlsx without a password",
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read what a file does not say of itself."""

    hl7: Hl7 = field(default_factory=Hl7)
    encoding: str = "utf-8"
    # None leaves it to each table's own dates.
    day_first: bool | None = None
    strict: bool = False


def read_files(portions: Iterable[Portion], report: Report, site: Site, options: ReadOptions) -> Iterator[RecordBatch]:
    """Yield the records of FHIR files, HL7 v2 files and tables, in batches."""
    fhir = FhirReader(report, strict=options.strict)

    def read(source: Source) -> Iterator[RecordBatch]:
        head = source.head.removeprefix(codecs.BOM_UTF8).lstrip()
        for magic, advice in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise UnreadableError(advice)
        if source.suffix in (".tar", ".tgz"):
            raise UnreadableError("a tar archive; unpack it first")
        if not source.head:
            report.skip(source.name, "empty")
            return iter(())
        if looks_like_hl7(source.head) or source.suffix == ".hl7":
            return read_messages(source, site.zone, options.hl7, report)
        looks_like_fhir = source.suffix not in TABLE_SUFFIXES and head.startswith((b"{", b"[", b"<"))
        if looks_like_fhir or source.suffix in (*JSON_SUFFIXES, ".xml"):
            return fhir.stream_tables(source)
        return read_table(source, site, report, options.encoding, options.day_first)

    return read_portions(portions, read, report)
