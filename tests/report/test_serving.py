"""`runtime view --serve`, through the command."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import sealrun
from report.browser import asked_path, browse, pass_on
from report.scripted_runs import HOSTILE, SECRET
from sealrun import benchmarks
from sealrun.report.runs import read_runs
from sealrun.report.viewer.site import run_id, task_key
from support.model import call, calls, say, steps
from support.runs import runtime, settings, start_runtime, wait_for


@contextmanager
def served(*arguments):
    process = start_runtime("view", *arguments, "--serve", "--json")
    try:
        url = urlsplit(json.loads(process.stdout.readline())["report"])
        assert url.hostname == "127.0.0.1"
        yield url.port, url.path.rstrip("/")
    finally:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]


def test_serves_the_report_alone_and_only_under_its_own_name(hostile_runs, tmp_path):
    def get(path, host=None, token=None):
        connection = HTTPConnection("127.0.0.1", port)
        path = (own if token is None else token) + path
        connection.request("GET", path, headers={"Host": host} if host else {})
        return connection.getresponse()

    copy = shutil.copytree(hostile_runs, tmp_path / "run")
    with served(copy, "--hide-references") as (port, own):
        assert b"Sealrun report" in get("/").read()
        name = f"{run_id(read_runs(copy)[0])}/{task_key(HOSTILE)}-1"
        trial = get(f"/report_files/trials/{name}.js", "localhost:9000")
        assert trial.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert b"click 2 done" in (content := trial.read()) and SECRET.encode() not in content
        for host in ("reports.invalid", f"127.0.0.1.invalid:{port}", "localhost@other.invalid"):
            assert get("/report_files/data.js", host).status == 403
        for token in ("", own[:-1], f"{own}x", own.swapcase(), "/%C3%A9", f"/x/..{own}"):
            for path in ("/", "/index.html", "/report_files/data.js", f"/?token={own[1:]}"):
                refusal = get(path, token=token)
                assert refusal.status == 403 and own[1:].encode() not in refusal.read()
        assert own[1:].encode() not in get("/", "reports.invalid").read()
        stored = copy / "grid.json"
        for path in ("/grid.json", "/report_files/", f"/{stored}", f"/../../../../..{stored}"):
            assert get(path).status == 404
        assert "another --port" in runtime("view", copy, "--serve", "--port", port, expect=2).stderr
        stored.write_text("{")
        assert get("/report_files/data.js").status == 200
    assert not (copy / "report").exists()


@pytest.mark.docker
def test_an_open_page_follows_a_trial_turn_by_turn(engine, model, tmp_path, monkeypatch):
    def visit(page, expect):
        from urllib.request import urlopen

        def let_the_model_reply():
            urlopen(page.url.replace("index.html", "reply")).close()

        expect(page.get_by_text("Live", exact=True)).to_be_visible()
        page.get_by_role("link", name="1 running").click()
        page.locator("a.mark").click()
        expect(page.get_by_text("Waiting for the model.")).to_have_count(1)
        page.get_by_text("What the model was sent").click()
        for clicks in (1, 2):
            let_the_model_reply()
            expect(page.locator(".output")).to_have_count(clicks)
            expect(page.locator(".pill")).to_have_text("running")
        expect(page.locator(".turns details").first).to_have_attribute("open", "")
        let_the_model_reply()
        expect(page.locator(".pill")).to_have_text("partly right")
        expect(page.get_by_text("Live", exact=True)).to_have_count(0)

    def relay(connection):
        if (path := asked_path(connection)) == "/reply":
            allowed.release()
            connection.write(b"HTTP/1.0 204 No Content\r\n\r\n")
        elif path:
            pass_on(connection, port, own + path)

    def script(request):
        if "tools" not in request:
            return say("yes")
        allowed.acquire(timeout=300)
        return steps(calls(call("click")), calls(call("click")), say("done"))(request)

    allowed, model.script = threading.Semaphore(0), script
    monkeypatch.setitem(benchmarks._BUILT_IN, "clicks", "report.scripted_runs:Clicks")
    with ThreadPoolExecutor() as pool:
        pool.submit(sealrun.run, settings(model, None, "clicks", harness="direct"), tmp_path / "r")
        try:
            wait_for(lambda: model.requests)
            with served(tmp_path / "r") as (port, own):
                browse(engine, None, visit, serve=relay)
        finally:
            allowed.release(3)
