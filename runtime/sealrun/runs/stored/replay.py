"""Runs a run's trials again from their recorded replies, and compares the two."""

import json
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from sealrun.core.control import Control
from sealrun.core.errors import UserError
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.runs.execute import Run, prepare
from sealrun.runs.open_files import raise_open_file_limit
from sealrun.runs.plan import as_answered, plan_replay, with_versions_of
from sealrun.runs.report import Report
from sealrun.runs.resume.identity import identity_changes
from sealrun.runs.stored.loading import load_stored
from sealrun.runs.watcher import Watcher
from sealrun.runs.work import work_through
from sealrun.sandbox.backend import Backend
from sealrun.store.attempt import Attempt
from sealrun.store.call_lines import DamagedRecord
from sealrun.store.files import write_json
from sealrun.store.folder import (
    History,
    RunFolder,
    is_experiment,
    new_folder,
    require_unused,
    run_folders,
    run_folders_in,
)
from sealrun.store.metrics import latest_attempts
from sealrun.store.record import Call, judge_calls, read_calls

REPLAY_FILE = "replay.json"


def replay_run(
    source: Path,
    path: Path | None,
    data: Path | None,
    backend: Backend,
    watcher: Watcher | None,
    trust_code: bool = False,
) -> Report:
    """Only trials that the agent finished are replayed. The source folder is not changed."""
    if path:
        require_unused(path)
    raise_open_file_limit()
    control = Control()
    with ExitStack() as stack:
        replays = [_Replay(folder, data, backend, trust_code) for folder in run_folders(source)]
        prepared = []
        for replay in replays:
            stack.callback(replay.plan.loaded.benchmark.close)
            prepared.append(prepare(replay.plan, None, control))
        path = stack.enter_context(new_folder(path, "replay"))
        names = [replay.source.path.name if is_experiment(source) else "" for replay in replays]
        folders = stack.enter_context(run_folders_in(path, dict.fromkeys(names)))
        runs = list(map(Run, prepared, folders))
        report = work_through(path, runs, control, watcher or Watcher())
        comparisons = [
            line
            for replay, run in zip(replays, runs, strict=True)
            for line in replay.compare(run.history)
        ]
        write_json(path / REPLAY_FILE, comparisons)
        return replace(report, replays=comparisons)


class _Replay:
    def __init__(
        self, source: RunFolder, data: Path | None, backend: Backend, trust_code: bool
    ) -> None:
        self.source = source
        stored, history = source.read_manifest(), source.read_history()
        self.originals = {
            (attempt.header.task_id, attempt.header.epoch): attempt
            for attempt in latest_attempts(stored, history)
            if not attempt.result.status.is_retried
        }
        if not self.originals:
            raise UserError(f"{source.path} has no finished trial to replay. Resume it first.")
        ids = tuple(dict.fromkeys(id for id, _ in self.originals))
        changes = {"data": data or stored.settings.data, "tasks": ids, "limit": None, "shard": None}
        loaded = load_stored(
            source, stored.settings.model_copy(update=changes), backend, trust_code
        )
        loaded = replace(loaded, cases=as_answered(loaded.cases, stored, history))
        plan = plan_replay(loaded, self.originals, source.path.resolve().name)
        if stored.is_raced(history):  # The same tasks are no fairer a sample the second time.
            settings = plan.manifest.settings.model_copy(update={"until_decided": True})
            raced = {"race": stored.race, "settings": settings, "tasks": stored.tasks}
            plan = replace(plan, manifest=plan.manifest.model_copy(update=raced))
        plan.manifest.rollouts, plan.manifest.fork = stored.rollouts, stored.fork
        self.plan = with_versions_of(plan, stored)
        self.changes = identity_changes(stored.identity, self.plan.manifest.identity)

    def compare(self, history: History) -> list[dict[str, object]]:
        lines: list[dict[str, object]] = []
        for (id, epoch), original in self.originals.items():
            again = history.get((id, epoch))
            difference = _difference(original, again[-1]) if again else "it was not run"
            if difference and self.changes:
                difference += f" (changed since the run: {'; '.join(self.changes)})"
            lines.append(
                {
                    "run": self.source.path.resolve().name,
                    "task_id": id,
                    "epoch": epoch,
                    "reproduced": difference is None,
                    "difference": difference and printable(difference),
                }
            )
        return lines


def _difference(original: Attempt, again: Attempt) -> str | None:
    was, now = original.result, again.result
    if now.status is Status.SANDBOX_ERROR:
        return f"the sandbox failed: {now.reason}"
    try:
        before, after = read_calls(original.folder), read_calls(again.folder)
    except DamagedRecord as damage:
        return str(damage)
    recorded = {call.key for call in (*before, *judge_calls(original.folder))}
    if stray := next((call for call in after if call.key not in recorded), None):
        twin = before[stray.number] if stray.number < len(before) else None
        where = _first_change(twin, stray) if twin else "the record has no such call"
        return f"model call {stray.number + 1}: {where}"
    if was.status != now.status and not (was.status.has_answer and now.status.has_answer):
        return f"the status was {was.status}, and is now {now.status} ({now.reason})"
    if was.answer and original.read_answer() != again.read_answer():
        return "the answer differs, after the same model calls"
    if was.score != now.score and was.status is not Status.SCORING_ERROR:
        return f"the same answer scored {was.score}, and now {now.score}"
    return None


def _first_change(before: Call, after: Call) -> str:
    pairs = zip_longest(before.request["messages"], after.request["messages"])
    for number, (was, now) in enumerate(pairs, 1):
        if was != now:
            old, new = json.dumps(was, ensure_ascii=False), json.dumps(now, ensure_ascii=False)
            same = next(i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b)
            start = max(0, same - 30)
            excerpts = f"was `{old[start : start + 90]}`, now `{new[start : start + 90]}`"
            return f"message {number} ({(now or was).get('role')}) {excerpts}"
    names = before.request.keys() | after.request.keys()
    changed = sorted(n for n in names if before.request.get(n) != after.request.get(n))
    return f"the request's {', '.join(changed)} changed"
