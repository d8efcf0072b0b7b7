"""Token ids from llama.cpp and a tiny model: `make test-live`."""

import json
import os

import pytest
import requests

from sealrun import Limits, ModelSettings
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.settings.schema import RetrySettings
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.provider.provider import Providers
from sealrun.report.training import Training
from sealrun.store.record import RecordedReplies, read_calls
from support.runs import runtime, write_rows

pytestmark = pytest.mark.live

# With a cache, the same sums are made in another order, which moves a logprob by up to 0.1.
AFRESH = {"cache_prompt": False}


def post(path, **body):
    root = os.environ["SEALRUN_LIVE_BASE_URL"].removesuffix("/v1")
    return requests.post(f"{root}/{path}", json=body, timeout=300).json()


def check_against_the_model(sequence):
    """Given our ids as they are, it must sample each reply again, with the same logprobs."""
    ids, mask = sequence["token_ids"], sequence["loss_mask"]
    starts = [n for n in range(1, len(ids)) if mask[n] > mask[n - 1]]
    assert len(starts) == len(sequence["calls"])
    for start in starts:
        end = [*mask, 0].index(0, start)
        asked = {"prompt": ids[:start], "n_predict": end - start, "temperature": 0, "n_probs": 1}
        again = post("completion", **asked, **AFRESH)["completion_probabilities"]
        assert [each["id"] for each in again] == ids[start:end]
        logprobs = [each["logprob"] for each in again]
        assert sequence["logprobs"][start:end] == pytest.approx(logprobs, abs=1e-4)


def test_a_run_exports_the_models_own_tokens(tmp_path):
    row = {"id": "t", "question": "What is 2 + 2?", "answer": "4", "cot": ""}
    flags = ["--model", "small", "--base-url", os.environ["SEALRUN_LIVE_BASE_URL"], "--token-ids"]
    flags += ["--data", write_rows(tmp_path / "rows.jsonl", [row]), "--harness", "direct"]
    flags += ["--temperature", 0, "--max-output-tokens", 12, "--run-dir", tmp_path / "run"]
    (config := tmp_path / "model.yaml").write_text(json.dumps({"extra_body": AFRESH}))
    runtime("run", "gsm8k", *flags, "--model-config", config)
    exported = json.loads(runtime("export", tmp_path / "run", "--format", "tokens").stdout)
    (sequence,) = exported["sequences"]
    check_against_the_model(sequence)


def test_turns_with_tools_are_joined_and_dropped_entries_are_noticed(tmp_path):
    url = os.environ["SEALRUN_LIVE_BASE_URL"]
    model = ModelSettings(name="s", base_url=url, temperature=0, token_ids=True, extra_body=AFRESH)
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    history = []
    with Providers(RetrySettings(max_tries=1), None) as providers:
        meter = Meter(tmp_path, Limits(), Clock(600), Control(), providers.find, RecordedReplies())
        for words, more in [
            ("What is the capital of France?", {}),
            ("And of Italy?", {}),
            ("And of Spain?", {"stop": [" is"]}),
        ]:
            history = [*history, {"role": "user", "content": words}]
            asked = {"messages": history, "tools": tools, "max_tokens": 60, **more}
            history = [*history, meter.complete(asked, model)["choices"][0]["message"]]
        meter.close(0)
    training = Training(read_calls(tmp_path), [])
    (sequence,) = training.sequences
    assert sequence["calls"] == [0, 1] and training.left_out(of_tokens=True) == {"inexact": 1}
    check_against_the_model(sequence)
