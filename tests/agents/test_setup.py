"""Installs, harnesses of the user's own, doctor and the comparison's plan."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from docker.types import Mount

import sealrun
from sealrun.core.assets import asset_folder
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.payloads import install_payload
from sealrun.sandbox.session.session import Program
from sealrun_agents.base import Payload
from sealrun_agents.registry import find_harness
from sealrun_data.dataspace import SAMPLE_RELEASE
from support import runs
from support.model import bash, say, steps

CONFIGS = asset_folder("configs")


def run_own(model, folder, **entry):
    own = {"harness": "mine", "harness_options": entry, "max_attempts": 1}
    report = sealrun.run(runs.settings(model, None, split="sample", limit=1, **own), folder)
    return json.loads((runs.attempt_folder(report) / "run.json").read_text())


@pytest.mark.docker
@pytest.mark.full
def test_the_example_adds_mini_swe_agent_with_no_code(model, tmp_path):
    model.script = steps(
        bash("echo $((6 * 14 * 3)) > /output/answer.txt"),
        bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    )
    config = CONFIGS / "own-harness.yaml"
    report = sealrun.run(sealrun.load_settings(config, model=model.settings, limit=1), tmp_path)
    assert runs.by_task(report, "score") == {"sample-1": 1}
    assert "A ferry makes 6 crossings" in json.dumps(model.ledger[0])


@pytest.mark.docker
def test_an_own_harness_is_told_its_protocols_address_and_the_task(model, tmp_path, base_image):
    model.script = steps(say("252"))
    program = """if 1:
        import json, os, sys, urllib.request
        assert sys.stdin.read() == sys.argv[1] == open("{prompt_file}").read()
        body = json.dumps({"messages": [{"role": "user", "content": sys.argv[1]}]}).encode()
        reply = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
        open(os.environ["OUT"], "w").write(json.load(reply)["content"][0]["text"])"""
    result = run_own(
        model,
        tmp_path,
        command=["python3", "-c", program, "{prompt}"],
        environment={"OUT": "{answer_path}"},
        protocol="Messages",
        image=base_image.tag,
    )
    assert result["score"] == 1, result["reason"]


@pytest.mark.docker
@pytest.mark.parametrize(
    ("command", "status", "score"),
    [
        (["no-such-program"], "harness_error", None),
        (["sh", "-c", "echo 252 > {answer_path}; exit 1"], "harness_error", None),
        (["true"], "no_answer", 0),
        (["touch", "{answer_path}"], "invalid_answer", 0),
    ],
)
def test_only_a_valid_file_after_a_clean_finish_counts(model, tmp_path, command, status, score):
    result = run_own(model, tmp_path, command=command)
    assert (result["status"], result["score"]) == (status, score)


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("codex", {"version": "latest"}, "exact version"),
        ("codex", {"version": "1.2.3; true"}, "exact version"),
        ("codex", {"model_alias": 'a"b'}, "model_alias"),
        ("codex", {"command": ["x"]}, "no setting 'command'"),
        ("react", {"version": "1.0.0"}, "no setting 'version'"),
        ("mine", {"protocol": "chat"}, "needs a config entry with a `command`"),
        ("mine", {"command": []}, "command: List should have at least 1"),
        ("mine", {"command": ["x"], "protocol": "soap"}, "protocol: Input should be"),
        ("mine", {"command": ["x"], "pip": ["missing.txt"]}, "no file missing.txt"),
        ("mine", {"command": ["x"], "enviroment": {}}, "enviroment"),
        ("../mine", {"command": ["x"]}, "Name the harness"),
    ],
)
def test_a_bad_entry_is_explained(name, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        find_harness(name, options)


def test_a_pin_can_be_overridden():
    harness = find_harness("Codex", {"version": "0.145.0"})
    assert (harness.version, harness.payload.packages) == ("0.145.0", ["@openai/codex@0.145.0"])


@pytest.mark.docker
def test_an_install_that_was_cut_short_is_mended_by_concurrent_runners(backend, engine, base_image):
    payload = Payload("pip", ["six==1.17.0"], f"touch {uuid.uuid4().hex}")

    def install(_=None):
        return install_payload(backend, "test-payload", payload)

    volume, api = install(), engine.api
    mounted = api.create_host_config(network_mode="none", mounts=[Mount("/v", volume)])
    cut = "rm /v/.complete /v/six.py; touch /v/half"
    container = api.create_container(base_image.id, ["sh", "-c", cut], host_config=mounted)
    api.start(container)
    assert api.wait(container)["StatusCode"] == 0
    api.remove_container(container)
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(install, range(3))) == {volume}
    names = backend.run(
        Spec(base_image, volumes={"/v": volume}), Program(["ls", "/v"]), 60
    ).stdout.split()
    runs.wait_for(lambda: not api.containers(all=True, filters={"volume": volume}))
    api.remove_image(api.inspect_volume(volume)["Labels"]["sealrun.payload"])
    api.remove_volume(volume)
    assert b"six.py" in names
    assert b"half" not in names


@pytest.mark.docker
def test_doctor_plays_an_episode_with_each_harness_of_a_config(tmp_path):
    runs.runtime("images", "build", "workbench")
    config = tmp_path / "config.yaml"
    config.write_text("harnesses: [react, direct, codex, {name: broken, command: [missing]}]")
    done = runs.runtime("doctor", "--config", config, "--json", expect=2, cwd=tmp_path)
    found = {finding["check"]: finding for finding in json.loads(done.stdout)}
    outcomes = [found[name]["outcome"] for name in ("react", "direct", "codex", "broken")]
    assert outcomes == ["ok", "ok", "ok", "failed"]
    assert "missing" in found["broken"]["detail"]


def test_export_writes_a_file_for_each_trial_of_an_experiment(model, tmp_path):
    model.script = steps(say("252"))
    grid = [
        runs.settings(model, None, name, harness="direct", split="sample", limit=1, epochs=2)
        for name in ("gsm8k", "aime")
    ]
    sealrun.run(grid, tmp_path / "run")
    done = runs.runtime("export", tmp_path / "run", "--output", tmp_path / "out", "--json")
    traces = [json.loads(Path(path).read_text()) for path in set(json.loads(done.stdout))]
    assert [trace["steps"][-1]["message"] for trace in traces] == ["252"] * 4
    assert sorted(trace["extra"]["score"] for trace in traces) == [0, 0, 1, 1]
    assert "not a run folder" in runs.runtime("export", tmp_path / "out", expect=2).stderr


def test_in_the_comparison_only_the_clock_binds():
    grid = sealrun.load_settings(CONFIGS / "harness-comparison.yaml", data=SAMPLE_RELEASE)
    assert len({settings.harness for settings in grid}) == 5
    (limits,) = {settings.limits for settings in grid}
    assert {limits.max_turns, limits.max_actions, limits.max_tokens, limits.max_cost} == {None}
