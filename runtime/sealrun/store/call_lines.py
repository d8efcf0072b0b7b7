"""Reads calls.jsonl line by line, and checks that each holds what its readers rely on."""

import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.usage import Usage

log = logging.getLogger(__name__)


class DamagedRecord(UserError, ValueError):
    pass


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    kind: str
    call: int
    usage: Usage | None = None


class _Request(_Line):
    role: str
    key: str
    base: int | None
    keep: int
    messages: list[Json]
    set: Json
    unset: list[str]


class _Choice(BaseModel):
    message: Json


class _Response(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Stretch(BaseModel):
    start: int
    end: int


_Ids = list[Annotated[int, Field(ge=0, lt=1 << 32)]]


class _Tokens(BaseModel):
    model_config = _Line.model_config

    base: int | None
    prompt: list[_Ids | _Stretch]
    sampled: _Ids
    logprobs: list[float]

    @model_validator(mode="after")
    def _one_logprob_each(self) -> Self:
        if len(self.sampled) != len(self.logprobs):
            raise ValueError
        return self


class _Reply(_Line):
    tokens: _Tokens | None = None
    response: _Response
    usage: Usage
    seconds: float


class _NoReply(_Line):
    message: str
    seconds: float


ENDINGS = ("reply", "overflow", "refusal", "malformed")
_SHAPES: dict[str, type[_Line]] = {
    **dict.fromkeys(ENDINGS, _NoReply),
    "request": _Request,
    "reply": _Reply,
}


def read_call_lines(path: Path, *, salvage: bool) -> Iterator[Json]:
    """With `salvage`, a damaged line is passed over with a warning. The file need not exist."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            if line := parse_call_line(text):
                yield line
            elif text.strip() and text.endswith(b"\n"):  # Else a kill cut the last line short.
                damage = f"Line {number} of {path} is damaged"
                if not salvage:
                    raise DamagedRecord(f"{damage}. Restore the file from a copy.")
                _warn_once(f"{damage}, so its call is not counted, and its reply is not reused.")


def parse_call_line(text: bytes) -> Json | None:
    try:
        line: Json = quick_json.loads(text)
        _SHAPES.get(line["kind"], _Line).model_validate(line)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return line


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
