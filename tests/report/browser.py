"""Runs a function of a Playwright page on a report, in Chromium in a container with no network."""

import inspect
import json
import socket
import textwrap

from sealrun.core.clock import Clock
from sealrun.sandbox.backend import GATEWAY_URL, Resources, Spec
from sealrun.sandbox.docker.backend import DockerBackend
from sealrun.sandbox.docker.running.container import DockerSandbox
from sealrun.sandbox.session.session import Program

DRIVER = """
import json, sys, traceback
from playwright.sync_api import expect, sync_playwright
import visitor

expect.set_options(timeout=60_000)
root, starts, arguments = json.loads(sys.argv[1])

def run(browser, name, start):
    requests, problems = [], []
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(60_000)
    page.context.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    seen = {"value": None, "failure": None, "requests": requests, "problems": problems}
    try:
        page.goto(f"{root}{start}index.html")
        page.wait_for_selector("h1")
        seen["value"] = getattr(visitor, name)(page, expect, *arguments)
    except Exception:
        seen["failure"] = traceback.format_exc()
    seen["outside"] = [url for url in requests if not url.startswith(root)]
    page.close()
    return seen

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
    print(json.dumps({name: run(browser, name, start) for name, start in starts.items()}))
"""


def browse(engine, report, visit, *arguments, screenshots=None, serve=None):
    """Only the source of `visit(page, expect, ...)` travels. Files in /output come back.

    With `serve`, the page comes from that function, through the container's loopback port.
    """
    more = {"screenshots": screenshots, "serve": serve}
    seen = browse_each(engine, report, {visit: ""}, *arguments, **more)[visit.__name__]
    assert not seen["failure"], seen["failure"]
    assert seen["problems"] == []
    assert seen["requests"]
    assert seen["outside"] == []
    return seen


def browse_each(engine, report, starts, *arguments, helpers=(), screenshots=None, serve=None):
    """Several visits in one browser, each from its own folder. Gives what each saw, by name."""
    root = f"{GATEWAY_URL}/" if serve else "file:///workspace/"
    sources = (textwrap.dedent(inspect.getsource(each)) for each in (*helpers, *starts))
    files = {"/tmp/visitor.py": "\n".join(sources).encode(), "/tmp/driver.py": DRIVER.encode()}
    orders = [root, {visit.__name__: start for visit, start in starts.items()}, arguments]
    program = Program(["python3", "/tmp/driver.py", json.dumps(orders)], files=files)
    resources = Resources(memory_bytes=2 << 30, cpus=2, pids=512)
    sandbox = DockerSandbox(
        engine,
        Spec(DockerBackend(engine).images.ours("browser"), resources, report and report.parent),
    )
    outcome = sandbox.run(program, Clock(600), output=screenshots, serve=serve)
    assert outcome.exit_code == 0, outcome.stderr.decode()
    return json.loads(outcome.stdout)


def asked_path(connection):
    request = b""
    while b"\r\n\r\n" not in request and (more := connection.read(1 << 16)):
        request += more
    return request.split()[1].decode() if request else None


def pass_on(connection, port, path):
    """Answers the browser with what the server on the host's loopback has at `path`."""
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        while part := server.recv(1 << 14):
            connection.write(part)
