"""Serves the report on loopback, and writes it again while a page follows its runs."""

import logging
import mimetypes
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from sealrun.core.errors import UserError
from sealrun.report.runs import RunPaths, read_groups
from sealrun.report.viewer.content import read_inside
from sealrun.report.viewer.site import FILES, PAGE, STATIC, Site

ADDRESS = "127.0.0.1"
# Any other name could be a web site's own, pointed at loopback. A tunnel may change the port.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",  # The data are scripts, which any site can load.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
REST_TO_WORK = 4  # So that following a large run leaves the machine to that run.

log = logging.getLogger(__name__)


class _LiveReport:
    def __init__(self, run_paths: RunPaths, folder: Path, hide_references: bool) -> None:
        self._run_paths = run_paths
        self._folder = folder
        self._site = Site(folder / FILES, hide_references, is_served=True)
        self._lock = threading.Lock()
        self._due = 0.0
        self._problem = ""
        shutil.copyfile(STATIC / PAGE, folder / PAGE)
        self._site.write(read_groups(run_paths, with_baselines=True))

    def read(self, name: str) -> bytes | None:
        with self._lock:
            is_index = name in (f"{FILES}/revision.js", f"{FILES}/data.js")
            if is_index and time.monotonic() >= self._due:
                self._write_again()
            return read_inside(self._folder, name, -1)

    def _write_again(self) -> None:
        started = time.monotonic()
        try:
            self._site.write(read_groups(self._run_paths, with_baselines=True))
        except (UserError, OSError) as error:
            if str(error) != self._problem:
                log.warning("The report stays as it was: %s", error)
            self._problem = str(error)
            self._site.write_revision("The runs cannot be read: this page is not updated")
        self._due = started + (1 + REST_TO_WORK) * (time.monotonic() - started)


class ReportServer(ThreadingHTTPServer):
    report: _LiveReport
    # Every account of the machine can reach loopback. A cookie would go to all of its ports.
    token: str

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.server_port}/{self.token}/"


@contextmanager
def report_server(
    run_paths: RunPaths, port: int = 0, *, hide_references: bool = False
) -> Iterator[ReportServer]:
    """Its files are in a temporary folder, so no request can name a file of a run."""
    try:
        server = ReportServer((ADDRESS, port), _Handler)
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from None
    with server, tempfile.TemporaryDirectory(prefix="sealrun-report-") as folder:
        server.token = secrets.token_urlsafe(24)
        server.report = _LiveReport(run_paths, Path(folder), hide_references)
        yield server


class _Handler(BaseHTTPRequestHandler):
    server: ReportServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # The page was closed.
            super().handle()

    def do_GET(self) -> None:
        path, own = self.path.partition("?")[0], f"/{self.server.token}/"
        has_token = secrets.compare_digest(path[: len(own)].encode(), own.encode())
        if not (has_token and _OWN_HOST.fullmatch(self.headers.get("Host", ""))):
            advice = "Open the whole address that `runtime view --serve` printed"
            return self.send_error(HTTPStatus.FORBIDDEN, explain=advice)
        name = path.removeprefix(own) or PAGE
        if (content := self.server.report.read(name)) is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        kind = mimetypes.guess_type(name)[0] or "text/plain"
        for header in (_HEADERS | {"Content-Type": kind}).items():
            self.send_header(*header)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        return None
