"""Sums that a very small model gets right only some of the time."""

import re

from sealrun import Benchmark, Case, Task, Verdict


class Sums(Benchmark):
    name = "sums"

    def load(self):
        for a in range(13, 100, 11):
            for b in range(14, 100, 13):
                total = str(a + b)
                task = Task(f"{a}+{b}", f"What is {a} plus {b}?")
                yield Case(task, reference=total, reference_digest=total)

    def score(self, reference, answer):
        last = re.findall(r"\d+", answer.decode())[-1:]
        return Verdict(float(last == [reference]), f"expected {reference}")
