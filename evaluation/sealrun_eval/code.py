"""Finds the code in a reply, and compares a program's output as LiveCodeBench does."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from math import comb
from textwrap import dedent

_FENCE = re.compile(r"([ \t]*+)```++[ \t]*+([\w+#-]*+)\s*+")


def code_blocks(reply: str) -> list[str]:
    """The fenced blocks that may be Python; the whole reply if it has no fence."""
    blocks: list[tuple[str, list[str]]] = []
    indent: str | None = None  # Of the open fence.
    for line in reply.replace("\r\n", "\n").split("\n"):
        if indent is None:
            _, mark, language = line.rpartition("```")
            if fence := _FENCE.fullmatch(line) or (
                language.strip() == "python" and _FENCE.fullmatch(mark + language)
            ):
                indent = fence[1]
                blocks.append((fence[2].lower(), []))
        elif line.rstrip().endswith("```"):
            blocks[-1][1].append(line.removeprefix(indent).rstrip().rstrip("`"))
            indent = None
        else:
            blocks[-1][1].append(line.removeprefix(indent))
    python = [block for block in blocks if block[0].startswith("py")]
    return ["\n".join(lines).rstrip() for _, lines in python or blocks] or [reply]


def defines(code: str, function: str) -> bool:
    """Whether the name is bound at the top level."""
    name = re.escape(function)
    return bool(re.search(rf"^(?:def +{name}\s*\(|{name} *=)", dedent(code), re.MULTILINE))


def function_code(reply: str, function: str) -> str:
    """The last block that defines the function, else the first block."""
    blocks = code_blocks(reply)
    return next((dedent(code) for code in reversed(blocks) if defines(code, function)), blocks[0])


def same_stdout(output: bytes, expected: str) -> bool:
    """Line by line, trimmed. Numbers compare as exact decimals, with no tolerance."""
    ours, theirs = (
        [line.strip() for line in text.strip().split("\n")]
        for text in (output.decode(errors="replace"), expected)
    )
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(ours: str, theirs: str) -> bool:
    try:
        return ours == theirs or [*map(Decimal, ours.split())] == [*map(Decimal, theirs.split())]
    except InvalidOperation:
        return False


def same_value(output: bytes, expected: str) -> bool:
    """Python equality of two JSON values. Decimal reads integers of any length."""
    wanted = json.loads(expected, parse_int=Decimal)
    try:
        return bool(json.loads(output, parse_int=Decimal) == wanted)
    except (ValueError, RecursionError):
        return False


def pass_at_k(scores: Sequence[float], k: int) -> float:
    """The chance that k of these samples, drawn without replacement, include a pass."""
    failures = sum(score < 1 for score in scores)
    return 1 - comb(failures, k) / comb(len(scores), k)
