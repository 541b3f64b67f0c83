"""The MLLP listener. Each connection's messages are stored and answered in turn."""

import asyncio
import logging
from concurrent.futures import Executor
from contextlib import suppress
from ipaddress import ip_address

from wardwatch.adapters.hl7v2.message import Fault
from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.messages import Answer, refusal
from wardwatch.adapters.settings import Mllp
from wardwatch.adapters.web.connections import Connections
from wardwatch.adapters.web.metrics import Metrics

log = logging.getLogger(__name__)

_START, _END = b"\x0b", b"\x1c"


class MllpListener:
    def __init__(self, monitor: Monitor, settings: Mllp, metrics: Metrics, writers: Executor) -> None:
        self._monitor, self._settings, self._metrics, self._writers = monitor, settings, metrics, writers
        self.connections = Connections(settings.max_connections)

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        transport, peers = writer.transport, self._settings.peers
        try:
            peer = ip_address((writer.get_extra_info("peername") or ["0.0.0.0"])[0])
            if peers and not any(peer in network for network in peers):
                log.warning("An MLLP connection from %s was refused: it is not in mllp.peers", peer)
                return
            self.connections.admit(transport, self._settings.idle_seconds)
            with suppress(OSError, RuntimeError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self._converse(reader, writer)
        finally:
            self.connections.forget(transport)
            writer.close()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            while (first := await reader.readexactly(1)) in b"\r\n \0":
                pass
            # No hunting for a frame further on: a web page can make a browser send one here, after its headers.
            if first != _START:
                head = first + await reader.read(8192) if first == b"M" else b""
                self._send(writer, refusal(head, self._monitor.clock(), Fault.SEGMENT, "it is not in an MLLP frame"))
                return
            self.connections.wait(writer.transport, self._settings.message_seconds)
            try:
                message = (await reader.readuntil(_END))[:-1]
            except asyncio.LimitOverrunError:
                answer = await self._discard(reader)
            else:
                self.connections.serve(writer.transport)
                answer = await asyncio.get_running_loop().run_in_executor(
                    self._writers, self._monitor.receive_hl7, message
                )
            self._send(writer, answer)
            self.connections.wait(writer.transport, self._settings.idle_seconds)
            await writer.drain()

    async def _discard(self, reader: asyncio.StreamReader) -> Answer:
        """Reads to the end of the frame, so that its sender is listening for the answer."""
        head = b""
        while True:
            try:
                rest = await reader.readuntil(_END)
                break
            except asyncio.LimitOverrunError as overrun:
                skipped = await reader.readexactly(overrun.consumed)
                head = head or skipped[:8192]
        reason = f"it is over the limit of {self._settings.max_bytes:,} bytes"
        return refusal(head or rest, self._monitor.clock(), Fault.DATA, reason)

    def _send(self, writer: asyncio.StreamWriter, answer: Answer) -> None:
        self._metrics.acks.labels(answer.code).inc()
        writer.write(_START + answer.ack + _END + b"\r")
