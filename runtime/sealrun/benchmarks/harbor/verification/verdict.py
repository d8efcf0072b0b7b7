"""Comes to a verdict on an agent's work, and settles whose fault a failure is."""

import re
from dataclasses import replace
from pathlib import Path

from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.setup import TaskSetup
from sealrun.benchmarks.harbor.sandbox.task_sandbox import ChoreFailed, TaskSandbox, task_error
from sealrun.benchmarks.harbor.tasks.departures import cuts
from sealrun.benchmarks.harbor.verification import tampering
from sealrun.benchmarks.harbor.verification.artifacts import save_artifact
from sealrun.benchmarks.harbor.verification.deaths import rule_out_dead_sidecars
from sealrun.benchmarks.harbor.verification.kept import Findings, keep
from sealrun.benchmarks.harbor.verification.rehearsals import control
from sealrun.benchmarks.harbor.verification.sidecars import gather_evidence
from sealrun.benchmarks.harbor.verification.verifier import Outcome
from sealrun.core.scores import Verdict
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.text import printable
from sealrun.sandbox.backend import Need
from sealrun.store.evidence import CHANGED_FILES, FAILED_TESTS, MAX_NAMES, read_changes, some_of
from sealrun.store.files import write_json

HISTORY_FILE = "history.json"

# In tests, for a task that has no solution to try.
_LOOKS_BEYOND_SNAPSHOT = re.compile(
    r"\b(?:pgrep|pidof|pkill|psutil|lsof|systemctl|supervisorctl|tmux|psql|mysql|AF_UNIX)\b"
    r"|\bps[ \"',]+(?:-|aux)|/proc/|\.sock\b|\.pid\b|\bkill -0|os\.kill\b|\bservice \S+ status"
    r"|\b(?:getfacl|getfattr|getxattr|listxattr|st_blocks)\b|/dev/shm"
)


