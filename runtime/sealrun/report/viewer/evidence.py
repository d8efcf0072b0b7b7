"""What a trial's page shows of why it failed: tests, the diff, a build's log, a judge's calls."""

from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.gateway.apis.form import MALFORMED
from sealrun.report.hiding import is_solution
from sealrun.report.runs import StoredRun
from sealrun.report.viewer.content import MAX_TEXT_CHARACTERS, Pictures, read_inside, shown
from sealrun.report.viewer.transcript import turns
from sealrun.store import evidence
from sealrun.store.attempt import Attempt
from sealrun.store.record import judge_sittings, read_calls
from sealrun_eval.failed_tests import without_colour

MAX_OUTPUT_BYTES = 64 << 20  # The end of a longer one is not shown.


def evidence_of(run: StoredRun, attempt: Attempt, pictures: Pictures, hides: bool) -> Json:
    """Empty parts are left out, since most trials have none."""
    found: Json = {}
    places = evidence.places(attempt) if attempt.saved else {}
    if not (hides and is_solution(run)):
        found["diffs"] = [diff for step, place in places.items() if (diff := _diff(step, place))]
    if not hides:
        output = f"{evidence.VERIFIER_FOLDER}/{evidence.TESTS_OUTPUT}"
        texts = {shown(step): _text(place, output) for step, place in places.items()}
        found |= {
            "failed_tests": list(map(shown, evidence.failed_tests(attempt))),
            "tests_output": [[step, text] for step, text in texts.items() if text is not None],
            "build_log": run.shareable(_text(attempt.folder, evidence.BUILD_LOG)),
            "judgings": [_judging(each, pictures) for each in judge_sittings(attempt.folder)],
        }
    return {name: value for name, value in found.items() if value}


def _diff(step: str, place: Path) -> Json | None:
    if not (changes := evidence.read_changes(place)):
        return None
    patch = (read_inside(place, evidence.PATCH_FILE, -1) or b"").decode(errors="replace")
    is_cut = len(patch) > MAX_TEXT_CHARACTERS
    patch = patch[:MAX_TEXT_CHARACTERS].rpartition("\n")[0] if is_cut else patch
    return changes.model_dump() | {"step": shown(step), "patch": shown(patch), "is_cut": is_cut}


def _text(folder: Path, name: str) -> str | None:
    if (content := read_inside(folder, name, MAX_OUTPUT_BYTES)) is None:
        return None
    return shown(without_colour(content.decode(errors="replace")))


def _judging(sitting: Path, pictures: Pictures) -> list[Json]:
    try:
        return turns(read_calls(sitting, salvage=True), pictures)
    except MALFORMED:
        return [{"inputs": [], "rewritten": [], "problem": "The judge's record is damaged."}]
