"""`runtime shell`, with piped input and on a real terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios

import pytest

import sealrun
from sealrun_data.dataspace import SAMPLE_RELEASE
from support import runs
from support.model import bash, steps, submit
from support.runs import RUNTIME, runtime

pytestmark = pytest.mark.docker

TASK = SAMPLE_RELEASE / "input/task_1"
NO_PYTHON = SAMPLE_RELEASE.parent / "harbor/no-python"


def test_piped_input_runs_as_the_agent_would(tmp_path):
    script = "id -u; pwd; ls /workspace; touch /workspace/x; sleep 99 & seq 200000; exit 7\n"
    done = runtime("shell", TASK, input=script, cwd=tmp_path, expect=7)
    lines = done.stdout.splitlines()
    assert lines[:2] == ["1000", "/output"] and len(lines) > 200_002
    assert lines[-200_000:] == list(map(str, range(1, 200_001)))
    assert "Read-only file system" in done.stderr and not os.listdir(tmp_path)


def test_a_terminal_has_a_size_job_control_and_is_left_as_it_was(engine):
    ours, theirs = pty.openpty()
    before, seen = termios.tcgetattr(theirs), bytearray()

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def expect(text, after_typing=""):
        os.write(ours, after_typing.encode())
        while text.encode() not in seen:
            assert select.select([ours], [], [], 120)[0], seen
            seen.extend(os.read(ours, 4096))
        seen.clear()

    resize(31, 97)
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", login, RUNTIME, "shell", TASK], stdin=theirs
    ) as shell:
        try:
            expect("31 97", "stty size\r")
            resize(40, 120)
            expect("40 120", "while stty size | grep -q 31; do sleep 0.1; done; stty size\r")
            # One lasting program: bash goes on with a loop if Ctrl-C finds a command just ending.
            expect("at 2", "sh -c 'echo at $((1 + 1)); exec sleep 600'\r")
            expect("^C", "\x03")
            expect("stopped with 130", "echo stopped with $?\r")
            expect("exit", "exit 5\r")
            assert shell.wait(60) == 5
        finally:
            shell.kill()
    assert termios.tcgetattr(theirs) == before
    runs.wait_for(lambda: not runs.containers_of(engine, shell.pid), 10)
    os.close(ours)
    os.close(theirs)


def test_a_run_is_replayed_to_a_turn_with_no_key(model, tmp_path, monkeypatch):
    model.script = steps(
        bash("touch one; (sleep 600 &); date +%N"), bash("touch two"), bash("rm one"), submit("0")
    )
    data = runs.doubling_tasks(tmp_path, 1)
    run = sealrun.run(runs.settings(model, data, limits={"max_turns": 4}), tmp_path / "run").folder
    stored = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    model.requests.clear()
    monkeypatch.delenv("SCRIPTED_KEY")
    look = "echo $(ls) $(cat /proc/*/comm | grep sleep)"

    assert runtime("shell", run, "t0", "--turn", 0, input=look).stdout == "\n"
    second = runtime("shell", run, "t0", "--turn", 2, input=look)
    assert second.stdout == "one two sleep\n"
    assert "> bash: touch two" in second.stderr and "Before turn 2 the agent saw" in second.stderr
    assert runtime("shell", run, "t0", input=look).stdout == "answer.txt two sleep\n"

    for arguments, advice in (
        (["t0", "--turn=5"], "from 0 to 4"),
        (["t9"], "It has run: t0"),
        ([], "name both"),
        (["t0", "--memory=1g"], "own settings"),
    ):
        assert advice in runtime("shell", run, *arguments, expect=2).stderr
    assert not model.requests
    assert stored == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_a_task_folder_is_replayed_in_its_own_image_without_its_tests(model, tmp_path):
    model.script = steps(bash("echo one > made"), bash("echo two > made"))
    settings = runs.settings(model, NO_PYTHON, "harbor", limits={"max_turns": 2})
    run = sealrun.run(settings, tmp_path / "run").folder
    look = "echo $(id -u) $PWD $(cat made) $(which python3) $(ls /tests /solution)"
    assert runtime("shell", run, "no-python", "--turn=1", input=look).stdout == "0 /app one\n"
    assert runtime("shell", NO_PYTHON, input=look).stdout == "0 /app\n"
