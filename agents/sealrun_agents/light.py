"""`json`, `signal` and `suppress`, for the code that starts in every sandbox.

Those modules bring in `re`, `enum` and `collections`, which take as long as Python itself to start.
These use the C parts beneath them, which are alike from Python 3.9 on.
"""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
    from contextlib import suppress as suppress
    from typing import Any
else:
    import _signal as signal  # noqa: F401

    class suppress:
        def __init__(self, *kinds: type[BaseException]) -> None:
            self._kinds = kinds

        def __enter__(self) -> None:
            pass

        def __exit__(self, kind: object, error: object, trace: object) -> bool:
            return isinstance(error, self._kinds)


class _Defaults:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int, parse_float, parse_constant = int, float, float


_c: Any = _json
_scan = _c.make_scanner(_Defaults)
_encode = _c.make_encoder(
    None, None, _c.encode_basestring_ascii, None, ": ", ", ", False, False, True
)


def dumps(value: object) -> bytes:
    return "".join(_encode(value, 0)).encode()


def loads(text: str | bytes) -> Any:
    with suppress(Exception):
        whole = text if isinstance(text, str) else text.decode()
        value, end = _scan(whole, 0)
        if end == len(whole):
            return value
    import json  # For space around the value, and for the words of an error.

    return json.loads(text)
