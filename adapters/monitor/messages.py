"""Which HL7 v2 messages a live ward takes, and what it answers."""

import logging
from collections.abc import Callable
from datetime import datetime
from itertools import islice

from wardwatch.adapters.hl7v2.ack import (
    Answer,
    acknowledgement,
    application_code,
    codes_asked_for,
    header_of,
    is_accept_acknowledgement,
)
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError
from wardwatch.adapters.hl7v2.reader import split
from wardwatch.adapters.hl7v2.translate import is_routine, translate
from wardwatch.adapters.monitor.intake import IdentityError, can_be_stored
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec
from wardwatch.adapters.store.database import StoreError
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Record

log = logging.getLogger(__name__)


def lacking_for_hl7(settings: Settings) -> str:
    if "timezone" not in settings.model_fields_set:
        return "HL7 v2 times mostly have no zone, so wardwatch needs the site's: set timezone, or pass --timezone"
    if (settings.fhir or settings.write_back) and not settings.hl7.numbers_are_fhir_ids:
        return "an HL7 v2 number may be another patient's FHIR id; if they are the same, set hl7.numbers_are_fhir_ids"
    return ""


def refusal(data: bytes, settings: Settings, now: datetime, error: MessageError) -> Answer:
    """Log that a message is refused, and return its answer."""
    refused = _acknowledged(data, settings, now, error)
    if refused.is_silent_refusal:
        # The time of sending lets an engineer find the message, and says nothing of a patient.
        message = header_of(data)
        sent = message.first(message.header, 7)[:14]
        log.error(
            "An HL7 v2 message of %s was refused (%s), and its sender asked not to be told: %s",
            sent if sent.isdecimal() else "an unknown time",
            refused.code,
            error,
        )
    else:
        log.warning("An HL7 v2 message was answered %s: %s", refused.code, error)
    return refused


def answer(data: bytes, settings: Settings, store: Callable[[list[Record]], object], now: datetime) -> Answer:
    """Store one message's records, and then return its answer."""
    if is_accept_acknowledgement(data):
        return Answer(ack=acknowledgement(data, now), error=None)
    try:
        data, *others = list(islice(split([data]), 2)) or [b""]
        if others:
            raise MessageError(Fault.SEGMENT, "send one whole message at a time, starting with its MSH segment")
        if records := _records(Message.decode(data, settings.hl7.encoding), settings):
            store(records)
    except Exception as error:
        refused = refusal(data, settings, now, _as_message_error(error))
        return refused._replace(store_failed=isinstance(error, StoreError))
    return _acknowledged(data, settings, now, error=None)


def _as_message_error(error: Exception) -> MessageError:
    if isinstance(error, MessageError):
        return error
    if isinstance(error, InputError):
        return MessageError(Fault.IDENTITY if isinstance(error, IdentityError) else Fault.DATA, str(error))
    # Only wardwatch's own messages are sure to hold no patient data.
    cause = error if isinstance(error, StoreError) else type(error).__name__
    return MessageError(Fault.INTERNAL, f"it was not stored, so send it again: {cause}")


def _acknowledged(data: bytes, settings: Settings, now: datetime, error: MessageError | None) -> Answer:
    codes = codes_asked_for(header_of(data), error) if settings.hl7.enhanced_mode else [application_code(error)]
    acks = tuple(acknowledgement(data, now, error, code) for code in codes)
    return Answer(ack=acks[0] if acks else acknowledgement(data, now, error), error=error, acks=acks)


def _records(message: Message, settings: Settings) -> list[Record]:
    if lacking := lacking_for_hl7(settings):
        raise MessageError(Fault.INTERNAL, lacking)
    if message.first(message.header, 11) not in settings.hl7.processing_ids:
        raise MessageError(Fault.PROCESSING, "its MSH-11 is not in hl7.processing_ids, so it may be a test")
    if is_routine(message):
        return []
    records = translate(message, settings.zone, settings.hl7)
    if not all(can_be_stored(each) for each in records if isinstance(each, codec.Kept)):
        raise MessageError(Fault.DATA, "an identifier is too long, or holds a null character")
    return records
