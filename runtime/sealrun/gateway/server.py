"""The HTTP server that a sandbox's loopback connections reach. It serves only these paths."""

import io
import re
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import httptools

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.control import in_background
from sealrun.core.statuses import Status, TrialEnded
from sealrun.gateway import mcp
from sealrun.gateway.apis import form
from sealrun.gateway.apis.api import Api
from sealrun.gateway.apis.table import APIS
from sealrun.gateway.gateway import Gateway

MAX_HEAD_BYTES = 128 << 10
MAX_BODY_BYTES = 48 << 20
SMALL_BODY_BYTES = 256 << 10  # Up to this, a request never waits for room.
KEEP_ALIVE_SECONDS = 10.0
_SLASHES = re.compile("^/+")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def serve(gateway: Gateway, connection: io.RawIOBase) -> None:
    """Answers the requests of one connection until it closes."""
    Handler(connection, gateway)


class Handler:
    def __init__(self, connection: io.RawIOBase, gateway: Gateway) -> None:
        self.gateway = gateway
        self.rfile = io.BufferedReader(connection)
        self.wfile = io.BufferedWriter(connection)
        self.close_connection = False
        while not self.close_connection and (head := self._read_head()):
            self.path, self.headers = head.path, head.headers
            self.close_connection = not (head.keeps_alive and head.method in ("GET", "POST"))
            if head.method == "POST":
                self.do_POST()
            else:
                self.do_GET()
            self.wfile.flush()

    def _read_head(self) -> "_Head | None":
        lines, room = [], MAX_HEAD_BYTES
        while (line := self.rfile.readline(room)).endswith(b"\n"):
            lines.append(line.rstrip() + b"\r\n")  # A script may end its lines with \n alone.
            room -= len(line)
            is_no_request = len(lines) == 1 and line.strip() and b" HTTP/" not in line
            if is_no_request or (line.isspace() and len(lines) > 1):
                break
        head = _Head(b"".join(lines))
        if not head.method and (line or lines):
            self._send_error(400, f"malformed headers, or over {MAX_HEAD_BYTES >> 10} KiB of them")
        elif head.headers.get("expect", "").lower() == "100-continue":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.wfile.flush()
        return head if head.method else None

    def do_GET(self) -> None:
        if self.path == "/mcp":
            self._send_error(405, "this server sends no messages of its own")
        else:
            self._send_error(404, "the gateway has no such path")

    def do_POST(self) -> None:
        try:
            with ExitStack() as self._held:
                self._route(urlsplit(self.path).path, self._read_body())
        except (form.BadRequest, TrialEnded) as error:
            self._send_error(400, self._explain(error))  # Harnesses give up soonest on a 400.

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TrialEnded):
            return f"the trial has ended: {self.gateway.end(error).status}"
        return str(error)

    def _route_to_model(self, path: str, body: bytearray) -> bool:
        for api in APIS.values():
            if (stated := api.served.read_path(path)) is not None:
                repeated = (api.layout.turns, *api.layout.preamble)
                self._answer(api, _found(self.gateway.reader.read(body, repeated)) | stated)
                return True
            for pattern, answer in api.answered_here.items():
                if pattern.fullmatch(path):
                    self._send_json(200, answer(_parse(body)))
                    return True
        return False

    def _route(self, path: str, body: bytearray) -> None:
        if self._route_to_model(path, body):
            return
        if path == "/mcp":
            if reply := mcp.answer(_parse(body), self.gateway.task.tools, self.gateway.call_tool):
                self._send_json(200, reply)
            else:
                self._send(202, b"", "application/json")
        elif path == "/answer/check":
            self._send_json(200, {"problem": self.gateway.task.format_problem(bytes(body))})
        elif path.startswith("/tools/"):
            self._send_json(200, self.gateway.call_tool(path.removeprefix("/tools/"), _parse(body)))
        else:
            self.do_GET()

    def _answer(self, api: Api, request: Json) -> None:
        if request.get("stream"):
            self._stream(api, request)
        else:
            with self.gateway.meter.passing_on():
                self._send_json(200, self._reply_to(api, request))
                self.wfile.flush()

    def _reply_to(self, api: Api, request: Json) -> Json:
        return self.gateway.answer(api.name, request, self.headers)

    def _stream(self, api: Api, request: Json) -> None:
        events = in_background(lambda: api.served.event_stream(self._reply_to(api, request)))
        if wait([events], KEEP_ALIVE_SECONDS).done:  # Until now an error can still be a status.
            self._send(200, events.result(), "text/event-stream")
            return
        self._send_head(200, "text/event-stream", "Transfer-Encoding: chunked")
        while not events.done():
            self._send_chunk(api.served.KEEP_ALIVE)
            wait([events], KEEP_ALIVE_SECONDS)
        try:
            self._send_chunk(events.result())
        except (form.BadRequest, TrialEnded) as error:
            self._send_chunk(api.served.error_event(_error(self._explain(error))))
        self._send_chunk(b"")

    def _send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.flush()

    def _read_body(self) -> bytearray:
        closing, self.close_connection = self.close_connection, True  # Until the body is read.
        try:
            if "chunked" in self.headers.get("transfer-encoding", "").lower():
                body = bytearray()
                while size := int(self.rfile.readline(100).partition(b";")[0], 16):
                    body += self._read(size, len(body))
                    self.rfile.readline(100)
                self.rfile.readline(100)
            else:
                body = self._read(int(self.headers.get("content-length", 0)), 0)
        except ValueError:
            raise form.BadRequest("the body's length is malformed") from None
        self.close_connection = closing
        return body

    def _read(self, size: int, so_far: int) -> bytearray:
        if size < 0:
            raise ValueError(size)
        if so_far + size > MAX_BODY_BYTES:
            raise TrialEnded(Status.CONTEXT_LIMIT, f"a request of over {MAX_BODY_BYTES >> 20} MiB")
        if so_far <= SMALL_BODY_BYTES < so_far + size:  # A chunked one may grow to the limit.
            expected = MAX_BODY_BYTES if "transfer-encoding" in self.headers else size
            self._held.enter_context(self.gateway.room_for(expected))
        # In few sizes: else each request of a growing history would leave a hole in the heap.
        step = 1 << max(0, size.bit_length() - 3)
        body = bytearray(size + -size % step)
        del body[self.rfile.readinto(memoryview(body)[:size]) :]
        return body

    def _send_error(self, status: int, message: str) -> None:
        self._send_json(status, _error(message, status))

    def _send_json(self, status: int, value: Json) -> None:
        self._send(status, quick_json.dumps(value, in_ascii=True), "application/json")

    def _send(self, status: int, body: bytes, content_type: str) -> None:
        self._send_head(status, content_type, f"Content-Length: {len(body)}")
        self.wfile.write(body)

    def _send_head(self, status: int, content_type: str, length: str) -> None:
        first = f"HTTP/1.1 {status} {_PHRASES[status]}"
        self.wfile.write(f"{first}\r\nContent-Type: {content_type}\r\n{length}\r\n\r\n".encode())


class _Head:
    """Of a request. It has no method unless it is whole and well formed."""

    def __init__(self, text: bytes) -> None:
        self.method = self.path = ""
        self.headers: dict[str, str] = {}  # By lower-case name.
        self._parser = httptools.HttpRequestParser(self)
        # A client that offers another protocol, as Java's does, goes on in this one.
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._parser.feed_data(text)
        del self._parser  # The two hold each other.

    def on_url(self, url: bytes) -> None:
        self.path = _SLASHES.sub("/", url.decode("latin-1"))

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        self.method = self._parser.get_method().decode()
        self.keeps_alive = self._parser.should_keep_alive()


def _error(message: str, status: int = 400) -> Json:
    """In a form that the clients of all the protocols read."""
    details = {"type": "invalid_request_error", "message": message, "code": status}
    return {"type": "error", "error": details}


def _parse(body: bytearray) -> Json:
    return _found(form.json_object(body))


def _found(value: Json | None) -> Json:
    if value is None:
        raise form.BadRequest("the body is not a JSON object")
    return value
