"""Task folders in real sandboxes: the order of a trial, and what keeps its verdict honest."""

import json
import uuid

import pytest

import sealrun
from sealrun_data.harbor.folder import SAMPLES, find_tasks
from support import runs
from support.model import bash, call, calls, steps, submit
from support.task_folders import DONE, rewarding, run_tasks, write_task

pytestmark = pytest.mark.docker

SEALED = '[environment]\nnetwork_mode = "no-network"\n'
SERVICE = "nohup bash -c 'exec -a service sleep 600' >/dev/null 2>&1 &"


def result_of(report, task="task"):
    *_, last = sorted((report.folder / "tasks" / task).glob("run_*"))
    return json.loads((last / "run.json").read_text()) | {"folder": last}


def with_model(model, data, **more):
    return sealrun.RunSettings(
        benchmark="harbor", data=data, model=runs.settings(model, data).model, **more
    )


@pytest.fixture
def task(tmp_path):
    return lambda toml=SEALED, **parts: write_task(tmp_path / "task", toml, **parts)


@pytest.mark.full
def test_oracle_passes_every_sample_and_nop_none(tmp_path):
    done = runs.runtime("data", "validate", "harbor", "--split=sample", "--oracle", cwd=tmp_path)
    count = len(find_tasks(SAMPLES))
    assert f"{count} of {count} tasks are sound" in done.stdout


def test_a_user_that_the_image_lacks_is_the_tasks_fault(task, tmp_path):
    result = result_of(run_tasks(task(f'[agent]\nuser = "agen"\n{SEALED}'), tmp_path / "run"))
    assert (result["status"], result["score"]) == ("task_error", None)
    assert result["reason"] == "the image has no user agen"


def test_the_format_is_followed(task, tmp_path):
    folder = task(
        'artifacts = [{source = "out", destination = "kept", exclude = ["*.tmp"]}]\n'
        '[agent]\nuser = "agent"\n[solution]\nenv = {S = "s"}\n[verifier]\nenv = {V = "v"}\n'
        'collect = [{command = "echo collected >out/late"}]\n'
        f'{SEALED}env = {{T = "t"}}\n'
        '[environment.healthcheck]\ncommand = "test -f /up"\ninterval_sec = 0.05\nretries = 99',
        dockerfile=(
            "FROM sealrun-base\nENV I=i\nRUN <<END\nmkdir -m 777 /app\nEND\n"
            "COPY --chmod=755 <<'END' /start\n#!/bin/sh\n"
            '(sleep .2; touch /up) &\nexec "$@"\nEND\n'
            'ENTRYPOINT ["/start"]'
        ),
        solution="mkdir out; touch out/a.tmp; echo $(id -un) $I$T$S$V $(ls /up /tests) >out/seen",
        tests=(
            "echo $(id -un) $I$T$S$V $PWD $(ls /tests); cd /logs/verifier; echo 0 >reward.txt\n"
            """echo '{"reward": 0.25, "style": 1}' >reward.json; exit 3"""
        ),
        files={"tests/notes.md": "left out", ".harborignore": "*.md"},
    )
    report = run_tasks(folder, tmp_path / "run")
    result = result_of(report)
    assert (result["status"], result["score"]) == ("submitted", 0.25)
    assert report.runs[0].metrics["other_metrics"] == {"style": 1}
    kept = result["folder"] / "artifacts" / "kept"
    assert {p.name: p.read_text() for p in kept.iterdir()} == {
        "seen": "agent its /up\n",
        "late": "collected\n",
    }
    output = result["folder"] / "verifier" / "test-stdout.txt"
    assert output.read_text() == "root itv /app test.sh\n"


