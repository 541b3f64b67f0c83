"""Opens a listener's port, and loads its certificates."""

import socket
import ssl

from wardwatch.adapters.settings import ListenerSettings
from wardwatch.engine.errors import SettingsError

_ACCEPT_BACKLOG = 1024


def tls_context(settings: ListenerSettings, client_ca: str | None = None) -> ssl.SSLContext | None:
    """Return the listener's TLS context, or None if it has no certificate.

    With `client_ca`, every peer must show a certificate from that authority. Raises `SettingsError` if a file
    cannot be used.
    """
    if not settings.certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(settings.certificate, settings.key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise SettingsError(
            f"cannot use {settings.certificate}, its key or client_ca as PEM without a password: {error}"
        ) from None
    return context


def open_port(settings: ListenerSettings, port: int) -> socket.socket:
    """Return a socket that listens on the port. Port 0 stands for any free one."""
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    return socket.create_server((str(settings.host), port), family=family, backlog=_ACCEPT_BACKLOG)


def address_of(listener: socket.socket, settings: ListenerSettings, scheme: str) -> str:
    """Return the URL at which the socket listens. With TLS, the scheme gains an "s"."""
    if settings.certificate:
        scheme += "s"
    host = f"[{settings.host}]" if settings.host.version == 6 else settings.host
    port = listener.getsockname()[1]
    return f"{scheme}://{host}:{port}"
