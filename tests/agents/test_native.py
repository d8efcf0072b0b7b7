"""Each vendor's program plays one episode by itself, and again through Sealrun.

The provider must get the same requests, but for what docs/reference/harnesses.md lists.
"""

import difflib
import json
import re
import socket
from itertools import islice, zip_longest

import pytest

import sealrun
from sealrun.core.clock import Clock
from sealrun.gateway.apis import table
from sealrun.sandbox.backend import GATEWAY_URL, Resources, Spec
from sealrun.sandbox.payloads import install_payload
from sealrun.sandbox.session.session import Program
from sealrun_agents import program
from sealrun_agents.pins import PINS
from sealrun_agents.registry import find_harness
from support import runs
from support.model import KEY
from support.vendors import Vendor

pytestmark = pytest.mark.docker

HOME = "/home/agent"
# Gemini CLI does not compact within one prompt. It masks old output, once there is this much.
MASKING = {"prompt_tokens": [1_000, 150_000, *[600_000] * 6], "lines": 8000}
# On Haiku, Claude Code compacts only once the provider has refused a prompt.
SMALL_WINDOW = {"prompt_tokens": [20_000, 60_000, 120_000, 150_000], "lines": 3000, "most_turns": 8}


def codex(model, provider):
    config = f"""
        model = "{model}"
        approval_policy = "never"
        sandbox_mode = "danger-full-access"
        web_search = "disabled"
        analytics.enabled = false
        model_provider = "mock"
        [model_providers.mock]
        name = "{provider}"
        base_url = "{GATEWAY_URL}/v1"
        env_key = "OPENAI_API_KEY"
    """
    command = "/opt/harness/bin/codex exec --json --skip-git-repo-check -"
    return command, {"OPENAI_API_KEY": KEY}, {f"{HOME}/.codex/config.toml": config}


def claude_code(model, provider):
    command = "/opt/harness/claude -p --output-format stream-json --verbose "
    command += "--dangerously-skip-permissions --disallowedTools WebSearch,WebFetch"
    environment = {"ANTHROPIC_BASE_URL": GATEWAY_URL, "ANTHROPIC_API_KEY": KEY}
    environment |= {"ANTHROPIC_MODEL": model, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return command, environment, {}


def gemini_cli(model, provider):
    command = "/opt/harness/bin/node /opt/harness/node_modules/.bin/gemini --yolo "
    command += f"--output-format stream-json --model {model} --include-directories /tmp,/workspace"
    environment = {"GOOGLE_GEMINI_BASE_URL": GATEWAY_URL, "GEMINI_API_KEY": KEY}
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "tools": {"exclude": ["google_web_search", "web_fetch"]},
    }
    files = {f"{HOME}/.gemini/settings.json": json.dumps(settings)}
    environment["UV_THREADPOOL_SIZE"] = "1"
    return command, environment | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}, files


BY_ITSELF = {"codex": codex, "claude-code": claude_code, "gemini-cli": gemini_cli}
OF_THE_CONNECTION = re.compile(
    r"host|connection|content-length|accept(-encoding|-language)?|sec-fetch-mode"
    r"|x-stainless-timeout"
)
# What differs between any two runs of the program by itself.
CHANCE = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\b[\da-f]{64}\b|\b1\d{9}(\d{3}|\.\d+)\b"
    r"|Chunk ID: \w+|Wall time:? [\d.]+|PGID: \d+|(?<=cc_version=)[\w.]+|(?<=_call_)\d+_\w+"
)


def play_by_itself(backend, vendor, harness, model, provider, prompt, inputs):
    command, environment, files = BY_ITSELF[harness](model, provider)
    image = backend.images.ours("base")
    volume = install_payload(backend, harness, find_harness(harness, {}).payload)
    files = {path: text.encode() for path, text in (files | {f"{HOME}/task.md": prompt}).items()}

    def relay(connection):
        with socket.create_connection(("127.0.0.1", vendor.port)) as peer:
            connection.join(peer)

    spec = Spec(image, Resources(4 << 30, 4), inputs, {"/opt/harness": volume})
    with backend.place(spec) as sandbox:
        started = Program(["sh", "-c", f"exec {command} <{HOME}/task.md"], environment, files)
        ended = sandbox.run(started, Clock(600), serve=relay)
    assert ended.exit_code == 0, ended.stderr