class Verification:
    def __init__(self, setup: TaskSetup, sandbox: TaskSandbox, folder: Path) -> None:
        self._setup = setup
        self._task = setup.task
        self._sandbox = sandbox
        self._folder = folder
        self._logs = f"steps/{folder.name}/verifier" if setup.whole else "verifier"
        self._why_inside = None if setup.separate else setup.why_inside

    def after(self, ending: TrialEnded) -> Verdict:
        """What the agent left running can pass the disk's limit at any time, and end any chore."""
        session = self._sandbox.session
        past_storage = TrialEnded(Status.DISK_LIMIT, self._sandbox.past_storage)
        try:
            verdict = None if session.has_passed_disk else self._verify(ending)
        except (TrialEnded, ChoreFailed):
            if not session.has_passed_disk:
                raise
        if session.has_passed_disk or not verdict:
            raise past_storage
        rule_out_dead_sidecars(self._setup, self._sandbox, verdict.score)
        if verdict.score < 1 and (lack := self._lack_of_this_machine(ending)):
            raise task_error(f"this machine has less {lack}. Resume on a larger one")
        return verdict

    def _lack_of_this_machine(self, ending: TrialEnded) -> str | None:
        """Why a failure may be no fault of the agent's."""
        setup, lessons = self._setup, self._setup.lessons
        cut = cuts(self._task, setup.choices, setup.room.spec.resources)
        if "memory" in cut and ending.status is Status.OUT_OF_MEMORY:
            return "memory than the task asks for, and the agent ran out of it"
        if not cut or not self._task.has_solution or lessons.is_solved_here:
            return None
        with self._sandbox.session.attended():
            lessons.is_solved_here = control(setup, "oracle", True)[0].has_passed
        lack = f"than the task asks for ({' and '.join(cut)}), and its own solution fails here too"
        return None if lessons.is_solved_here else lack

    def _verify(self, ending: TrialEnded) -> Verdict:
        setup, sandbox = self._setup, self._sandbox
        if setup.choices.harness == "nop":  # The image's own, since it has changed nothing.
            hidden = sandbox.chore(guest.git.hidden_commits, sandbox.repositories)
            write_json(self._folder / HISTORY_FILE, hidden)
        setup.collect(sandbox)
        sources = setup.sources(sandbox)
        loader = [path for path in sandbox.lent if path != "/bin/bash"]
        found = sandbox.chore(guest.files.survey, sandbox.began, sources, loader)
        limit = setup.choices.limits.output_size
        sandbox.fetch("/logs/agent", self._folder / "agent", limit)
        for source, artifact in zip(sources, setup.artifacts, strict=True):
            save_artifact(sandbox, artifact, source, found, self._folder, limit)
        gather_evidence(setup, sandbox, self._folder)
        flags = sorted({printable(path, 200) for path in found["planted"]})
        findings = Findings(
            status=ending.status, reason=ending.reason, processes=found["processes"], flags=flags
        )
        try:
            return self.verdict(findings)
        except TrialEnded as failure:
            # Tests that ran inside have left their traces, and themselves.
            # A step is got back by playing the record again, since more steps may follow.
            is_clean = (
                not (self._why_inside or setup.whole) and Need.CHANGES not in setup.backend.lacks
            )
            # What the sidecars hold cannot be kept. A resume has the recorded replies instead.
            is_clean = is_clean and not (setup.sidecar_rooms or setup.room.spec.shared)
            is_mendable = failure.status.is_retried and not setup.interruption.is_set
            if is_mendable and is_clean and not setup.image.unsaved:
                keep(setup, sandbox, self._folder, findings)
            raise

    def verdict(self, findings: Findings) -> Verdict:
        setup = self._setup
        outcome = self._test()
        if not outcome.has_passed and (why := self._why_fall_back(findings)):
            self._why_inside = why
            outcome = self._test()
        if outcome.problem:
            # A judge's reply may have broken it, which no other agent's run can rule out.
            if outcome.asked_judge or not (witness := self._witness(outcome.problem)):
                raise task_error(f"{outcome.problem_in_full}. Its output is in {self._logs}/")
            outcome = self._test()  # The failure may have been a passing one.
            if outcome.problem and outcome.asked_judge:
                raise task_error(f"{outcome.problem_in_full}. Its output is in {self._logs}/")
            if outcome.problem:
                setup.events.note("The agent broke a verifier that works without it, and scores 0")
                blame = (
                    f"{outcome.problem_in_full}, though it works for {witness}: the agent broke it"
                )
                return self._explained(replace(outcome, rewards={"reward": 0.0}), blame, findings)
        rewards = ", ".join(f"{name} {value:g}" for name, value in outcome.rewards.items())
        return self._explained(outcome, f"the verifier gave {rewards}", findings)

    def _test(self) -> Outcome:
        logs = self._folder / "verifier"
        return tampering.fair_test(self._setup, self._sandbox, logs, bool(self._why_inside))

    def _why_fall_back(self, findings: Findings) -> str | None:
        if self._setup.separate or self._why_inside or self._setup.choices.verify == "apart":
            return None
        if findings.processes:
            why = "since the tests need its processes"
        elif self._sandbox.has_work_beyond_snapshot():
            why = "since the tests need what a snapshot loses, such as ACLs"
        else:
            return None
        return why if self._task_needs_inside() else None

    def _task_needs_inside(self) -> bool:
        """Never on the agent's showing: a process that it left could write the reward inside."""
        setup, task = self._setup, self._task
        if setup.lessons.needs_inside is not None:
            return setup.lessons.needs_inside
        if task.has_solution:
            with self._sandbox.session.attended():
                apart, inside = control(setup, "oracle", False, True)
            if apart.has_passed or inside.score > apart.score:
                setup.lessons.needs_inside = not apart.has_passed
                return not apart.has_passed
        scripts = task.scripts("tests", "sh|py")
        return bool(setup.image.unsaved) or any(map(_LOOKS_BEYOND_SNAPSHOT.search, scripts))

    def _witness(self, problem: str) -> str | None:
        """Another agent for which the verifier works at this moment."""
        others = ["oracle", "nop"] if self._task.has_solution else ["nop"]
        with self._sandbox.session.attended():
            for agent in (other for other in others if other != self._setup.choices.harness):
                [outcome] = control(self._setup, agent, bool(self._why_inside))
                if not outcome.problem:
                    return agent
                # A fault that a right answer meets is the task's: `nop` only stops short of it.
                if outcome.problem == problem:
                    break
        return None

    def _explained(self, outcome: Outcome, explanation: str, findings: Findings) -> Verdict:
        note, rewards = self._setup.events.note, outcome.rewards
        place = "separate" if self._setup.separate else "inside" if self._why_inside else "apart"
        if self._why_inside:
            note(f"Verified in the agent's own sandbox, within its reach, {self._why_inside}")
        if len(rewards) > 1 and "reward" not in rewards:
            note("The score is the mean of a task's rewards, since none is named `reward`")
        if not 0 <= outcome.score <= 1:
            note("A reward outside 0 to 1 was cut to that range for the score")
        undone = [printable(path, 200) for path in outcome.undone]
        unproven = [] if outcome.has_passed else tampering.by_hand(outcome.hooks)
        flags = sorted({*findings.flags, *undone, *(printable(path, 200) for path in unproven)})
        if undone:
            note("The agent's score rested on changes to how tests are run, which were undone")
            explanation += f", with the agent's changes to these undone: {', '.join(undone[:10])}"
        if outcome.was_pried:
            note("The agent left a process that went after the tests, and it was stopped")
            explanation += ", once a process that went after the tests was stopped"
        if outcome.failed_tests:
            explanation += f"; failed: {some_of(outcome.failed_tests, 5, outcome.more_failed)}"
        if findings.status is not Status.SUBMITTED:
            explanation = f"{findings.reason}; {explanation}"
        details = {"rewards": rewards, "verified": place, "tampering": flags}
        verdict = Verdict(
            min(max(outcome.score, 0.0), 1.0),
            printable(explanation, 2000),
            other_scores={name: value for name, value in rewards.items() if name != "reward"},
            details=details | {FAILED_TESTS: outcome.failed_tests},
        )
        return with_changes(verdict, self._folder)


def with_changes(verdict: Verdict, folder: Path) -> Verdict:
    """Names the files of the diff that is in `folder`: in the explanation, only of a failure."""
    if not (changes := read_changes(folder)):
        return verdict
    names = [file.path for file in changes.files]
    told = some_of(names, 3, changes.more) or f"no file in {changes.folder}"
    return replace(
        verdict,
        explanation=verdict.explanation + (f"; the agent changed {told}" * (verdict.score < 1)),
        details=verdict.details | {CHANGED_FILES: names[:MAX_NAMES]},
    )