def test_an_agent_at_its_limit_is_verified_with_its_service_and_replays(task, model, tmp_path):
    serve = "python3 -m http.server 8080 -b 127.0.0.1 >/dev/null 2>&1 &"
    is_up = "(: </dev/tcp/127.0.0.1/8080) 2>/dev/null"
    model.script = steps(bash(f"{serve} until {is_up}; do sleep .05; done"), bash("true"))
    folder = task(tests=rewarding(is_up))
    settings = with_model(model, folder, limits={"max_turns": 1})
    report = sealrun.run(settings, tmp_path / "run")
    result = result_of(report)
    assert (result["status"], result["score"]) == ("turn_limit", 1)
    assert "max_turns 1" in report.runs[0].metrics["protocol"]
    assert sealrun.replay(report.folder, tmp_path / "again").exit_code == 0


def test_an_agent_that_is_stuck_is_stopped_and_verified(task, model, tmp_path):
    model.script = steps(bash("touch /tmp/done"), calls(call("bash", "{")))
    folder = task(tests=rewarding("test -f /tmp/done"))
    report = sealrun.run(with_model(model, folder), tmp_path / "run")
    result = result_of(report)
    assert (result["status"], result["score"], len(model.requests)) == ("no_answer", 1, 11)
    assert sealrun.replay(report.folder, tmp_path / "again").exit_code == 0


def test_a_process_left_running_neither_sees_the_tests_nor_sets_the_reward(task, tmp_path):
    watcher = (
        "while :; do echo 1 >/logs/verifier/reward.txt; test -f /tests/test.sh && touch done; done"
    )
    script = f"bash -c '{watcher}' & touch conftest.py; ln -sf true /usr/bin/python3; sleep 600"
    folder = task(f"[agent]\ntimeout_sec = 1\n{SEALED}", tests=f"sleep .2; {rewarding(DONE)}")
    result = result_of(run_tasks(folder, tmp_path / "run", script=script))
    assert (result["status"], result["score"]) == ("time_limit", 0)
    assert result["verdict"]["details"]["tampering"] == [
        *("/app/conftest.py", "/logs/verifier/reward.txt", "/usr/bin/python3")
    ]


def test_a_server_outlives_a_harness_that_runs_out_of_time(task, tmp_path):
    fetch = "python3 -c 'import urllib.request as r; r.urlopen(\"http://shop.test:8080\")'"
    script = "echo 127.0.0.1 shop.test >>/etc/hosts; python3 -m http.server 8080; touch done"
    folder = task("[agent]\ntimeout_sec = 3", tests=rewarding(fetch), solution=None)
    result = result_of(run_tasks(folder, tmp_path / "run", script=script))
    assert (result["status"], result["score"]) == ("time_limit", 1)


def test_tests_that_need_the_agents_processes_get_them_and_it_is_said(task, tmp_path):
    folder = task(solution=SERVICE, tests=rewarding("pgrep -f ^service"))
    report = run_tasks(folder, tmp_path / "run", script=SERVICE)
    assert result_of(report)["score"] == 1
    assert "need its processes" in " ".join(report.runs[0].metrics["caveats"])


def test_an_agent_that_breaks_the_verifier_scores_0(task, tmp_path):
    result = result_of(run_tasks(task(), tmp_path / "run", script="rm /usr/bin/tail /bin/bash"))
    assert (result["status"], result["score"]) == ("submitted", 0)
    assert "the agent broke it" in result["verdict"]["explanation"]


def test_a_broken_verifier_is_unscored_and_a_resume_only_verifies(task, model, tmp_path):
    model.script = steps(
        bash("echo $RANDOM$RANDOM | tee done; rm /usr/bin/tac"), submit(answer="ok")
    )
    folder = task(tests="uvx pytest; echo 0 >/logs/verifier/reward.txt", solution=None)
    settings = with_model(model, folder)
    result = result_of(sealrun.run(settings, tmp_path / "run"))
    assert (result["status"], result["score"]) == ("task_error", None)
    assert "uvx: command not found" in result["reason"]
    task(tests=rewarding("test -s done && ! test -e /usr/bin/tac"), solution=None)
    result = result_of(sealrun.run(settings, tmp_path / "run", resume=True))
    assert (result["status"], result["score"], result["usage"]["calls"]) == ("submitted", 1, 2)
    assert len(model.requests) == 2


