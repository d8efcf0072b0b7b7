"""ComponentBench's step counting, and its comparison with the human reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

TYPING_GAP_MS = 800
SHORTCUT_GAP_MS = 200
SHORTCUT_KEYS = ("a", "c", "v", "x", "z")


@dataclass(frozen=True)
class Step:
    """A row of a raw trace, named as in the release's trace schema."""

    action_type: str
    timestamp_ms: int = 0
    text: str = ""
    key: str = ""
    step_index: int | None = None


@dataclass(frozen=True)
class Effort:
    steps: int
    seconds: float


def normalize(trace: Iterable[Step]) -> list[Step]:
    """Merges runs of typing and Control shortcuts. Keeps only what follows the last restart."""
    steps: list[Step] = []
    before = None
    for step in trace:
        if before and _restarts(before, step):
            steps.clear()
        gap = step.timestamp_ms - before.timestamp_ms if before else 0
        last = steps[-1] if steps else Step("")
        letter = (step.key or step.text).lower()
        if last.action_type == step.action_type == "type" and gap <= TYPING_GAP_MS:
            steps[-1] = replace(step, text=last.text + step.text)
        elif last.key == "Control" and letter in SHORTCUT_KEYS and gap <= SHORTCUT_GAP_MS:
            steps[-1] = replace(step, action_type="key", key=f"Control+{letter}", text="")
        else:
            steps.append(step)
        before = step
    return steps


def human_effort(attempts: Sequence[Iterable[Step]]) -> Effort:
    """The best raw attempt: any steps before none, then fewer, then quicker."""
    traces = map(normalize, attempts)
    efforts = [Effort(len(t), t[-1].timestamp_ms / 1000 if t else 0.0) for t in traces]
    return min(efforts, key=lambda effort: (not effort.steps, effort.steps, effort.seconds))


def agent_steps(actions: Iterable[tuple[str, Mapping[str, Any]]]) -> int:
    """Counts as for people, but with no time gaps: waiting for a model is no pause in typing."""
    trace = []
    for name, arguments in actions:
        key = str(arguments.get("key", ""))
        if name in ("keyboard_type", "keyboard_insert_text") or len(key) == 1:
            trace.append(Step("type", text=key or str(arguments.get("text", ""))))
        else:
            trace.append(Step(name, key=key))
    return len(normalize(trace))


def against_humans(passed: Sequence[tuple[Effort, Effort]], trials: int) -> dict[str, float]:
    """From the agent's and the human's effort on each passed trial. Shares are of all trials.

    A reference that recorded nothing counts as one step, and as one second.
    """
    ratios = {
        "steps": [agent.steps / (human.steps or 1) for agent, human in passed],
        "time": [agent.seconds / (human.seconds or 1) for agent, human in passed],
    }
    figures = {}
    for name, found in ratios.items():
        for factor in (1, 2, 3):
            figures[f"within_{factor}x_human_{name}"] = sum(r <= factor for r in found) / trials
        if found:
            figures[f"median_{name}_over_human"] = median(found)
    return figures


def _restarts(before: Step, step: Step) -> bool:
    if before.step_index is None or step.step_index is None:
        return False
    return step.step_index <= before.step_index
