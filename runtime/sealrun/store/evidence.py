"""What an attempt keeps of why it failed: the agent's changes, and what its tests said."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sealrun.core.scores import Verdict
from sealrun.core.text import printable
from sealrun.store.attempt import Attempt
from sealrun.store.files import read_bytes, write_json
from sealrun.store.steps import STEPS_FOLDER, step_results

PATCH_FILE, CHANGES_FILE = "changes.diff", "changes.json"
BUILD_LOG = "build.log"
VERIFIER_FOLDER, TESTS_OUTPUT = "verifier", "test-stdout.txt"
FAILED_TESTS, CHANGED_FILES = "failed_tests", "changed_files"  # In a verdict's details.
MAX_NAMES = 100


class ChangedFile(BaseModel):
    path: str  # Below the working folder. A folder's ends with a slash.
    change: Literal["changed", "deleted", "added"]
    omitted: str = ""  # Why the patch lacks it, if it does.


class Changes(BaseModel):
    folder: str
    files: list[ChangedFile] = []
    more: int = 0  # Files past the limit of that list.

    def save(self, place: Path, patch: bytes) -> None:
        (place / PATCH_FILE).write_bytes(patch)
        write_json(place / CHANGES_FILE, self.model_dump())


def read_changes(place: Path) -> Changes | None:
    try:
        return Changes.model_validate_json(read_bytes(f"{place}/{CHANGES_FILE}"))
    except (OSError, ValidationError):
        return None


def places(attempt: Attempt) -> dict[str, Path]:
    """The folders that hold the evidence, by step. Without steps, the one name is empty."""
    names = [step.name for step in step_results(attempt.result)]
    steps = {name: attempt.folder / STEPS_FOLDER / Path(name).name for name in names}
    return steps or {"": attempt.folder}


def failed_tests(attempt: Attempt) -> list[str]:
    """Of a task folder's verdict that names none, they are read from what its tests wrote."""
    verdict = attempt.result.verdict
    if not verdict or verdict.score >= 1:
        return []
    if FAILED_TESTS in verdict.details or "tampering" not in verdict.details:
        return _names(verdict, FAILED_TESTS)
    from sealrun_eval.failed_tests import failed_tests_in

    found = (failed_tests_in(place / VERIFIER_FOLDER) for place in places(attempt).values())
    return list(dict.fromkeys(printable(name) for names in found for name in names))[:MAX_NAMES]


def changed_files(attempt: Attempt) -> list[str]:
    return _names(attempt.result.verdict, CHANGED_FILES)


def some_of(names: Sequence[str], most: int, more: int = 0) -> str:
    rest = max(len(names) - most, 0) + more
    listed = ", ".join(printable(name, 120) for name in names[:most])
    return f"{listed} and {rest:,} more" if rest else listed


def _names(verdict: Verdict | None, key: str) -> list[str]:
    """A user's own benchmark may put anything under that key."""
    names = verdict.details.get(key) if verdict else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
