"""The real agent in a real container, driven by a scripted model."""

import base64
import json
import struct

import pytest

import sealrun
from sealrun_agents.react.shell import HeadAndTail
from support import runs
from support.model import bash, call, calls, error, say, steps, submit, tool_results

docker = pytest.mark.docker


@pytest.fixture
def play(model, tmp_path):
    """Runs one task whose answer is 0. Returns its result line, and what the tools said."""

    def run(*replies, data=None, **limits):
        model.script = steps(*replies)
        source = (data, "dataspace") if data else (runs.doubling_tasks(tmp_path, 1),)
        report = sealrun.run(runs.settings(model, *source, limits=limits), tmp_path / "run")
        return report.runs[0].results[0], tool_results(model.requests[-1])

    return run


def saved(tmp_path, line):
    return json.loads((tmp_path / "run" / line["attempt"] / "run.json").read_text())


@docker
def test_results_give_the_exit_code_and_both_streams(play, model):
    line, said = play(
        bash("echo out; echo err >&2; exit 3"),
        bash("printf '\\xff\\x00 你好'; cat; yes | head -1"),
        bash("echo " + "x" * 200_000 + " | wc -c"),
        bash("grep SigBlk /proc/self/status"),
        bash("exec >&- 2>&-; sleep 0.2; exit 4"),
        submit("0"),
    )
    assert said == [
        "[exit code 3]\nout\nerr\n",
        "[exit code 0]\n\ufffd\x00 你好y\n",
        "[exit code 0]\n200001\n",
        f"[exit code 0]\nSigBlk:\t{0:016}\n",
        "[exit code 4]\n",
    ]
    assert (line["status"], line["score"]) == ("submitted", 1)
    names = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert names == ["bash", "view_image", "submit_answer"]


@docker
def test_a_timeout_kills_the_whole_tree_and_keeps_partial_output(play):
    loop = "while :; do echo {0} >> /tmp/log; sleep 0.02; done"
    _, said = play(
        bash(f"(setsid bash -c '{loop.format('older')}' &) ; sleep 0.1"),
        bash(
            f"echo begun; ({loop.format('child')}) & "
            f"(setsid bash -c '{loop.format('daemon')}' &); {loop.format('parent')}",
            timeout=3,
        ),
        bash("sort -u /tmp/log; : > /tmp/log; sleep 1; echo then; sort -u /tmp/log"),
        submit("0"),
    )
    assert said[1].startswith("[timed out after 3 s") and said[1].endswith("begun\n")
    assert said[2].split()[3:] == ["child", "daemon", "older", "parent", "then", "older"]


@docker
def test_the_model_cannot_raise_the_command_timeout(play):
    _, said = play(bash("sleep 600", timeout=900), submit("0"), command_timeout=0.5)
    assert said[0].startswith("[timed out after 0.5 s")


@docker
def test_a_background_child_neither_hangs_the_call_nor_dies(play):
    _, said = play(
        bash("(sleep 1; head -c 1M /dev/zero; touch /tmp/done; sleep 600) & echo started"),
        bash("until [ -e /tmp/done ]; do sleep 0.1; done; echo lived"),
        submit("0"),
    )
    assert said == ["[exit code 0]\nstarted\n", "[exit code 0]\nlived\n"]


@docker
def test_out_of_memory_is_named_and_the_task_goes_on(play):
    line, said = play(
        bash("python3 -c 'x = b\"x\" * (1 << 30)'"), bash("kill -9 $$"), submit("0"), memory="128m"
    )
    assert said[0].startswith("[exit code 137; out of memory")
    assert said[1] == "[exit code 137]\n"
    assert line["score"] == 1


@docker
def test_a_gigabyte_of_output_fits_in_a_small_container(play, tmp_path):
    flood = "import os\nfor _ in range(10_000): os.write(1, '数'.encode() * 33_334)"
    line, said = play(
        bash(f'echo -n a; python3 -c "{flood}"; echo -n z'), submit("0"), memory="64m"
    )
    head, gap, tail = said[0].removeprefix("[exit code 0]\n").split("\n")
    assert (head, tail) == ("a" + "数" * 9_999, "数" * 9_999 + "z")
    assert gap == "[truncated: 333,320,002 characters omitted]"
    assert line["score"] == 1
    assert sum(p.stat().st_size for p in (tmp_path / "run").rglob("*")) < 1 << 20


@pytest.mark.parametrize(("size", "is_cut"), [(99, False), (100, False), (101, True)])
def test_only_output_over_the_cap_is_flagged(size, is_cut):
    output = HeadAndTail(100)
    for byte in ("é" * size).encode():
        output.add(bytes([byte]))
    assert ("truncated" in output.text()) == is_cut
    assert output.text().count("é") == min(size, 100)


