"""Keeps slow and idle peers from using up a listener."""

import asyncio
from time import monotonic
from typing import Protocol

_DEADLINE_CHECK_SECONDS = 0.5


class Transport(Protocol):
    """A connection that can be cut."""

    def abort(self) -> None: ...


class Connections:
    """A listener's open connections, with a limit on their number and a deadline for each one that it waits for."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: set[Transport] = set()
        self._have_sent_a_message: set[Transport] = set()
        # The connection that has been waited for longest comes first.
        self._deadlines: dict[Transport, float] = {}

    def add(self, transport: Transport, seconds: float) -> None:
        """Take a new connection, which has so many seconds to send something.

        Past the limit, the peer that has been waited for longest is dropped, and those that have never sent a whole
        message go first. The new one is dropped only if all the others are being served.
        """
        self._open.add(transport)
        self.set_deadline(transport, seconds)
        if len(self._open) > self._limit:
            self._drop(min(self._deadlines, key=lambda other: (other is transport, other in self._have_sent_a_message)))

    def set_deadline(self, transport: Transport, seconds: float) -> None:
        """Give the peer so many seconds from now, after which it is dropped."""
        if transport in self._open:
            # It is removed first, so that it moves to the end of the order.
            self._deadlines.pop(transport, None)
            self._deadlines[transport] = monotonic() + seconds

    def clear_deadline(self, transport: Transport) -> None:
        """Stop waiting for a peer, because it has sent a whole message and now waits for the answer."""
        if self._deadlines.pop(transport, None):
            self._have_sent_a_message.add(transport)

    def remove(self, transport: Transport) -> None:
        """Forget a connection that has closed."""
        self._open.discard(transport)
        self._have_sent_a_message.discard(transport)
        self._deadlines.pop(transport, None)

    async def enforce_deadlines(self) -> None:
        """Drop each peer whose deadline has passed. This runs until it is cancelled."""
        while True:
            await asyncio.sleep(_DEADLINE_CHECK_SECONDS)
            overdue = [transport for transport, deadline in self._deadlines.items() if deadline < monotonic()]
            for transport in overdue:
                self._drop(transport)

    def _drop(self, transport: Transport) -> None:
        self.remove(transport)
        transport.abort()