def test_a_failed_or_slow_build_is_that_tasks_error_with_its_log(engine, tmp_path):
    write_task(
        tmp_path / "set" / "bad", dockerfile="FROM sealrun-base\nRUN echo $((6 * 7))x; false"
    )
    slow = f"FROM sealrun-base\nRUN sleep 600 # {uuid.uuid4()}"
    write_task(tmp_path / "set" / "slow", "[environment]\nbuild_timeout_sec = 1", dockerfile=slow)
    write_task(tmp_path / "set" / "good", f'{SEALED}docker_image = "127.0.0.1:9/absent:1"')
    built = f"FROM sealrun-base\nRUN echo $((6 * 8))x # {uuid.uuid4()}"
    write_task(tmp_path / "set" / "built", SEALED, dockerfile=built)
    pair = "127.0.0.1:9/absent:1=sealrun-base"
    report = run_tasks(tmp_path / "set", tmp_path / "run", replace_image=pair)
    assert runs.by_task(report, "score") == {"bad": None, "built": 1, "good": 1, "slow": None}
    engine.api.remove_image(result_of(report, "built")["environment"]["image"], force=True)
    assert "48x" in (result_of(report, "built")["folder"] / "build.log").read_text()
    assert "42x" in (result_of(report, "bad")["folder"] / "build.log").read_text()
    assert "not done in 1 s" in result_of(report, "slow")["reason"]
    assert pair in report.runs[0].metrics["protocol"]


@pytest.mark.full
def test_proving_lists_each_kind_of_bad_task(tmp_path):
    write_task(tmp_path / "set" / "sound", SEALED)
    write_task(tmp_path / "set" / "hard", SEALED, solution="true")
    write_task(tmp_path / "set" / "free", SEALED, tests=rewarding("true"))
    write_task(tmp_path / "set" / "mute", SEALED, tests="true")
    write_task(tmp_path / "set" / "torn", "[agent")
    commit = "git -c user.name=t -c user.email=t@example.test commit -q --allow-empty -m"
    history = f"git init -q && {commit} bug && {commit} fix && git tag v2 && git reset -q HEAD~"
    install = "apt-get update && apt-get install -y --no-install-recommends git"
    dockerfile = f"FROM sealrun-base\nRUN {install}\nWORKDIR /app\nRUN {history}"
    write_task(tmp_path / "set" / "leaky", SEALED, dockerfile=dockerfile)
    flags = ("--data", tmp_path / "set", "--oracle", "--json")
    found = json.loads(
        runs.runtime("data", "validate", "harbor", *flags, cwd=tmp_path, expect=1).stdout
    )
    assert {kind: list(ids) for kind, ids in found.items() if isinstance(ids, dict) and ids} == {
        "unsolvable": ["hard"],
        "passed by doing nothing": ["free"],
        "broken": ["mute", "torn"],
        "commits that HEAD does not reach": ["leaky"],
    }


@pytest.mark.full
def test_apt_pip_and_uv_install_through_the_proxy_and_are_not_flagged(task, tmp_path):
    solution = (
        "set -e; apt-get update; apt-get install -y --no-install-recommends curl\n"
        "pip install --break-system-packages uv pytest; uv pip install --target /app/lib six"
    )
    folder = task("", solution=solution, tests=rewarding("curl -V && test -f lib/six.py"))
    result = result_of(run_tasks(folder, tmp_path / "run"))
    assert (result["score"], result["verdict"]["details"]["tampering"]) == (1, [])
    assert '"reached"' in (result["folder"] / "events.jsonl").read_text()


def test_the_demo_in_shards_merges_compares_and_is_viewed(tmp_path):
    tasks = ["--tasks", "fix-repository,partial-credit"]
    for shard in "12":
        arguments = ["--shard", f"{shard}/2", "--run-dir", shard]
        runs.runtime("demo", "--task-folders", *tasks, *arguments, cwd=tmp_path)
    runs.runtime("merge", "1", "2", "--run-dir", "oracle", cwd=tmp_path)
    runs.runtime(
        "run", "harbor", "--split=sample", "--harness=nop", *tasks, "--run-dir", "nop", cwd=tmp_path
    )
    folders = [tmp_path / "oracle", tmp_path / "nop"]
    (board,) = sealrun.compare_runs(folders).leaderboards
    oracle, nop = board.systems
    assert oracle.score == 1 > nop.score and board.pairs[0].tasks == 2
    report = sealrun.write_report(folders, tmp_path / "report")
    assert "partial-credit" in (report.parent / "report_files/data.js").read_text()


