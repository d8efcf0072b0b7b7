"""The program that calls a function of a guest module in a sandbox."""

import ast
import json
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from sealrun.benchmarks.harbor import guest

_PARSING = threading.Lock()  # In Python 3.11, `ast.parse` can fail when two threads are in it.


def program_calling(function: Callable[..., object], arguments: Sequence[object]) -> str:
    """It prints the result as JSON, and skips Python's clean-up, which outlasts most chores."""
    call = f"{function.__name__}(*json.loads({json.dumps(arguments)!r}))"
    with _PARSING:
        source = _source(function.__module__, function.__name__)
    return f"{source}\nprint(json.dumps({call}), flush=True)\nos._exit(0)"


@cache
def _source(module: str, function: str) -> str:
    """Only what the function uses, since each chore is compiled anew, and imports what it names."""
    statements = [s for m in dict.fromkeys([guest.files.__name__, module]) for s in _statements(m)]
    wanted = {function, "json", "os"}
    while more := {n for made, used, _ in statements if made & wanted for n in used} - wanted:
        wanted |= more
    texts = (text for made, _, text in statements if made & wanted)
    return "\n".join(["from __future__ import annotations", *texts])


@cache
def _statements(module: str) -> list[tuple[set[str], set[str], str]]:
    """Of each at the top level: the names that it makes, those that it uses, and its text."""
    source = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    lines, found = source.splitlines(), []
    for node in ast.parse(source).body:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        made, first = {name.id for name in names if isinstance(name.ctx, ast.Store)}, node.lineno
        if isinstance(node, ast.FunctionDef):
            made, first = {node.name}, min([first, *(d.lineno for d in node.decorator_list)])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            is_own = getattr(node, "module", None) == guest.files.__name__
            made = set() if is_own else {alias.asname or alias.name for alias in node.names}
        text = "\n".join(lines[first - 1 : node.end_lineno])
        found.append((made, {name.id for name in names}, text))
    return found
