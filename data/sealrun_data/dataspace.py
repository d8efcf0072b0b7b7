"""The layout of a DataSpace release, and our own samples in that layout."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from sealrun_data.errors import DataError

RELEASE_NAME = "DataSpace-Benchmark"
SAMPLE_RELEASE = Path(__file__).resolve().parent / "samples" / "dataspace"
MAX_TASK_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class TaskFolder:
    id: str
    question: str
    context: Path
    difficulty: str | None


def sample_solutions() -> dict[str, str]:
    """For each sample's question, the program that the demo's scripted model runs."""
    return {
        task.question: (SAMPLE_RELEASE / "solutions" / f"{task.id}.py.txt").read_text("utf-8")
        for task in read_tasks(SAMPLE_RELEASE)
    }


def find_release(path: Path) -> Path | None:
    """The release that `path` is, holds or lies in. None for a task folder on its own."""
    if not path.is_dir():
        raise DataError(
            f"{path} is not a folder. Give an unpacked DataSpace release or one task folder; "
            "`runtime data download dataspace` fetches the release."
        )
    if is_task_folder(path):
        return path.parents[1] if path.parent.name == "input" else None
    if path.name == "input" and not (path / "input").is_dir():
        return path.parent
    for root in (path, path / RELEASE_NAME):
        if (root / "input").is_dir():
            return root
    if len(nested := list(path.glob("*/input"))) == 1:
        return nested[0].parent
    raise DataError(
        f"{path} has neither input/task_N/ nor task.json. Give a DataSpace release or one task "
        "folder; `runtime data download dataspace` fetches the release."
    )


def is_task_folder(path: Path) -> bool:
    return (path / "task.json").exists() or (path / "context").is_dir()


def read_tasks(release: Path) -> list[TaskFolder]:
    """Every task of a release, by task number."""
    folders = [
        folder
        for folder in (release / "input").iterdir()
        if folder.is_dir() and (folder.name.startswith("task_") or is_task_folder(folder))
    ]
    if not folders:
        raise DataError(f"{release / 'input'} has no task folders. Download the release again.")
    tasks: dict[str, TaskFolder] = {}
    for folder in sorted(folders, key=lambda folder: (len(folder.name), folder.name)):
        task = read_task(folder)
        if (first := tasks.setdefault(task.id, task)) is not task:
            raise DataError(f"{first.context.parent} and {folder} share the task_id {task.id}.")
    return list(tasks.values())


def read_task(folder: Path) -> TaskFolder:
    path = folder / "task.json"
    try:
        if not path.is_file():
            raise DataError(f"{folder} has no task.json.")
        if path.stat().st_size > MAX_TASK_FILE_BYTES:
            raise DataError(f"{path} is over {MAX_TASK_FILE_BYTES:,} bytes.")
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as UTF-8 JSON: {error}") from None
    for key in ("task_id", "question"):
        value = fields.get(key) if isinstance(fields, dict) else None
        if not isinstance(value, str) or not value.strip():
            raise DataError(f'{path} needs an object with the text field "{key}".')
    task_id = fields["task_id"].strip()
    if not re.fullmatch(r"\w[\w.-]{0,63}", task_id):
        raise DataError(f"{path}: task_id must be a short folder name, such as task_1.")
    if not (folder / "context").is_dir():
        raise DataError(f"{folder} has no context/ folder. Put the task's files there.")
    difficulty = fields.get("difficulty")
    return TaskFolder(
        task_id,
        fields["question"].strip(),
        (folder / "context").resolve(),
        difficulty if isinstance(difficulty, str) else None,
    )
