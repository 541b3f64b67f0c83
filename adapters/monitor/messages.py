"""Which HL7 v2 messages a live ward takes, and what it answers."""

import logging
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from wardwatch.adapters.hl7v2.ack import acknowledgement
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError
from wardwatch.adapters.hl7v2.reader import split
from wardwatch.adapters.hl7v2.translate import translate
from wardwatch.adapters.monitor.intake import IdentityError, can_be_stored
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store.database import StoreError
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Patient, Record, Result, Stay

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    ack: bytes
    # None if the message was accepted.
    error: MessageError | None

    @property
    def code(self) -> str:
        return self.error.fault.value[0] if self.error else "AA"


def lacking_for_hl7(settings: Settings) -> str:
    if "timezone" not in settings.model_fields_set:
        return "HL7 v2 times mostly have no zone, so wardwatch needs the site's: set timezone, or pass --timezone"
    if (settings.fhir or settings.write_back) and not settings.hl7.numbers_are_fhir_ids:
        return "an HL7 v2 number may be another patient's FHIR id; if they are the same, set hl7.numbers_are_fhir_ids"
    return ""


def refusal(data: bytes, now: datetime, fault: Fault, reason: str) -> Answer:
    error = MessageError(fault, reason)
    log.warning("An HL7 v2 message was answered %s: %s", fault.value[0], reason)
    return Answer(acknowledgement(data, now, error), error)


def answer(data: bytes, settings: Settings, store: Callable[[list[Record]], object], now: datetime) -> Answer:
    try:
        data, *others = list(islice(split([data]), 2)) or [b""]
        if others:
            raise MessageError(Fault.SEGMENT, "send one whole message at a time, starting with its MSH segment")
        store(_records(Message.decode(data, settings.hl7.encoding), settings))
    except MessageError as error:
        return refusal(data, now, error.fault, str(error))
    except InputError as error:
        return refusal(data, now, Fault.IDENTITY if isinstance(error, IdentityError) else Fault.DATA, str(error))
    except Exception as error:
        # Only wardwatch's own messages are sure to hold no patient data.
        said = error if isinstance(error, StoreError) else type(error).__name__
        return refusal(data, now, Fault.INTERNAL, f"it was not stored, so send it again: {said}")
    return Answer(acknowledgement(data, now), None)


def _records(message: Message, settings: Settings) -> list[Record]:
    if lacking := lacking_for_hl7(settings):
        raise MessageError(Fault.INTERNAL, lacking)
    if message.first(message.header, 11) not in settings.hl7.processing_ids:
        raise MessageError(Fault.PROCESSING, "its MSH-11 is not in hl7.processing_ids, so it may be a test")
    records = translate(message, settings.zone, settings.hl7)
    if not all(can_be_stored(each) for each in records if isinstance(each, Result | Patient | Stay)):
        raise MessageError(Fault.DATA, "an identifier is too long, or holds a null character")
    return records
