"""What every back end must pass: isolation, limits, output collection, death with the runner.

It uses only the contract. The tests of bubblewrap, Podman and Ray each run it once more.
"""

import io
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

import sealrun
from sealrun.benchmarks import open_benchmark
from sealrun.benchmarks.base import OpenedFor
from sealrun.core.clock import Clock
from sealrun.core.control import in_background
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.runs.experiment import launch
from sealrun.sandbox.backend import (
    GATEWAY_URL,
    MIB,
    TOOLS_FOLDER,
    Need,
    Resources,
    Shared,
    Spec,
    Unsupported,
)
from sealrun.sandbox.choice import open_backend
from sealrun.sandbox.docker.backend import DockerBackend
from sealrun.sandbox.docker.engine import connect
from sealrun.sandbox.docker.running.reaper import PID_LABEL
from sealrun.sandbox.folders import sweep_scratch
from sealrun.sandbox.guest.frames import PORT, THIS_PYTHON
from sealrun.sandbox.images.recipes import TASK_IMAGES, ImageError
from sealrun.sandbox.payloads import own_tools
from sealrun.sandbox.peers import Peers
from sealrun.sandbox.session.session import Program
from support import runs

pytestmark = pytest.mark.docker

# The arguments of `open_backend`, by the back end's name.
BACK_ENDS = json.loads(os.environ.get("SEALRUN_TEST_BACK_ENDS", "null")) or {"docker": {}}
# The limits that this back end cannot enforce on this machine. It must then say so.
UNENFORCED = os.environ.get("SEALRUN_TEST_UNENFORCED", "").split()


@pytest.fixture(scope="module", params=BACK_ENDS)
def choice(request):
    return BACK_ENDS[request.param]


@pytest.fixture(scope="module")
def backend(choice):
    with closing(open_backend(**choice)) as opened:
        yield opened


@pytest.fixture(scope="module")
def image(backend):
    return backend.images.ours("base")


@pytest.fixture
def shell(backend, image, tmp_path):
    def run(script, inputs=None, seconds=120, **resources):
        with backend.place(Spec(image, Resources(**resources), inputs)) as sandbox:
            program = Program(["bash", "-c", script])
            return sandbox.run(program, Clock(seconds), output=tmp_path / "out")

    return run


