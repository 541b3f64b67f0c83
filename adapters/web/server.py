"""Opens the ports, and serves them until it is told to stop."""

import asyncio
import signal
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.messages import lacking_for_hl7
from wardwatch.adapters.settings import ListenerSettings
from wardwatch.adapters.web.app import create_app
from wardwatch.adapters.web.connections import Connections
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.adapters.web.mllp import MllpListener
from wardwatch.engine.errors import SettingsError

_LONGEST_HEAD = 2**16
_WRITERS = 4


def _guarded(connections: Connections, seconds: float) -> type[asyncio.Protocol]:
    class Guarded(HttpToolsProtocol):
        """uvicorn itself waits for ever on a request that trickles in, and takes headers of any size."""

        _head_bytes: int | None = 0

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            connections.admit(transport, seconds)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.forget(self.transport)
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            if self._head_bytes is not None:
                self._head_bytes += len(data)
            super().data_received(data)
            if (self._head_bytes or 0) > _LONGEST_HEAD:
                self.send_400_response("The headers are too long.")

        def on_message_begin(self) -> None:
            super().on_message_begin()
            connections.wait(self.transport, seconds)

        def on_headers_complete(self) -> None:
            self._head_bytes = None
            super().on_headers_complete()

        def on_message_complete(self) -> None:
            self._head_bytes = 0
            if not self.cycle.response_complete:
                connections.serve(self.transport)
            super().on_message_complete()

        def on_response_complete(self) -> None:
            connections.wait(self.transport, 2 * seconds)
            super().on_response_complete()

    return Guarded


def tls_context(door: ListenerSettings, client_ca: str | None = None) -> ssl.SSLContext | None:
    if not door.certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(door.certificate, door.key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise SettingsError(
            f"cannot use {door.certificate}, its key or client_ca as PEM without a password: {error}"
        ) from None
    return context


def _listen(door: ListenerSettings, port: int, scheme: str) -> tuple[socket.socket, str]:
    host, is_v6 = str(door.host), door.host.version == 6
    listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET, backlog=1024)
    return (
        listener,
        f"{scheme}{'s' * bool(door.certificate)}://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}",
    )


def serve(monitor: Monitor, token: str, announce: Callable[[list[str]], None], notice: str = "") -> None:
    """Starts and stops the monitor too. `announce` gets the addresses once they are open."""
    http, mllp = monitor.settings.http, monitor.settings.mllp
    if mllp and (lacking := lacking_for_hl7(monitor.settings)):
        raise SettingsError(lacking)
    http_tls = tls_context(http)
    mllp_tls = tls_context(mllp, mllp.client_ca) if mllp else None
    metrics, connections = Metrics(monitor), Connections(http.max_connections)
    with ExitStack() as stack:
        doors = [
            _listen(http, monitor.settings.ward.port, "http"),
            *([_listen(mllp, mllp.port, "mllp")] if mllp else []),
        ]
        sockets = [stack.enter_context(listener) for listener, _ in doors]
        stack.callback(monitor.stop)
        writers = stack.enter_context(ThreadPoolExecutor(_WRITERS))
        config = uvicorn.Config(
            create_app(monitor, token, metrics, writers, notice),
            http=_guarded(connections, http.message_seconds),
            ws="none",
            lifespan="off",
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=int(http.message_seconds) + 1,
            timeout_graceful_shutdown=5,
        )
        config.load()
        config.ssl = http_tls
        server = uvicorn.Server(config)

        async def run() -> None:
            patrol = asyncio.create_task(connections.patrol())
            async with AsyncExitStack() as listeners:
                if mllp:
                    listener = MllpListener(monitor, mllp, metrics, writers)
                    await listeners.enter_async_context(listener.serving(sockets[1], mllp_tls))
                await server.serve(sockets[:1])
            patrol.cancel()

        # uvicorn raises a stop signal again once it has shut down. This lets the monitor stop cleanly after it.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        announce([address for _, address in doors])
        monitor.start()
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(run())