def lines_of(call):
    headers = {k: v for k, v in call["headers"].items() if not OF_THE_CONNECTION.fullmatch(k)}
    plain = call | {"path": call["path"].removesuffix("?beta=true"), "headers": headers}
    text = json.dumps(plain, indent=1, sort_keys=True)
    return CHANCE.sub("*", text).replace("\\n", "\n").splitlines()


def through_sealrun(vendor, folder, harness, model, path="/v1", **more):
    endpoint = {"name": model, "base_url": vendor.url + path, "api_key_env": "SCRIPTED_KEY"}
    settings = {"benchmark": "gsm8k", "split": "sample", "limit": 1, "harness": harness}
    settings = sealrun.RunSettings(**settings, model=endpoint | more, retry=runs.QUICK_RETRIES)
    report = sealrun.run(settings, folder)
    result = json.loads((runs.attempt_folder(report) / "run.json").read_text())
    assert (result["status"], result["score"]) == ("submitted", 1), result["reason"]
    return result, report.runs[0].metrics["caveats"]


@pytest.mark.parametrize(
    ("harness", "name", "provider", "ran_with"),
    [
        ("codex", "gpt-5.5", "elsewhere", {"effort": "medium"}),
        ("codex", "gpt-6.1-sol", "OpenAI", {"effort": "low"}),
        ("claude-code", "claude-opus-5-5", "", {"effort": "medium", "thinking": "adaptive"}),
        pytest.param(
            *("claude-code", "claude-haiku-4-5", "", {"thinking": "31999 tokens"}),
            marks=pytest.mark.full,
        ),
        ("gemini-cli", "gemini-3.1-pro-preview", "", {"effort": "high"}),
    ],
)
def test_the_provider_gets_what_the_program_sends_by_itself(
    model, backend, tmp_path, monkeypatch, harness, name, provider, ran_with
):
    if provider == "OpenAI":  # The loopback server stands in for that host.
        monkeypatch.setattr(table, "is_openai", lambda model: True)
    prompts, briefing = [], program.briefing
    monkeypatch.setattr(
        program, "briefing", lambda task: prompts.append(briefing(task)) or prompts[-1]
    )
    episode = MASKING if harness == "gemini-cli" else SMALL_WINDOW if "haiku" in name else {}
    path = "/v1beta/openai" if harness == "gemini-cli" else "/v1"
    with Vendor(**episode) as ours, Vendor(**episode) as native:
        result, _ = through_sealrun(ours, tmp_path / "run", harness, name, path)
        play_by_itself(backend, native, harness, name, provider, prompts[-1], None)

    for expected, got in zip_longest(map(lines_of, native.calls), map(lines_of, ours.calls)):
        if expected != got:
            differences = islice(difflib.unified_diff(expected or [], got or [], n=2), 80)
            pytest.fail("\n".join(line[:300] for line in differences))
    sizes = [len(json.dumps(call["body"])) for call in ours.calls]
    assert sizes[-1] < max(sizes), "it did not compact"
    assert result["ran_with"] == ran_with | {"window": "its own"}
    assert (result["notes"], result["usage"]["calls"]) == ([], len(ours.calls))
    (replayed,) = sealrun.replay(tmp_path / "run", tmp_path / "again").replays
    assert replayed["reproduced"], replayed["difference"]


@pytest.mark.parametrize(
    "harness",
    [
        pytest.param(name, marks=[] if name == "codex" else pytest.mark.full)
        for name in PINS
        if name not in ("smolagents", "mini-swe-agent")  # These two never compact.
    ],
)
def test_a_compaction_is_survived_where_thinking_is_bound(model, tmp_path, harness):
    long = {"prompt_tokens": [*range(20_000, 180_000, 15_000), 990_000], "lines": 8000}
    with Vendor(**MASKING if harness == "gemini-cli" else long) as vendor:
        vendor.binds_thinking = True
        result, caveats = through_sealrun(
            vendor, tmp_path, harness, "claude-opus-5-5", api="messages"
        )
    assert '"signature"' in json.dumps(vendor.calls[2]["body"])
    assert vendor.refused or harness == "grok-build"
    assert bool(result["dropped_thoughts"]) == bool(vendor.refused)
    assert any("Thinking was dropped" in line for line in caveats) == bool(vendor.refused)
