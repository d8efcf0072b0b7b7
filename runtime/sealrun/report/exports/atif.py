"""Writes trials in ATIF, Harbor's trajectory format. All of it comes from the gateway's record."""

import base64
import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.text import digest, folder_name
from sealrun.core.usage import Usage
from sealrun.gateway.apis.form import has_valid_arguments, tidy_response
from sealrun.gateway.apis.history import reasoning_text
from sealrun.gateway.apis.picking import if_set
from sealrun.report.conversations import Exchange, exchanges, forces_a_tool
from sealrun.store.attempt import Attempt
from sealrun.store.files import write_json
from sealrun.store.finding import find_runs
from sealrun.store.folder import Manifest
from sealrun.store.metrics import latest_attempts
from sealrun.store.record import Call, read_calls
from sealrun.store.steps import agents_usage

SCHEMA_VERSION = "ATIF-v1.8"
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def export_run(path: Path, output: Path | None = None) -> list[Path]:
    """One file for the latest attempt of each trial that called the model."""
    written = []
    for run in find_runs(path):
        manifest = run.read_manifest()
        target = (output or path / "atif") / run.path.relative_to(path)
        for attempt in latest_attempts(manifest, run.read_history()):
            file = target / f"{folder_name(attempt.header.task_id)}.{attempt.header.epoch}.json"
            if write_trajectory(manifest, attempt, file):
                written.append(file)
    return written


def write_trajectory(
    manifest: Manifest, attempt: Attempt, file: Path, step: list[Call] | None = None
) -> bool:
    """False if the agent called no model. Pictures go into images/ beside the file."""
    try:
        calls = [
            c for c in (read_calls(attempt.folder) if step is None else step) if c.role == "agent"
        ]
        usage = attempt.result.usage if step is None else agents_usage(step)
        trajectory = calls and _trajectory(manifest, attempt, calls, usage, file.parent)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise UserError(f"The record in {attempt.folder} is damaged. Restore it.") from None
    if trajectory:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, trajectory)
    return bool(trajectory)


def _trajectory(
    manifest: Manifest, attempt: Attempt, calls: list[Call], usage: Usage, target: Path
) -> Json:
    conversations: dict[int, _Conversation] = {}
    for exchange in exchanges(calls):
        if exchange.conversation not in conversations:
            conversations[exchange.conversation] = _Conversation(exchange.call, target)
        conversations[exchange.conversation].add(exchange)
    # A call that forces one tool, such as for a title, can come before the agent's first.
    main, *others = sorted(conversations.values(), key=lambda c: forces_a_tool(c.opening))
    settings, result = manifest.settings, attempt.result
    # Readers keep one trajectory of each id, so it must tell apart two runs of one task.
    made = [(call.key, (call.ending or {}).get("time")) for call in calls]
    mark = digest([manifest.created, manifest.fingerprint, made])[:12]
    id = f"{result.task_id}.{result.epoch}.{mark}"

    def document(conversation: _Conversation, id: str) -> Json:
        agent = if_set(
            name=settings.harness,
            version=manifest.versions[settings.harness],
            model_name=settings.model.name,
            tool_definitions=conversation.opening.fields.get("tools"),
        )
        return {
            "schema_version": SCHEMA_VERSION,
            "session_id": f"{manifest.created}-{manifest.fingerprint[:12]}",
            "trajectory_id": id,
            "agent": agent,
            "steps": [{"step_id": n, **step} for n, step in enumerate(conversation.steps, 1)],
        }

    totals = {f"total_{name}": value for name, value in _metrics(usage).items()}
    nested = [document(other, f"{id}.{number}") for number, other in enumerate(others, 1)]
    outcome = result.model_dump(include={"task_id", "epoch", "status", "score", "seconds"})
    return document(main, id) | if_set(
        subagent_trajectories=nested or None,
        final_metrics=totals | {"total_steps": len(main.steps)},
        extra={"benchmark": settings.benchmark, **if_set(system=settings.name or None), **outcome},
    )


class _Conversation:
    """The steps of one conversation. Each call adds the messages that are new in it."""

    def __init__(self, opening: Call, target: Path) -> None:
        self.opening = opening
        self.steps: list[Json] = []
        self._target = target
        self._held: Counter[str] = Counter()  # How often the latest call holds each message.
        self._seen: Counter[str] = Counter()  # The most that any call did.
        self._has_reply = False
        self._awaited: dict[str, Json] = {}  # The step that made each unanswered tool call.

    def add(self, exchange: Exchange) -> None:
        self._held.subtract(map(digest, exchange.dropped))
        for message in exchange.added:
            self._held[key := digest(message)] += 1
            if self._held[key] > self._seen[key]:
                self._seen[key] += 1
                self._add_message(message)
        call = exchange.call
        if call.ending and call.ending["kind"] == "reply":
            message = tidy_response(call.ending["response"], call.key)["choices"][0]["message"]
            self._has_reply = True
            time = datetime.fromtimestamp(call.ending["time"], UTC)
            self._add_agent_step(
                message,
                timestamp=time.isoformat(),
                llm_call_count=1,
                metrics=_metrics(Usage.model_validate(call.ending["usage"])),
                extra={"model_seconds": call.ending["seconds"]},
            )

    def _add_message(self, message: Json) -> None:
        role = message["role"]
        if role == "assistant":
            if not self._has_reply:  # Else it is the harness's echo of one that is a step already.
                self._add_agent_step(message, is_copied_context=True)
        elif role != "tool":
            source = "system" if role == "system" else "user"
            self.steps.append({"source": source, "message": self._content(message)})
        else:
            id = str(message.get("tool_call_id"))
            id = id if id in self._awaited else id.rpartition("_")[0]  # See history.Reasoning.
            if step := self._awaited.pop(id, None):
                results = step.setdefault("observation", {"results": []})["results"]
                results.append({"source_call_id": id, "content": self._content(message)})

    def _add_agent_step(self, message: Json, **fields: object) -> None:
        calls = [
            {
                "tool_call_id": call["id"],
                "function_name": call["function"]["name"],
                "arguments": json.loads(call["function"]["arguments"])
                if has_valid_arguments(call)
                else {"malformed": call["function"]["arguments"]},
            }
            for call in message.get("tool_calls", ())
        ]
        optional = if_set(
            reasoning_content=reasoning_text(message) or None, tool_calls=calls or None
        )
        step = {"source": "agent", "message": self._content(message), **optional, **fields}
        self.steps.append(step)
        self._awaited |= {call["tool_call_id"]: step for call in calls}

    def _content(self, message: Json) -> str | list[Json]:
        content = message.get("content") or ""
        if isinstance(content, str):
            return content
        return [p if p["type"] == "text" else self._image(p["image_url"]["url"]) for p in content]

    def _image(self, url: str) -> Json:
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        try:
            content = base64.b64decode(data)
        except ValueError:
            content = b""
        if media_type not in IMAGE_TYPES or not content:
            return {"type": "text", "text": "[an image that ATIF cannot hold]"}
        name = f"images/{digest(url)[:24]}.{media_type.removeprefix('image/')}"
        (self._target / "images").mkdir(parents=True, exist_ok=True)
        (self._target / name).write_bytes(content)
        return {"type": "image", "source": {"media_type": media_type, "path": name}}


def _metrics(usage: Usage) -> Json:
    return if_set(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=usage.cost,
    )
