"""MLLP's frames, as they are cut from a stream of bytes."""

from typing import NamedTuple

from wardwatch.adapters.hl7v2.message import Fault, MessageError

_START = b"\x0b"
_END = b"\x1c"
_PADDING = b"\r\n \0"
# This much of a message holds its header, which its acknowledgement repeats.
_HEAD_BYTES = 8192


class Frame(NamedTuple):
    """One message as it came over MLLP, or the reason why it did not come whole."""

    # This is the message, or only its start if there is an error.
    data: bytes
    error: MessageError | None = None


def framed(message: bytes) -> bytes:
    """Return a message in its MLLP frame."""
    return _START + message + _END + b"\r"


class FrameReader:
    """Takes one connection's bytes as they come, and holds at most one message of up to `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._message = bytearray()
        self._is_oversized = False
        self._has_read_a_frame = False
        self.is_in_frame = False
        self.has_stray_bytes = False

    def feed(self, data: bytes) -> list[Frame]:
        """Return the frames that these bytes complete. The first stray bytes count as a frame with an error."""
        frames = []
        position = 0
        while position < len(data):
            marker = data.find(_END if self.is_in_frame else _START, position)
            end = len(data) if marker < 0 else marker
            if self.is_in_frame:
                self._hold(data[position:end])
            elif not self.has_stray_bytes and (stray := data[position:end].lstrip(_PADDING)):
                self.has_stray_bytes = True
                frames.append(Frame(stray[:_HEAD_BYTES], MessageError(Fault.SEGMENT, "it is not in an MLLP frame")))
            # A web page can make a browser send a frame here, but only after its headers.
            if marker < 0 or (self.has_stray_bytes and not self._has_read_a_frame):
                break
            if self.is_in_frame:
                frames.append(self._completed())
            self.is_in_frame = not self.is_in_frame
            position = marker + 1
        return frames

    def finish(self) -> list[Frame]:
        """Return the frame that the end of the connection has cut short, if there is one."""
        if not self.is_in_frame:
            return []
        error = MessageError(Fault.SEGMENT, "the connection ended before its MLLP frame did")
        return [Frame(bytes(self._message[:_HEAD_BYTES]), error)]

    def _hold(self, part: bytes) -> None:
        self._message += part
        self._is_oversized |= len(self._message) > self._max_bytes
        if self._is_oversized:
            del self._message[_HEAD_BYTES:]

    def _completed(self) -> Frame:
        error = None
        if self._is_oversized:
            error = MessageError(Fault.DATA, f"it is over the limit of {self._max_bytes:,} bytes")
        frame = Frame(bytes(self._message), error)
        self._message.clear()
        self._is_oversized = False
        self._has_read_a_frame = True
        return frame
