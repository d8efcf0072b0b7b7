"""One flat row for each planned trial, as CSV or JSON lines."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence

from sealrun.core.aliases import Json
from sealrun.report.compare.formats import spreadsheet_cell
from sealrun.report.runs import StoredRun, setting_text
from sealrun.store.attempt import Attempt
from sealrun.store.evidence import CHANGED_FILES, FAILED_TESTS
from sealrun.store.metrics import result_line

_COLUMNS = (
    *("run", "system", "benchmark", "split", "harness", "harness_version", "model", "protocol"),
    *("metric", "task_id", "epoch", "has_reference", "status", "score", "format_failure"),
    *("turns", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"),
    *("reasoning_tokens", "cost", "task_model_cost", "seconds", "wall_seconds", "attempts"),
    *("extracted", "explanation", "notes", "attempt", FAILED_TESTS, CHANGED_FILES),
)


def as_csv(runs: Sequence[StoredRun]) -> str:
    columns, rows = _table(runs)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, columns))
    flat = (["; ".join(cell) if isinstance(cell, list) else cell for cell in row] for row in rows)
    writer.writerows(map(spreadsheet_cell, row) for row in flat)
    return text.getvalue()


def as_jsonl(runs: Sequence[StoredRun]) -> str:
    columns, rows = _table(runs)
    return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def _table(runs: Sequence[StoredRun]) -> tuple[list[str], list[list[object]]]:
    """Every row has every column, whichever of the runs it comes from."""
    rows = [row for run in runs for row in _rows(run)]
    columns = [*_COLUMNS, *sorted({name for row in rows for name in row} - {*_COLUMNS})]
    return columns, [[_loadable(row.get(name)) for name in columns] for row in rows]


def _loadable(value: object) -> object:
    """Arrow refuses a lone surrogate, and JSON has no NaN."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rows(run: StoredRun) -> Iterator[Json]:
    settings, manifest = run.settings, run.manifest
    of_run = {
        "run": str(run.named_path),
        "system": run.name,
        "benchmark": settings.benchmark,
        "split": settings.split,
        "harness": settings.harness,
        "harness_version": manifest.versions.get(settings.harness),
        "model": run.model,
        "protocol": run.shareable(run.metrics["protocol"]),
        "metric": manifest.protocol.metric,
        **{f"option.{k}": setting_text(v) for k, v in run.shareable(settings.options).items()},
    }
    latest = {(each.header.task_id, each.header.epoch): each for each in run.attempts}
    epochs = manifest.epochs_by_task(run.history)
    for task in manifest.tasks:
        of_task = {"task_id": task.id, "has_reference": task.has_reference}
        tags = {f"tag.{name}": value for name, value in task.tags.items()}
        for epoch in epochs[task.id]:
            attempts = run.history.get((task.id, epoch), [])
            outcome = (
                _outcome(run, latest[task.id, epoch]) if attempts else {"status": "not_started"}
            )
            yield of_run | of_task | tags | outcome | {"epoch": epoch, "attempts": len(attempts)}


def _outcome(run: StoredRun, attempt: Attempt) -> Json:
    line, result = result_line(attempt, run.is_live), attempt.result
    verdict = result.verdict
    return {
        **{name: value for name, value in (line | line["usage"]).items() if name in _COLUMNS},
        "turns": result.usage.calls,
        "format_failure": bool(verdict and verdict.format_failure),
        "task_model_cost": result.task_model_usage.cost,
        "wall_seconds": result.wall_seconds,
        "notes": ". ".join(result.notes) or None,
        **{f"score.{k}": value for k, value in (verdict.other_scores if verdict else {}).items()},
    }
