"""Groups a leaderboard's failed trials by cause, and by failing test."""

import re
from collections import defaultdict
from typing import NamedTuple

from sealrun.core.aliases import Json
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.store.attempt import Result
from sealrun.store.evidence import CHANGED_FILES

MAX_GROUPS = 100  # Of each kind.


class Failure(NamedTuple):
    outcome: str
    detail: str  # What the outcome alone does not say.
    tests: list[str]


def failure_of(result: Result, page: Json, kind: str) -> Failure | None:
    """From the trial's page, so that a group tells nothing that the page hides."""
    if kind not in ("partial", "wrong", "failed", "unscored"):
        return None
    tests = page.get("failed_tests", [])
    details = result.verdict.details if result.verdict else {}
    if result.status is not Status.SUBMITTED:
        told = page["reason"].replace(f" of {result.task_id} ", " ")
        detail = re.split(r"\. |\n", told)[0].rstrip(".")
        if result.status in (Status.CRASHED, Status.HARNESS_ERROR) and page["log"]:
            detail += ": " + page["log"].rpartition("\n")[2]
    elif details.get(CHANGED_FILES) == [] and page.get("diffs"):
        detail = "no file changed in the working folder"
    elif "tests_output" in page:
        detail = "tests failed" if tests else "the verifier named no test"
    else:  # Such as a code grader's `timeout`.
        detail = dict(page.get("details", ())).get("outcome", "").replace("_", " ")
    return Failure(page["outcome"].replace("_", " "), printable(detail, 200), tests)


def grouped(failures: dict[str, Failure]) -> Json | None:
    """Takes them by trial id. None if the groups would only repeat the outcomes."""
    if not any(each.detail or each.tests for each in failures.values()):
        return None
    causes: dict[str, list[str]] = defaultdict(list)
    tests: dict[str, list[str]] = defaultdict(list)
    wordings: dict[str, set[str]] = defaultdict(set)
    for id, failure in failures.items():
        cause = ": ".join(filter(None, [failure.outcome, failure.detail]))
        alike = re.sub(r"\b\d+(?:[.,]\d+)*\b", "N", cause)  # Such as each task's own time limit.
        causes[alike].append(id)
        wordings[alike].add(cause)
        for test in dict.fromkeys(failure.tests):
            tests[test].append(id)
    causes = {min(wordings[k]) if len(wordings[k]) == 1 else k: ids for k, ids in causes.items()}
    return {
        kind: {
            "groups": sorted(groups.items(), key=lambda g: (-len(g[1]), g[0]))[:MAX_GROUPS],
            "count": len(groups),
        }
        for kind, groups in (("cause", causes), ("test", tests))
    }
