"""JSON in bulk: a whole conversation on every call, and every result of a run.

pydantic's codec is several times quicker, but refuses a BOM and the lone surrogates of some models.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json

from sealrun.core.aliases import Json
from sealrun.core.series import Fold, Series, folded

BLOCK_BYTES = 1 << 17


def loads(text: str | bytes | bytearray) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)


def in_pieces(request: Json) -> list[bytes]:
    """As `dumps`, once joined. Of a Series, only the new items are encoded."""
    pieces: list[bytes] = []
    small: list[bytes] = []
    plain: Json = {}  # The fields since the last Series.
    for name, value in request.items():
        if isinstance(value, Series) and value:
            up_to_value = dumps(plain | {name: 0})[1:-2]
            small += (b"," if small else b"{", up_to_value)
            items, plain = folded(_Encoded, value), {}
            if items.blocks:
                pieces += (b"".join(small), *items.blocks)
                small = []
            small += (*items.rest, b"]")
        else:
            plain[name] = value
    between = b"," * bool(plain) if small else b"{"
    return [*pieces, b"".join([*small, between, dumps(plain)[1:]])]


class _Encoded(Fold[object]):
    """An open list. Its older items are joined into blocks, so that no later call copies them."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []
        self.rest: list[bytes] = []
        self._rest_bytes = 0

    def add(self, item: object) -> None:
        self.rest.append((b"," if self.blocks or self.rest else b"[") + dumps(item))
        self._rest_bytes += len(self.rest[-1])
        if self._rest_bytes >= BLOCK_BYTES:
            self.blocks.append(b"".join(self.rest))
            self.rest, self._rest_bytes = [], 0


def dumps(value: object, *, indent: int | None = None, in_ascii: bool = False) -> bytes:
    try:
        return to_json(value, indent=indent, ensure_ascii=in_ascii)
    except ValueError:
        return json.dumps(value, indent=indent).encode()