def processes_named(marker):
    """Every back end under test runs on this machine's kernel."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path] if path.read_bytes().startswith(marker.encode()) else []
    return found


def test_no_sandbox_is_left_once_a_back_end_has_closed(choice, image):
    marker = f"left-{uuid.uuid4().hex}"
    with closing(open_backend(**choice)) as opened:
        ours = {"label": f"{PID_LABEL}={os.getpid()}"}
        api = connect().api if isinstance(opened, DockerBackend) else None
        before = {each["Id"] for each in api.containers(all=True, filters=ours)} if api else set()
        opened.run(Spec(image), Program(["bash", "-c", f"exec -a {marker} sleep 600 &"]), 120)
    assert processes_named(marker) == []
    assert not api or {each["Id"] for each in api.containers(all=True, filters=ours)} <= before


def test_a_listener_on_the_host_is_unreachable(shell):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        ended = shell(f"echo hello > /dev/tcp/127.0.0.1/{port}; cat /proc/net/route")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        socket.create_connection(("127.0.0.1", port)).close()  # It was there to be reached.
    assert b"Connection refused" in ended.stderr
    assert len(ended.stdout.splitlines()) <= 1


def test_localhost_resolves_and_cannot_be_redirected(shell):
    look_up = 'import socket; print(socket.gethostbyname("localhost"))'
    ended = shell(f"echo 127.0.0.2 localhost >/etc/hosts; python3 -c '{look_up}'")
    assert ended.stdout == b"127.0.0.1\n"


def test_no_root_capabilities_or_writes_outside_the_scratch_folders(shell, tmp_path):
    (inputs := tmp_path / "in").mkdir(mode=0o777)
    inputs.chmod(0o777)
    ended = shell(
        "id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; "
        "for d in / /var/tmp /workspace /tmp /output ~; do touch $d/x && echo wrote $d; done; "
        "echo forged > /proc/1/fd/1; kill -9 1; kill -2 1; echo alive",
        inputs,
    )
    assert ended.stdout.decode().splitlines() == [
        "1000",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        *("wrote /tmp", "wrote /output", "wrote /home/agent"),
        "alive",
    ]


def test_python_run_in_the_supervisors_fork_is_as_apart_as_any_program(backend, image):
    code = (
        "import os, sys\n"
        "assert not {'re', 'enum', 'collections'} & set(sys.modules), 'a slow start'\n"
        "print([n for n in range(99) if os.path.lexists(f'/proc/self/fd/{n}')], os.environ['X'])\n"
        "os.system('echo forged > /proc/1/fd/1; cat /proc/1/fd/0')\n"
        "raise KeyError('its own')"
    )
    program = Program([*THIS_PYTHON, code], environment={"X": "given"})
    ended = backend.run(Spec(image), program, 120)
    assert (ended.exit_code, ended.stdout) == (1, b"[0, 1, 2] given\n")
    assert ended.stderr.count(b"Permission denied") == 2
    assert b"KeyError: 'its own'" in ended.stderr


def test_limits_hold_and_are_fitted_to_the_host(shell, backend, image):
    forks = "import os,time\nfor n in range(99):\n if not os.fork(): time.sleep(99)"
    ended = shell(
        f"head -c 5M /dev/zero > /output/big; python3 -c '{forks}'",
        output_bytes=MIB,
        pids=32,
        cpus=9999,
        memory_bytes=1 << 60,
    )
    assert b"No space left" in ended.stderr
    assert b"BlockingIOError" in ended.stderr or "process" in UNENFORCED
    with backend.place(Spec(image, Resources(memory_bytes=1 << 60, cpus=9999))) as sandbox:
        fitted, notes = sandbox.spec.resources, " ".join(sandbox.notes)
    for limit in ("memory", "process"):
        assert (f"the {limit} limit is not enforced" in notes) == (limit in UNENFORCED)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert fitted.cpus == os.cpu_count() and fitted.memory_bytes < memory


HOARDS = {
    "private": "x = b'x' * (1 << 30)",
    "shared": "m = mmap.mmap(-1, 1 << 28); [m.write(bytes(1 << 20)) for _ in range(256)]",
    "memfd": "f = os.memfd_create('x'); [os.write(f, bytes(1 << 20)) for _ in range(256)]",
    "files": "open('/dev/shm/x', 'wb').write(bytes(60 << 20)); x = b'x' * (80 << 20)",
}


@pytest.mark.parametrize("kind", HOARDS)
def test_a_program_that_takes_too_much_memory_is_reported(shell, kind):
    is_enforced = "memory" not in UNENFORCED
    code = f"import mmap, os, time; {HOARDS[kind]}; time.sleep({20 * is_enforced})"
    assert shell(f'exec python3 -c "{code}"', memory_bytes=128 * MIB).out_of_memory == is_enforced


def test_pages_that_forks_share_count_once_and_a_kill_is_not_taken_for_memory(shell):
    code = "import os, time; x = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.5)"
    assert shell(f'python3 -c "{code}"', memory_bytes=128 * MIB).exit_code == 0
    assert not shell("kill -9 $$").out_of_memory


def test_only_regular_files_come_back_and_they_belong_to_the_user(shell, tmp_path):
    (secret := tmp_path / "secret").write_text("host secret")
    ended = shell(
        f"ln -s {secret} link; ln -s {tmp_path} folder-link; mkfifo pipe; truncate -s 1T sparse; "
        "touch $'esc\\e[2J'; mkdir -p locked/deep; echo kept > locked/deep/file; "
        "chmod 4000 locked/deep/file; chmod 000 locked/deep locked"
    )
    out = tmp_path / "out"
    assert [str(p.relative_to(out)) for p in out.rglob("*") if not p.is_dir()] == [
        "locked/deep/file"
    ]
    assert (out / "locked/deep/file").read_text() == "kept\n"
    assert len(ended.not_collected) == 5
    for path in out.rglob("*"):
        assert path.stat().st_uid == os.getuid()
        assert path.stat().st_mode & (0o600 | stat.S_ISUID) == 0o600
    shutil.rmtree(out)


def test_a_flood_on_stdout_is_cut_to_its_head_and_tail(shell):
    ended = shell("echo first; head -c 100M /dev/zero; echo last")
    assert ended.stdout.startswith(b"first") and ended.stdout.endswith(b"last\n")
    assert b"bytes omitted" in ended.stdout and len(ended.stdout) < 6 * MIB


def test_files_that_only_their_owner_may_read_arrive_too(shell, tmp_path):
    (inputs := tmp_path / "private").mkdir(mode=0o700)
    (inputs / "a.txt").write_text("for the agent")
    (inputs / "a.txt").chmod(0o600)
    assert shell("cat /workspace/a.txt", inputs).stdout == b"for the agent"


def test_inputs_that_reach_outside_are_refused(shell, tmp_path):
    (inputs := tmp_path / "in").mkdir()
    (inputs / "gold").symlink_to("../gold.csv")
    with pytest.raises(UserError, match="is a link"):
        shell("true", inputs)
    (inputs / "gold").unlink()
    os.mkfifo(inputs / "pipe")
    with pytest.raises(UserError, match="socket, pipe or device"):
        shell("true", inputs)


def test_nothing_of_the_runner_or_of_an_earlier_sandbox_is_there(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNERS_OWN", "its-secret")
    (secret := tmp_path / "secret").write_text("its-secret")
    assert shell("touch /tmp/left ~/left /output/left").exit_code == 0
    ended = shell(f"env; cat {secret}; find /tmp ~ /output -name left; echo /proc/[0-9]*")
    assert b"its-secret" not in ended.stdout and b"left" not in ended.stdout
    assert len(ended.stdout.splitlines()[-1].split()) == 2  # The supervisor and the shell.


def test_a_connection_to_the_gateway_reaches_the_runner(backend, image):
    def serve(connection):
        connection.write(connection.read(5).upper())

    address = GATEWAY_URL.removeprefix("http://").replace(":", "/")
    program = Program(["bash", "-c", f"exec 3<>/dev/tcp/{address}; printf hello >&3; cat <&3"])
    with backend.place(Spec(image)) as sandbox:
        assert sandbox.run(program, Clock(120), serve=serve).stdout == b"HELLO"


MODEL_CALLER = """
import os, socket, sys
def begin(body):
    peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    peer.sendall(b"POST /v1 %09d" % len(body) + body)
    return peer, body
