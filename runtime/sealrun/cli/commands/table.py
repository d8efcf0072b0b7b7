"""The table of commands. Each imports what it needs when it runs, to keep --help quick."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sealrun.cli.commands import (
    data,
    doctor,
    evaluate,
    export,
    fork,
    gsm_u,
    images,
    init,
    listing,
    reporting,
    running,
    search,
    shell,
    stored,
)
from sealrun.cli.commands.repeats import refuse_repeats
from sealrun.cli.display.terminal import signs_of_life
from sealrun.runs.open_files import raise_open_file_limit


class _Commands(TyperGroup):
    def make_context(self, info_name: str | None, args: list[str], *more: Any, **named: Any) -> Any:
        for switch in _switches(self):
            switch.metavar = ""  # Else Typer shows `<bool>` beside it, as if it took a value.
        if not named.get("resilient_parsing"):  # As it is for Tab.
            refuse_repeats(self, args)
        return super().make_context(info_name, args, *more, **named)


def _switches(command: Any) -> Iterable[Any]:
    options = command.get_params(typer.Context(command))
    yield from (option for option in options if getattr(option, "is_flag", False))
    for child in getattr(command, "commands", {}).values():
        yield from _switches(child)


app = typer.Typer(
    help="Run AI agents on benchmarks, one sealed container per task, and score on the host.",
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(running.demo)
app.command()(init.init)
app.command()(running.run_task)
app.command()(running.run)
app.command()(shell.shell)
app.command()(fork.fork)
app.command()(stored.status)
app.command()(stored.score)
app.command()(stored.replay)
app.command()(stored.merge)
app.command()(evaluate.evaluate)
app.command()(reporting.compare)
app.command()(reporting.view)
app.command()(search.search)
app.command()(export.export)
app.add_typer(data.app, name="data")
app.add_typer(gsm_u.app, name="gsm-u")
app.command()(doctor.doctor)
app.add_typer(images.app, name="images")
app.command("list")(listing.list_names)


def _show_version(context: typer.Context, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        from importlib.metadata import version

        print(f"sealrun {version('sealrun')}")
        raise typer.Exit


@app.callback()
def _before_any(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    raise_open_file_limit()
    if context.invoked_subcommand != "view":  # Its server is idle by design.
        context.with_resource(signs_of_life)
