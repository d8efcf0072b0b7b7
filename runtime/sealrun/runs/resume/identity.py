"""What must stay the same for earlier results to stand: the run's identity, and each task's."""

import hashlib
import json
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealrun.benchmarks.base import Case, Task
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import SAMPLING, RunSettings
from sealrun.core.settings.side_models import own_settings
from sealrun.core.text import digest
from sealrun.sandbox.inputs import walk_inputs
from sealrun.store.files import write_json
from sealrun.store.folder import Manifest, RunFolder
from sealrun.store.kept_agent import AGENT_FOLDER, KeptAgent
from sealrun_agents.base import Harness

# How the model is reached and billed, which changes no reply.
_OPERATIONAL = {
    *("base_url", "api_key_env", "output_limit_field", "drop_fields", "weights"),
    *("prices", "reports_cost", "request_timeout", "silence_timeout", "api", "cache_fields"),
}
# A run stored without it had the gateway drop the harness's own name for the model, and settings.
OWN_SETTINGS = "harness.own_settings"


def run_identity(settings: RunSettings, harness: Harness, image: str | None) -> dict[str, Any]:
    """Flat, and without unset fields, so that a setting added later breaks no stored run."""
    sections = {
        "options": settings.options,
        "model": settings.model.model_dump(mode="json", exclude=_OPERATIONAL),
        "model.for_task": {
            k: v
            for k, v in own_settings(settings.task_model or {}).items()
            if k not in _OPERATIONAL
        },
        "limits": settings.limits.model_dump(mode="json"),
        "harness": {"version": harness.version, "prompts": digest(list(harness.prompts))[:16]},
    }
    identity: dict[str, Any] = {
        OWN_SETTINGS: harness.has_own_settings or None,
        "benchmark": settings.benchmark,
        "split": settings.split,
        "harness": harness.name,
        "image": image,
        "network": settings.network,
        "replace_image": list(settings.replace_image) or None,
        "allow_host": list(settings.allow_host) or None,
    }
    for section, fields in sections.items():
        identity |= {f"{section}.{name}": value for name, value in fields.items()}
    return {name: value for name, value in identity.items() if value is not None}


def identity_as_sent(stored: Manifest) -> dict[str, Any]:
    """A stored identity may name settings that `drop_fields` kept from the provider."""
    dropped = stored.settings.model.drop_fields
    unsent = {f"model.{name}" for name in SAMPLING if name in dropped}
    identity = {name: value for name, value in stored.identity.items() if name not in unsent}
    if extra := identity.get("model.extra_body"):
        identity["model.extra_body"] = {k: v for k, v in extra.items() if k not in dropped}
    return identity


def identity_changes(stored: dict[str, Any], current: dict[str, Any]) -> list[str]:
    return [
        f"{name}: {json.dumps(stored.get(name))} -> {json.dumps(current.get(name))}"
        for name in sorted(stored.keys() | current.keys())
        if stored.get(name) != current.get(name)
    ]


def require_same_files(run: RunFolder, now: KeptAgent | None) -> None:
    """A class's identity covers only its code and prompts. Its copy has all that it names."""
    if not (now and now.index.python and (before := KeptAgent.read(run.path))):
        return
    was, are = (
        {(n, file.sha256) for n, file in kept.index.files.items() if not file.left_out}
        for kept in (before, now)
    )
    if changed := sorted(name for name, _ in was ^ are):
        raise UserError(
            f"{changed[0]} has changed since {run.path} began, so going on would mix two agents. "
            "Put it back, or start a new run with another --run-dir. If the agent does not read "
            f"that file, remove {run.path / AGENT_FOLDER} and resume."
        )


def case_digest(case: Case[Any], run: RunFolder | None) -> str:
    folder = run.task_folder(case.task.id) if run and case.task.inputs else None
    asked = task_digest(case.task, folder)
    return digest([asked, case.tools_digest]) if case.tools_digest else asked


def task_digest(task: Task, task_folder: Path | None) -> str:
    """Covers the question and every input file. Files are read only when their stat has changed.

    With no folder to keep file digests in, every file is read.
    """
    if task.inputs is None:
        return digest([task.prompt])
    cache = task_folder and task_folder / "inputs.json"
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(cache.read_bytes())) if cache else {}
    current = {}
    for name, info in walk_inputs(task.inputs):
        if stat.S_ISDIR(info.st_mode):
            continue
        # ctime shows an edit even when the editor has put mtime back.
        stamp = [info.st_size, info.st_mtime_ns, info.st_ctime_ns]
        entry = known.get(name, [])
        current[name] = entry if entry[:-1] == stamp else [*stamp, _content(task.inputs / name)]
    if cache and current != known:
        cache.parent.mkdir(parents=True, exist_ok=True)
        write_json(cache, current)
    return digest([task.prompt, {name: entry[-1] for name, entry in current.items()}])


def _content(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Fix it and run again.") from None
