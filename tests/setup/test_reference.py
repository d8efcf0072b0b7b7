"""The reference says what the code does."""

import json
import re
import runpy
from pathlib import Path

import sealrun
from support.runs import runtime, write_rows

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "docs/reference"


def test_the_generated_parts_are_up_to_date():
    rewrite = runpy.run_path(str(ROOT / "scripts/reference.py"))["brought_up_to_date"]
    pages = {path.name: path.read_text() for path in PAGES.glob("*.md")}
    assert sum("<!-- generated: " in page for page in pages.values()) == 4
    stale = [name for name, page in pages.items() if rewrite(page) != page]
    assert stale == [], "Run scripts/reference.py."


def test_every_public_name_is_documented():
    page = (PAGES / "python-api.md").read_text()
    assert [name for name in sealrun.__all__ if f"`{name}`" not in page] == []


def keys_under(heading):
    section = (PAGES / "results.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))))


def test_the_documented_keys_are_those_of_a_real_run(tmp_path):
    rows = [{"question": f"{n} + {n}?", "answer": str(2 * n), "topic": "sums"} for n in (1, 2)]
    run = ("run", "custom", "--data", write_rows(tmp_path / "q.jsonl", rows), "--harness", "direct")
    for name, more in {"a": (), "b": ("--epochs", "2")}.items():
        runtime(*run, "--model", "scripted", "--run-dir", tmp_path / name, *more)
    result = json.loads((tmp_path / "a/results.jsonl").read_text().splitlines()[0])
    metrics = json.loads((tmp_path / "a/metrics.json").read_text())
    comparison = json.loads(runtime("compare", tmp_path / "a", tmp_path / "b", "--json").stdout)
    (board,) = comparison["leaderboards"]
    real = {
        "Results": [*result, "episode", "failed_tests", "changed_files"],  # Only some tasks have.
        "Metrics": metrics,
        "Counts": metrics["counts"],
        "Totals": metrics["totals"],
        "Usage": [*metrics["totals"]["paid"], *result["usage"]],
        "Breakdown": metrics["breakdown"]["topic"]["sums"],
        "Comparisons": comparison,
        "Leaderboard": board,
        "System": board["systems"][0],
        "Pair": board["pairs"][0],
        "Test": board["pairs"][0]["test"],
    }
    assert {name: keys_under(name) for name in real} == {name: set(k) for name, k in real.items()}
