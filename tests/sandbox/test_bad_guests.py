"""A real container whose process 1 is not our supervisor."""

import marshal
import os

import pytest

import sealrun
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.docker.running import container
from sealrun.sandbox.guest import frames
from sealrun.sandbox.session import bootstrap, link, session
from support import runs

pytestmark = pytest.mark.docker

READY = frames.encode(frames.READY, b"[0, 0]")
EXIT = READY + frames.encode(frames.EXIT, b"[0, false]")
FILE = frames.encode(frames.FILE, b"a")
GUESTS = {
    "garbage": (b"Segmentation fault\n", "unknown kind"),
    "huge frame": (READY + frames.HEADER.pack(frames.DATA, 1, 1 << 31), "over the limit"),
    "huge repeat": (READY + frames.encode(frames.REPEAT, b"\xff"), "past the limit"),
    "silence": (b"", "sent nothing"),
    "malformed report": (READY + frames.encode(frames.EXIT, b"{"), "malformed"),
    "out of turn": (READY + FILE, "out of turn"),
    "path traversal": (EXIT + frames.encode(frames.FILE, b"../../run.json"), "unsafe name"),
    "absolute path": (EXIT + frames.encode(frames.FILE, b"/tmp/x"), "unsafe name"),
    "endless files": (EXIT + FILE * 1001, "more output than its limit"),
}


@pytest.mark.parametrize("name", GUESTS)
def test_a_bad_guest_ends_only_its_own_trial(name, model, engine, tmp_path, monkeypatch):
    sent, reason = GUESTS[name]
    bad_guest = f"import os, time; os.write(1, {sent!r}); time.sleep(600)"
    create = container.DockerSandbox._create
    guests = iter([bad_guest, container.BOOTSTRAP])

    def create_next(self, *arguments):
        guest = next(guests)
        monkeypatch.setattr(container, "BOOTSTRAP", guest)
        silent = name == "silence" and guest is bad_guest
        monkeypatch.setattr(link, "SILENCE_LIMIT", 1 if silent else 60)
        return create(self, *arguments)

    monkeypatch.setattr(container.DockerSandbox, "_create", create_next)
    model.script = runs.doubles_with_tools
    settings = runs.settings(model, runs.doubling_tasks(tmp_path, 2), concurrency=1)
    report = sealrun.run(settings, tmp_path / "run")

    assert runs.by_task(report, "status") == {"t0": "sandbox_error", "t1": "submitted"}
    assert runs.by_task(report, "score") == {"t0": None, "t1": 1}
    assert reason in runs.by_task(report, "explanation")["t0"]
    runs.wait_for(lambda: not runs.containers_of(engine, os.getpid()))


def test_a_container_ends_itself_when_heartbeats_stop(model, engine, tmp_path, monkeypatch):
    sources = marshal.loads(bootstrap._supervisor_source()[10:])[-1]
    source = bootstrap._for_bootstrap(
        [s.replace("TIMEOUT = 60.0", "TIMEOUT = 1.0") for s in sources]
    )
    monkeypatch.setattr(bootstrap, "_supervisor_source", lambda: source)
    monkeypatch.setattr(link, "HEARTBEAT_INTERVAL", 9999)
    model.script = lambda request: runs.bash("sleep 600")
    report = sealrun.run(runs.settings(model, runs.doubling_tasks(tmp_path, 1)), tmp_path / "run")
    assert "container died" in runs.by_task(report, "explanation")["t0"]


def test_a_python_of_another_version_compiles_the_supervisor(backend, base_image, monkeypatch):
    sources = marshal.loads(bootstrap._supervisor_source()[10:])[-1]
    payload = marshal.dumps((b"another version", b"not its bytecode", sources), 2)
    monkeypatch.setattr(bootstrap, "_supervisor_source", lambda: b"%010d" % len(payload) + payload)
    assert backend.run(Spec(base_image), session.Program(["echo", "ran"]), 120).stdout == b"ran\n"
