"""Ways to score answers to the text and code benchmarks."""

import json
from contextlib import closing

from sealrun.benchmarks import open_benchmark
from sealrun_data.catalog import sample_file
from support.runs import read_rows, runtime, write_rows

CODE_SETS = ("humaneval", "mbpp", "livecode")


def both_splits(folder, name):
    return [row for s in ("validate", "test") for row in read_rows(folder / f"{name}_{s}.jsonl")]


def evaluated(folder, name, predictions, *flags, **options):
    """What `runtime evaluate` writes for these pairs of task id and reply."""
    rows = [{"task_id": id, "prediction": reply} for id, reply in predictions]
    path, output = write_rows(folder / "predictions.jsonl", rows), folder / "scores.json"
    runtime("evaluate", name, "--predictions", path, "--output", output, *flags, **options)
    return json.loads(output.read_text())


def scores(result):
    return [task["score"] for task in result["tasks"]]


def verdict(folder, name, row, reply, **options):
    """The verdict on one reply to a data set of one row."""
    data = write_rows(folder / "row.jsonl", [row])
    with closing(open_benchmark(name, data, options=options)) as benchmark:
        (case,) = benchmark.load()
        return benchmark.score(case.reference, reply.encode())


def sample_answers(name):
    """A right answer to each sample row, as an agent would submit it."""
    answer = {
        "drop": lambda row: row["completion"],
        "gsm8k": lambda row: row["answer"],
        "hotpotqa": lambda row: row["answer"],
        "humaneval": lambda row: row["prompt"] + row["canonical_solution"],
        "mbpp": lambda row: row["code"],
    }.get(name, lambda row: row["solution"])
    return [answer(row) for row in read_rows(sample_file(name))]
