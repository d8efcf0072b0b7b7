"""`runtime shell`: joins the user's terminal, or piped input, to a shell in a task's sandbox."""

import os
import select
import signal
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sealrun.cli.commands.flags import AGENT, DATA, Group, TrustCode, with_flags
from sealrun.cli.commands.running import Config
from sealrun.cli.display.terminal import signs_of_life
from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError

if TYPE_CHECKING:
    from sealrun.sandbox.terminal import Size, Terminal

_SHAPING = ("harness", "image", "memory", "cpus", "network", "allow_host", "sandbox")
SANDBOX: Group = ("Sandbox", {name: flag for name, flag in AGENT[1].items() if name in _SHAPING})
FOR_A_RUN = {"data", "sandbox"}  # All else comes from the run.


@with_flags(DATA, SANDBOX)
def shell(
    flags: Raw,
    target: Annotated[
        str, typer.Argument(metavar="TASK|RUN", help="A task, as for run-task, or a run's folder.")
    ],
    task: Annotated[
        str | None, typer.Argument(metavar="ID", help="With a run: a task's id.")
    ] = None,
    turn: Annotated[
        int | None, typer.Option(min=0, help="Replay this many turns first. Default: all.")
    ] = None,
    epoch: Annotated[int, typer.Option(min=1, help="With a run: which try at the task.")] = 1,
    config: Config = None,
    trust_code: TrustCode = False,
) -> None:
    """Open a shell in a task's sandbox, or where a run's agent stood at a turn. Needs no key."""
    from sealrun.cli.display.results import note
    from sealrun.cli.display.turns import TurnByTurn
    from sealrun.runs.settings.one_task import settings_of_task
    from sealrun.runs.stored.shell import shell_in_run, shell_in_task
    from sealrun.sandbox.choice import open_backend
    from sealrun.store.folder import holds_run

    run = Path(target).expanduser()
    if task is None and (turn is not None or holds_run(run)):
        raise UserError("To replay a trial, name both: `runtime shell RUN TASK_ID --turn N`.")
    if task is not None and (config or flags.keys() - FOR_A_RUN):
        raise UserError("A run's own settings apply. Only --data and --sandbox can change.")
    no_model = {"model": {"name": "none"}}
    alone = settings_of_task(target, flags | no_model, config)[0] if task is None else None
    with closing(open_backend(sandbox=alone.sandbox if alone else flags.get("sandbox"))) as backend:
        if alone:
            opened = shell_in_task(alone, backend)
        else:
            opened = shell_in_run(
                run, (str(task), epoch), turn, flags, backend, TurnByTurn(), trust_code
            )
        with opened as terminal:
            signs_of_life.stop()
            if size := _size():
                note("You are in the sandbox. `exit` leaves it, and nothing is kept.", "bold")
            status = _attach(terminal, size)
    raise typer.Exit(status)


def _size() -> "Size | None":
    """None unless someone types and watches."""
    if not (os.isatty(0) and os.isatty(1)):
        return None
    columns, rows = os.get_terminal_size(1)
    return columns or 80, rows or 24


def _attach(terminal: "Terminal", size: "Size | None") -> int:
    import termios
    import tty

    def show(descriptor: int, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except BrokenPipeError:  # As a shell here would end, and not go on for nobody.
            raise typer.Exit(128 + signal.SIGPIPE) from None

    def restore(settings: list[Any]) -> None:
        with suppress(termios.error):  # The terminal is gone.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)

    is_over = threading.Event()
    with ExitStack() as stack:
        if size:
            stack.callback(restore, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSADRAIN)  # Which keeps what was typed ahead.
        stack.callback(is_over.set)
        terminal.open(size)
        threading.Thread(target=_type, args=(terminal, size, is_over), daemon=True).start()
        return terminal.follow(show)


def _type(terminal: "Terminal", size: "Size | None", is_over: threading.Event) -> None:
    with suppress(OSError):
        while not is_over.is_set():
            has_input = select.select([0], [], [], 0.1)[0]
            if size and (now := _size()) and now != size:
                terminal.resize(size := now)
            if has_input and not is_over.is_set():
                if not (data := os.read(0, 1 << 16)):
                    break
                terminal.type(data)
    if not is_over.is_set():
        terminal.type(b"")
