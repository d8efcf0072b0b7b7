"""Sealed thinking that a provider no longer takes, since what came before it has changed.

A harness changes that when it compacts, or masks old output. The provider names the first block
that it refuses, and the later ones rest on that one. Earlier ones still go back.
"""

import re
from collections.abc import Set

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.text import digest
from sealrun.gateway.apis.api import Layout


class Thoughts:
    """Those in one body, as it goes on the wire."""

    def __init__(self, body: Json, layout: Layout, stale: Set[str]) -> None:
        self._body, self._layout = body, layout
        self._turns: list[Json] = body.get(self._layout.turns, [])
        self._dropped = {p for p, key in self._keys().items() if key in stale} if stale else set()
        self.dropped = len(self._dropped)

    def _keys(self) -> dict[int, str]:
        """By the turn's place. A side call's refusal says nothing of the main conversation."""
        preamble = [self._body.get(name) for name in self._layout.preamble]
        opening = digest([each(digest, p) if isinstance(p, list) else p for p in preamble])[:16]
        found = enumerate(each(_thought, self._turns, self._layout))
        return {place: f"{opening} {place} {own}" for place, own in found if own}

    def any_left(self) -> bool:
        return any(
            self._layout.thinking_in(t) for p, t in enumerate(self._turns) if p not in self._dropped
        )

    def body(self) -> Json:
        if not self._dropped:
            return self._body
        turns = like(self._turns, (turn for _, turn in self._kept()))
        return self._body | {self._layout.turns: turns}

    def _kept(self) -> list[tuple[int, Json]]:
        turns = enumerate(self._turns)
        bare = (
            (p, self._layout.without_thinking(turn) if p in self._dropped else turn)
            for p, turn in turns
        )
        return [(place, turn) for place, turn in bare if turn]

    def refused_by(self, words: str) -> set[str]:
        """The keys of those to leave out next. With no place named, the last goes first."""
        left = {place: key for place, key in self._keys().items() if place not in self._dropped}
        first, places = max(left), [place for place, _ in self._kept()]
        named = re.search(r"messages\.(\d{1,9})\.content", words)
        if named and int(named[1]) < len(places):
            first = min(first, places[int(named[1])])
        return {key for place, key in left.items() if place >= first}


def _thought(turn: Json, layout: Layout) -> str | None:
    return digest(own)[:16] if (own := layout.thinking_in(turn)) else None
