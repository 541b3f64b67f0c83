"""uvicorn's HTTP protocol, with limits. By itself it waits for ever on a slow request, and takes any headers."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from wardwatch.adapters.listeners.connections import Connections

_MAX_HEADER_BYTES = 2**16


def limited_protocol(connections: Connections, request_seconds: float) -> type[asyncio.Protocol]:
    """Return a protocol class that counts its connections, and gives each request so many seconds to arrive."""

    class LimitedProtocol(HttpToolsProtocol):
        # This is None while a body is being read.
        _header_bytes: int | None = 0

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            connections.add(transport, request_seconds)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.remove(self.transport)
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            if self._header_bytes is not None:
                self._header_bytes += len(data)
            super().data_received(data)
            if (self._header_bytes or 0) > _MAX_HEADER_BYTES:
                self.send_400_response("The headers are too long.")

        def on_message_begin(self) -> None:
            super().on_message_begin()
            connections.set_deadline(self.transport, request_seconds)

        def on_headers_complete(self) -> None:
            self._header_bytes = None
            super().on_headers_complete()

        def on_message_complete(self) -> None:
            self._header_bytes = 0
            if not self.cycle.response_complete:
                connections.clear_deadline(self.transport)
            super().on_message_complete()

        def on_response_complete(self) -> None:
            connections.set_deadline(self.transport, 2 * request_seconds)
            super().on_response_complete()

    return LimitedProtocol
