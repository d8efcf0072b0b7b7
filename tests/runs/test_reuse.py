"""Which differences in a tool's output end the reuse of recorded replies."""

import time
from types import SimpleNamespace

import pytest

from sealrun.core.statuses import Status
from sealrun.store import replies
from sealrun.store.record import CallWriter, Request, read_calls
from sealrun.store.replies import FinishedReplies, SteadyReplies
from support.model import bash

NOW = int(time.time())
LS = "total 4\n-rw-r--r-- 1 agent agent {} {} a.txt\n"
PS = "  PID TTY          TIME CMD\n{:>5} ?        00:00:0{} {}\n"

SAME = [
    (LS.format(12, "Dec 31 23:59"), LS.format(12, "Jan  1 00:02")),
    (LS.format(12, "Mar  3  2024"), LS.format(12, "Jan 11 10:02")),
    ("Thu Dec 31 02:01:46 UTC 2026", "Fri Jan  1 11:00:00 UTC 2027"),
    ("Thu Dec 31 11:01:46 AM CET 2026", "Thu Dec 31 01:01:47 PM CET 2026"),
    ("Date: Thu, 31 Dec 2026 02:01:46 GMT", "Date: Fri, 01 Jan 2027 02:01:46 GMT"),
    ("Date:   Thu Dec 31 02:01:46 2026 +0000", "Date:   Fri Jan 1 02:01:47 2027 +0000"),
    ("Modify: 2026-12-31 02:01:46.123456789 +0000", "Modify: 2027-01-01 02:01:47.003456789 +0000"),
    ('{"at":"2026-12-31T02:01:46.120Z"}', '{"at":"2026-12-31T02:09:00.999Z"}'),
    ("INFO:root:2026-12-31 02:01:46,120 up", "INFO:root:2026-12-31 02:01:47,999 up"),
    ('[31/Dec/2026 02:01:46] "GET /" 200', '[01/Jan/2027 02:01:47] "GET /" 200'),
    ("12/31/26\n09:59", "01/01/27\n10:00"),
    ("Thursday, December 31, 2026", "Friday, January 1, 2027"),
    ("wrote log_20261231_020146.txt", "wrote log_20261231_020159.txt"),
    (f"{NOW - 500} {NOW}.25 {NOW}000", f"{NOW} {NOW + 1}.123456 {NOW}731"),
    ("===== 3 passed in 9.99s =====", "==== 3 passed in 10.01s ====="),
    ("\x1b[32m in \x1b[1m0.03s\x1b[0m", "\x1b[32m in \x1b[1m0.04s\x1b[0m"),
    ("Ran 2 tests in 0.001s\n\nOK", "Ran 2 tests in 0.020s\n\nOK"),
    ("real\t0m0.003s\nuser\t0m0.001s", "real\t1m2.503s\nuser\t0m0.000s"),
    ("real0m0.157s", "real0m0.247s"),
    ("real 0.01\nuser 0.00\nsys 0.00", "real 0.12\nuser 0.01\nsys 0.02"),
    ("ok  \tpkg\t0.004s\n--- PASS: TestA (0.00s)", "ok  \tpkg\t0.104s\n--- PASS: TestA (0.01s)"),
    ("✓ adds (3 ms)\nTime:  0.5 s\n900µs", "✓ adds (12 ms)\nTime:  1.25 s\n1.2ms"),
    ("# duration_ms 45.1\n  duration_ms: 0.5", "# duration_ms 102.77\n  duration_ms: 1"),
    ("Finished in 2 seconds, took 0.12", "Finished in 3 seconds, took 1.5"),
    ('{"elapsed": 0.5, "pid": 12}', '{"elapsed": 9.1e-05, "pid": 345}'),
    ("2 minutes ago", "1 hour ago"),
    ("Started, PID: 12\npid=12 ppid=1", "Started, PID: 345\npid=345 ppid=7"),
    ("[1]+ 12 Done\n(node:12) Warning", "[1]+ 345 Done\n(node:345) Warning"),
    ("bash: line 1:    12 Killed     x", "bash: line 1:   345 Killed     x"),
    ("Started server process [12]", "Started server process [345]"),
    (PS.format(7, 0, "sleep"), PS.format(1234, 1, "sleep")),
]
DIFFERENT = [
    ("42", "43"),
    ("0.25", "0.26"),
    ("1234567890", "1234567891"),
    ("20260101", "20260102"),
    (LS.format(12, "Dec 31 23:59"), LS.format(13, "Dec 31 23:59")),
    (LS.format("4M", "Dec 31 23:59"), LS.format("5M", "Dec 31 23:59")),
    (LS.format(2024, "Dec 31 23:59"), LS.format(2025, "Dec 31 23:59")),
    ("3 passed in 0.03s", "2 passed in 0.03s"),
    ("The trip takes 42 minutes", "The trip takes 43 minutes"),
    ("12 steps, 5m, 3 samples", "13 steps, 5m, 3 samples"),
    ("length 5m", "length 6m"),
    ("speed 12 m/s", "speed 13 m/s"),
    ("a.py:12:34: error", "a.py:12:35: error"),
    ("a.py:12:34 error", "a.py:13:34 error"),
    ("a.py:12:34:56 error", "a.py:12:34:57 error"),
    ("12:34:apple", "13:34:apple"),
    ("ratio 3:10", "ratio 3:12"),
    ("version 1.2.3", "version 1.2.4"),
    ("10.0.0.1:80", "10.0.0.2:80"),
    ("processed 12 rows, rapid 1", "processed 12 rows, rapid 2"),
    ("will process 12 rows", "will process 13 rows"),
    ("Process exited with code 0", "Process exited with code 1"),
    ("user 12", "user 13"),
    ("times: 5", "times: 6"),
    ("[1] 42", "[1] 43"),
    ("02:01:46 total 7", "02:01:47 total 8"),
    ("if x:\n  y", "if x:\n    y"),
    (PS.format(7, 0, "sleep 5"), PS.format(7, 0, "sleep 6")),
]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def asked(outputs, commands, role="agent", **fields):
    messages = [{"role": "user", "content": "Go."}]
    for command, output in zip(commands, outputs, strict=False):
        messages += [{"role": "assistant", **bash(command)}, {"role": "tool", "content": output}]
    return Request({"messages": messages, "model": "a", "tools": ["bash"], **fields}, role)