def end(peer, body):
    with peer, peer.makefile("rb") as reply:
        print(reply.read() == body[::-1])
end(*begin(b"short"))
end(*begin(os.urandom(5 << 20)))
for call in [begin(os.urandom(1 << 20)) for _ in range(3)]:
    end(*call)
begin(b"")[0].close()
end(*begin(b"is the other gone?"))
"""


def test_model_calls_arrive_whole_and_a_caller_that_left_is_known(backend, image, choice):
    served, has_left = [], threading.Event()

    def serve(connection):
        served.append(connection)
        assert connection.peek().startswith(b"POST /v1")
        file = io.BufferedReader(connection)
        if not (body := file.read(int(file.read(18)[9:]))):
            runs.wait_for(lambda: connection.is_gone)
            has_left.set()
        elif not body.endswith(b"gone?") or has_left.wait(60):
            connection.write(body[::-1])

    program = Program(["python3", "-c", MODEL_CALLER, str(PORT)])
    with backend.place(Spec(image)) as sandbox:
        assert sandbox.run(program, Clock(120), serve=serve).stdout.split() == [b"True"] * 6
    is_local = choice.get("sandbox") == "bubblewrap" and choice.get("executor") != "ray"
    skipped_the_stream = [not connection.delivered for connection in served]
    assert skipped_the_stream[0] == is_local and (sum(skipped_the_stream) > 1) == is_local


def test_a_program_is_stopped_by_its_clock_or_on_request(shell, backend, image):
    assert shell("sleep 600", seconds=0.2).exit_code is None
    stop, marker = Stop(), uuid.uuid4().hex

    def stop_once_started():
        while not (processes_named(marker) or stop.wait(0.05)):
            pass
        stop.set()

    program = Program(["bash", "-c", f"(exec -a {marker} sleep 600) & wait"])
    with backend.place(Spec(image)) as sandbox:
        in_background(stop_once_started)
        assert sandbox.run(program, Clock(120), stop=stop).exit_code is None
    assert stop.is_set and not processes_named(marker)


def needing(backend, *needs):
    """A back end that lacks something must say so by name."""
    try:
        backend.require(*needs)
    except Unsupported as refusal:
        pytest.skip(str(refusal))


@pytest.fixture(scope="module")
def writable(backend, image):
    needing(backend, Need.WRITABLE_ROOT)
    volumes = {TOOLS_FOLDER: own_tools(backend)}

    @contextmanager
    def opened(image=image):
        with (
            backend.place(Spec(image, volumes=volumes, is_writable=True)) as sandbox,
            sandbox.open(Clock(120), NEVER) as session,
        ):
            yield sandbox, session

    return opened


def script(text, user="root", **more):
    return Program(["bash", "-c", text], {"PATH": "/usr/bin"}, directory="/", user=user, **more)


def said(session, text, **more):
    ended = session.call(script(text, **more), 120)
    return (ended.stdout + ended.stderr).decode().split()


def test_root_writes_a_disk_that_is_thrown_away_and_cannot_reach_the_stream(writable):
    with writable() as (_, session):
        assert said(session, "touch /etc/left && echo $UID $HOME") == ["0", "/root"]
        assert said(session, "kill -9 1; (: >/proc/1/fd/1) 2>&- || echo closed") == ["closed"]
        assert said(session, f"touch {TOOLS_FOLDER}/x 2>&- || echo fixed") == ["fixed"]
    with writable() as (_, session):
        assert said(session, "ls /etc | grep left") == []


def test_a_program_runs_as_its_user_and_owns_its_files(writable, backend):
    needing(backend, Need.OTHER_USERS)
    with writable() as (_, session):
        text = "id -u; echo $HOME; touch /new/own && echo wrote; touch /etc/x 2>&- || echo refused"
        words = said(session, text, user="agent", files={"/new/file": b""})
        assert words == ["1000", "/home/agent", "wrote", "refused"]
        assert said(session, "id -u; id -g", user="77:88") == ["77", "88"]
        assert "no user nobody-here" in " ".join(said(session, "true", user="nobody-here"))


def test_stopping_one_program_spares_its_services_and_other_programs(writable):
    text = "bash -c 'exec -a service sleep 600' & (exec -a foreground sleep 600); touch /went-on"
    with writable() as (_, session):
        other = session.start(script("exec -a other sleep 600"))
        harness = session.start(script(text))
        said(session, "until pgrep -f ^foreground && pgrep -f ^service; do sleep .02; done")
        assert session.wait(harness, Clock(0)).exit_code is None
        dying = "for _ in {1..100}; do pgrep -f ^foreground >/dev/null || break; sleep .02; done"
        names = said(session, f"{dying}; ps -eo args; ls /")
        assert {"service", "other", "foreground", "went-on"} & set(names) == {"service", "other"}
        assert session.is_running(other)


def test_files_go_in_and_out_with_their_modes(writable, tmp_path):
    (given := tmp_path / "given" / "deep").mkdir(parents=True)
    (given / "run").write_text("#!/bin/sh\necho ran")
    (given / "run").chmod(0o700)
    (given / "big").write_bytes(big := os.urandom(20 * MIB))
    (given / "link").symlink_to("run")
    with writable() as (_, session):
        session.put(given.parent, "/in")
        assert said(session, "/in/deep/link; test -x /in/deep/big || echo plain") == [
            "ran",
            "plain",
        ]
        assert len(session.fetch("/in", tmp_path / "out", 30 * MIB)) == 1  # The link.
        assert "over the output limit" in session.fetch("/in/deep/big", tmp_path / "one", MIB)[0]
    out = tmp_path / "out" / "deep"
    assert (out / "big").read_bytes() == big
    assert [os.access(out / name, os.X_OK) for name in ("run", "big")] == [True, False]


def test_a_snapshot_shares_only_the_network(writable, backend):
    needing(backend, Need.SNAPSHOTS, Need.CHANGES)
    address = GATEWAY_URL.removeprefix("http://").replace(":", "/")
    with writable() as (sandbox, session):
        said(session, "echo before >/note; rm /usr/bin/tac; (exec -a service sleep 600) &")
        changes = sandbox.changes(session)
        assert (changes["/note"], changes["/usr/bin/tac"]) == ("added", "removed")
        session.serve_with(lambda connection: connection.write(b"served"))
        with session.attended(), sandbox.open_snapshot(session, NEVER) as copy:
            text = f"cat /note; touch /secret; pgrep -f ^service; cat </dev/tcp/{address}"
            assert said(copy, text) == ["before", "served"]
        assert said(session, "ls / | grep secret; pgrep -cf ^service") == ["1"]


def test_a_tasks_image_is_built_and_needs_no_python_or_c_library(rooms, backend, image, tmp_path):
    needing(backend, Need.BUILDS)
    (tmp_path / "note").write_text("copied")
    tag, log = f"{TASK_IMAGES}:conformance", io.StringIO()
    text = 'FROM scratch\nCOPY note /app/\nENV A=b=c\nWORKDIR /app\nUSER 7\nENTRYPOINT ["/go"]'
    built = backend.images.build_task(tag, tmp_path, text, log, NEVER)
    config = backend.images.config(built)
    assert (config.environment["A"], config.directory, config.user) == ("b=c", "/app", "7")
    assert list(config.entrypoint) == ["/go"]
    with (
        rooms(built, bare={"/data": Shared("data")}) as placed,
        Peers(placed, ignore) as peers,
        peers.open("bare", Clock(120), NEVER) as session,
    ):
        assert python_in(session, CLIENT, TO="bare:80") == ["ConnectionRefusedError"]
        code = "import ssl; print(open('note').read())"
        program = Program([*THIS_PYTHON, code], directory="/app", user="root")
        assert session.call(program, 120).stdout == b"copied\n"
    with pytest.raises(ImageError):
        text = f"FROM {image.tag}\nRUN echo its $((6 * 7)) words; false"
        backend.images.build_task(f"{tag}-broken", tmp_path, text, log, NEVER)
    assert "its 42 words" in log.getvalue()


SET_UP_POWERS = 1 << 12 | 1 << 8  # NET_ADMIN and SETPCAP
# Answers with its name, the caller's address, and all that came before the half-close.
SERVER = """
import os, socket, threading
name, host, port = os.environ["AS"].split()
family = socket.AF_INET6 if host == "::" else socket.AF_INET
listener = socket.create_server((host, int(port)), family=family, dualstack_ipv6=host == "::")
def answer(peer, caller):
    with peer, peer.makefile("rb") as file:
        peer.sendall(f"{name} {caller[0].rpartition(':')[2]} ".encode() + file.read())
