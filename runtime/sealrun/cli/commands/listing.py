"""`runtime list`."""

import json
from typing import Annotated

import typer

from sealrun.cli.commands import completions
from sealrun.cli.commands.flags import DATA, AsJson, with_flags
from sealrun.core.aliases import Raw
from sealrun.core.text import printable


@with_flags(DATA)
def list_names(
    flags: Raw,
    benchmark: Annotated[
        str | None,
        typer.Argument(help="List this one's tasks.", autocompletion=completions.benchmarks),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the benchmarks, harnesses and model presets, or one benchmark's tasks."""
    from sealrun.benchmarks.named import open_named
    from sealrun.benchmarks.own import load_cases

    names = {
        "benchmarks": completions.benchmarks(),
        "harnesses": completions.harnesses(),
        "presets": completions.presets(),
    }
    if benchmark is None or benchmark.lower() in names:
        names = {kind: names[kind] for kind in ([benchmark.lower()] if benchmark else names)}
        lines = (f"{kind}: {', '.join(found)}" for kind, found in names.items())
        print(json.dumps(names) if as_json else "\n".join(lines))
        return
    tasks = [case.task for case in load_cases(open_named(benchmark, **flags)).values()]
    if as_json:
        print(json.dumps([{"task_id": task.id, "prompt": task.prompt} for task in tasks]))
        return
    for task in tasks:
        print(f"{printable(task.id)}\t{printable(' '.join(task.prompt[:200].split()), 80)}")
