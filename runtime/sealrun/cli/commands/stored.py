"""`runtime status`, `score`, `replay` and `merge`: commands on runs that exist."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands.flags import AsJson, FailUnder, RunDir, SandboxName, TrustCode

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
MovedData = Annotated[Path | None, typer.Option(help="Where the data is now, if it has moved.")]


def status(
    run: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RUN]",
            help="A run, an experiment or a folder of them. Default: ./runs, or else this folder.",
        ),
    ] = None,
    fail_under: FailUnder = None,
    as_json: AsJson = False,
) -> None:
    """Show how far a run has got, or list a folder's runs. Works while they are running."""
    from sealrun.store.folder import holds_run

    gc.disable()  # It soon exits, and a large run makes many objects and no garbage.
    path = run or (Path("runs") if Path("runs").is_dir() else Path())
    if holds_run(path) or not _list_runs(path, fail_under, as_json, may_be_empty=not run):
        _show_run(path, fail_under, as_json)


def _list_runs(path: Path, fail_under: float | None, as_json: bool, may_be_empty: bool) -> bool:
    """False if there is nothing to list, and that is a mistake."""
    import json
    from dataclasses import asdict

    from sealrun.cli.display.listing import show_runs
    from sealrun.cli.display.results import exit_if_under
    from sealrun.report.listing import list_runs

    if not (runs := list_runs(path)) and not may_be_empty:
        return False
    if as_json:
        print(json.dumps({"run_dir": str(path), "runs": list(map(asdict, runs))}))
    elif runs:
        show_runs(runs)
    else:
        print("There are no runs here. Name a folder that holds some, or try `runtime demo`.")
    read = [each for each in runs if each.created]
    figures = {
        each.run_dir: {
            "score": each.score_range[0] if each.score_range else each.score,
            "score_range": each.score_range,
        }
        for each in read
    }
    exit_if_under(figures, fail_under, is_all=0 < len(read) == len(runs))
    return True


def _show_run(run: Path, fail_under: float | None, as_json: bool) -> None:
    from sealrun.cli.display.results import exit_if_under, show_status
    from sealrun.report.compare.decisions import read_decisions
    from sealrun.runs.stored.status import read_runs
    from sealrun.store.folder import run_folders

    runs = read_runs(run)
    show_status(run, runs, read_decisions(run), as_json)
    metrics = {str(each.folder): each.metrics for each in runs}
    exit_if_under(metrics, fail_under, is_all=len(runs) == len(run_folders(run)))


def score(
    run: RunArgument, data: MovedData = None, as_json: AsJson = False, sandbox: SandboxName = None
) -> None:
    """Score a run's saved answers again, with no model call."""
    from sealrun import api
    from sealrun.cli.display.progress import ProgressBar
    from sealrun.cli.display.results import finish

    finish(api.score(run, data=data, watcher=ProgressBar(), sandbox=sandbox), as_json)


def replay(
    run: RunArgument,
    run_dir: RunDir = None,
    data: MovedData = None,
    as_json: AsJson = False,
    sandbox: SandboxName = None,
    trust_code: TrustCode = False,
) -> None:
    """Run the trials again from their recorded replies, with no key, and say which reproduce."""
    from sealrun import api
    from sealrun.cli.display.progress import ProgressBar
    from sealrun.cli.display.results import finish

    report = api.replay(
        run, run_dir, data=data, watcher=ProgressBar(), sandbox=sandbox, trust_code=trust_code
    )
    finish(report, as_json)


def merge(
    shards: Annotated[list[Path], typer.Argument(help="The folders of all the shards.")],
    run_dir: RunDir = None,
    as_json: AsJson = False,
) -> None:
    """Join the shards of a run into one run folder."""
    from sealrun import api
    from sealrun.cli.display.results import finish

    finish(api.merge(shards, run_dir), as_json)
