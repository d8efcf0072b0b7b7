"""Finds a benchmark's or a harness's class that is not ours.

It is in a file of the user's (FILE.py[:CLASS]), was given to the Python API, or is registered by
an installed package.
"""

import ast
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from itertools import count
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType

from sealrun.core.errors import UserError
from sealrun.core.text import digest
from sealrun_agents.folders import MAX_BYTES, read_folder

PROMPT_ENDINGS = (".md", ".txt", ".j2", ".jinja", ".yaml", ".yml")

_SOURCE = re.compile(r"(.+\.py)(?::(\w*)(?:#\d+)?)?", re.IGNORECASE | re.DOTALL)
_RELATIVE_PATH = re.compile(r"(?:\./)?(?:\w[\w .-]{0,79}(?:/|\Z)){1,9}")
# In this process a given class itself is used: it may be local to a function or to a notebook.
_GIVEN: dict[str, type] = {}
_importing: ContextVar[Path | None] = ContextVar("importing", default=None)


@dataclass(frozen=True)
class Plugin:
    kind: type
    source: str  # The name by which a later command finds it again.
    code: dict[str, bytes]  # What its version follows.


def is_source(name: str) -> bool:
    return name in _GIVEN or bool(_SOURCE.fullmatch(name))


def split_source(source: str) -> tuple[Path, str]:
    """The file, and the class's name if it is given."""
    match = _SOURCE.fullmatch(source)
    file, name = (match[1], match[2] or "") if match else source.rsplit(":", 1)
    return Path(file).expanduser().absolute(), name


def from_source(source: str, base: type) -> Plugin:
    """The named class, or with no name the file's only complete subclass of `base`."""
    path, name = split_source(source)
    if not (kind := _GIVEN.get(source)):
        kind = _class_in(_import(path), path, name, base)
        source = f"{path}:{name or kind.__name__}"
    with reporting_faults(f"Loading {path}"):
        return Plugin(kind, source, _code_of(path) if path.is_file() else {})


def registered(group: str) -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=group)}


def from_package(point: EntryPoint) -> Plugin:
    with reporting_faults(f"Loading {point.name} from {point.value}"):
        kind = point.load()
        code = Path(inspect.getfile(kind)).read_bytes()
    return Plugin(kind, point.name, {point.dist.version if point.dist else "": code})


def name_of_class(given: object) -> object:
    """FILE.py:CLASS, which can be stored, with #N to tell classes of one name apart.

    Anything but a class comes back as it is.
    """
    if not isinstance(given, type):
        return given
    file = getattr(sys.modules.get(given.__module__), "__file__", None) or "notebook.py"
    name = f"{Path(file).absolute()}:{given.__name__}"
    names = (f"{name}#{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if _GIVEN.setdefault(each, given) is given)


def as_last_defined(name: str) -> str:
    """For a stored run, whose class a notebook may have defined anew to mend its scorer."""
    if not (old := _GIVEN.get(name)):
        return name
    new = getattr(sys.modules.get(old.__module__), old.__qualname__, None)
    is_redefined = isinstance(new, type) and _title(new) == _title(old)
    return str(name_of_class(new)) if is_redefined else name


def _title(kind: type) -> object:
    return getattr(kind, "name", kind.__name__.lower())


def refuse_while_importing() -> None:
    """A script that names itself would else pay for its run again each time it is read."""
    if script := _importing.get():
        raise _unguarded(script)


def _unguarded(script: Path) -> UserError:
    return UserError(
        f'{script} starts a run when it is imported. Put that under `if __name__ == "__main__":`.'
    )


@contextmanager
def reporting_faults(what: str) -> Iterator[None]:
    """Turns an error in the user's code into a message that names its line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if "site-packages" not in f.filename and f.filename[0] != "<"]
        has_place = own and not isinstance(error, SyntaxError)
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if has_place else ""
        raise UserError(f"{what} failed: {type(error).__name__}: {error}{place}") from None


def _import(path: Path) -> ModuleType:
    """Not by importlib, whose bytecode cache misses an edit of the same size within a second."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    module = ModuleType(f"sealrun_file_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path[:] = [str(path.parent), *(p for p in sys.path if p != str(path.parent))]
    token = _importing.set(path)
    try:
        with reporting_faults(f"Loading {path}"):
            for neighbour in _imported_neighbours(path):  # Another folder's may have the same name.
                if not neighbour.startswith("sealrun"):
                    sys.modules.pop(neighbour, None)
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except UserError as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__") == "sealrun.api" for frame, _ in frames):
            raise _unguarded(path) from None
        raise
    finally:
        _importing.reset(token)
    return module


def _class_in(module: ModuleType, path: Path, name: str, base: type) -> type:
    defined = {
        key: kind
        for key, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, base)
        if key == name or (not name and kind.__module__ == module.__name__)
    }
    complete = [key for key, kind in defined.items() if not inspect.isabstract(kind)]
    if len(complete) > 1:
        raise UserError(f"{path} defines {', '.join(complete)}. Choose one: {path}:{complete[0]}")
    if complete:
        return defined[complete[0]]
    for key, kind in defined.items():
        missing = ", ".join(sorted(vars(kind)["__abstractmethods__"]))
        raise UserError(f"{key} in {path} is incomplete. Give it the methods: {missing}.")
    raise UserError(f"{path} defines no {base.__name__} class{name and f' named {name}'}.")


def _code_of(path: Path) -> dict[str, bytes]:
    """The file, the modules beside it that it imports, and the prompts beside it that they name."""
    modules = [path, *_imported_neighbours(path).values()]
    named = [
        module.parent / node.value
        for module in modules
        for node in ast.walk(ast.parse(module.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node.value.endswith(PROMPT_ENDINGS) and not node.value.startswith("/")
    ]
    files = filter(os.path.isfile, [*modules, *named])
    return {os.path.relpath(file, path.parent): file.read_bytes() for file in files}


def files_of(path: Path) -> list[Path]:
    """Its code, then the other files beside it that this names, alone or by their folder."""
    files = [path.parent / name for name in _code_of(path)]
    for module in [file for file in files if file.suffix.lower() == ".py"]:
        for node in ast.walk(ast.parse(module.read_bytes())):
            files += filter(_can_be_kept, (module.parent / name for name in _names_in(node)))
            for folder in (module.parent / name for name in _folders_named_by(node)):
                with suppress(ValueError, OSError):  # It is none, or too large to be an agent's.
                    files += (folder / name for name in read_folder(folder))
    return list(dict.fromkeys(files))


def _can_be_kept(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size <= MAX_BYTES


def _names_in(node: ast.AST) -> list[str]:
    text = node.value if isinstance(node, ast.Constant) else None
    return [text] if isinstance(text, str) and _RELATIVE_PATH.fullmatch(text) else []


def _folders_named_by(node: ast.AST) -> list[str]:
    """Only where it makes a path: a word such as "data" has many other uses."""
    match node:
        case ast.BinOp(op=ast.Div(), right=name):
            return _names_in(name)
        case ast.Call(func=ast.Attribute(attr="join" | "joinpath" | "with_name"), args=names):
            return [text for name in names for text in _names_in(name)]
    return []


def _imported_neighbours(path: Path) -> dict[str, Path]:
    finder = ModuleFinder([str(path.parent)])
    with suppress(AttributeError):  # It fails at a package that has no __init__.py.
        finder.run_script(str(path))
    files = {name: str(vars(module)["__file__"]) for name, module in finder.modules.items()}
    return {n: Path(f) for n, f in files.items() if n != "__main__" and f.endswith(".py")}
