"""The MLLP listener. Every whole frame that arrives is stored, in order, whatever its sender does next."""

import asyncio
import logging
import socket
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from time import monotonic

from wardwatch.adapters.hl7v2.ack import Answer
from wardwatch.adapters.hl7v2.duplex import Duplex
from wardwatch.adapters.hl7v2.framing import Frame, FrameReader, framed
from wardwatch.adapters.listeners.connections import Connections
from wardwatch.adapters.settings import Mllp

log = logging.getLogger(__name__)

# This stores a frame and gives its answer. Its second argument tells whether the sender has stopped sending.
_StoreWithRetries = Callable[[Frame, Callable[[], bool]], Awaitable[Answer]]

# A waiting frame counts as this much more than its bytes, so that a flood of empty ones also fills the backlog.
_FRAME_OVERHEAD = 100
_MAX_UNSENT_ACK_BYTES = 4 * 2**20
_BURST_GAP_SECONDS = 0.1
_LONGEST_HOLD_SECONDS = 2
_LAST_ACKS_SECONDS = 5
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5
_ACCEPT_PAUSE_SECONDS = 0.05


class MllpListener:
    """Accepts connections, has their messages stored, and acknowledges them.

    `store` makes one attempt to store a frame, and returns its answer. It is called again for a frame that would
    otherwise be lost while the database is away. `on_answer` is called once for each frame, with its final answer.
    """

    def __init__(
        self, settings: Mllp, *, store: Callable[[Frame], Awaitable[Answer]], on_answer: Callable[[Answer], None]
    ) -> None:
        self._settings = settings
        self._store = store
        self._on_answer = on_answer
        self._connections = Connections(settings.max_connections)
        self._open: dict[asyncio.Task[None], Duplex] = {}
        self._stopping = asyncio.Event()

    @asynccontextmanager
    async def serving(self, listener: socket.socket, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
        """Serve until the block ends, and then store all that has arrived."""
        listener.setblocking(False)
        enforcing_deadlines = asyncio.create_task(self._connections.enforce_deadlines())
        accepting = asyncio.create_task(self._accept(listener, tls))
        try:
            yield
        finally:
            self._stopping.set()
            accepting.cancel()
            await asyncio.wait([accepting])
            # Connections that wait to be accepted may hold messages too.
            with suppress(OSError):
                for _ in range(socket.SOMAXCONN):
                    connection, address = listener.accept()
                    self._admit(connection, address, tls)
            listener.close()
            for duplex in self._open.values():
                duplex.stop_reading()
            if self._open:
                await asyncio.wait(self._open)
            enforcing_deadlines.cancel()

    async def _accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        while True:
            # A dropped connection lasts until its messages are stored. While there are many, newcomers wait.
            if len(self._open) > 2 * self._settings.max_connections:
                await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
                continue
            try:
                connection, address = await asyncio.get_running_loop().sock_accept(listener)
                self._admit(connection, address, tls)
            except OSError:
                # The process may be out of file descriptors for now.
                await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)

    def _admit(self, connection: socket.socket, address: tuple[str, int], tls: ssl.SSLContext | None) -> None:
        peer = ip_address(address[0])
        if self._settings.peers and not any(peer in network for network in self._settings.peers):
            log.warning("An MLLP connection from %s was refused: it is not in mllp.peers", peer)
            connection.close()
            return
        duplex = Duplex(connection, tls)
        handler = _ConnectionHandler(duplex, self._settings, self._connections, self._store_with_retries)
        task = asyncio.create_task(handler.run())
        self._open[task] = duplex
        task.add_done_callback(self._open.pop)

    async def _store_with_retries(self, frame: Frame, sender_has_ended: Callable[[], bool]) -> Answer:
        """Store a message. While the database is away, keep trying for a sender that will not send it again."""
        pause = _FIRST_RETRY_SECONDS
        answer = await self._store(frame)
        while answer.store_failed and (answer.is_silent_refusal or sender_has_ended()):
            if self._stopping.is_set():
                log.error("An HL7 v2 message is lost unless it is sent again: the database was away at the stop")
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
            answer = await self._store(frame)
        self._on_answer(answer)
        return answer


