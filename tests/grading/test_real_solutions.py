import pytest

from support.datasets import both_splits, evaluated, scores
from support.runs import read_rows

pytestmark = pytest.mark.docker


def test_humaneval_references(shared_data, tmp_path):
    rows = both_splits(shared_data / "datasets", "humaneval")
    # Both forms that the official protocol and chat models use: a body, and a whole function.
    replies = [
        (row["task_id"], (row["prompt"] if n % 2 else "") + row["canonical_solution"])
        for n, row in enumerate(rows)
    ]
    flags = ("--data", shared_data / "datasets", "--split", "all")
    assert scores(evaluated(tmp_path, "HumanEval", replies, *flags)) == [1] * 164


def test_mbpp_references(shared_data, tmp_path):
    replies = [
        (row["task_id"], row["code"]) for row in both_splits(shared_data / "datasets", "mbpp")
    ]
    flags = ("--data", shared_data / "datasets", "--split", "all")
    tasks = evaluated(tmp_path, "MBPP", replies, *flags)["tasks"]
    assert len(tasks) == 427
    assert [task["task_id"] for task in tasks if task["score"] != 1] == ["630"]


@pytest.mark.parametrize(("tests", "key"), [("public", "rerun_public"), ("all", "rerun_included")])
def test_livecode_matches_the_official_checker(shared_data, tmp_path, tests, key):
    solutions = read_rows(shared_data / "livecodebench/sample_solutions.jsonl")
    replies = [(each["question_id"], each["output"]) for each in solutions]
    flags = ("--data", shared_data / "livecodebench/expected", "--split", "all")
    result = evaluated(tmp_path, "LiveCode", replies, *flags, "--option", f"tests={tests}")
    assert len(solutions) == 60
    assert scores(result) == [each[key] for each in solutions]
