"""HTTP as servers, relays and proxies really speak it."""

import gzip
import select
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from sealrun.gateway.provider.bounds import Bounds
from sealrun.gateway.provider.transport import NoReply, Transport

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
PACKED = gzip.compress(b"hello", mtime=0)
BOMB = gzip.compress(bytes(2 << 20))
KEY = {"Authorization": "Bearer secret", "X-Api-Key": "secret"}


@pytest.fixture
def serve():
    """`answer(head, handler)` gives a reply's bytes. The server hangs up unless `stays`."""

    def start(answer, *, stays=False, tls=None, reads=True):
        class Handler(StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")):
                        server.heads.append((head.decode(), self.client_address))
                        if reads and b"Content-Length: " in head:
                            self.rfile.read(int(head.rpartition(b"Content-Length: ")[2]))
                        self.wfile.write(
                            answer(head.decode(), self) if callable(answer) else answer
                        )
                        if not stays:
                            break
                server.done.set()

        server = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        server.daemon_threads, server.heads, server.done = True, [], threading.Event()
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


def post(url, *, transport=None, body=b"{}", headers=KEY):
    with ExitStack() as stack:
        transport = transport or stack.enter_context(closing(Transport(url)))
        bounds = Bounds(transport.watcher, 60, 60, 1 << 20)
        with transport.post(url, [body], headers, bounds) as (status, _, pieces):
            return status, b"".join(pieces)


@pytest.mark.parametrize(
    "reply",
    [
        HELLO,
        HELLO + b"\r\nstray bytes",
        HELLO + HELLO,
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 200\nContent-Length: 5\n\nhello",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO,
        OK + b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nhe\r\n3 \r\nllo\r\n0\r\nSum: 1\r\n\r\n",
        OK + b"Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
        OK + b"Upgrade: h2\r\nConnection: Upgrade\r\nContent-Length: 5\r\n\r\nhello",
        OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(PACKED), PACKED),
    ],
)
def test_every_framing_gives_the_same_reply(reply, serve):
    assert post(serve(reply).url) == (200, b"hello")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (b"", "hung up"),
        (HELLO[:-1], "hung up"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n", "hung up"),
        (b"SSH-2.0-OpenSSH\r\n", "HTTP"),
        (OK + b"X: " + b"x" * (2 << 20), "grew past"),
        (OK + b"Content-Encoding: gzip\r\n\r\n" + BOMB, "grew past"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_broken_reply_is_no_reply(reply, reason, serve):
    with pytest.raises(NoReply, match=reason) as raised:
        post(serve(reply).url)
    assert not raised.value.unreachable


def test_a_refusal_is_read_though_the_request_was_not(serve):
    server = serve(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno", reads=False)
    assert post(server.url, body=bytes(32 << 20)) == (413, b"no")


def test_a_connection_that_the_server_closed_is_not_used(serve):
    def answer_and_hang_up(head, handler):
        handler.wfile.write(HELLO)
        handler.request.shutdown(socket.SHUT_WR)
        return b""

    server = serve(answer_and_hang_up)
    with closing(Transport(server.url)) as transport:
        post(server.url, transport=transport)
        server.done.wait()
        assert post(server.url, transport=transport) == (200, b"hello")


@pytest.mark.parametrize(("status", "method"), [(307, "POST"), (303, "GET")])
def test_a_redirect_takes_the_key_only_to_the_same_server(status, method, serve):
    def moved(head, handler):
        place = "/second" if " /first " in head else other.url
        return f"HTTP/1.1 {status} Moved\r\nLocation: {place}\r\nContent-Length: 0\r\n\r\n".encode()

    other, own = serve(HELLO), serve(moved, stays=True)
    assert post(f"{own.url}/first") == (200, b"hello")
    assert [head.count("secret") for head, _ in own.heads + other.heads] == [2, 2, 0]
    assert other.heads[0][0].startswith(method)


@pytest.mark.parametrize(
    "place", ["ftp://127.0.0.1/", "http://127.0.0.1:x/", "http://[/", "//a..b"]
)
def test_a_redirect_to_no_address_is_no_reply(place, serve):
    server = serve(f"HTTP/1.1 307 Moved\r\nLocation: {place}\r\nContent-Length: 0\r\n\r\n".encode())
    with pytest.raises(NoReply, match="is no HTTP address"):
        post(server.url)


def test_a_path_is_escaped_once_and_a_plain_proxy_gets_the_whole_address(serve, monkeypatch):
    relay = serve(HELLO)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", relay.url.replace("//", "//me:pw@"))
    assert post("http://Bücher.invalid:81/my v1/é%2F") == (200, b"hello")
    host, head = "xn--bcher-kva.invalid:81", relay.heads[0][0]
    assert head.startswith(f"POST http://{host}/my%20v1/%C3%A9%2F HTTP/1.1Host: {host}")
    assert "bWU6cHc=" in head


def test_a_header_cannot_add_another(serve):
    server = serve(HELLO)
    with pytest.raises(NoReply, match="control character"):
        post(server.url, headers={"anthropic-beta": "a\r\nX: y"})
    assert not server.heads


@pytest.mark.parametrize("proxy", [None, "http", "https"])
def test_tls_is_verified_and_kept_alive(proxy, serve, tmp_path, monkeypatch):
    pem, names = tmp_path / "own.pem", "subjectAltName=DNS:provider.invalid,IP:127.0.0.1"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=own", "-addext", names, "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    server = serve(HELLO, stays=True, tls=tls)

    def tunnel(head, handler):
        handler.wfile.write(OK + b"\r\n")
        with socket.create_connection(server.server_address) as far:
            ends = {far: handler.request, handler.request: far}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
                ends[ready].sendall(data)
        return b""

    url, relay = server.url, serve(tunnel, tls=tls if proxy == "https" else None)
    for name in ("no_proxy", "NO_PROXY", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    if proxy:
        url = "https://provider.invalid/v1"
        monkeypatch.setenv("https_proxy", relay.url.replace("//", "//me:pw@"))
    with pytest.raises(NoReply, match="CERTIFICATE_VERIFY_FAILED") as raised:
        post(url)
    assert raised.value.unreachable
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with closing(Transport(url)) as transport:
        replies = [post(url, transport=transport, body=bytes(200_000)) for _ in range(3)]
    assert replies == [(200, b"hello")] * 3
    assert len({peer for _, peer in server.heads}) == 1
    assert all("bWU6cHc=" not in head for head, _ in server.heads)
    assert all("bWU6cHc=" in head and "secret" not in head for head, _ in relay.heads)
    assert bool(relay.heads) == bool(proxy)
