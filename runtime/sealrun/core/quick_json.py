"""JSON in bulk: a whole conversation on every call, and every result of a run.

pydantic's codec is several times quicker, but refuses a BOM and the lone surrogates of some models.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json

from sealrun.core.aliases import Json
from sealrun.core.series import Series, each


def loads(text: str | bytes | bytearray) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)


def in_pieces(request: Json) -> list[bytes]:
    """As `dumps`, once joined. Of a Series, only the new items are encoded."""
    pieces: list[bytes] = []
    for name, value in request.items():
        pieces += (b",", dumps(name), b":")
        if isinstance(value, Series) and value:
            items = each(_after_a_comma, value)
            pieces += (b"[", items[0][1:], *items[1:], b"]")
        else:
            pieces.append(dumps(value))
    return [b"{", *pieces[1:], b"}"]


def _after_a_comma(item: object) -> bytes:
    return b"," + dumps(item)


def dumps(value: object, indent: int | None = None) -> bytes:
    try:
        return to_json(value, indent=indent)
    except ValueError:
        return json.dumps(value, indent=indent).encode()
