"""Gets Python code into a sandbox ready compiled, since each would otherwise compile it anew."""

import marshal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path

from sealrun.sandbox.guest import frames
from sealrun_agents import light

# Each after those it imports.
_PARTS = (
    *("frames", "witness", "disk", "files", "programs"),
    *("repeats", "relay", "addresses", "peering"),
)
_compiling = threading.Lock()  # Else each of the first sandboxes would do it.

# The container's command. It reads the supervisor from the stream, so any image with Python 3.9
# or newer can be a task image, and a change to the supervisor rebuilds nothing. It comes
# compiled too, for a Python of the runner's version.
BOOTSTRAP = f"""import gc,marshal,os,sys,_frozen_importlib_external as own
gc.disable()
def read(n,b=b''):
 while len(b)<n:b+=os.read(0,n-len(b))or sys.exit(3)
 return b
magic,compiled,sources=marshal.loads(read(int(read(10))))
light,*parts,main=marshal.loads(compiled)if magic==own.MAGIC_NUMBER else sources
module=sys.modules['{light.__name__}']=type(sys)('');exec(light,vars(module))
package=sys.modules['sealrun']=sys.modules['sealrun.sandbox.guest']=type(sys)('')
for name,part in zip({_PARTS},parts):
 module=vars(package)[name]=type(sys)(name);exec(part,vars(module))
exec(main)"""


def supervisor() -> bytes:
    """What BOOTSTRAP reads."""
    with _compiling:
        return _supervisor_source()


@cache
def _supervisor_source() -> bytes:
    here, names = Path(frames.__file__).parent, (*_PARTS, "supervisor")
    paths = [Path(light.__file__), *(here / f"{name}.py" for name in names)]
    return _for_bootstrap([path.read_text("utf-8") for path in paths])


def _for_bootstrap(sources: list[str]) -> bytes:
    compiled = [
        compile(text, "<string>", "exec", dont_inherit=True, optimize=2) for text in sources
    ]
    payload = marshal.dumps((MAGIC_NUMBER, marshal.dumps(compiled), sources), 2)  # Any reads 2.
    return b"%010d" % len(payload) + payload


def bytecode_of(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """The .pyc files of those that are modules. Another Python ignores them."""
    for path, content in files.items():
        if path.endswith(".py"):
            with suppress(SyntaxError, ValueError):
                yield _bytecode(path, content)


@lru_cache(maxsize=32)
def _bytecode(path: str, source: bytes) -> tuple[str, bytes]:
    code = compile(source, path, "exec", dont_inherit=True, optimize=0)
    checked_by_hash = b"\3\0\0\0"  # PEP 552
    folder, _, name = path.removesuffix(".py").rpartition("/")
    cached = f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc"
    return cached, MAGIC_NUMBER + checked_by_hash + source_hash(source) + marshal.dumps(code)
