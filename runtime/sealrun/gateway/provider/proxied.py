"""Opens connections to a provider through this machine's proxy, which may speak TLS itself."""

import ssl
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from sealrun.core.errors import UserError


class Proxy:
    def __init__(self, address: str, seconds: float, tls: ssl.SSLContext | None) -> None:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme not in ("http", "https"):
            raise UserError(
                f"A {proxy.scheme} proxy is not supported. Name an HTTP one in HTTPS_PROXY."
            )
        login = proxy.username and f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        self.headers = urllib3.make_headers(proxy_basic_auth=login or None)
        self._pools = urllib3.ProxyManager(
            f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}",
            proxy_headers=self.headers,
            timeout=seconds,
            ssl_context=tls,
        )

    def connect(self, origin: str) -> Any:
        """A tunnel for https, and for http the proxy itself. Raises OSError."""
        try:
            pool = self._pools.connection_from_url(origin)
            connection: Any = pool._new_conn()
            try:
                if origin.startswith("https:"):
                    pool._prepare_proxy(connection)
                else:
                    connection.connect()
            except BaseException:
                connection.close()
                raise
        except (urllib3.exceptions.HTTPError, HTTPException) as error:
            raise OSError(str(error)) from error.__cause__
        return connection.sock
