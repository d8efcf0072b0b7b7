"""The command among closed pipes, closed terminals, signals and low limits."""

import errno
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

import sealrun
from sealrun.core.errors import system_problem
from support import runs
from support.model import bash, say, steps, submit
from support.runs import RUNTIME, runtime

pytestmark = pytest.mark.slow


@pytest.fixture
def direct(model, tmp_path):
    data, folder = runs.doubling_tasks(tmp_path, 12), tmp_path / "run"
    model.script = runs.doubles_directly
    return [
        "run",
        "gsm8k",
        f"--data={data}",
        f"--run-dir={folder}",
        "--harness=direct",
        *model.flags,
    ]


def held(model):
    gate = runs.Gate()
    model.script = lambda request: gate.hold(runs.doubles_directly(request))
    return gate


def stored_score(tmp_path):
    return json.loads((tmp_path / "run/metrics.json").read_text())["score"]


def test_a_run_outlives_its_reader(direct, model, tmp_path):
    gate = held(model)
    with subprocess.Popen(
        [RUNTIME, *direct], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as runner:
        runner.stdout.readline()
        runner.stdout.close()
        gate.open()
    assert (runner.returncode, stored_score(tmp_path)) == (0, 1)


def test_a_closed_terminal_is_an_interruption(direct, model, tmp_path):
    gate = held(model)
    ours, theirs = pty.openpty()
    login = (
        "import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # Undoes nohup.
        "os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    )
    with subprocess.Popen([sys.executable, "-c", login, RUNTIME, *direct], stdin=theirs) as runner:
        os.close(theirs)
        runs.wait_for(lambda: gate.held)
        os.close(ours)
    gate.open()
    assert (runner.returncode, stored_score(tmp_path)) == (130, 0)


AT_IMPORT = """
import os, signal, sys
class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
def watch(event, arguments):
    if event == "import" and arguments[0] == "{module}":
        {interrupt}
sys.addaudithook(watch)
from sealrun.cli import main
main()
"""


@pytest.mark.parametrize(
    ("module", "interrupt"),
    [("typer", "signal.raise_signal(signal.SIGINT)"), ("pydantic", "Finalized()")],
)
def test_ctrl_c_during_start_up_is_quiet(module, interrupt, direct):
    code = AT_IMPORT.format(module=module, interrupt=interrupt)
    done = subprocess.run([sys.executable, "-c", code, *direct], capture_output=True, text=True)
    assert done.returncode == 128 + signal.SIGINT and "Traceback" not in done.stderr


def test_a_log_hears_of_a_long_call(direct, model):
    gate = held(model)
    code = "from sealrun.cli.display import terminal; terminal.LONGEST_SILENCE = 0.2\n"
    code += "from sealrun.cli import main; main()"
    command = [sys.executable, "-c", code, *direct, "--tasks=t3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as runner:
        line = next(line for line in runner.stderr if "running" in line)
        gate.open()
        runner.communicate()
    assert line.startswith("Still working after 0:00:") and line.endswith("0/1  running t3\n")


@pytest.mark.parametrize(
    ("limit", "status", "said"),
    [("-Sn 20", 0, ""), ("-n 44", 0, "2 at a time"), ("-n 20", 2, "too low for one trial")],
)
def test_a_low_limit_on_open_files_loses_no_reply(limit, status, said, direct, model, tmp_path):
    command = ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", RUNTIME, *direct, "--concurrency=12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status and said in done.stderr
    assert ("ulimit" in done.stderr) == bool(said)
    assert len(model.ledger) == (0 if status else 12 * stored_score(tmp_path))


@pytest.mark.parametrize(
    ("number", "fix"),
    [(errno.EMFILE, "ulimit -n"), (errno.ENOSPC, "Make room"), (errno.EACCES, "permissions")],
)
def test_a_system_error_is_named_for_what_it_is(number, fix):
    said = str(system_problem(OSError(number, os.strerror(number), "a/file")))
    assert said.startswith(f"{os.strerror(number)}: a/file.") and fix in said


def test_version_and_switches():
    assert runtime("--version").stdout.startswith("sealrun 0.")
    shown = runtime("run", "--help").stdout
    assert "--dry-run" in shown and "bool" not in shown.lower()


@pytest.mark.docker
def test_run_task_takes_a_config_and_shows_each_turn_as_it_comes(model, engine, tmp_path):
    gate = runs.Gate()
    model.script = steps(bash("printf 'made\\033[2J'"), lambda request: gate.hold(submit("2")))
    runs.doubling_tasks(tmp_path, 3)
    settings = {"benchmark": "gsm8k", "data": "doubling.jsonl", "limit": 1, "model": model.settings}
    (config := tmp_path / "one.yaml").write_text(json.dumps(settings))
    runner = runs.start_runtime("run-task", "t1", "--config", config, "--run-dir", tmp_path / "run")
    so_far = ""
    while "| made" not in so_far:
        so_far += runner.stderr.readline() or pytest.fail(so_far)
    (labels,) = (container["Labels"] for container in runs.containers_of(engine, runner.pid))
    gate.open()
    assert (labels["sealrun.run"], labels["sealrun.task"]) == (str(tmp_path / "run"), "t1")
    assert "Double 1." in so_far and "> bash: printf" in so_far and "made\\x1b[2J" in so_far
    assert "> submit_answer: 2" in runner.stderr.read()
    runner.communicate()
    assert stored_score(tmp_path) == 1


@pytest.mark.docker
def test_a_model_that_never_calls_a_tool_is_pointed_to_direct(model, tmp_path):
    data = runs.doubling_tasks(tmp_path, 2)

    def caveats(name, **more):
        report = sealrun.run(runs.settings(model, data, **more), tmp_path / name)
        return " ".join(report.runs[0].metrics["caveats"])

    model.script = lambda request: submit("2") if runs.number_asked(request) else say("0")
    assert "--harness direct" in caveats("never", limit=1)
    assert "never called" not in caveats("once") + caveats("direct", limit=1, harness="direct")
