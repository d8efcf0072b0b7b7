"""Results in the terminal. Text from a model or a task is never read as markup."""

import json
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from sealrun.core.aliases import Json
from sealrun.core.rounding import rounded
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.runs.report import EXIT_UNDER, Report, reaches, shortfall, unfinished
from sealrun.store.evidence import FAILED_TESTS, PATCH_FILE, TESTS_OUTPUT, VERIFIER_FOLDER, some_of
from sealrun.store.metrics import headline, other_metrics_shown
from sealrun.store.steps import STEPS_FOLDER
from sealrun.store.summaries import RunSummary

if TYPE_CHECKING:
    from sealrun.report.compare.figures import Decision

MAX_ROWS, MAX_EXPLAINED = 20, 5

stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str = "", style: str | None = None) -> None:
    stdout.print(printable(text), style=style, soft_wrap=True)


def note(text: str, style: str | None = None) -> None:
    stderr.print(printable(text), style=style, soft_wrap=True)


def program() -> str:
    """How to call this command from the user's shell."""
    return "runtime" if shutil.which("runtime") else shlex.quote(sys.argv[0])


def heading(run: Json) -> str:
    """Of a run's metrics, or its plan."""
    system = f"{run['harness']} / {run['model']}"
    return f"{run['benchmark']} / " + (f"{run['name']} ({system})" if run["name"] else system)


def finish(
    report: Report,
    as_json: bool,
    next_steps: Sequence[str] = (),
    page: Path | None = None,
    resume_flags: Sequence[str] = (),
) -> NoReturn:
    if as_json:
        extra: Json = {"stop_reason": report.stop_reason, "replays": report.replays or None}
        extra["against_baseline"] = report.against_baseline
        given = {k: v for k, v in extra.items() if v} | _as_json(report.decisions)
        _print_json(report.folder, report.runs, given)
    elif not report.interrupted:
        for run in report.runs:
            _show_run(run, with_trials=len(report.runs) == 1)
        _show_replays(report.replays)
        _show_decisions(report.decisions)
        for line in report.against_baseline:
            say(f"\n{line}", "bold")
        if page:
            say(f"\nReport: {page.absolute().as_uri()}")
        if len(report.runs) > 1:
            next_steps = [f"compare {shlex.quote(str(report.folder))}", *next_steps]
        if next_steps:
            say("\nNext:" + "".join(f"\n  {program()} {step}" for step in next_steps))
    if report.stop_reason and report.exit_code:
        note(report.stop_reason, "bold red")
    if not report.replays:
        _advise(report.folder, unfinished(report.runs, report.decisions), resume_flags)
    if report.exit_code == EXIT_UNDER:
        note("\n".join(report.shortfalls), "bold red")
    raise typer.Exit(report.exit_code)


def exit_if_under(metrics: Mapping[str, Json], least: float | None, is_all: bool = True) -> None:
    """For --fail-under. `metrics` goes by name; `is_all` says that no run has yet to begin."""
    if least is None:
        return
    if lines := [line for name, own in metrics.items() if (line := shortfall(name, own, least))]:
        note("\n".join(lines), "bold red")
        raise typer.Exit(EXIT_UNDER)
    if not (is_all and all(reaches(own["score"], least) for own in metrics.values())):
        note(f"Whether the score reaches {least:g} depends on the trials that are left.", "yellow")
        raise typer.Exit(1)


def exit_at_gate(failures: Sequence[str], is_final: bool) -> None:
    """For --baseline. Runs that are unfinished get no free pass."""
    if failures:
        note("\n".join(failures), "bold red")
        raise typer.Exit(EXIT_UNDER)
    if not is_final:
        note("Whether it is worse than --baseline depends on the trials that are left.", "yellow")
        raise typer.Exit(1)


def show_status(
    folder: Path, runs: Sequence[RunSummary], decisions: Sequence["Decision"], as_json: bool
) -> None:
    is_live = any(run.is_live for run in runs)
    if as_json:
        _print_json(folder, runs, {"live": is_live} | _as_json(decisions))
        return
    for run in runs:
        _show_run(run, with_trials=len(runs) == 1)
    _show_decisions(decisions)
    if is_live:
        say("A runner is working on it.")
    else:
        _advise(folder, unfinished(runs, decisions))


def _as_json(decisions: Sequence["Decision"]) -> Json:
    """`better` is the winner of every race, if they have the same one."""
    winners = {each.better for each in decisions}
    better = next(iter(winners)) if len(winners) == 1 else None
    return {"better": better, "decisions": list(map(asdict, decisions))} if decisions else {}


def _show_decisions(decisions: Sequence["Decision"]) -> None:
    for decision in decisions:
        from sealrun.report.compare.courses import terminal_lines

        say(f"\n{decision.conclusion}", "bold")
        for line in terminal_lines(decision):
            say(line)


def _print_json(folder: Path, runs: Sequence[RunSummary], extra: Json) -> None:
    each = [{"run_dir": str(r.folder), **r.metrics, "results": r.results} for r in runs]
    is_lone = len(runs) == 1 and runs[0].folder == folder
    print(json.dumps((each[0] if is_lone else {"run_dir": str(folder), "runs": each}) | extra))


