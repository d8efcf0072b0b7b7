"""Puts any harness's conversation into the shape that chat servers accept."""

import threading

from sealrun.core.aliases import Json
from sealrun.core.series import Fold, folded, like
from sealrun.core.text import digest

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
TEXT_SLOT, CALL_SLOT = "text_slot", "call_slot"
_BLOCKS = ("reasoning", "thinking", "redacted_thinking", TEXT_SLOT, CALL_SLOT)
IMAGE_FOLLOWS = "[The image is in the next user message.]"
_NOTHING: tuple[Json, Json] = {}, {}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def inline_part(kind: str, data: str) -> Json:
    """A file, or a provider's sealed summary, which Chat Completions has no form for."""
    return text_part(f"[{kind} {digest(data)[:12]}: only the harness's own API can carry it]")


def function_call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def reasoning_text(message: Json) -> str:
    return next((t for name in REASONING_FIELDS if isinstance(t := message.get(name), str)), "")


def layout_of(message: Json) -> list[Json]:
    """The blocks of turns.py. Empty if the details are a chat provider's own."""
    details = message.get("reasoning_details")
    if not isinstance(details, list):
        return []
    return [block for block in details if isinstance(block, dict) and block.get("type") in _BLOCKS]


def portable(messages: list[Json]) -> list[Json]:
    """One leading system message, each call's results right after it, and no image in a result."""
    mended = folded(_Portable, messages)
    return like(messages, mended.done + mended.held)


class _Portable(Fold[Json]):
    def __init__(self) -> None:
        self.done: list[Json] = []
        self.held: list[Json] = []  # Until every call has its result.
        self._awaited = 0

    def add(self, item: Json) -> None:
        message = _with_plain_text(item)
        role, last = message["role"], self.done[-1] if self.done else {}
        if role in ("system", "developer"):
            leading = last.get("role", "system") == "system"
            message = message | {"role": (role := "system" if leading else "user")}
        if role == "assistant":
            if not (message.get("content") or message.get("tool_calls")):
                return
            self._awaited = len(message.get("tool_calls") or ()) + (
                self._awaited if role == last.get("role") else 0
            )
        if role == "tool":
            self._awaited -= 1
            if isinstance(parts := message.get("content"), list):
                texts = [p if p["type"] == "text" else text_part(IMAGE_FOLLOWS) for p in parts]
                images = [part for part in parts if part["type"] != "text"]
                self.held.append({"role": "user", "content": images})
                message = _with_plain_text(message | {"content": texts})
        if role == "user" and self._awaited > 0:
            self.held.append(message)
        elif role in ("system", "assistant") and last.get("role") == role:
            self.done[-1] = _joined(last, message)
        else:
            self.done.append(message)
        if self._awaited <= 0:
            self.done += self.held
            self.held = []


def _with_plain_text(message: Json) -> Json:
    content = message.get("content")
    if isinstance(content, list) and all(part["type"] == "text" for part in content):
        return message | {"content": "\n\n".join(part["text"] for part in content)}
    return message


def _joined(first: Json, second: Json) -> Json:
    parts: list[Json] = []
    for content in filter(None, (first.get("content"), second.get("content"))):
        parts += [text_part(content)] if isinstance(content, str) else content
    joined = _with_plain_text(first | second | {"content": parts or None})
    if calls := [*(first.get("tool_calls") or ()), *(second.get("tool_calls") or ())]:
        joined["tool_calls"] = calls
    return joined


class Reasoning:
    """Gives a model back the reasoning of its earlier turns, which harnesses drop or garble.

    Some providers refuse a tool turn without it. A turn is known by the id of a call in it.
    One with sealed reasoning and no call is known by how its text begins: a harness may add to it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_call: dict[str, tuple[Json, Json]] = {}  # The message's fields, and the call's.
        self._by_text: list[tuple[str, Json]] = []
        self._unknown_ids: set[int] = set()  # By their hashes.
        self._late_ids = 0  # Of those, how many a reply then had. Each changes an earlier turn.

    def remember(self, response: Json) -> Json:
        """Returns the response with ids that this trial has not seen: some servers reuse them."""
        choice = response["choices"][0]
        message = choice["message"]
        fields = {name: message[name] for name in REASONING_FIELDS if message.get(name) is not None}
        calls = []
        with self._lock:
            for call in message.get("tool_calls", ()):
                id = call["id"]
                while id in self._by_call:
                    id += f"_{len(self._by_call)}"
                self._late_ids += hash(id) in self._unknown_ids
                own = {k: v for k, v in call.items() if k == "extra_content"}
                self._by_call[id] = (fields, own) if fields or own else _NOTHING
                calls.append(call | {"id": id})
        if not calls:
            if layout_of(message) and message["content"]:
                self._by_text.append((message["content"].strip(), fields))
            return response
        return response | {"choices": [choice | {"message": message | {"tool_calls": calls}}]}

    def restore(self, messages: list[Json]) -> list[Json]:
        restored = folded(_Restored, messages, self, tuple(self._by_text), self._late_ids)
        return like(messages, restored.messages)

    def with_calls_restored(self, message: Json) -> Json:
        fields: Json = {}
        calls = []
        for call in message["tool_calls"]:
            if (id := call.get("id")) not in self._by_call:
                self._unknown_ids.add(hash(id))
            fields, own = self._by_call.get(id, (fields, {}))
            calls.append(call | own if own else call)
        if not fields and calls == message["tool_calls"]:
            return message  # A copy would be held for the rest of the trial.
        if fields:  # The harness may have sent its own copy under another name.
            message = {name: v for name, v in message.items() if name not in REASONING_FIELDS}
        return message | fields | {"tool_calls": calls}


class _Restored(Fold[Json]):
    def __init__(self, reasoning: Reasoning, by_text: tuple[tuple[str, Json], ...], _: int) -> None:
        self._reasoning = reasoning
        self._unused = list(by_text)  # Two turns may say the same.
        self.messages: list[Json] = []

    def add(self, item: Json) -> None:
        if item.get("tool_calls"):
            item = self._reasoning.with_calls_restored(item)
        elif self._unused and item["role"] == "assistant":
            text = str(item.get("content")).lstrip()
            if turn := next((turn for turn in self._unused if text.startswith(turn[0])), None):
                self._unused.remove(turn)
                item = item | turn[1]
        self.messages.append(item)
