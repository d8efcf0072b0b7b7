"""Goes through the trials that the filters allow, one at a time."""

import logging
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.statuses import Status
from sealrun.gateway.apis.form import MALFORMED
from sealrun.report.runs import StoredRun, given_paths
from sealrun.report.search.lines import matching_lines
from sealrun.report.viewer.trials import OUTCOMES, outcome_of
from sealrun.store.attempt import Attempt
from sealrun.store.finding import read_each
from sealrun.store.folder import RunFolder

log = logging.getLogger(__name__)

ROLES = (
    *("system", "user", "thinking", "reply", "command", "output"),
    *("tests", "diff", "log", "judge", "task-model"),
)
ROLE_GROUPS = {
    "prompt": ("system", "user"),
    "assistant": ("thinking", "reply", "command"),
    "tool": ("output",),
}
_BROAD = {"partial": "failed", "wrong": "failed", "none": "unscored"}  # By an outcome's kind.


def compiled(pattern: str, ignore_case: bool, is_fixed: bool) -> re.Pattern[str]:
    if "\n" in pattern:
        raise UserError("A pattern is matched against one line at a time. Join several with |.")
    try:
        with warnings.catch_warnings(action="error"):  # As for [[:digit:]], which is misread.
            return re.compile(re.escape(pattern) if is_fixed else pattern, re.I * ignore_case)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        raise UserError(
            f"The pattern is not a valid Python regular expression: {error}. "
            "To find it as plain text, add -F."
        ) from None


def matches(
    paths: Sequence[Path],
    pattern: re.Pattern[str],
    outcomes: Sequence[str] = (),
    roles: Sequence[str] = (),
    once_a_trial: bool = False,
) -> Iterator[Json]:
    """In each trial's latest attempt, which is the one that `shell` and `fork` take."""
    named = [*(name.partition(" (")[0] for name in OUTCOMES if name != "not started"), *Status]
    wanted = _chosen("outcome", outcomes, ["right", "failed", "unscored", *named])
    chosen = _chosen("role", roles, [*ROLES, *ROLE_GROUPS]) or ROLES
    heard = {role for name in chosen for role in ROLE_GROUPS.get(name, [name])}
    for run, attempt in _trials(paths):
        outcome, result = outcome_of(run, attempt), attempt.result
        kind = OUTCOMES[outcome]
        names = (
            outcome.partition(" (")[0],
            _BROAD.get(kind, kind),
            attempt.status_shown(run.is_live),
        )
        if wanted and wanted.isdisjoint(map(_plain, names)):
            continue
        trial = {"run": str(run.named_path), "task_id": result.task_id, "epoch": result.epoch}
        trial |= {"outcome": outcome, "score": result.score}
        try:
            for line in matching_lines(attempt, pattern):
                if line.role in heard:
                    yield trial | line._asdict()
                    if once_a_trial:
                        break
        except MALFORMED:
            log.warning("The record in %s is damaged, and was searched in part.", attempt.folder)


def _trials(paths: Sequence[Path]) -> Iterator[tuple[StoredRun, Attempt]]:
    seen = set()
    for given in (paths := given_paths(paths)):
        if not given.is_dir():
            RunFolder(given).read_manifest()  # Says what is wrong, before a long search.
    for given in paths:
        for run in read_each(given, partial(StoredRun, given=given)):
            if run.path not in seen:
                seen.add(run.path)
                yield from ((run, attempt) for attempt in run.attempts)


def _chosen(flag: str, given: Sequence[str], known: Collection[str]) -> set[str]:
    choices = dict.fromkeys(map(_plain, known))
    if unknown := [name for name in given if _plain(name) not in choices]:
        raise UserError(f"There is no {flag} '{unknown[0]}'. Choose from: {', '.join(choices)}.")
    return set(map(_plain, given))


def _plain(name: str) -> str:
    return re.sub("[ _]", "-", name.lower())