def _advise(folder: Path, runs: Sequence[RunSummary], flags: Sequence[str] = ()) -> None:
    left, capped = (sum(r.metrics["counts"][k] for r in runs) for k in ("left", "at_attempt_cap"))
    if left:
        command = f"{program()} run --resume --run-dir {shlex.join([str(folder), *flags])}"
        note(f"Trials left: {left}. To go on:\n  {command}")
    if capped:
        note(f"Of those, at the attempt cap: {capped}. Raise --max-attempts to try them again.")


def _show_run(run: RunSummary, with_trials: bool) -> None:
    metrics, counts = run.metrics, run.metrics["counts"]
    if with_trials and run.results:
        _show_trials(run.folder, run.results, counts["epochs"], metrics["benchmark"] == "harbor")
    say(f"\n{heading(metrics)}", "bold")
    statuses = {**metrics["statuses"], "not started": counts["not_started"]}
    lines = {
        metrics["metric"]: headline(metrics),
        **{name: rounded(value, ".4g") for name, value in other_metrics_shown(metrics).items()},
        "protocol": metrics["protocol"],
        "trials": ", ".join(f"{count} {status}" for status, count in statuses.items() if count),
        "paid": _spending(metrics["totals"]["paid"]),
        "folder": str(run.folder),
    }
    for name in ("abandoned", "task_models", "judge"):
        if metrics["totals"].get(name, {}).get("calls"):
            lines[name.replace("_", " ")] = _spending(metrics["totals"][name])
    if "abandoned" in lines:
        lines["abandoned"] += " (paid for, but used by no result)"
    if unanswered := metrics["totals"]["unanswered_calls"]:
        lines["unanswered"] = f"{unanswered} calls were cut off; the provider may bill them too"
    if counts["format_failures"]:
        lines["format failures"] = f"{counts['format_failures']} (no answer could be read)"
    if failed := Counter(name for line in run.results for name in line.get(FAILED_TESTS, ())):
        counted = [f"{printable(name, 100)} ({count})" for name, count in failed.most_common()]
        lines["failed tests"] = some_of(counted, MAX_EXPLAINED)
    for name, value in lines.items():
        say(f"  {name:<{max(map(len, lines))}}  {value}")
    for caveat in metrics["caveats"]:
        say(f"  Note: {caveat}", "bold red" if caveat.startswith("SAMPLE DATA") else "yellow")


def _spending(usage: Json) -> str:
    cost = "cost unknown" if usage["cost"] is None else f"${rounded(usage['cost'], '.4f', [0])}"
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    return f"{usage['calls']:,} calls, {tokens}, {cost}"


def _show_trials(folder: Path, results: Sequence[Json], epochs: int, has_tests: bool) -> None:
    """Every trial of a small run; of a large one, the first that are unscored or failed tests."""

    def name(line: Json) -> str:
        return printable(line["task_id"], 40) + (f" #{line['epoch']}" if epochs > 1 else "")

    if len(results) <= MAX_ROWS:
        table = Table("task", "status", box=box.SIMPLE_HEAD, show_edge=False)
        for column in ("score", "calls", "tokens", "seconds"):
            table.add_column(column, justify="right")
        for line in results:
            score, usage = line["score"], line["usage"]
            table.add_row(
                name(line),
                line["status"],
                "-" if score is None else rounded(score, ".3g"),
                str(usage["calls"]),
                f"{usage['input_tokens'] + usage['output_tokens']:,}",
                rounded(line["seconds"], ".1f", apart_from=[0]) if line["seconds"] else "-",
                style={1: "green", None: "yellow"}.get(score, "red"),
            )
        stdout.print(table)
        explained = [line for line in results if line["score"] != 1]
    else:
        explained = [line for line in results if line["score"] is None]
        explained += [line for line in results if has_tests and line["score"] not in (None, 1)]
    explained = [line for line in explained if line["explanation"] and line["status"] != "stopped"]
    for line in explained[:MAX_EXPLAINED]:
        say(f"\n{name(line)}: {printable(line['explanation'], 1500)}")
        if line["score"] is None or line["status"] == Status.CRASHED:
            _show_logs(folder / line["attempt"])
        _show_evidence(folder / line["attempt"])
    if len(explained) > MAX_EXPLAINED:
        say(f"\n{len(explained) - MAX_EXPLAINED:,} more are explained in the report.")


def _show_logs(attempt: Path) -> None:
    """By their full paths, which are not stored, since a run folder may be moved or published."""
    for log in (attempt / name for name in ("build.log", "stderr.log", "stdout.log")):
        if log.is_file() and log.stat().st_size:
            say(f"Log: {log.absolute()}")


def _show_evidence(attempt: Path) -> None:
    for title, name in (("Tests", f"{VERIFIER_FOLDER}/{TESTS_OUTPUT}"), ("Diff", PATCH_FILE)):
        for path in (attempt / name, *sorted(attempt.glob(f"{STEPS_FOLDER}/*/{name}"))):
            if path.is_file() and path.stat().st_size:
                say(f"{title}: {path.absolute()}")


def _show_replays(replays: Sequence[Json]) -> None:
    if replays:
        diverged = [replay for replay in replays if not replay["reproduced"]]
        say(f"\nReproduced {len(replays) - len(diverged)} of {len(replays)} trials.", "bold")
        for replay in diverged[:MAX_ROWS]:
            say(f"  {replay['task_id']} #{replay['epoch']} diverged: {replay['difference']}")
