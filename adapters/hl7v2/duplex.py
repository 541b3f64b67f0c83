"""A connection that can still be read after a write has failed.

asyncio's own transports close when a write fails, and so throw away what has arrived and is not read yet.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

_READ_BYTES = 2**18


class Duplex:
    """A plain or TLS connection that can be read to its end, whatever becomes of what is written to it."""

    def __init__(self, connection: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._socket = connection
        self._socket.setblocking(False)
        with suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._incoming, self._outgoing, server_side=True) if tls else None
        # This many more bytes may be read, once `stop_reading` has been called.
        self._bytes_left: int | None = None

    async def handshake(self) -> bool:
        """Return whether the peer may send: there is no TLS, or its handshake has succeeded."""
        while self._tls:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                await self._send(self._outgoing.read())
                if not await self._receive_encrypted():
                    return False
            except ssl.SSLError:
                # This sends the TLS alert that tells the peer why.
                await self._send(self._outgoing.read())
                return False
        await self._send(self._outgoing.read())
        return True

    async def read(self) -> bytes:
        """Return the next bytes, or none after the last that arrived."""
        if not self._tls:
            return await self._receive()
        while True:
            try:
                return self._tls.read(_READ_BYTES)
            except ssl.SSLWantReadError:
                if not await self._receive_encrypted():
                    return b""
            except ssl.SSLError:
                return b""

    async def write(self, data: bytes) -> None:
        """Send the bytes, unless the peer has gone."""
        if self._tls:
            with suppress(ssl.SSLError):
                self._tls.write(data)
            data = self._outgoing.read()
        await self._send(data)

    def stop_reading(self) -> None:
        """Let `read` end after what has arrived by now, even if the peer goes on sending."""
        if self._bytes_left is None:
            with suppress(OSError):
                self._bytes_left = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
                self._socket.shutdown(socket.SHUT_RD)

    def abort(self) -> None:
        """End the connection. What has arrived can still be read."""
        self.stop_reading()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close the socket, after telling a TLS peer so."""
        if self._tls:
            with suppress(ssl.SSLError):
                self._tls.unwrap()
            with suppress(OSError):
                self._socket.send(self._outgoing.read())
        self._socket.close()

    async def _receive(self) -> bytes:
        if self._bytes_left is not None and self._bytes_left <= 0:
            return b""
        try:
            data = await asyncio.get_running_loop().sock_recv(self._socket, _READ_BYTES)
        except OSError:
            return b""
        if self._bytes_left is not None:
            self._bytes_left -= len(data)
        # A read that finds bytes waiting does not yield, and one fast sender must not hold up the others.
        await asyncio.sleep(0)
        return data

    async def _receive_encrypted(self) -> bool:
        return bool(self._incoming.write(await self._receive()))

    async def _send(self, data: bytes) -> None:
        if data:
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(self._socket, data)
