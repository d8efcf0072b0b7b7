"""`runtime compare` and `runtime view`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands.flags import BASELINE, AsJson
from sealrun.core.errors import UserError

Runs = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Folders of runs or of experiments.")
]


class Format(StrEnum):
    TERMINAL = "terminal"
    MARKDOWN = "markdown"
    CSV = "csv"
    LATEX = "latex"
    JSON = "json"


def compare(
    runs: Runs,
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="Default: terminal.")
    ] = None,
    baseline: Annotated[Path | None, typer.Option(help=BASELINE)] = None,
    as_json: AsJson = False,
) -> None:
    """Rank runs, and say for each pair whether the difference is more than noise."""
    from sealrun.report.compare import formats
    from sealrun.report.compare.comparison import compare_runs

    if as_json and format not in (None, Format.JSON):
        raise UserError(f"--json and --format {format} ask for different things. Give one.")
    write = {
        Format.TERMINAL: formats.terminal,
        Format.MARKDOWN: formats.markdown,
        Format.CSV: formats.spreadsheet,
        Format.LATEX: formats.latex,
        Format.JSON: formats.as_json,
    }[Format.JSON if as_json else format or Format.TERMINAL]
    if not baseline:
        return print(write(compare_runs(runs)), end="")

    from sealrun.cli.display.results import exit_at_gate
    from sealrun.report.compare.gate import held_against

    gate = held_against(runs, baseline)
    print(write(gate.comparison), end="")
    return exit_at_gate(gate.failures, gate.is_final)


def view(
    runs: Runs,
    output: Annotated[
        Path | None,
        typer.Option(help="The report's folder. Default: RUN/report, or ./report for several."),
    ] = None,
    hide_references: Annotated[
        bool,
        typer.Option("--hide-references", help="Leave out whatever the scorer could quote."),
    ] = False,
    serve: Annotated[
        bool, typer.Option("--serve", help="Serve it on loopback, and follow the runs live.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For --serve. Default: a free one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write an HTML report that opens from disk, or serve one that follows its runs."""
    import json

    from sealrun.core.text import printable
    from sealrun.report.viewer.site import write_report

    if serve and output:
        raise UserError("--serve writes no folder. Leave out --output, or --serve.")
    if port is not None and not serve:
        raise UserError("--port is for --serve. Add --serve, or leave out --port.")
    if serve:
        from sealrun.report.viewer.server import report_server

        with report_server(runs, port or 0, hide_references=hide_references) as server:
            print(json.dumps({"report": server.url}) if as_json else server.url, flush=True)
            print("Serving the report. Ctrl-C stops this, and not the runs.", file=sys.stderr)
            server.serve_forever()
    else:
        page = write_report(runs, output, hide_references=hide_references)
        print(json.dumps({"report": str(page)}) if as_json else printable(str(page)))