if not os.fork():
    while True:
        threading.Thread(target=answer, args=listener.accept()).start()
"""
CLIENT = """
import os, socket
for target in os.environ["TO"].split():
    host, port, size = (target + ":0").split(":")[:3]
    try:
        peer = socket.create_connection((host, port))
    except OSError as error:
        print(type(error).__name__)
        continue
    peer.sendall(data := os.urandom(int(size)))
    peer.shutdown(socket.SHUT_WR)
    name, caller, echo = peer.makefile("rb").read().split(b" ", 2)
    print(f"{name.decode()}<{caller.decode()}" if echo == data else "garbled")
"""


def ignore(event, **fields):
    pass


def python_in(session, code, **variables):
    program = Program([*THIS_PYTHON, code], variables, directory="/", user="root")
    ended = session.call(program, 120)
    assert ended.exit_code == 0, ended.stderr
    return ended.stdout.decode().split()


@pytest.fixture(scope="module")
def rooms(backend, image):
    needing(backend, Need.WRITABLE_ROOT, Need.SNAPSHOTS)
    volumes = {TOOLS_FOLDER: own_tools(backend)}

    def place(image=image, **shared):
        return backend.place_together(
            {
                name: Spec(image, volumes=volumes, is_writable=True, names=[name], shared=mounts)
                for name, mounts in shared.items()
            }
        )

    return place


# Podman and Ray are slow to start so many, and the next test joins peers there too.
@(pytest.mark.full if BACK_ENDS.keys() & {"podman", "ray"} else pytest.mark.docker)
def test_peers_reach_each_other_by_name_and_nothing_else(rooms, monkeypatch):
    monkeypatch.setattr("sealrun.sandbox.guest.frames.MAX_PEER_CONNECTIONS", 10)  # The runner's.
    events, refused = [], "ConnectionRefusedError"
    with (
        rooms(main={}, api={}, db={}) as placed,
        Peers(placed, lambda _, **fields: events.append(tuple(fields.values()))) as peers,
        peers.open("main", Clock(0), NEVER) as main,
        peers.open("api", Clock(0), NEVER) as api,
    ):
        at = dict(zip(peers.names[:3], peers.names[3:], strict=True))
        python_in(api, SERVER, AS="api 0.0.0.0 8000")
        python_in(api, SERVER, AS="private 127.0.0.1 9000")
        with api.attended():
            with peers.open("db", Clock(0), NEVER) as db:
                python_in(db, SERVER, AS="db :: 8000")
                python_in(db, SERVER, AS="named db 80")
                with db.attended():
                    python_in(main, SERVER, AS="own 0.0.0.0 8000")
                    heard = python_in(main, CLIENT, TO="api:8000:3000000 db:8000 db:80 main:8000")
                    assert heard == [f"{n}<{at['main']}" for n in ("api", "db", "named", "own")]
                    closed = "api:9000 api:80 api:8377"
                    assert python_in(main, CLIENT, TO=closed) == [refused] * 3
                with main.attended():
                    assert python_in(db, CLIENT, TO="main:8000") == [f"own<{at['db']}"]
            assert python_in(main, CLIENT, TO="db:8000") == [refused]
            # More than may be open at once, so each must have been let go.
            assert python_in(main, CLIENT, TO="api:8000 " * 20) == [f"api<{at['main']}"] * 20
            with (
                main.attended(),
                Peers(placed, ignore) as others,
                others.open("main", Clock(0), NEVER) as stranger,
            ):
                assert python_in(stranger, CLIENT, TO="api:8000 main:8000") == [refused] * 2
    to_others = [("main", "api", 8000), ("main", "db", 8000), ("main", "db", 80)]
    assert events == [*to_others, ("db", "main", 8000)]


def test_peers_share_folders_with_each_other_and_with_a_snapshot(rooms):
    late = Shared("late", is_for_snapshot=True)
    mounts = {
        "main": {"/etc/skel": Shared("data"), "/late/in": late},
        "db": {"/seen": Shared("data", is_read_only=True), "/late": Shared("late")},
    }
    with rooms(**mounts) as placed, ExitStack() as held:
        peers = held.enter_context(Peers(placed, ignore))
        main, db = (held.enter_context(peers.open(name, Clock(0), NEVER)) for name in mounts)
        powers = said(main, "grep ^Cap /proc/1/status /proc/self/status | cut -f2")
        assert len(powers) == 10 and not any(int(each, 16) & SET_UP_POWERS for each in powers)
        said(main, "echo shared >/etc/skel/note; rm -rf /late; ln -s /mnt /late")
        text = "cat /seen/note; ls /seen/.bashrc; touch /seen/x 2>&- || echo fixed"
        assert said(db, f"{text}; echo hi >/late/f") == ["shared", "/seen/.bashrc", "fixed"]
        python_in(db, SERVER, AS="db 0.0.0.0 5432")
        assert said(main, "ls /late/") == []
        with db.attended(), main.attended(), placed["main"].open_snapshot(main, NEVER) as copy:
            assert said(copy, "cat /etc/skel/note /late/in/f") == ["shared", "hi"]
            assert python_in(copy, CLIENT, TO="db:5432") == [f"db<{peers.names[2]}"]
        main.limit_disk(MIB)
        said(main, "head -c 3M /dev/zero >/etc/skel/large")
        main.limit_disk(MIB)
        assert main.has_passed_disk
        with Peers(placed, ignore) as again, again.open("db", Clock(0), NEVER) as fresh:
            assert said(fresh, "ls /seen/note /late/f 2>&-") == []


RUNNER = """
import json, sys
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.choice import open_backend
from sealrun.sandbox.session.session import Program
backend = open_backend(**json.loads(sys.argv[1]))
backend.run(Spec(backend.images.ours("base")), Program(["bash", "-c", sys.argv[2]]), 600)
"""


def test_it_dies_with_its_runner(choice):
    marker = uuid.uuid4().hex
    script = f"setsid bash -c 'exec -a {marker} sleep 600' & exec -a {marker} sleep 600"
    with subprocess.Popen([sys.executable, "-c", RUNNER, json.dumps(choice), script]) as runner:
        try:
            runs.wait_for(lambda: len(processes_named(marker)) == 2)
        finally:
            runner.kill()
    runs.wait_for(lambda: not processes_named(marker), 50)  # Sooner than a missed heartbeat would.


RUNNER_OF_PEERS = """
import json, sys
from sealrun.core.clock import Clock
from sealrun.core.stop import NEVER
from sealrun.sandbox.backend import Shared, Spec
from sealrun.sandbox.choice import open_backend
from sealrun.sandbox.peers import Peers
from sealrun.sandbox.session.session import Program
backend = open_backend(**json.loads(sys.argv[1]))
image, shared = backend.images.ours("base"), {"/data": Shared("data")}
specs = {name: Spec(image, is_writable=True, names=[name], shared=shared) for name in "ab"}
program = Program(["bash", "-c", sys.argv[2]], directory="/")
with backend.place_together(specs) as rooms, Peers(rooms, print) as peers:
    print(peers._folders["data"], flush=True)
    with peers.open("a", Clock(0), NEVER) as a, peers.open("b", Clock(0), NEVER) as b:
        a.start(program)
        with a.attended():
            b.call(program, 600)
