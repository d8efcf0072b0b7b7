"""`runtime search`."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import sealrun
from agents.test_programs import episode, finish, shell
from sealrun.report.search.lines import matching_lines
from sealrun.report.search.matches import matches
from sealrun.store.attempt import Attempt, Header
from sealrun.store.record import CallWriter, Request, read_calls
from sealrun_agents.pins import PINS
from support import runs
from support.model import call
from support.runs import RUNTIME, runtime

STORED = Path(__file__).parents[1] / "promises"


def found(paths, pattern, *keys, **filters):
    every = matches(paths, re.compile(pattern), **filters)
    return [tuple(match[key] for key in keys) for match in every]


def test_each_line_comes_once_at_its_turn_however_the_history_is_resent(tmp_path):
    attempt = Attempt(tmp_path, 1, Header(task_id="t", epoch=1, task_digest=""))
    writer = CallWriter(attempt.folder)

    def ask(messages, reply, role="agent"):
        number = writer.begin(Request({"messages": messages}, role))
        if reply:
            response = {"choices": [{"message": reply}]}
            writer.add("reply", number, response=response, usage={}, seconds=1.0)

    def said(role, text, **more):
        return {"role": role, "content": text, **more}

    made = {"id": "same", **call("bash", command='cd a\necho "é x"')}
    acts = said("assistant", "reply x", tool_calls=[made], reasoning_content="thought x")
    start = [said("system", "system x"), said("user", [{"type": "text", "text": "user x\r\n"}])]
    output = said("tool", json.dumps({"output": "no\noutput x\n"}), tool_call_id="same")
    ask(start, acts)
    ask([said("user", "A title?")], said("assistant", "title x"))
    ask([said("user", "oracle x")], said("assistant", "no"), role="oracle")
    ask([*start, acts, output], acts)
    rewritten = [said("system", "system x\nlater x"), start[1], acts, output, acts, output]
    ask(rewritten, None)
    ask([*rewritten, said("user", "Sum up.")], said("assistant", "summary x"))
    ask([start[0], said("user", "user x")], said("assistant", "done"))

    reply = [("thinking", "thought x"), ("reply", "reply x"), ("command", 'echo "é x"')]
    assert list(matching_lines(attempt, re.compile('x"?$'))) == [
        *[(0, "system", "system x"), (0, "user", "user x"), *((1, *part) for part in reply)],
        *[(2, "reply", "title x"), (2, "task-model", "oracle x"), (1, "output", "output x")],
        *[*((3, *part) for part in reply), (3, "system", "later x"), (3, "output", "output x")],
        (5, "reply", "summary x"),
    ]


def test_outcomes_and_roles_narrow_it(rivals, endings):
    def tasks(run, *outcomes):
        return [id for (id,) in found([run], "Double", "task_id", outcomes=outcomes)]

    assert tasks(rivals[1], "failed") == tasks(rivals[1], "wrong") == ["t17", "t18"]
    assert tasks(rivals[1], "unscored") == tasks(rivals[1], "Provider_Error") == ["t0"]
    assert len(tasks(rivals[1], "right")) == 17
    assert tasks(endings, "crashed", "refused")[:2] == ["t0", "t1"]
    assert {"t0", "t1", "t2"} <= set(tasks(endings, "failed"))
    assert found([endings], "line 7 of", "task_id", "role") == [("t0", "log")]
    for role, heard in {"prompt": "user", "assistant": "reply"}.items():
        assert set(found([rivals[0]], r"\b6\b", "role", roles=[role])) == {(heard,)}


def test_released_runs_are_searched_with_their_tests_and_judges(tmp_path):
    run = shutil.copytree(STORED / "c8bfaf1/harbor", tmp_path / "run")
    (run / "tasks/a/run_1/verifier/test-stdout.txt").write_bytes(b"ok\n\xff FAILED test_a\n")
    (tmp_path / "private").write_text("FAILED on the host")
    (run / "tasks/b/run_1/stdout.log").symlink_to(tmp_path / "private")
    last = len(read_calls(run / "tasks/a/run_1"))
    assert found([run], "FAILED", "task_id", "turn", "role") == [("a", last, "tests")]
    every = set(found([STORED / "c8bfaf1", STORED / "format_1"], ".", "run", "role"))
    roles = {"system", "user", "command", "output"}
    for name in ("c8bfaf1/claude-code", "format_1/codex", "format_1/react"):
        assert roles <= {role for run, role in every if run == str(STORED / name)}
    assert (str(STORED / "c8bfaf1/judged"), "judge") in every


def test_the_command_has_greps_habits(rivals, hostile_runs):
    folder = rivals[0].parent
    lines = runtime("search", folder, rivals[0], "-iF", "DOUBLE 7.").stdout.splitlines()
    assert [shlex.split(line.partition("  ")[0]) for line in lines] == [
        [str(run), "t7", "--turn", "0"] for run in sorted(rivals)
    ]
    assert json.loads(runtime("search", folder, "DOUBLE", "--json", expect=1).stdout) == []
    listed = json.loads(runtime("search", rivals[0], ".", "-l", "--json").stdout)
    assert [match["task_id"] for match in listed] == [f"t{n}" for n in range(20)]
    hostile = runtime("search", hostile_runs, "done").stdout
    assert r"done \x1b[2J\u202e" in hostile and "\x1b" not in hostile
    for arguments, complaint in {
        (folder,): "a run and then a pattern",
        (folder, "a("): "add -F",
        (folder, "[[:digit:]]"): "Python regular expression",
        (folder, "a", "--role", "robot"): "Choose from: system",
        (folder / "absent", "a"): "not a run folder",
    }.items():
        assert complaint in runtime("search", *arguments, expect=2).stderr


def test_it_ends_with_its_reader(rivals):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([RUNTIME, "search", rivals[0], "."], **pipes) as search:
        search.stdout.close()
        assert (search.stderr.read(), search.wait()) == (b"", 141)


@pytest.mark.docker
@pytest.mark.parametrize(
    "harness", ["react", *(pytest.param(name, marks=pytest.mark.full) for name in PINS)]
)
def test_a_match_names_the_turn_at_which_a_shell_finds_its_work(model, tmp_path, harness):
    second = "echo $((6 * 42)) > /output/answer.txt; echo pin$((40 + 2))"
    model.script = episode(shell("true"), shell(second), shell("rm /output/answer.txt"), finish())
    settings = runs.settings(model, None, harness=harness, limit=1)
    sealrun.run(settings, run := tmp_path / "run")
    asked = (
        "assistant",
        "user",
        "output",
    )  # A code agent acts in its replies, and is told as a user.
    (command,) = found([run], r"pin\$", "turn", roles=["assistant"])
    (output,) = found([run], "pin42", "turn", "task_id", roles=asked)
    assert command == output[:1]
    entered = runtime("shell", run, output[1], "--turn", output[0], input="cat /output/answer.txt")
    assert entered.stdout.strip() == "252"
