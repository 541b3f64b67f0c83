"""Keeps slow and idle peers from using up a listener."""

import asyncio
from time import monotonic
from typing import Protocol


class Transport(Protocol):
    def abort(self) -> None: ...


class Connections:
    def __init__(self, most: int) -> None:
        self._most = most
        self._open: set[Transport] = set()
        # Those that have sent a whole message.
        self._proven: set[Transport] = set()
        # Deadlines, longest-waiting first.
        self._waiting: dict[Transport, float] = {}

    def admit(self, transport: Transport, seconds: float) -> None:
        """When full, it drops the peer that has kept it waiting longest, or the newcomer if all are being served."""
        self._open.add(transport)
        self.wait(transport, seconds)
        if len(self._open) > self._most:
            self._drop(min(self._waiting, key=lambda each: (each is transport, each in self._proven)))

    def wait(self, transport: Transport, seconds: float) -> None:
        if transport in self._open:
            self._waiting.pop(transport, None)
            self._waiting[transport] = monotonic() + seconds

    def serve(self, transport: Transport) -> None:
        if self._waiting.pop(transport, None):
            self._proven.add(transport)

    def forget(self, transport: Transport) -> None:
        self._open.discard(transport)
        self._proven.discard(transport)
        self._waiting.pop(transport, None)

    async def patrol(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            for transport in [each for each, deadline in self._waiting.items() if deadline < monotonic()]:
                self._drop(transport)

    def _drop(self, transport: Transport) -> None:
        self.forget(transport)
        transport.abort()
