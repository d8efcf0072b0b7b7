"""The table of commands. Each imports what it needs when it runs, to keep --help quick."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sealrun.cli.commands.repeats import refuse_repeats
from sealrun.cli.display.terminal import signs_of_life
from sealrun.runs.open_files import raise_open_file_limit

# In the order of --help: the module of this folder, and the function or group in it.
COMMANDS = {
    "demo": ("running", "demo"),
    "init": ("init", "init"),
    "run-task": ("running", "run_task"),
    "run": ("running", "run"),
    "shell": ("shell", "shell"),
    "fork": ("fork", "fork"),
    "status": ("stored", "status"),
    "score": ("stored", "score"),
    "replay": ("stored", "replay"),
    "merge": ("stored", "merge"),
    "evaluate": ("evaluate", "evaluate"),
    "compare": ("reporting", "compare"),
    "view": ("reporting", "view"),
    "search": ("search", "search"),
    "export": ("export", "export"),
    "doctor": ("doctor", "doctor"),
    "list": ("listing", "list_names"),
    "data": ("data", "app"),
    "gsm-u": ("gsm_u", "app"),
    "images": ("images", "app"),
}


def app_for(arguments: Sequence[str] = ()) -> typer.Typer:
    """With only the command that the arguments name, if any, since each is slow to build."""
    app = typer.Typer(
        help="Run AI agents on benchmarks, one sealed container per task, and score on the host.",
        cls=_Commands,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(_before_any)
    for name in COMMANDS.keys() & arguments[:1] or COMMANDS:
        module, attribute = COMMANDS[name]
        command = getattr(import_module(f"{__package__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        elif [*arguments] == ["--help"]:  # It lists no command's flags.
            app.command(name, help=command.__doc__)(lambda: None)
        else:
            app.command(name)(command)
    return app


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


def _show_version(context: typer.Context, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        from importlib.metadata import version

        print(f"sealrun {version('sealrun')}")
        raise typer.Exit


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