"""


@pytest.mark.full
def test_peers_and_their_folders_go_with_their_runner(backend, choice):
    needing(backend, Need.WRITABLE_ROOT)
    marker = uuid.uuid4().hex
    command = [sys.executable, "-c", RUNNER_OF_PEERS, json.dumps(choice)]
    script = f"touch /data/x; exec -a {marker} sleep 600"

    def is_left():
        sweep_scratch()  # As the next runner would. bubblewrap has no reaper.
        if os.path.isabs(folder):
            return os.path.exists(folder)
        return bool(connect().api.volumes({"name": folder})["Volumes"])

    with subprocess.Popen([*command, script], stdout=subprocess.PIPE, text=True) as runner:
        try:
            folder = runner.stdout.readline().strip()
            runs.wait_for(lambda: len(processes_named(marker)) == 2)
            assert is_left()
        finally:
            runner.kill()
    runs.wait_for(lambda: not processes_named(marker) and not is_left(), 50)


def test_it_serves_the_grader(backend):
    with closing(
        open_benchmark("humaneval", split="sample", purpose=OpenedFor(backend))
    ) as benchmark:
        case, row = benchmark.load()[0], runs.read_rows(benchmark.files[0])[0]
        answers = (row["prompt"] + row["canonical_solution"], "return None")
        assert [benchmark.score(case.reference, a.encode()).score for a in answers] == [1, 0]


def test_it_serves_the_browser_beside_an_agent(backend, tmp_path):
    settings = sealrun.RunSettings(
        benchmark="componentbench", tasks=["text_input-mui-T91"], model={"name": "scripted"}
    )
    assert launch([settings], tmp_path / "run", backend).runs[0].score == 1