class _ConnectionHandler:
    """Serves one connection.

    Reading, storing and acknowledging are separate tasks, so that a sender that reads no ACKs loses no message.
    """

    def __init__(self, duplex: Duplex, settings: Mllp, connections: Connections, store: _StoreWithRetries) -> None:
        self._duplex = duplex
        self._settings = settings
        self._connections = connections
        self._store = store
        self._frame_reader = FrameReader(settings.max_bytes)
        # These frames are not stored yet. The first is the one that is being stored.
        self._backlog: deque[Frame] = deque()
        self._backlog_bytes = 0
        self._unsent_acks = bytearray()
        self._last_read = 0.0
        self._has_read_all = False
        self._has_stored_all = False
        self._changed = asyncio.Condition()

    async def run(self) -> None:
        self._connections.add(self._duplex, self._settings.message_seconds)
        try:
            if not await self._duplex.handshake():
                return
            self._update_deadline()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read())
                acknowledging = tasks.create_task(self._acknowledge())
                await self._store_backlog()
                await asyncio.wait([acknowledging], timeout=_LAST_ACKS_SECONDS)
                if not acknowledging.done():
                    self._duplex.abort()
        finally:
            self._connections.remove(self._duplex)
            self._duplex.close()

    async def _read(self) -> None:
        while data := await self._duplex.read():
            self._last_read = monotonic()
            was_in_frame = self._frame_reader.is_in_frame
            frames = self._frame_reader.feed(data)
            self._add_to_backlog(frames)
            if frames or self._frame_reader.is_in_frame != was_in_frame:
                self._update_deadline()
            if self._frame_reader.has_stray_bytes:
                self._duplex.stop_reading()
            await self._notify()
            await self._wait_until(lambda: self._backlog_bytes <= self._settings.max_bytes)
        self._add_to_backlog(self._frame_reader.finish())
        self._has_read_all = True
        await self._notify()

    def _add_to_backlog(self, frames: list[Frame]) -> None:
        self._backlog += frames
        self._backlog_bytes += sum(map(_backlog_size, frames))

    async def _store_backlog(self) -> None:
        while True:
            await self._wait_until(lambda: bool(self._backlog) or self._has_read_all)
            if not self._backlog:
                break
            answer = await self._store(self._backlog[0], lambda: self._has_read_all)
            self._backlog_bytes -= _backlog_size(self._backlog.popleft())
            # A sender that has left this much unread is not listening.
            if len(self._unsent_acks) < _MAX_UNSENT_ACK_BYTES:
                self._unsent_acks += b"".join(map(framed, answer.acks))
            self._update_deadline()
            await self._notify()
        self._has_stored_all = True
        await self._notify()

    async def _acknowledge(self) -> None:
        while True:
            await self._wait_until(lambda: bool(self._unsent_acks) or self._has_stored_all)
            if not self._unsent_acks:
                return
            await self._wait_out_burst()
            acks = bytes(self._unsent_acks)
            self._unsent_acks.clear()
            await self._duplex.write(acks)

    async def _wait_out_burst(self) -> None:
        """Hold back ACKs while a sender that does not wait for them is still sending.

        If such a sender closes with an ACK unread, its own system throws away what it has not transmitted yet.
        """
        deadline = monotonic() + _LONGEST_HOLD_SECONDS
        while self._backlog and not self._has_read_all:
            if monotonic() >= min(deadline, self._last_read + _BURST_GAP_SECONDS):
                return
            await asyncio.sleep(_BURST_GAP_SECONDS / 10)

    def _update_deadline(self) -> None:
        if self._backlog:
            self._connections.clear_deadline(self._duplex)
        elif self._frame_reader.is_in_frame:
            self._connections.set_deadline(self._duplex, self._settings.message_seconds)
        else:
            self._connections.set_deadline(self._duplex, self._settings.idle_seconds)

    async def _notify(self) -> None:
        async with self._changed:
            self._changed.notify_all()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        async with self._changed:
            await self._changed.wait_for(condition)


def _backlog_size(frame: Frame) -> int:
    return len(frame.data) + _FRAME_OVERHEAD
