"""JSON for whole conversations, which are read and written again on every call.

pydantic's codec is several times quicker. It refuses lone surrogates, which models do write.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json


def loads(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)


def dumps(value: object) -> bytes:
    try:
        return to_json(value)
    except ValueError:
        return json.dumps(value).encode()