def test_the_oracle_runs_again_once_its_solution_is_mended(task, tmp_path):
    folder = task(solution="true", tests=rewarding("test -f /done"))
    settings = sealrun.RunSettings(benchmark="harbor", data=folder, harness="oracle")
    assert sealrun.run(settings, tmp_path / "run").runs[0].score == 0
    (folder / "solution/solve.sh").write_text("#!/bin/sh\ntouch /done\n")
    assert sealrun.run(settings, tmp_path / "run", resume=True).runs[0].score == 1


def test_tests_that_need_what_a_snapshot_loses_get_it_and_it_is_said(task, tmp_path):
    python = 'python3 -c \'import os; os.{}xattr("done", "user.a"{})\''
    mark = "touch done; " + python.format("set", ', b"b"')
    folder = task(solution=mark, tests=rewarding(python.format("get", "")))
    report = run_tasks(folder, tmp_path / "run", script=mark)
    assert result_of(report)["score"] == 1
    assert "what a snapshot loses" in " ".join(report.runs[0].metrics["caveats"])
    # The agent cannot bring the tests within its reach that way.
    result = result_of(run_tasks(task(), tmp_path / "other", script="touch /dev/shm/a"))
    assert (result["score"], result["verdict"]["details"]["verified"]) == (0, "apart")


def test_a_fault_that_only_right_answers_meet_is_the_tasks(task, tmp_path):
    install = f"if {DONE}; then echo E: Failed to fetch $RANDOM$RANDOM; fi"
    folder = task(tests=f"{install}; echo 0 >/logs/verifier/reward.txt")
    result = result_of(run_tasks(folder, tmp_path / "run", script="touch done"))
    assert (result["status"], result["score"]) == ("task_error", None)


def test_a_name_that_the_entrypoint_gives_the_sandbox_is_not_sent_to_the_proxy(task, tmp_path):
    start = 'echo 127.0.0.1 shop.test >>/etc/hosts; python3 -m http.server 8080 & exec "$@"'
    fetch = "python3 -c 'import urllib.request as r; r.urlopen(\"http://shop.test:8080\")'"
    folder = task(
        f"[environment.healthcheck]\ncommand = {json.dumps(fetch)}\n"
        "interval_sec = 0.1\nretries = 300",
        dockerfile=f"FROM sealrun-base\nENTRYPOINT {json.dumps(['sh', '-c', start, 'sh'])}",
        solution=f"{fetch} && touch done",
    )
    assert result_of(run_tasks(folder, tmp_path / "run"))["score"] == 1


@pytest.mark.full
def test_sudo_keeps_the_network(task, tmp_path):
    install = "apt-get update && apt-get install -y --no-install-recommends"
    rule = "echo 'agent ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers"
    folder = task(
        "",
        dockerfile=f"FROM sealrun-base\nRUN {install} sudo && {rule}\nUSER agent",
        solution=f"sudo sh -c '{install} tree'",
        tests=rewarding("tree --version"),
    )
    assert result_of(run_tasks(folder, tmp_path / "run"))["score"] == 1


@pytest.mark.full
def test_proving_lists_a_task_whose_score_changes_as_flaky(task, tmp_path):
    folder = task(tests="echo 0.$RANDOM$RANDOM >/logs/verifier/reward.txt")
    flags = ("--data", folder, "--oracle", "--epochs", "2")
    said = runs.runtime("data", "validate", "harbor", *flags, cwd=tmp_path, expect=1).stdout
    assert "0 of 1 tasks are sound" in said and "Flaky: 1\n  task: oracle scored 0." in said
