import pytest

from sealrun.benchmarks import open_benchmark
from sealrun_data.catalog import DATASETS
from sealrun_eval.extract import final_number, short_answer
from sealrun_eval.fences import code_blocks
from sealrun_eval.math_answers import math_answer
from sealrun_eval.passes import pass_at_k
from support.datasets import evaluated, scores
from support.runs import runtime, write_rows

pytestmark = pytest.mark.slow

SAMPLE = ("--split", "sample")


def test_order_samples_and_the_full_denominator(tmp_path):
    replies = [("sample-3", "41"), ("sample-1", "252"), ("sample-3", "no idea"), ("sample-3", 40)]
    result = evaluated(tmp_path, "gsm8k", [*replies, ("sample-3", None)], *SAMPLE)
    assert [task["task_id"][-1] for task in result["tasks"]] == list("31333")
    assert scores(result) == [1, 1, 0, 0, 0]
    assert result["score"] == pytest.approx((1 + 0 + 1 / 4) / 3)
    assert result["counts"]["tasks_without_prediction"] == 1
    assert result["counts"]["format_failures"] == 2
    assert "not a benchmark result" in result["protocol"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"task_id": "other", "prediction": "1"}], "line 1: there is no task 'other'"),
        ([{"task_id": "sample-1"}], "line 1, field 'prediction': missing"),
        ([], "has no predictions"),
    ],
)
def test_bad_predictions(tmp_path, rows, message):
    path = write_rows(tmp_path / "p.jsonl", rows)
    assert message in runtime("evaluate", "gsm8k", *SAMPLE, "--predictions", path, expect=2).stderr


def test_the_output_never_replaces_the_predictions(tmp_path):
    path = write_rows(tmp_path / "p.jsonl", [{"task_id": "sample-1", "prediction": "1"}])
    before = path.read_text()
    runtime("evaluate", "gsm8k", *SAMPLE, "--predictions", path, "--output", path, expect=2)
    assert path.read_text() == before


@pytest.mark.parametrize("name", DATASETS)
def test_an_empty_answer_scores_zero(name):
    benchmark = open_benchmark(name, split="sample")
    for case in benchmark.load():
        for empty in (b"", b" \n"):
            verdict = benchmark.score(case.reference, empty)
            assert (verdict.score, verdict.format_failure) == (0, True)


@pytest.mark.parametrize(
    "piece",
    [
        "\\boxed{",
        "[",
        "\\(",
        "9",
        " ",
        "**",
        "answer is ",
        "1,",
        "<think></think>",
        "$",
        '{"',
        "\n",
        "`",
        "(",
        "é",
    ],
)
@pytest.mark.full
def test_degenerate_replies_of_the_largest_size_are_read(piece):
    reply = "```" + piece * ((1 << 20) // len(piece)) + "!\nAnswer: 7"
    assert final_number(reply) == math_answer(reply) == short_answer(reply) == "7"
    assert len(code_blocks(reply)) == 1


def test_pass_at_k():
    two_of_ten = [1, 1] + [0] * 8
    assert pass_at_k(two_of_ten, 1) == pytest.approx(0.2)
    assert pass_at_k(two_of_ten, 5) == pytest.approx(1 - 56 / 252)
    assert pass_at_k(two_of_ten, 9) == 1
