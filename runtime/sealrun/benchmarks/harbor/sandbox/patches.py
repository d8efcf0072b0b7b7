"""One file's change as a patch that `git apply` takes, in bounded time whatever the file holds."""

import io
import os
import re
from difflib import Match, SequenceMatcher
from typing import NamedTuple

MAX_STEPS = 2_000_000  # For one diff, about half a second. After that, hunks are coarser.


class Version(NamedTuple):
    mode: str  # Git's.
    content: bytes


class Patcher(SequenceMatcher[bytes]):
    """Of one diff's files."""

    b2j: dict[bytes, list[int]]
    a: list[bytes]
    steps_left = MAX_STEPS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """It can take cubic time in all. With no match, the lines are shown as replaced."""
        if self.steps_left > 0:
            self.steps_left -= sum(1 + len(self.b2j.get(line, ())) for line in self.a[alo:ahi])
        if self.steps_left > 0:
            return super().find_longest_match(alo, ahi, blo, bhi)
        return Match(alo, blo, 0)

    def patch(self, path: str, old: Version | None, new: Version | None) -> bytes:
        if old and new and old.mode[:2] != new.mode[:2]:  # A file for a link, or the reverse.
            return self.patch(path, old, None) + self.patch(path, None, new)
        first, second = _quoted(f"a/{path}"), _quoted(f"b/{path}")
        head = f"diff --git {first} {second}\n"
        if old and new:
            head += f"old mode {old.mode}\nnew mode {new.mode}\n" if old.mode != new.mode else ""
        elif only := old or new:
            head += f"{'deleted' if old else 'new'} file mode {only.mode}\n"
        if hunks := self._hunks(old.content if old else b"", new.content if new else b""):
            head += f"--- {first if old else '/dev/null'}\n+++ {second if new else '/dev/null'}\n"
        return head.encode() + hunks

    def _hunks(self, old: bytes, new: bytes) -> bytes:
        before, after = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
        self.set_seqs(before, after)
        lines = []
        for group in self.get_grouped_opcodes():
            (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
            spans = (i + (i_end > i), i_end - i, j + (j_end > j), j_end - j)
            lines.append(b"@@ -%d,%d +%d,%d @@\n" % spans)
            for tag, i, i_end, j, j_end in group:
                lines += [(b" " if tag == "equal" else b"-") + line for line in before[i:i_end]]
                lines += [b"+" + line for line in after[j:j_end] if tag != "equal"]
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _quoted(path: str) -> str:
    """As git does, so that no name can pass for a line of the patch."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"' if re.search(rb"[\\ ]", escaped) else path
