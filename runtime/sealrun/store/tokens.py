"""A call's token ids, and their form in the record.

A prompt is stored as stretches of an earlier call's ids, with what is new between them. So the
record stays small also where a prompt changes at its start or in its middle on every turn.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

from sealrun.core.aliases import Json

WIDTH = array("I").itemsize  # Ids are held as bytes, which are compared and searched at C's speed.
_SHORTEST_COPY = 16 * WIDTH
_CONVERSATIONS = 8  # That can take turns, and each still be stored as a difference.

Piece = bytes | slice  # New ids, or a stretch of the base's.


def packed(ids: Iterable[int]) -> bytes:
    """Raises TypeError or OverflowError for what is no id."""
    return array("I", ids).tobytes()


def unpacked(ids: bytes) -> list[int]:
    return array("I", ids).tolist()


@dataclass(eq=False, repr=False)
class Tokens:
    """What the server saw and sampled in one call."""

    prompt: list[Piece]
    sampled: list[int]
    logprobs: list[float]
    base: "Tokens | None" = None
    _ids: bytes | None = None

    def ids(self) -> bytes:
        """The prompt's, then the sampled ones. Of a line of calls, only the latest keeps them."""
        unread: list[Tokens] = []
        known: Tokens | None = self
        ids = None
        while known and (ids := known._ids) is None:
            unread.append(known)
            known = known.base
        if known:
            known._ids = None
        ids = ids or b""
        for each in reversed(unread):
            pieces = [ids[piece] if isinstance(piece, slice) else piece for piece in each.prompt]
            ids = b"".join([*pieces, packed(each.sampled)])
        self._ids = ids
        return ids


def read_tokens(stored: Json, earlier: dict[int, Tokens]) -> Tokens | None:
    """None if the line of its base was lost."""
    base = earlier.get(stored["base"])
    if base is None and stored["base"] is not None:
        return None
    prompt: list[Piece] = [
        packed(piece)
        if isinstance(piece, list)
        else slice(piece["start"] * WIDTH, piece["end"] * WIDTH)
        for piece in stored["prompt"]
    ]
    return Tokens(prompt, stored["sampled"], stored["logprobs"], base)


class Differences:
    """Gives the calls of one record their stored form."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[bytes, int]] = {}  # Ids, and the size of the prompt's.

    def stored(self, call: int, tokens: Tokens) -> Json:
        ids = tokens.ids()
        prompt = ids[: len(ids) - len(tokens.sampled) * WIDTH]
        earlier = {number: was for number, (was, _) in self._latest.items() if number < call}
        extended = {number: was for number, was in earlier.items() if prompt.startswith(was)}
        ways = {number: _pieces(prompt, was) for number, was in (extended or earlier).items()}
        base = max(ways, key=lambda number: _copied(ways[number]), default=None)
        pieces: list[Piece] = [prompt] if base is None else ways[base]
        if base is not None and _copied(pieces) >= 0.9 * self._latest[base][1]:
            del self._latest[base]  # This call stands for its conversation now.
        self._latest[call] = ids, len(prompt)
        if len(self._latest) > _CONVERSATIONS:
            del self._latest[min(self._latest)]
        return {
            "base": base if _copied(pieces) else None,
            "prompt": [
                {"start": piece.start // WIDTH, "end": piece.stop // WIDTH}
                if isinstance(piece, slice)
                else unpacked(piece)
                for piece in pieces
            ],
            "sampled": tokens.sampled,
            "logprobs": tokens.logprobs,
        }


def _copied(pieces: list[Piece]) -> int:
    return sum(piece.stop - piece.start for piece in pieces if isinstance(piece, slice))


def _pieces(new: bytes, old: bytes) -> list[Piece]:
    """Each search that fails doubles the step to the next, so that new text takes only a few."""
    pieces: list[Piece] = []
    done = at = expected = 0
    while at + _SHORTEST_COPY <= len(new):
        probe = new[at : at + _SHORTEST_COPY]
        if (found := old.find(probe, expected)) < 0:
            found = old.find(probe, 0, expected + _SHORTEST_COPY)
        if found < 0 or found % WIDTH:
            at += max(_SHORTEST_COPY, (at - done) // (2 * WIDTH) * WIDTH)
            continue
        back = min(at - done, found)
        before = shared_size(new[at - back : at][::-1], old[found - back : found][::-1])
        after = shared_size(new, old, at, found)
        pieces += [new[done : at - before], slice(found - before, found + after)]
        done, at, expected = at + after, at + after, found + after
    return [piece for piece in [*pieces, new[done:]] if piece]


def shared_size(first: bytes, second: bytes, first_at: int = 0, second_at: int = 0) -> int:
    """The bytes of whole ids that are equal from these places on."""
    size, step, is_growing = 0, WIDTH, True
    while step >= WIDTH:
        part = first[first_at + size : first_at + size + step]
        is_equal = len(part) == step and second.startswith(part, second_at + size)
        size += step if is_equal else 0
        is_growing &= is_equal
        step = step * 2 if is_growing else step // 2
    return size
