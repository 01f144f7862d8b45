"""The server's socket, which is private to this machine unless a token guards it."""

import socket
from contextlib import suppress
from ipaddress import ip_address

from uvr_core.errors import ConfigError


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not is_loopback(host):
        raise ConfigError(f"Other machines can reach {host!r}. Set UVR_API_TOKEN to a secret that requests must bear.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    # Connections inherit it. Without it, a body that follows its headers waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
