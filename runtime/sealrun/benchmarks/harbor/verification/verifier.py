"""One run of a task's tests, and whether what they wrote can be believed."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.services import services_of
from sealrun.benchmarks.harbor.sandbox.task_sandbox import ChoreFailed, TaskSandbox
from sealrun.benchmarks.harbor.tasks.choices import Choices
from sealrun.benchmarks.harbor.verification.sidecars import lend_sidecars_logs
from sealrun.core.text import printable
from sealrun.network.guest import FOLDER as NETWORK_FOLDER
from sealrun.sandbox.session.session import Ended
from sealrun.store.evidence import MAX_NAMES, TESTS_OUTPUT
from sealrun_data.harbor.folder import TaskFolder
from sealrun_eval.failed_tests import failed_tests_in

LOGS = "/logs/verifier"
MAX_READ_BYTES = 1 << 20
MAX_REWARD = 1e100  # So that no sum or square of rewards overflows.

_TESTS_RAN = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing)\b|^Ran \d+ tests?|^# fail \d", re.M
)
_INSTALL_FAILED = re.compile(
    r"^E: (?:Unable to|Failed to|Package|Version|Could not|The repository|dpkg).*"  # apt
    r"|^ERROR: (?:Could not (?:find|install)|No matching distribution|unable to select).*"  # pip
    r"|^error: (?:Failed to (?:fetch|download)|Request failed|externally-managed).*"  # uv, cargo
    r"|No solution found when resolving.*|Failed to (?:download|fetch) `.*"
    r"|^npm (?:ERR!|error) (?:network|code E(?!LIFECYCLE|NOENT)).*"
    r"|^curl: \((?:5|6|35|56|60)\).*|Could not resolve host.*|Sealrun's proxy: .*"
    r"|\b(?:uvx?|pytest|pip3?|npx|npm|curl|wget): (?:command )?not found"
    r"|No module named '?(?:pytest|pip)\b.*",
    re.M,
)


@dataclass(frozen=True)
class Outcome:
    rewards: dict[str, float] = field(default_factory=dict)
    problem: str | None = None  # Why it says nothing of the agent's work.
    detail: str = ""  # Of the problem: what may differ between two runs that fail alike.
    hooks: dict[str, str] = field(default_factory=dict)  # The kind of each that the agent changed.
    undone: list[str] = field(default_factory=list)  # Those that were put back for this run.
    is_repeatable: bool = True  # Nothing that outlives this run took part in it.
    was_pried: bool = False  # The agent's processes were stopped, for going after the tests.
    asked_judge: bool = False
    had_old_replies: bool = False  # With a problem: the judge may yet give one that is of use.
    starved_to: float | None = None  # Its share of processor time, if it failed on a starved host.
    failed_tests: list[str] = field(default_factory=list)  # The first of them.
    more_failed: int = 0

    @property
    def score(self) -> float:
        return self.rewards.get("reward", fmean(self.rewards.values() or [0]))

    @property
    def problem_in_full(self) -> str:
        return f"{self.problem}: {self.detail}" if self.detail else str(self.problem)

    @property
    def has_passed(self) -> bool:
        return not self.problem and self.score >= 1


def run_tests(
    sandbox: TaskSandbox,
    task: TaskFolder,
    choices: Choices,
    logs: Path,
    upload: bool,
    variables: Mapping[str, str],
    spoil: bool,
) -> Outcome:
    """Whoever carries the sandbox's connections must already serve the verifier's network."""
    verifier, network = task.config.verifier, choices.verifiers_network(task.config)
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    try:
        spared = services_of(sandbox).verifiers_logs if sandbox.is_snapshot else []
        own_names = sandbox.chore(
            guest.files.clear_for_tests, sandbox.began, NETWORK_FOLDER, spared
        )
        for folder in task.folders("tests") if upload else ():
            sandbox.session.put(folder, "/tests", task.is_ignored)
        sandbox.chore(guest.files.make_runnable, "/tests/test.sh")
        if spoil and not sandbox.chore(guest.hooks.spoil):
            return Outcome(problem="there was no test to spoil")
    except ChoreFailed as error:
        return Outcome(problem="the tests could not be put in place", detail=str(error))
    fetch_later_logs = lend_sidecars_logs(sandbox, choices.limits.output_size)
    sandbox.use_host_mirror(network)
    was_past_storage = sandbox.renew_storage()
    with sandbox.models.for_tests({**sandbox.environment.env, **verifier.env}) as (tokens, judge):
        ended = sandbox.shell(
            f"/tests/test.sh >{LOGS}/{TESTS_OUTPUT} 2>&1",
            verifier.timeout_sec,
            network,
            verifier.user,
            {**variables, **choices.filled(verifier.env), **tokens},
            own_names,
        )
    is_past_storage = sandbox.renew_storage() and not was_past_storage
    if left_out := sandbox.fetch(LOGS, logs, choices.limits.output_size):
        sandbox.events.add("not_collected", files=left_out)
        sandbox.events.note("Some of a verifier's logs were not collected")
        for name in ("reward.json", "reward.txt"):  # Other logs may have used up the room.
            if not (logs / name).exists():
                sandbox.fetch(f"{LOGS}/{name}", logs, MAX_READ_BYTES)
    fetch_later_logs(logs)
    if not (logs / TESTS_OUTPUT).exists():  # The script did not start.
        (logs / TESTS_OUTPUT).write_bytes(ended.stderr)
    if is_past_storage:
        sandbox.session.has_passed_disk = False  # Whether the agent is to blame is found out later.
        return Outcome(problem=f"the verifier {sandbox.past_storage}")
    if ended.exit_code is None:
        outcome = Outcome(problem=f"the verifier did not end in {verifier.timeout_sec:g} s")
    else:
        outcome = read_outcome(logs, task.test_script, ended)
    if judge and judge.calls:
        had_old_replies = bool(outcome.problem) and judge.forget()
        outcome = replace(outcome, asked_judge=True, had_old_replies=had_old_replies)
    if outcome.has_passed or spoil:
        return outcome
    failed = list(map(printable, failed_tests_in(logs)))
    outcome = replace(outcome, failed_tests=failed[:MAX_NAMES], more_failed=len(failed[MAX_NAMES:]))
    sandbox.session.rule_out_a_stop(ended)
    return replace(outcome, starved_to=ended.load.share) if ended.load.was_starved else outcome


def read_outcome(logs: Path, script: str, ended: Ended) -> Outcome:
    failed_install = _failed_install(logs)
    try:
        rewards = _read_rewards(logs)
    except ValueError as error:
        cause = "it ran out of memory" if ended.out_of_memory else failed_install
        return Outcome(problem=str(error), detail=cause or "")
    if Outcome(rewards).score > 0:
        return Outcome(rewards)
    if failed_install:
        return Outcome(rewards, "the verifier's own install failed", failed_install)
    report = re.search(rf"^[^#\n]*--ctrf[= ]+[\"']?(?:{LOGS}/([\w./-]+)|\$)", script, re.M)
    if report and not any(logs.glob(report[1] or "*ctrf*")):
        return Outcome(rewards, "the verifier wrote 0 without the test report that it asks for")
    return Outcome(rewards)


def _failed_install(logs: Path) -> str | None:
    """A package manager's complaint, unless tests were run after all."""
    texts = []
    for path in sorted(logs.iterdir())[:50]:
        if path.is_file() and path.suffix in (".txt", ".log"):
            with path.open("rb") as file:
                texts.append(file.read(MAX_READ_BYTES))
                file.seek(max(file.tell(), path.stat().st_size - MAX_READ_BYTES))
                texts.append(file.read())
    output = re.sub(r"\x1b\[[\d;]*m", "", b"\n".join(texts).decode(errors="replace"))
    found = None if _TESTS_RAN.search(output) else _INSTALL_FAILED.search(output)
    return found[0].strip()[:200] if found else None


def _read_rewards(logs: Path) -> dict[str, float]:
    path = next(filter(Path.is_file, (logs / "reward.json", logs / "reward.txt")), None)
    if not path:
        raise ValueError("the verifier wrote no reward")
    with path.open("rb") as file:
        content = file.read(MAX_READ_BYTES)
    try:
        found = (
            json.loads(content) if path.suffix == ".json" else float(content.decode("utf-8-sig"))
        )
    except (ValueError, RecursionError):
        found = {}
    rewards = found if isinstance(found, dict) else {"reward": found}
    if not rewards:
        raise ValueError(f"the verifier's {path.name} holds no finite number")
    for name, value in rewards.items():
        if not (isinstance(value, int | float) and abs(value) <= MAX_REWARD):
            raise ValueError(
                f"in the verifier's {path.name}, `{printable(name, 100)}` is not a number "
                f"between -{MAX_REWARD:g} and {MAX_REWARD:g}, as each entry must be"
            )
    return {printable(name): float(value) for name, value in rewards.items()}
