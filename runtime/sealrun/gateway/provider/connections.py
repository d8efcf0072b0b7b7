"""Connections to a provider, kept alive."""

import ipaddress
import select
import socket
import ssl
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin, urlsplit

from sealrun_data.trust import trust_store

if TYPE_CHECKING:
    from sealrun.gateway.provider.proxied import Proxy

CONNECT_SECONDS = 15.0
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Route:
    url: str
    origin: str
    target: str  # For a request's first line.
    headers: dict[str, str]


class Connections:
    def __init__(self, base_url: str) -> None:
        self._tls = _tls_context() if base_url.startswith("https:") else None
        self._proxy = None if is_loopback(base_url) else _proxy_for(base_url, self._tls)
        self._idle: dict[str, list[Any]] = defaultdict(list)
        self._is_closed = False
        self.route = lru_cache(maxsize=16)(self._route)

    def _route(self, address: str, moved_to: str = "") -> Route:
        try:
            url = urlsplit(urljoin(address, moved_to))
            host = url.netloc.rpartition("@")[2].lower().encode("idna").decode()
            if url.scheme not in _PORTS or not url.hostname or url.port == 0:
                raise ValueError
        except ValueError:
            raise OSError(f"{(moved_to or address)[:200]!r} is no HTTP address") from None
        origin, path = f"{url.scheme}://{host}", url.path or "/"
        target = quote(f"{path}?{url.query}" if url.query else path, safe="%/:?@!$&'()*+,;=")
        whole = origin + target
        if self._proxy and url.scheme == "http":
            return Route(whole, origin, whole, {"Host": host} | self._proxy.headers)
        return Route(whole, origin, target, {"Host": host})

    def take(self, origin: str) -> Any:
        """A socket, with or without TLS."""
        with suppress(IndexError):
            while True:
                watch, peer = select.poll(), self._idle[origin].pop()
                watch.register(peer, select.POLLIN)
                if not watch.poll(0):  # Else the server has hung up.
                    return peer
                peer.close()
        peer = self._proxy.connect(origin) if self._proxy else self._connect(origin)
        peer.settimeout(None)
        return peer

    def _connect(self, origin: str) -> socket.socket:
        url = urlsplit(origin)
        host, port = str(url.hostname), url.port or _PORTS[url.scheme]
        peer = socket.create_connection((host, port), CONNECT_SECONDS)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if url.scheme == "http":
            return peer
        with peer:  # Wrapping takes its descriptor.
            return (self._tls or _tls_context()).wrap_socket(peer, server_hostname=host.rstrip("."))

    def give_back(self, origin: str, peer: Any) -> None:
        self._idle[origin].append(peer)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        for peers in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    peers.pop().close()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _tls_context() -> ssl.SSLContext:
    context = trust_store()
    context.set_alpn_protocols(["http/1.1"])
    return context


def _proxy_for(url: str, tls: ssl.SSLContext | None) -> "Proxy | None":
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    address = proxies.get(parts.scheme) or proxies.get("all")
    if not address or proxy_bypass(parts.netloc):
        return None
    from sealrun.gateway.provider.proxied import Proxy

    return Proxy(address, CONNECT_SECONDS, tls)
