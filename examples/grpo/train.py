"""GRPO with TRL on a CPU, on rollouts from sealed sandboxes: python train.py [RUN_DIR]"""

import sys
from pathlib import Path

from datasets import Dataset
from server import serving
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import sealrun

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent


def as_row(rollout):
    """TRL takes one sequence for each rollout, so where the calls did not join, the first."""
    if not rollout.sequences:
        raise RuntimeError(f"{rollout.task_id} ended before its first reply: {rollout.reason}")
    sequence = rollout.sequences[0]
    start = sequence["loss_mask"].index(1)
    return {
        "prompt_ids": sequence["token_ids"][:start],
        "completion_ids": sequence["token_ids"][start:],
        "logprobs": sequence["logprobs"][start:],
        "env_mask": sequence["loss_mask"][start:],
        "reward": rollout.reward,  # TRL leaves a None out of its group.
    }


def task_reward(reward, **_):
    return reward


def train(run_dir, steps=3, trainer_class=GRPOTrainer):
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with serving(model, tokenizer) as url:
        policy = {"name": MODEL, "base_url": url, "api_key_env": None, "token_ids": True}
        settings = sealrun.load_settings(
            benchmark=str(HERE / "sums.py"),
            harness=str(HERE / "agent/agent.yaml"),
            model=policy | {"max_output_tokens": 12, "seed": 1},
        )
        with sealrun.Rollouts(settings, run_dir) as pool:

            def roll_out(task_ids, trainer):
                """TRL has already repeated each task, once for each member of its group."""
                pool.update(weights=f"step-{trainer.state.global_step}")
                futures = [future for id in task_ids for future in pool.submit(id)]
                rows = [as_row(future.result()) for future in futures]
                return {key: [row[key] for row in rows] for key in rows[0]}

            trainer = trainer_class(
                model,
                reward_funcs=task_reward,
                rollout_func=roll_out,
                train_dataset=Dataset.from_dict({"prompt": pool.task_ids}),
                processing_class=tokenizer,
                args=GRPOConfig(
                    output_dir=f"{run_dir}-trainer",
                    max_steps=steps,
                    num_generations=4,
                    per_device_train_batch_size=8,
                    learning_rate=1e-5,
                    logging_steps=1,
                    save_strategy="no",
                    use_cpu=True,
                    bf16=False,
                    activation_checkpointing=False,  # It would turn off the server's cache.
                ),
            )
            trainer.train()
    return trainer


if __name__ == "__main__":
    train(sys.argv[1] if sys.argv[1:] else "runs/grpo")
