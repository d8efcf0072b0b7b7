"""Finds a server that cuts a prompt to fit its window and says nothing, as Ollama does.

A low count of prompt tokens is only a hint, since servers leave out cached tokens or count oddly.
The proof needs no tokenizer: a text that is not cut counts as much whole as it does in parts.
"""

import json
import math
import secrets
import threading
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from sealrun.core.aliases import Json
from sealrun.core.series import each
from sealrun.core.settings.schema import ModelSettings
from sealrun.core.usage import Usage
from sealrun.gateway.apis.history import REASONING_FIELDS
from sealrun.gateway.apis.turns import parts_of
from sealrun.store.record import Request

CUT = (
    "The server cuts long prompts without an error: it counted {whole:,} tokens of a text whose "
    "parts come to {parts:,}. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH), "
    "then resume."
)
UNSURE = (
    "The reported prompt tokens do not grow with the prompt, and a check failed, so the server may "
    "be cutting it. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
)
_REFUSE_LONG_PROMPTS = ("api.openai.com", "api.anthropic.com")
_SMALLEST_WINDOW = 256
_SLACK = 100  # Tokens.
_PARTS = 3  # Two would not do: Ollama cuts each to half its window.
_PADDING = 1.15  # Stands for the chat template, which the bare text lacks.

Count = Callable[[list[Json]], Usage]  # What a call with these messages consumed.


class PromptCounts:
    """One trial's counts, set against its prompts. Only what is new in a prompt is read."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str | None], tuple[float, float]] = {}  # Size; least count.

    def suspect_size(self, request: Request, tokens: int) -> float | None:
        """The prompt's size, if its count looks too low."""
        messages, tools = request.body["messages"], request.fields.get("tools")
        known = len(messages)
        while known and (request.prefixes[known - 1], tools) not in self._seen:
            known -= 1
        size, least = self._seen[request.prefixes[known - 1], tools] if known else (0.0, 0.0)
        added = messages[known:]
        growth = sum(map(_size, _texts(added, None if known else request.body.get("tools"))))
        # A new user turn may rightly take earlier reasoning out of the prompt.
        if any(m["role"] == "user" for m in added) and any(each(_reasons, messages)[:known]):
            least = 0
        size, least = size + growth, least + growth / 2
        self._seen[request.prefixes[-1], tools] = size, max(least, tokens)
        if tokens < _SMALLEST_WINDOW:
            return None
        is_a_window = abs(tokens - 2 ** round(math.log2(tokens))) <= 4 and 2000 < tokens < size * 2
        return size if is_a_window or tokens + _SLACK < max(least, size * 0.8) else None


class Window:
    """What a run has learned of the prompts that one server takes whole."""

    def __init__(self, model: ModelSettings) -> None:
        self._lock = threading.Lock()
        is_trusted = urlsplit(model.base_url).hostname in _REFUSE_LONG_PROMPTS
        self._checked = math.inf if is_trusted else 0.0  # No prompt up to this size is asked about.
        self._verdict: str | None = None

    def check(self, body: Json, size: float, tokens: int, count: Count) -> str | None:
        """None if the prompt was taken whole. Else UNSURE, or CUT with its figures."""
        with self._lock:
            if size <= self._checked:
                return UNSURE if self._verdict == UNSURE else None
            if self._verdict in (None, UNSURE):
                self._verdict = self._ask(body, size, tokens, count)
            return self._verdict

    def _ask(self, body: Json, size: float, tokens: int, count: Count) -> str | None:
        bare = count(_probe("", ""))
        if bare.input_tokens == tokens:  # The same count for every prompt says nothing.
            self._checked = math.inf
            return None
        text = "\n".join(_texts(body["messages"], body.get("tools")))
        text += text[: int(len(text) * (_PADDING - 1))]
        step = len(text) // (2 * _PARTS) + 1
        pieces = [text[n * step : (n + 1) * step] for n in range(2 * _PARTS)]
        early, late = pieces[:_PARTS], pieces[_PARTS:]
        counts = [bare.input_tokens]
        for pair in [*zip(early, late, strict=True), ("".join(early), "".join(late))]:
            counts.append(count(_probe(*pair)).input_tokens if all(counts) else 0)
        whole, parts = counts[-1], sum(counts[1:-1]) - (_PARTS - 1) * counts[0]
        slack = _SLACK + counts[0]  # A server that rounds up shows by how much on the bare text.
        if all(counts) and whole < min(parts * 0.93, parts - slack):
            return CUT.format(whole=whole, parts=parts)
        self._checked = size * (2 if bare.known_cost else _PADDING)  # Less often, if it costs.
        return None if all(counts) else UNSURE


def _probe(early: str, late: str) -> list[Json]:
    """Two turns, since a server may drop old ones. Each begins anew, so that no cache holds it."""
    return [
        {"role": "user", "content": f"{secrets.randbelow(10**9):09} {early}"},
        {"role": "assistant", "content": "OK"},
        {"role": "user", "content": f"{secrets.randbelow(10**9):09} {late}\nReply with OK."},
    ]


def _texts(messages: list[Json], tools: list[Json] | None) -> Iterator[str]:
    """What every server shows its model. Reasoning and images may be left out."""
    for tool in tools or ():
        yield json.dumps(tool["function"], ensure_ascii=False, separators=(",", ":"))
    for message in messages:
        for text in (part.get("text", "") for part in parts_of(message)):
            yield text.rpartition("</think>")[2] if message["role"] == "assistant" else text
        yield from (call["function"]["arguments"] for call in message.get("tool_calls") or ())


def _size(text: str) -> float:
    """Fewer tokens than a tokenizer makes of it, also in a script that has no spaces."""
    words = text.split()
    return max(len(words), len("".join(words).encode(errors="replace")) / 6)


def _reasons(message: Json) -> bool:
    return any(map(message.get, REASONING_FIELDS)) or "</think>" in str(message.get("content"))