@docker
def test_odd_calls_each_get_a_reply_and_the_history_stays_valid(play, tmp_path):
    twins = [{"id": "same", **call("bash", command=f"echo {n}")} for n in (1, 2)]
    line, said = play(
        calls(*twins),
        calls(call("bash", '{"command": "ech'), call("bash", "[1]"), call("bash", command=5)),
        calls(call("browse", url="x"), call("bash", command="true", timeout="soon")),
        calls(call("bash", command="nul \0"), call("view_image", path="/etc/passwd")),
        say(None),
        calls(call("submit_answer", answer=" ")),
        calls(call("submit_answer", answer=0)),
    )
    assert said[:2] == ["[exit code 0]\n1\n", "[exit code 0]\n2\n"]
    expected = ["not valid JSON", "JSON object", "string argument", "no tool 'browse'", "soon"]
    expected += ["null byte", "cannot be read as an image", "Not accepted: the answer is empty"]
    for words, result in zip(expected, said[2:], strict=True):
        assert words in result
    assert line["score"] == 1
    assert saved(tmp_path, line)["malformed_tool_calls"] == 2
    record = (tmp_path / "run" / line["attempt"] / "calls.jsonl").read_text()
    assert json.dumps('{"command": "ech') in record


@docker
def test_reasoning_goes_back_to_a_provider_that_sends_it(play):
    def thinking(reply):
        def answer(request):
            earlier = [m for m in request["messages"] if m["role"] == "assistant"]
            if any(message.get("reasoning_content") != "hmm" for message in earlier):
                return error(400, "reasoning_content is missing")
            return reply | {"reasoning_content": "hmm"}

        return answer

    line, _ = play(*[thinking(bash("true"))] * 3, thinking(submit("0")))
    assert (line["score"], line["usage"]["calls"]) == (1, 4)


@docker
@pytest.mark.parametrize(
    ("reply", "limits", "status", "model_calls"),
    [
        (say("0"), {}, "no_answer", 3),
        (calls(call("bash", "{"), call("browse")), {"max_turns": 0}, "no_answer", 10),
        (bash("true"), {"max_turns": 2}, "turn_limit", 2),
        (bash("true"), {"max_turns": 0, "max_actions": 2}, "turn_limit", 5),
        (bash("true"), {"max_tokens": 200}, "token_limit", 2),
    ],
)
def test_the_agents_own_failures_score_zero(play, reply, limits, status, model_calls):
    line, _ = play(reply, **limits)
    assert (line["status"], line["score"], line["usage"]["calls"]) == (status, 0, model_calls)


@docker
def test_only_a_call_that_works_resets_the_count_of_wasted_replies(play):
    wasted = [say("hm"), calls(call("browse")), submit(" ")] * 3
    line, _ = play(
        *wasted, calls(call("browse"), call("bash", command="false")), *wasted, say("hm")
    )
    assert (line["status"], line["usage"]["calls"]) == ("no_answer", 20)
    assert line["explanation"] == "10 replies in a row achieved nothing"


@docker
def test_a_run_stored_without_the_guard_replays_without_it(play, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sealrun.runs.plan.WASTED_TURNS", "unread")
        line, _ = play(*[calls(call("browse"))] * 12, submit("0"))
    assert line["score"] == 1
    assert sealrun.replay(tmp_path / "run", tmp_path / "again").exit_code == 0


@docker
def test_a_file_left_at_the_time_limit_is_a_draft(play, tmp_path):
    line, _ = play(bash("echo 0 > /output/answer.txt; sleep 600"), timeout=5)
    assert (line["status"], line["score"]) == ("time_limit", 0)
    assert saved(tmp_path, line)["draft"] == "output/answer.txt"


@docker
def test_an_agent_that_kills_its_harness_has_crashed(play):
    line, _ = play(bash("kill -9 $PPID"))
    assert (line["status"], line["score"]) == ("crashed", 0)
    assert line["explanation"] == "react was killed by signal 9."


@docker
def test_tables_are_checked_for_format_only_and_images_are_shrunk(play, model, tmp_path):
    draw = "from PIL import Image; Image.new('RGB', (3200, 800), 'red').save('/tmp/wide.bmp')"
    line, said = play(
        bash(
            f"printf 'a,b\\n1\\n' > /tmp/ragged; printf 'a\\nno\\n' > /tmp/ok; "
            f'python3 -c "{draw}"'
        ),
        calls(call("view_image", path="/tmp/wide.bmp"), call("submit_answer", path="/tmp/ragged")),
        calls(call("submit_answer", path="/dev/zero")),
        calls(call("submit_answer", path="/tmp/ok")),
        data=runs.release(tmp_path / "release", ["secret-word"]),
    )
    assert said[2].startswith("Not accepted") and "is not a file" in said[3]
    assert (line["status"], line["score"], line["usage"]["calls"]) == ("submitted", 0, 4)
    assert "secret-word" in line["explanation"] and "secret-word" not in json.dumps(model.requests)
    assert (tmp_path / "run/predictions/task_1/prediction.csv").read_text() == "a\nno\n"
    url = model.requests[2]["messages"][-1]["content"][0]["image_url"]["url"]
    assert struct.unpack(">II", base64.b64decode(url.partition(",")[2])[16:24]) == (1600, 400)
    assert "tesseract" in model.requests[0]["messages"][0]["content"]
