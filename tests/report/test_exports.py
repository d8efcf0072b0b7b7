import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.json
import pytest

import sealrun
from report.scripted_runs import HOSTILE, edit_result
from support.model import bash, call, calls, question, steps
from support.runs import release, runtime, settings

pytestmark = pytest.mark.slow

EVALUATOR = Path(__file__).parents[2] / "evaluation" / "evaluate.py"


@pytest.mark.parametrize(
    "format, read", [("csv", pyarrow.csv.read_csv), ("jsonl", pyarrow.json.read_json)]
)
def test_arrow_loads_a_row_for_each_trial_of_any_runs(
    format, read, endings, modes, hostile_runs, tmp_path
):
    file = tmp_path / "new" / f"trials.{format}"
    done = runtime("export", endings, *modes, hostile_runs, "--format", format, "--output", file)
    assert done.stdout == f"{file}\n"
    table = read(file)
    kinds = [str(table.schema.field(name).type) for name in ("score", "cost", "input_tokens")]
    assert kinds == ["double", "double", "int64"]
    rows = table.to_pylist()
    assert [row["benchmark"] for row in rows] == ["gsm8k"] * 20 + ["moded"] * 7 + ["clicks"] * 2
    named = ("status", "score", "score.style", "harness", "model", "output_tokens", "cost")
    partly = ("time_limit", 0.5, 1, "direct", "scripted-good", 10, 0.002)
    assert tuple(rows[4][name] for name in named) == partly
    assert [(rows[n]["status"], rows[n]["score"]) for n in (3, 19)] == [
        ("task_error", None),
        ("not_started", None),
    ]
    assert [row["tag.mode"] for row in rows[20:27]] == ["ax_tree"] * 4 + ["som"] * 3
    assert rows[27]["task_id"] == HOSTILE


def test_no_cell_is_a_formula_and_json_lines_keep_the_text(rivals, hostile_runs, tmp_path):
    copy = shutil.copytree(rivals[0], tmp_path / "run")
    texts = ["=1+1", "\t@SUM(A1)", "a;-2+3", "a\n+1", "-2.5", "half \ud83d", "x" * 10**5]
    for number, text in enumerate(texts):
        edit_result(copy, f"t{number}", verdict={"score": 1, "extracted": text})
    table = runtime("export", copy, hostile_runs, "--format", "CSV").stdout
    for separator in ",;":
        cells = [c for row in csv.reader(io.StringIO(table), delimiter=separator) for c in row]
        assert {cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))} <= {"-2.5"}
    extracted = [row["extracted"] for row in csv.DictReader(io.StringIO(table))]
    assert extracted[4] == "-2.5" and len(extracted[6]) < 32_767
    lines = runtime("export", copy, "--format", "jsonl").stdout.encode()
    loaded = pyarrow.json.read_json(io.BytesIO(lines))["extracted"].to_pylist()
    assert loaded[:7] == [*texts[:5], r"half \ud83d", texts[6]]


def test_an_export_never_overwrites_a_file_of_a_run(rivals, tmp_path):
    run = shutil.copytree(rivals[0], tmp_path / "run")
    for own in (run / "experiment.json", next(run.glob("tasks/*/*/calls.jsonl"))):
        before = own.read_bytes()
        assert (
            "overwrite" in runtime("export", run, "--format=sft", "--output", own, expect=2).stderr
        )
        assert own.read_bytes() == before
    (run / "rows.csv").touch()
    runtime("export", run, "--format=csv", "--output", run / "rows.csv")


def test_trajectories_of_several_runs_do_not_collide(rivals, tmp_path):
    twin = shutil.copytree(rivals[0], tmp_path / rivals[0].name)
    done = runtime("export", rivals[0], twin, "--output", tmp_path / "out", "--json")
    assert len(set(json.loads(done.stdout))) == len(list(tmp_path.glob("out/*/*.json"))) == 40


def test_a_harbor_job_replaces_only_its_own_default_folder(endings, tmp_path):
    """Harbor's own models read such a job in `make test-harbor`."""
    copy = shutil.copytree(endings, tmp_path / "run")
    (copy / "harbor" / "stale").mkdir(parents=True)
    done = runtime("export", copy, "--format", "harbor")
    assert "4 trials with no score" in done.stderr and not (copy / "harbor" / "stale").exists()
    [result] = (json.loads(p.read_text()) for p in copy.glob("harbor/t4__*/result.json"))
    assert result["verifier_result"] == {"rewards": {"reward": 0.5, "style": 1}}
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    refusal = runtime("export", copy, "--format", "harbor", "--output", tmp_path, expect=2)
    assert "not an empty folder" in refusal.stderr and (copy / "tasks").exists()


@pytest.mark.docker
def test_shards_make_one_submission_that_the_evaluator_reads(model, rivals, tmp_path):
    def write(request):
        word = "wrong" if "task_2" in question(request) else "right"
        return bash(f"printf 'word\\n{word}\\n' > /output/prediction.csv")

    model.script = steps(write, calls(call("submit_answer", path="/output/prediction.csv")))
    data = release(tmp_path / "release", ["right", "right", None])
    shards = [
        sealrun.run(settings(model, data, "dataspace", shard=f"{n}/2"), tmp_path / n).folder
        for n in "12"
    ]
    out = tmp_path / "predictions"
    done = runtime("export", *shards, "--format", "submission", "--output", out)
    assert done.stderr == "Holds predictions for 3 of 3 tasks.\n"
    files = sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.is_file())
    assert files == [f"task_{n}/prediction.csv" for n in "123"]
    roots = {"prediction": out, "gold": data / "output", "config": data / "evaluation/configs"}
    flags = [f"--{name}-root={path}" for name, path in roots.items()]
    subprocess.run([sys.executable, EVALUATOR, *flags], check=True)
    assert json.loads((out / "evaluation_summary.json").read_text())["task_accuracy"] == 0.5

    other = shutil.copytree(shards[0], tmp_path / "other")
    next(other.glob("tasks/*/run_1/output/prediction.csv")).write_text("word\nanother\n")
    for runs, cause in (([*shards, other], "different answers"), (rivals[:1], "use --format csv")):
        flags = ["--format", "submission", "--output", tmp_path / "refused"]
        assert cause in runtime("export", *runs, *flags, expect=2).stderr
        assert not (tmp_path / "refused").exists()
