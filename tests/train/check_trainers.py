"""Our training data in other makers' code, with a real model. Run by `make test-train`."""

import json
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from datasets import load_dataset
from openenv.core.harness import TrainingTrace
from pydantic import ValidationError
from transformers import AutoTokenizer
from trl import GRPOTrainer, SFTConfig, SFTTrainer

import sealrun
from support import runs

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/grpo"))
import train as example

pytestmark = pytest.mark.docker

# The server samples token by token from a cache, and the trainer scores a padded batch at once.
TOLERANCE = 1e-3
STEPS = 3


class Watched(GRPOTrainer):
    """Notes the logprobs from which the trainer computes its loss, beside the recorded ones."""

    def __init__(self, model, **options):
        super().__init__(model, **options)
        self.first_weights = deepcopy(self.model.state_dict())
        self.batches = []

    def _get_per_token_logps_and_entropies(self, *arguments, **options):
        self.latest = super()._get_per_token_logps_and_entropies(*arguments, **options)
        return self.latest

    def _compute_loss(self, model, inputs):
        loss = super()._compute_loss(model, inputs)
        self.batches.append(inputs | {"own": self.latest[0].detach()})
        return loss


def gap(batch, own):
    """The largest, over the tokens that are trained on."""
    trained = (batch["completion_mask"] * batch["tool_mask"]).bool()
    return (own - batch["sampling_per_token_logps"])[trained].abs().max().item()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("grpo") / "run"


@pytest.fixture(scope="module")
def trainer(folder):
    torch.set_num_threads(1)
    return example.train(folder, STEPS, Watched)


@pytest.fixture(scope="module")
def exported(trainer, folder):
    lines = runs.runtime("export", folder, "--format", "tokens").stdout.splitlines()
    return list(map(json.loads, lines))


def test_grpo_takes_real_steps_on_rewards_from_sandboxes(trainer, exported):
    logs = trainer.state.log_history[:STEPS]
    assert trainer.state.global_step == STEPS and len(exported) == 8 * STEPS
    for step, log in enumerate(logs):
        own = [row for row in exported if row["sequences"][0]["weights"] == [f"step-{step}"]]
        assert len(own) == 8 and log["reward"] == sum(row["reward"] for row in own) / 8
    assert any(log["grad_norm"] > 0 for log in logs[:-1])


def test_the_trainers_logprobs_are_the_recorded_ones_as_the_weights_change(trainer, capsys):
    gaps = [gap(batch, batch["own"]) for batch in trainer.batches]
    last = trainer.batches[-1]
    trainer.model.load_state_dict(trainer.first_weights)
    with torch.no_grad():
        stale, *_ = trainer._get_per_token_logps_and_entropies(
            trainer.model,
            torch.cat([last["prompt_ids"], last["completion_ids"]], 1),
            torch.cat([last["prompt_mask"], last["completion_mask"]], 1),
            last["completion_ids"].size(1),
        )
    tokens = sum((b["completion_mask"] * b["tool_mask"]).sum().item() for b in trainer.batches)
    with capsys.disabled():
        print(f"\nLargest gap by step, over {tokens} tokens: {gaps}. Stale: {gap(last, stale)}.")
    assert len(gaps) == STEPS and max(gaps) < TOLERANCE
    assert gap(last, stale) > 20 * TOLERANCE


def test_every_step_has_a_sequence_with_masked_tool_output_between_two_replies(trainer):
    for batch in trainer.batches:
        joined = []
        for ids, real, trained in zip(
            batch["completion_ids"], batch["completion_mask"], batch["tool_mask"], strict=True
        ):
            if len(masked := ids[(real > 0) & (trained == 0)]):
                assert trained[0] == trained[real.sum() - 1] == 1
                joined.append(trainer.processing_class.decode(masked))
        assert joined and all("user\nOutput:" in text for text in joined)


def test_openenv_accepts_our_turns(trainer, folder, tmp_path):
    tokenizer = trainer.processing_class
    with (
        example.serving(trainer.model, tokenizer) as url,
        sealrun.Rollouts(sealrun.load_settings(folder), tmp_path / "run") as pool,
    ):
        pool.update(base_url=url)
        rollout = pool.submit(pool.task_ids[0])[0].result()
    turns = TrainingTrace(turns=rollout.turns).turns
    said = [tokenizer.decode(t.completion_token_ids, skip_special_tokens=True) for t in turns]
    replies = [each["content"] for each in rollout.messages if each["role"] == "assistant"]
    assert sorted(said) == sorted(replies[-2:])  # Those before are the agent's worked example.
    with pytest.raises(ValidationError):  # It does check.
        TrainingTrace(turns=[rollout.turns[0] | {"per_token_logps": []}])


def test_sft_takes_a_step_on_an_export_with_tool_calls(model, tmp_path):
    model.script = runs.doubles_with_tools
    report = sealrun.run(runs.settings(model, runs.doubling_tasks(tmp_path, 2)), tmp_path / "run")
    runs.runtime("export", report.folder, "--format", "sft", "--output", tmp_path / "sft.jsonl")
    rows = load_dataset("json", data_files=str(tmp_path / "sft.jsonl"), cache_dir=tmp_path)["train"]
    tokenizer = AutoTokenizer.from_pretrained(example.MODEL)
    tokenizer.chat_template = WITH_TOOLS
    args = {"use_cpu": True, "bf16": False, "save_strategy": "no", "logging_steps": 1}
    torch.set_num_threads(1)
    trainer = SFTTrainer(
        example.MODEL,
        SFTConfig(
            tmp_path / "out",
            max_steps=1,
            per_device_train_batch_size=1,
            assistant_only_loss=True,
            **args,
        ),
        train_dataset=rows,
        processing_class=tokenizer,
    )
    text = tokenizer.decode(trainer.train_dataset[1]["input_ids"])
    assert "tools: bash" in text and "bash(command=echo $((2 * 1)))" in text
    assert "submit_answer(answer=2)" in text
    trainer.train()
    log = trainer.state.log_history[0]
    assert trainer.state.global_step == 1 and log["loss"] > 0 and log["grad_norm"] > 0


# The model's own template knows no tools. This one, as real ones do, takes arguments as an object.
WITH_TOOLS = """\
tools:{% for tool in tools or [] %} {{ tool.function.name }}{% endfor %}
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.role == "assistant" %}{% generation %}{{ message.content or "" }}\
{% for call in message.tool_calls or [] %}{{ call.function.name }}(\
{% for key, value in call.function.arguments.items() %}{{ key }}={{ value }}{% endfor %})\
{% endfor %}<|im_end|>{% endgeneration %}{% else %}{{ message.content }}<|im_end|>{% endif %}
{% endfor %}"""
