"""The `runtime` command's process: its signals, its errors and its exit. See commands/table.py.

Nothing slow is imported here, since Ctrl-C prints a traceback until `main` has begun.
"""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress


def main() -> None:
    status = 1
    atexit.register(lambda: _leave_threads_behind(status))  # First in, so it runs last.
    stop = _StopSignals()
    try:
        try:
            _run_app()
        finally:
            stop.ignore()
    except BaseException as ending:
        if isinstance(ending, SystemExit):
            status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        if status and stop.has_come:  # Whatever a library has turned the KeyboardInterrupt into.
            sys.exit(status := 130)
        raise
    finally:
        gc.freeze()  # Else the interpreter walks every object once more on its way out.


class _StopSignals:
    """Makes one KeyboardInterrupt of Ctrl-C, SIGTERM or a closed terminal."""

    def __init__(self) -> None:
        self.has_come = False
        self._is_armed = True
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            is_nohup = number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
            if not is_nohup:
                signal.signal(number, self._interrupt)
        sys.unraisablehook = self._report_unraisable

    def ignore(self) -> None:
        self._is_armed = False

    def _interrupt(self, number: int, frame: object) -> None:
        if self._is_armed:  # A second Ctrl-C would only cut the short clean-up shorter.
            self.has_come, self._is_armed = True, False
            raise KeyboardInterrupt

    def _report_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops an interrupt that lands in a finalizer, so that one is sent again."""
        if unraisable.exc_type is KeyboardInterrupt:
            self._is_armed = True
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            sys.__unraisablehook__(unraisable)


def _leave_threads_behind(status: int) -> None:
    """An ordinary exit frees OpenSSL, which crashes an abandoned thread that is still using it."""
    if threading.active_count() > 1:
        with suppress(OSError, ValueError):  # The ordinary exit reports output that was lost.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)


def _run_app() -> None:
    # Start-up and reading a large run make many objects and little garbage.
    gc.set_threshold(100_000)
    from sealrun.cli.display.terminal import outlive_readers

    outlive_readers()
    from sealrun.cli.commands.table import app_for
    from sealrun.core.errors import UserError, system_problem
    from sealrun.core.logs import log_to_stderr
    from sealrun.core.text import printable

    log_to_stderr()
    try:
        app_for(sys.argv[1:])()
    except (UserError, OSError) as error:
        problem = system_problem(error) if isinstance(error, OSError) else error
        print(f"Error: {printable(str(problem))}", file=sys.stderr)
        sys.exit(2)
