"""`runtime evaluate`: scores answers that were made elsewhere."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from sealrun.cli.commands.flags import BenchmarkOptions, FailUnder, SandboxName, parse_option_flags
from sealrun.core.errors import UserError
from sealrun.core.rounding import rounded
from sealrun.core.text import printable


def evaluate(
    benchmark: Annotated[
        str, typer.Argument(help="A name from `runtime list`, or FILE.py[:CLASS].")
    ],
    predictions: Annotated[
        Path,
        typer.Option(help="Rows of task_id and prediction, or a folder of TASK_ID/prediction.csv."),
    ],
    output: Annotated[Path | None, typer.Option(help="Write every score here, as JSON.")] = None,
    data: Annotated[Path | None, typer.Option(help="A datasets folder or one file.")] = None,
    split: Annotated[str | None, typer.Option(help="validate, test, all or sample.")] = None,
    option: BenchmarkOptions = None,
    private_tests: Annotated[
        bool, typer.Option("--private-tests", help="LiveCode: grade on the private tests.")
    ] = False,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Answers scored at once.")] = None,
    judge_model: Annotated[
        str | None, typer.Option(help="The judge: a model's name, or a YAML file of its settings.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The judge's endpoint.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable with its key.")] = None,
    max_run_cost: Annotated[
        float | None, typer.Option(min=0, help="Dollars for the judge.")
    ] = None,
    fail_under: FailUnder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    sandbox: SandboxName = None,
) -> None:
    """Score answers that were made elsewhere."""
    from rich.console import Console
    from rich.progress import Progress

    from sealrun.benchmarks.base import OpenedFor
    from sealrun.benchmarks.named import open_named
    from sealrun.cli.display.results import exit_if_under
    from sealrun.core.settings.side_models import own_settings
    from sealrun.runs.scoring.predictions import score_predictions
    from sealrun.sandbox.choice import open_backend
    from sealrun.store.files import write_json

    options = parse_option_flags(option or [])
    if private_tests:
        options["private_tests"] = "true"
    backend = open_backend(sandbox=sandbox) if sandbox else None  # Most scorers need none.
    opened = open_named(benchmark, data, split, options, OpenedFor(backend))
    if output:
        _check_output(output, [predictions, *getattr(opened, "files", ())])
    endpoint = {"base_url": base_url, "api_key_env": api_key_env}
    judge = judge_model and own_settings(judge_model) | {k: v for k, v in endpoint.items() if v}
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Scoring", total=None)
        result = score_predictions(
            opened,
            predictions,
            concurrency=concurrency,
            on_progress=lambda done, total: progress.update(bar, completed=done, total=total),
            judge_model=judge,
            max_cost=max_run_cost,
        )
    print(json.dumps(result, indent=2) if as_json else printable(_summary(result)))
    if output:
        try:
            write_json(output, result)
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}.") from None
    if result["counts"]["scoring_errors"]:
        raise typer.Exit(1)
    exit_if_under({result["benchmark"]: result}, fail_under)


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.resolve() in map(Path.resolve, inputs):
        raise UserError(f"--output would overwrite the input {output}. Choose another file.")
    if output.exists() and not output.is_file():
        raise UserError(f"--output {output} is not a regular file. Name one, or use --json.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create {output.parent}: {error.strerror}.") from None
    if not os.access(output.parent, os.W_OK):
        raise UserError(f"Cannot write into {output.parent}. Choose another --output.")


def _summary(result: dict[str, Any]) -> str:
    from sealrun.store.metrics import headline, other_metrics_shown

    lines = [result["protocol"], f"{result['metric']}: {headline(result, '.2%')}"]
    others = other_metrics_shown(result).items()
    lines += [f"{name}: {rounded(n, '.2%')}" for name, n in others if name != result["metric"]]
    lines.append(
        ", ".join(f"{name.replace('_', ' ')}: {n}" for name, n in result["counts"].items())
    )
    if judge := result.get("judge"):
        calls, cost = judge["paid"]["calls"], judge["paid"]["cost"]
        price = "cost unknown" if cost is None else f"${cost:.4f}"
        lines.append(f"judge {judge['model']}: {calls} calls paid, {price}; see {judge['record']}")
    errors = [task["scoring_error"] for task in result["tasks"] if "scoring_error" in task]
    lines += [f"First scoring error: {error}" for error in errors[:1]]
    return "\n".join([*lines, *(f"Note: {caveat}" for caveat in result["caveats"])])
