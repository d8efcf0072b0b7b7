"""Training data as JSON lines. One trial is held at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.gateway.apis.form import MALFORMED
from sealrun.report.training import choosing, read_training, sequences
from sealrun.store.attempt import Attempt
from sealrun.store.files import write_atomically
from sealrun.store.finding import read_each
from sealrun.store.folder import Manifest, RunFolder
from sealrun.store.forks import PLAYED
from sealrun.store.metrics import latest_attempts

_UNSCORED, _UNDER, _EMPTY = "unscored", "under --min-score", "with no reply to train on"
_COPIED = "copied from another of these runs, as by a replay or a merge"
_REPLIES_LEFT_OUT = {
    choosing.SIDE_CALL: "to side calls, such as for a title",
    choosing.RETRIED: "that the harness threw away, as in a retry or among several samples",
    PLAYED: "that a fork played from its source",
    choosing.PICTURES: "to a prompt with a picture, which this format does not carry",
    sequences.INEXACT: "whose ids were not exact",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class TrainingExport:
    def __init__(self, paths: Sequence[Path], *, of_tokens: bool, min_score: float | None) -> None:
        self._of_tokens = of_tokens
        self._min_score = 1.0 if min_score is None and not of_tokens else min_score
        found = (run for path in paths for run in read_each(path, _readable))
        self._runs = list({run.path.resolve(): run for run in found}.values())
        self._trials_left_out: Counter[str] = Counter()
        self._replies_left_out: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._origins: set[int] = set()
        for run in self._runs if of_tokens else ():
            if not run.read_manifest().settings.model.token_ids:
                raise UserError(
                    f"{run.path} has no token ids, and text is never tokenised in their place. "
                    "Make a new run with --token-ids, or use --format sft, which needs none."
                )

    def write(self, file: Path) -> None:
        """An export that fails leaves an earlier one as it was."""
        if file.exists() and not file.is_file():  # Such as a pipe.
            with file.open("wb") as stream:
                return stream.writelines(self.lines())
        (file := file.resolve()).parent.mkdir(parents=True, exist_ok=True)
        return write_atomically(file, self.lines())

    def lines(self) -> Iterator[bytes]:
        for run in self._runs:
            manifest = run.read_manifest()
            for attempt in latest_attempts(manifest, run.read_history()):
                try:
                    rows = self._rows(attempt)
                except (*MALFORMED, OverflowError):
                    damage = f"The record in {attempt.folder} is damaged. Restore it from a copy."
                    raise UserError(damage) from None
                yield from (_line(_about(run, manifest, attempt) | row) for row in rows)
        if not self._counts["trials"]:
            why = _listed(self._trials_left_out) or "none has begun"
            hint = " Lower --min-score to take more." if self._trials_left_out[_UNDER] else ""
            raise UserError(f"There is no trial to export: {why}.{hint}")

    def _rows(self, attempt: Attempt) -> list[Json]:
        score = attempt.result.score
        if score is None or (self._min_score is not None and score < self._min_score):
            self._trials_left_out[_UNSCORED if score is None else _UNDER] += 1
            return []
        training = read_training(attempt)
        origin = hash((attempt.header.task_id, attempt.header.epoch, training.origin))
        if training.origin and origin in self._origins:
            self._trials_left_out[_COPIED] += 1
            return []
        self._origins.add(origin)
        parts = training.sequences if self._of_tokens else training.conversations
        self._replies_left_out += training.left_out(of_tokens=self._of_tokens)
        if not (parts or self._of_tokens):
            self._trials_left_out[_EMPTY] += 1
            return []
        self._counts.update(
            trials=1,
            parts=len(parts),
            empty=int(not parts),
            split=int(len(parts) > 1),
            subagents=sum(part["conversation"] == choosing.SUBAGENT for part in parts),
            cut=sum(part["cut"] for part in parts),
        )
        if self._of_tokens:
            self._counts["trained"] += sum(sum(part["loss_mask"]) for part in parts)
            return [{"sequences": parts}]
        self._counts["context"] += sum(
            any(message.get("weight") == 0 for message in part["messages"]) for part in parts
        )
        # As text, since `datasets` fixes the shape of a list from a file's first 10 MB.
        return [part | {"tools": json.dumps(part["tools"], ensure_ascii=False)} for part in parts]

    def summary(self) -> list[str]:
        counts, part = self._counts, "sequence" if self._of_tokens else "conversation"
        trained = f", with {counts['trained']:,} tokens to train on" * self._of_tokens
        breaks = counts["parts"] - (counts["trials"] - counts["empty"])
        said = [
            f"{_many(counts['trials'], 'trial')} gave {_many(counts['parts'], part)}{trained}.",
            f"A new {part} began {_many(breaks, 'time')}, in {_many(counts['split'], 'trial')}.",
        ]
        replies = {_REPLIES_LEFT_OUT[why]: count for why, count in self._replies_left_out.items()}
        optional = {
            f"{part.title()}s of subagents": counts["subagents"],
            f"{part.title()}s with a reply that was cut at the output limit": counts["cut"],
            "Conversations with turns of weight 0, which TRL does not skip": counts["context"],
            f"Trials with no {part}": counts["empty"],
            "Trials left out": _listed(self._trials_left_out),
            "Replies left out": _listed(replies),
        }
        return said + [f"{what}: {figure}." for what, figure in optional.items() if figure]


def _readable(run: RunFolder) -> RunFolder:
    run.read_manifest()
    return run


def _about(run: RunFolder, manifest: Manifest, attempt: Attempt) -> Json:
    result, settings = attempt.result, manifest.settings
    return {
        "task_id": result.task_id,
        "epoch": result.epoch,
        "reward": result.score,
        "status": str(result.status),
        "run": str(run.path),
        "benchmark": settings.benchmark,
        "harness": settings.harness,
        "model": settings.model.name,
    }


def _line(row: Json) -> bytes:
    """Arrow and tokenizers refuse a lone surrogate."""
    text = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
    return _SURROGATE.sub("\ufffd", text).encode() + b"\n"


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
