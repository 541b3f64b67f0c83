"""Opens the HTTP and MLLP ports, and serves them until it is told to stop."""

import asyncio
import gc
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, closing, nullcontext

import uvicorn
from fastapi import FastAPI

from wardwatch.adapters.hl7v2.ack import Answer
from wardwatch.adapters.hl7v2.framing import Frame
from wardwatch.adapters.hl7v2.mllp import MllpListener
from wardwatch.adapters.listeners.connections import Connections
from wardwatch.adapters.listeners.sockets import address_of, open_port, tls_context
from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.messages import lacking_for_hl7, refusal
from wardwatch.adapters.settings import Http, Mllp
from wardwatch.adapters.web.app import create_app
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.adapters.web.protocol import limited_protocol
from wardwatch.adapters.web.writers import Writers
from wardwatch.engine.errors import SettingsError


def serve(monitor: Monitor, *, token: str, announce: Callable[[list[str]], None], notice: str = "") -> None:
    """Start the monitor, serve it until SIGTERM or SIGINT, and then stop it.

    `token` has every right. `announce` is called with the addresses once they are open, and every page shows the
    `notice`. Raises `SettingsError` if the settings cannot be served, and `OSError` if a port cannot be opened.
    """
    http = monitor.settings.http
    mllp = monitor.settings.mllp
    if mllp and (lacking := lacking_for_hl7(monitor.settings)):
        raise SettingsError(lacking)
    http_tls = tls_context(http)
    mllp_tls = tls_context(mllp, mllp.client_ca) if mllp else None
    metrics = Metrics(monitor)
    with ExitStack() as stack:
        stack.callback(monitor.stop)
        writers = stack.enter_context(closing(Writers()))

        http_socket = stack.enter_context(open_port(http, monitor.settings.ward.port))
        addresses = [address_of(http_socket, http, "http")]
        serving_mllp: AbstractAsyncContextManager[None] = nullcontext()
        if mllp:
            mllp_socket = stack.enter_context(open_port(mllp, mllp.port))
            addresses.append(address_of(mllp_socket, mllp, "mllp"))
            serving_mllp = _mllp_listener(monitor, mllp, metrics, writers).serving(mllp_socket, mllp_tls)

        app = create_app(monitor, token=token, metrics=metrics, writers=writers, notice=notice)
        connections = Connections(http.max_connections)
        server = _http_server(app, http, http_tls, connections)
        _stop_on_signals(server)
        _tune_for_short_waits()
        announce(addresses)
        monitor.start()
        with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
            runner.run(_serve_both(server, http_socket, connections, serving_mllp))


def _mllp_listener(monitor: Monitor, settings: Mllp, metrics: Metrics, writers: Writers) -> MllpListener:
    async def store(frame: Frame) -> Answer:
        if frame.error:
            return refusal(frame.data, monitor.settings, monitor.clock(), frame.error)
        return await writers.run(monitor.receive_hl7, frame.data)

    return MllpListener(settings, store=store, on_answer=metrics.count_hl7_answer)


def _http_server(app: FastAPI, settings: Http, tls: ssl.SSLContext | None, connections: Connections) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=limited_protocol(connections, settings.message_seconds),
        ws="none",
        lifespan="off",
        access_log=False,
        log_config=None,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=int(settings.message_seconds) + 1,
        timeout_graceful_shutdown=5,
    )
    config.load()
    config.ssl = tls
    return uvicorn.Server(config)


def _tune_for_short_waits() -> None:
    # A full collection of garbage holds up every message, so it should be rare, and skip all that is loaded by now.
    gc.freeze()
    gc.set_threshold(20_000, 10, 20)
    # While a long chart is being rebuilt, another thread waits this long after each call to the database.
    sys.setswitchinterval(0.001)


def _stop_on_signals(server: uvicorn.Server) -> None:
    """Catch the signal that uvicorn raises again once it has shut down, so that the monitor can stop cleanly."""

    def stop(_number: int, _frame: object) -> None:
        server.should_exit = True

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)


async def _serve_both(
    server: uvicorn.Server,
    http_socket: socket.socket,
    http_connections: Connections,
    serving_mllp: AbstractAsyncContextManager[None],
) -> None:
    enforcing_deadlines = asyncio.create_task(http_connections.enforce_deadlines())
    async with serving_mllp:
        await server.serve([http_socket])
    enforcing_deadlines.cancel()
