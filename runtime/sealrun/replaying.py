"""Runs a run's trials again from their recorded replies, and compares the two."""

import json
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from sealrun.batch import Report, Watcher, work_through
from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.gateway.record import Call, RecordedReplies, read_calls
from sealrun.identity import identity_changes
from sealrun.metrics import latest_attempts
from sealrun.runner import Job, Run
from sealrun.statuses import Status
from sealrun.store.attempt import Attempt
from sealrun.store.files import write_json
from sealrun.store.folder import (
    GRID_FILE,
    RunFolder,
    locked,
    new_run_path,
    require_unused,
    run_folders,
)
from sealrun.text import printable

REPLAY_FILE = "replay.json"


def replay_run(
    source: Path, path: Path | None, data: Path | None = None, watcher: Watcher | None = None
) -> Report:
    """Only trials that the agent finished are replayed. The source folder is not changed."""
    if path:
        require_unused(path)
    control = Control()
    with ExitStack() as stack:
        replays = [_Replay(folder, data, control) for folder in run_folders(source)]
        path = path or new_run_path("replay")
        stack.enter_context(locked(path))
        is_grid = (source / GRID_FILE).exists()
        if is_grid:
            write_json(path / GRID_FILE, {"runs": [r.source.path.name for r in replays]})
        for replay in replays:
            stack.callback(replay.run.benchmark.close)
            replay.run.folder = RunFolder(path / replay.source.path.name if is_grid else path)
            replay.run.folder.path.mkdir(exist_ok=True)
        runs = [replay.run for replay in replays]
        jobs = [job for replay in replays for job in replay.jobs]
        concurrency = runs[0].settings.concurrency
        report = work_through(path, runs, jobs, control, watcher or Watcher(), concurrency)
        comparisons = [line for replay in replays for line in replay.compare()]
        write_json(path / REPLAY_FILE, comparisons)
        return replace(report, replays=comparisons)


class _Replay:
    def __init__(self, source: RunFolder, data: Path | None, control: Control) -> None:
        self.source = source
        stored = source.read_manifest()
        self.originals = {
            (attempt.header.task_id, attempt.header.epoch): attempt
            for attempt in latest_attempts(stored, source.read_history())
            if not attempt.result.status.is_retried
        }
        if not self.originals:
            raise UserError(f"{source.path} has no finished trial to replay. Resume it first.")
        ids = tuple(dict.fromkeys(id for id, _ in self.originals))
        changes = {"data": data or stored.settings.data, "tasks": ids, "limit": None, "shard": None}
        self.run = run = Run(stored.settings.model_copy(update=changes))
        run.attach(None)
        run.manifest.replay_of = source.path.resolve().name
        run.recorded_for = self._replies
        self.changes = identity_changes(stored.identity, run.manifest.identity)
        self.jobs = [Job(run, run.cases[id], epoch) for id, epoch in self.originals]
        run.prepare(self.jobs, None, control)

    def _replies(self, attempt: Attempt) -> RecordedReplies:
        original = self.originals[attempt.header.task_id, attempt.header.epoch]
        calls = read_calls(original.folder)
        result = original.result
        if result.status is Status.TIME_LIMIT and calls and not calls[-1].outcome:
            calls[-1].outcome = {"kind": "late", "seconds": 0, "message": result.reason}
        return RecordedReplies(calls)

    def compare(self) -> list[dict[str, object]]:
        lines: list[dict[str, object]] = []
        for (id, epoch), original in self.originals.items():
            again = self.run.history.get((id, epoch))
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
    before, after = read_calls(original.folder), read_calls(again.folder)
    recorded = {call.key for call in before}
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
            return f"message {number} ({(now or was)['role']}) {excerpts}"
    names = before.request.keys() | after.request.keys()
    changed = sorted(n for n in names if before.request.get(n) != after.request.get(n))
    return f"the request's {', '.join(changed)} changed"
