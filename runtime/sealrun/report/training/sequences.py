"""Joins calls into sequences of token ids, where one call's are a prefix of another's prompt."""

from dataclasses import dataclass

from sealrun.core.aliases import Json
from sealrun.report.training.choosing import MAIN, Reply
from sealrun.store.tokens import WIDTH, Tokens, unpacked

INEXACT = "inexact"


@dataclass
class _Sequence:
    ids: bytes
    trained: list[tuple[Reply, Tokens, int]]  # With the place of the first sampled id.

    @property
    def conversation(self) -> str:
        return self.trained[0][0].conversation


def left_out_of_tokens(reply: Reply) -> str | None:
    return reply.left_out or (None if reply.ending.get("tokens") else INEXACT)


def joined(replies: list[Reply]) -> list[Json]:
    """A call that branches off a sequence begins another, in which what they share is masked."""
    sequences: list[_Sequence] = []
    for reply in (reply for reply in replies if not left_out_of_tokens(reply)):
        tokens: Tokens = reply.ending["tokens"]
        ids = tokens.ids()
        start = len(ids) // WIDTH - len(tokens.sampled)
        fitting = (
            each
            for each in sequences
            if each.conversation == reply.conversation
            and ids.startswith(each.ids, 0, start * WIDTH)
        )
        if not (sequence := max(fitting, key=lambda each: len(each.ids), default=None)):
            sequences.append(sequence := _Sequence(ids, []))
        sequence.ids = ids
        sequence.trained.append((reply, tokens, start))
    return list(map(_as_json, sorted(sequences, key=lambda each: each.conversation != MAIN)))


def _as_json(sequence: _Sequence) -> Json:
    ids = unpacked(sequence.ids)
    mask, logprobs = [0] * len(ids), [0.0] * len(ids)
    for _, tokens, start in sequence.trained:
        sampled = slice(start, start + len(tokens.sampled))
        mask[sampled], logprobs[sampled] = [1] * len(tokens.sampled), tokens.logprobs
    replies = [reply for reply, _, _ in sequence.trained]
    labels = (reply.ending.get("weights") for reply in replies)
    return {
        "token_ids": ids,
        "loss_mask": mask,
        "logprobs": logprobs,
        "conversation": sequence.conversation,
        "calls": [reply.call.number for reply in replies],
        "weights": list(dict.fromkeys(filter(None, labels))),
        "cut": any(reply.is_cut for reply in replies),
    }
