"""Connections to a provider, kept alive. urllib3 opens them, with its TLS and through a proxy."""

import ipaddress
import select
import urllib.request
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from sealrun.core.errors import UserError
from sealrun_data.trust import trust_store

CONNECT_SECONDS = 15.0


@dataclass(frozen=True)
class Route:
    origin: str
    target: str  # For a request's first line.
    headers: dict[str, str]


class Connections:
    def __init__(self, base_url: str) -> None:
        self._pools = _open_pools(base_url)
        self._idle: dict[str, list[Any]] = defaultdict(list)
        self._is_closed = False
        self.route = lru_cache(maxsize=16)(self._route)

    def _route(self, address: str) -> Route:
        url = urllib3.util.parse_url(address)
        origin, host = f"{url.scheme}://{url.netloc}", {"Host": str(url.netloc)}
        if isinstance(self._pools, urllib3.ProxyManager) and url.scheme == "http":
            return Route(origin, origin + url.request_uri, host | dict(self._pools.proxy_headers))
        return Route(origin, url.request_uri, host)

    def take(self, origin: str) -> Any:
        """A socket, with or without TLS."""
        with suppress(IndexError):
            while True:
                watch, peer = select.poll(), self._idle[origin].pop()
                watch.register(peer, select.POLLIN)
                if not watch.poll(0):  # Else the server has hung up.
                    return peer
                peer.close()
        pool = self._pools.connection_from_url(origin)
        connection: Any = pool._new_conn()
        try:
            if pool.proxy and origin.startswith("https:"):
                pool._prepare_proxy(connection)
            else:
                connection.connect()
        except BaseException:
            connection.close()
            raise
        connection.sock.settimeout(None)
        return connection.sock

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


def _open_pools(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    options: dict[str, Any] = {"timeout": CONNECT_SECONDS}
    if parts.scheme == "https":
        options["ssl_context"] = trust_store()
    proxies = {} if is_loopback(url) else urllib.request.getproxies()
    address = proxies.get(parts.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(parts.netloc):
        return urllib3.PoolManager(**options)
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme not in ("http", "https"):
        raise UserError(
            f"A {proxy.scheme} proxy is not supported. Name an HTTP one in HTTPS_PROXY."
        )
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", **options)