def record(folder, outputs, commands, role="agent"):
    """The call after the last output, whose reply is the last command."""
    writer = CallWriter(folder)
    number = writer.begin(asked(outputs, commands, role))
    response = {"choices": [{"message": bash(commands[-1])}]}
    writer.add("reply", number, response=response, usage={}, seconds=0.0)
    writer.close()
    return read_calls(folder)


def is_served(recorded, request):
    return recorded.take(recorded.as_recorded(request).key) is not None


def is_reused(folder, was, now, command="x", role="agent", **fields):
    recorded = SteadyReplies(record(folder, [was], [command, "y"], role), ())
    return is_served(recorded, asked([now], [command], role, **fields))


@pytest.mark.parametrize(("was", "now"), SAME + DIFFERENT, ids=range(len(SAME + DIFFERENT)))
def test_only_clocks_and_process_ids_may_differ(tmp_path, was, now):
    assert is_reused(tmp_path, was, now) == ((was, now) in SAME)


@pytest.mark.parametrize(
    ("command", "was", "now", "expected"),
    [
        ("sleep 9 & echo $!", "12\n", "345\n", True),
        ("sleep 9 &", "[1] 12\n", "[1] 345\n", True),
        ("echo $$; echo $RANDOM", "12\n7\n", "12\n8\n", False),
    ],
)
def test_a_bare_number_is_a_process_id_if_the_command_says_so(
    tmp_path, command, was, now, expected
):
    assert is_reused(tmp_path, was, now, command) == expected


@pytest.mark.parametrize("other", [{"role": "judge"}, {"model": "b"}, {"temperature": 0}])
def test_a_judge_or_other_settings_get_no_lookalikes_reply(tmp_path, other):
    assert not is_reused(tmp_path, "2026-01-01", "2026-01-02", **other)


def test_each_message_is_read_once(tmp_path, monkeypatch):
    read, steady = [], replies.steady
    monkeypatch.setattr(replies, "steady", lambda *texts: read.append(1) or steady(*texts))
    writer, commands = CallWriter(tmp_path), list(map(str, range(30)))
    for turn in range(30):
        number = writer.begin(asked(["0.1s"] * turn, commands))
        writer.add("refusal", number, message="", seconds=0.0)
    recorded = SteadyReplies(read_calls(tmp_path), ())
    assert all(is_served(recorded, asked(["0.2s"] * turn, commands)) for turn in range(30))
    assert len(read) == 2 * 30


@pytest.mark.parametrize(
    ("was", "now", "action", "expected"),
    [
        ("made /tmp/tmp.Ab12, 17 bytes", "made /tmp/tmp.Zz90, 230 bytes", "touch done", True),
        ("one passed\ntwo passed", "two passed\none passed", "touch done", True),
        ("made /tmp/tmp.Ab12", "made /tmp/tmp.Zz90", "cp /tmp/tmp.Ab12 done", False),
        ("the code is 17", "the code is 18", "echo 17 >done", False),
        ("installed six", "ERROR: cannot reach the index", "touch done", False),
    ],
)
def test_a_finished_agents_actions_are_played_if_they_can_be(tmp_path, was, now, action, expected):
    record(tmp_path, [was], ["x", action])
    finished = SimpleNamespace(folder=tmp_path, agents_ending=Status.SUBMITTED)
    assert is_served(FinishedReplies(finished, [], ()), asked([now], ["x"])) == expected


def test_an_agent_whose_time_ran_out_gets_no_further_call(tmp_path):
    record(tmp_path, [], ["x"])
    finished = SimpleNamespace(folder=tmp_path, agents_ending=Status.TIME_LIMIT)
    recorded = FinishedReplies(finished, [], ())
    assert [recorded.take(asked([], []).key)["kind"] for _ in range(2)] == ["reply", "late"]
