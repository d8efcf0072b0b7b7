"""`runtime export`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands.flags import MinScore
from sealrun.cli.commands.reporting import Runs
from sealrun.core.errors import UserError
from sealrun.core.text import printable


class Format(StrEnum):
    ATIF = "atif"
    CSV = "csv"
    JSONL = "jsonl"
    HARBOR = "harbor"
    SUBMISSION = "submission"
    TOKENS = "tokens"
    SFT = "sft"


def export(
    run: Runs,
    output: Annotated[
        Path | None,
        typer.Option(help="A folder, by default RUN/FORMAT. For lines, a file or stdout."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the paths as JSON.")] = False,
    format: Annotated[
        Format,
        typer.Option(
            case_sensitive=False,
            help="A trajectory or a row for each trial; a Harbor job; DataSpace's predictions; "
            "training data.",
        ),
    ] = Format.ATIF,
    min_score: MinScore = None,
    hide_references: Annotated[
        bool, typer.Option("--hide-references", help="Leave out whatever the scorer could quote.")
    ] = False,
) -> None:
    """Write runs' trials for other tools, and print the paths written."""
    from sealrun.report.exports import places as exports
    from sealrun.report.exports import rows
    from sealrun.report.hiding import without_references
    from sealrun.report.runs import given_paths, read_runs
    from sealrun.store.folder import is_part_of_a_run

    paths, output = given_paths(run), output and output.expanduser()
    if output and is_part_of_a_run(output):
        raise UserError(f"--output would overwrite {output}, of a stored run. Choose another file.")
    is_training = format in (Format.TOKENS, Format.SFT)
    if min_score is not None and not is_training:
        raise UserError("--min-score is for --format tokens and sft. Leave it out.")
    if as_json and not output and (is_training or format in (Format.CSV, Format.JSONL)):
        raise UserError("--json prints the paths written. Add --output, or leave it out.")
    if is_training:
        if not (written := _export_training(paths, format, min_score, output)):
            return None
    elif format is Format.ATIF:
        written = exports.export_trajectories(paths, output)
    elif format in (Format.HARBOR, Format.SUBMISSION):
        written = [exports.export_folder(format, paths, output, hide_references)]
    else:
        runs = [without_references(each) if hide_references else each for each in read_runs(paths)]
        text = (rows.as_csv if format is Format.CSV else rows.as_jsonl)(runs)
        if not output:
            return print(text, end="")
        written = [output / f"trials.{format}" if output.is_dir() else output]
        written[0].parent.mkdir(parents=True, exist_ok=True)
        written[0].write_text(text, encoding="utf-8")
    names = list(map(str, written))
    return print(json.dumps(names) if as_json else "\n".join(map(printable, names)))


def _export_training(
    paths: list[Path], format: Format, min_score: float | None, output: Path | None
) -> list[Path]:
    from sealrun.report.exports.training import TrainingExport

    training = TrainingExport(paths, of_tokens=format is Format.TOKENS, min_score=min_score)
    if output:
        output = output / f"{format}.jsonl" if output.is_dir() else output
        training.write(output)
    else:
        sys.stdout.buffer.writelines(training.lines())
        sys.stdout.flush()
    print("\n".join(training.summary()), file=sys.stderr)
    return [output] if output else []
