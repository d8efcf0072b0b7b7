"""`runtime search`."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands.flags import AsJson, listed
from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.text import printable

LINE_CHARACTERS = 200
RUNS = "Folders of runs or of experiments."
OUTCOME = "Only such trials: right, failed, unscored, or a status. Repeat it for several."
ROLE = "Only such text: prompt, reply, command, output, tests and more. Repeat it for several."


def search(
    *,
    runs: Annotated[list[Path] | None, typer.Argument(metavar="RUN...", help=RUNS)] = None,
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="A regular expression.")],
    outcome: Annotated[list[str] | None, typer.Option(help=OUTCOME)] = None,
    role: Annotated[list[str] | None, typer.Option(help=ROLE)] = None,
    ignore_case: Annotated[
        bool, typer.Option("--ignore-case", "-i", help="Match in any letter case.")
    ] = False,
    is_fixed: Annotated[
        bool, typer.Option("--fixed-strings", "-F", help="The pattern is plain text.")
    ] = False,
    first: Annotated[
        bool, typer.Option("--first", "-l", help="Only each trial's first match.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find text in trials' prompts, replies, commands and outputs. Exits with 1 if none has it."""
    from sealrun.report.search.matches import compiled, matches

    if not runs:  # A lone word is taken for the pattern, whichever was meant.
        raise UserError("Give a run and then a pattern, as in `runtime search runs 'not found'`.")
    wanted = compiled(pattern, ignore_case, is_fixed)
    found = matches(runs, wanted, listed(outcome), listed(role), first)
    count = 0
    try:
        for count, match in enumerate(found, 1):
            start = "[\n" if count == 1 else ",\n"
            _write(start + json.dumps(match) if as_json else _line(match, wanted))
    finally:
        if as_json and count:
            _write("\n]\n")
    if as_json and not count:
        _write("[]\n")
    raise typer.Exit(0 if count else 1)


def _line(match: Json, pattern: re.Pattern[str]) -> str:
    """It begins with the arguments that `shell` and `fork` take."""
    epoch = ["--epoch", str(match["epoch"])] if match["epoch"] > 1 else []
    place = shlex.join([match["run"], match["task_id"], *epoch, "--turn", str(match["turn"])])
    text = match["text"]
    if len(text) > LINE_CHARACTERS and (found := pattern.search(text)):
        start = max(0, min(found.start() - LINE_CHARACTERS // 4, len(text) - LINE_CHARACTERS))
        end = start + LINE_CHARACTERS
        text = "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
    return printable(f"{place}  {match['role']}: {text}").replace("\n", "\\n") + "\n"


def _write(text: str) -> None:
    """Not by sys.stdout, which outlives its reader: a search should end with `| head`."""
    data = text.encode(sys.stdout.encoding, "backslashreplace")
    try:
        while data:
            data = data[os.write(1, data) :]
    except BrokenPipeError:
        raise typer.Exit(128 + signal.SIGPIPE) from None
