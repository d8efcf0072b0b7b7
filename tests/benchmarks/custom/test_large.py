"""A table that is too large to be held gives what a small one does."""

import errno
import json
import os

import pytest

import sealrun
from sealrun.benchmarks import open_benchmark
from sealrun.benchmarks.cases import by_id, data_digest
from sealrun.core.text import digest
from sealrun_data import spool
from sealrun_data.errors import DataError
from support import runs
from support.model import say

COUNT = 23
OPEN = [
    {"id": f"q{n}", "question": f"Zähle {n}.", "answer": n, "topic": n % 2} for n in range(COUNT)
]
CHOICES = [row | {"choices": ["red", "green", "blue"], "answer": "B"} for row in OPEN]


@pytest.fixture
def load(tmp_path):
    def loaded(rows):
        return open_benchmark("custom", runs.write_rows(tmp_path / "rows.jsonl", rows)).load()

    return loaded


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(spool, "BATCH", 4)
    monkeypatch.setattr("sealrun.benchmarks.cases.BATCH", 4)
    monkeypatch.setattr(spool, "HELD_BATCHES", 1)


@pytest.mark.parametrize("rows", [OPEN, CHOICES, OPEN[:20]], ids=["open", "choices", "even"])
def test_cases_and_their_digest_do_not_depend_on_where_they_wait(load, monkeypatch, rows):
    cases = by_id(load(rows))
    assert cases["q17"].task.prompt.startswith("Zähle 17.") and cases["q17"] is cases["q17"]
    monkeypatch.setattr(spool, "HELD_BATCHES", COUNT)
    held = {case.task.id: case for case in load(rows)}
    assert [*cases.items()] == [*held.items()] and len(held) == len(rows)
    listed = [(id, case.task.prompt, case.reference_digest) for id, case in held.items()]
    assert data_digest(cases) == data_digest(held) == digest(listed)


def test_the_last_row_still_decides_for_the_first(load):
    assert "One or more" in load([*CHOICES[:-1], CHOICES[-1] | {"answer": "A,C"}])[0].task.prompt
    indexed = [row | {"answer": 1} for row in CHOICES]
    assert load([*indexed[:-1], indexed[-1] | {"answer": 0}])[0].reference.letters == ("B",)
    assert load([*indexed[:-1], indexed[-1] | {"answer": 3}])[0].reference.letters == ("A",)
    with pytest.raises(DataError, match=r"line 24: the id 'q9' is also at .* line 10"):
        load([*OPEN, OPEN[9]])


def test_what_cannot_be_put_away_is_held(load, monkeypatch):
    expected = [*load(OPEN)]
    nested = json.loads("[" * 700 + "]" * 700)
    assert load([row | {"extra": nested} for row in OPEN]) == expected

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for write in (full, lambda *_: 1):
        monkeypatch.setattr(os, "pwrite", write)
        assert load(OPEN) == expected


def test_a_trial_run_resumes_into_the_whole_run(model, tmp_path):
    model.script = lambda request: say("7")
    data, folder = runs.write_rows(tmp_path / "rows.jsonl", OPEN), tmp_path / "run"
    for more in ({"limit": 5}, {}):
        settings = runs.settings(model, data, "custom", harness="direct", **more)
        report = sealrun.run(settings, folder, resume=True)
    assert len(model.ledger) == COUNT
    assert runs.by_task(report, "score") == {f"q{n}": float(n == 7) for n in range(COUNT)}
