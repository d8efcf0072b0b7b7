"""Plays a page of the docs, with stand-ins for what lies beyond this machine.

As a program, `guides.py PAGE FOLDER` plays it beside a Ray cluster of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from sealrun.doctor.rehearsal import last_step, offered_tools, shell_step
from sealrun_data.catalog import sample_file
from sealrun_data.harbor.folder import SAMPLES
from support.cluster import NODE_SIZE, own_cluster
from support.model import KEY, NAME, ScriptedModel, call, calls, say, tool_results
from support.package import ROOT, run
from support.runs import read_rows, write_rows

BLOCK = re.compile(
    r"(?P<unrun><!-- not run: [^\n]+ -->\n+)?^```sh\n(?P<commands>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
PROGRAMS = {
    "ray": "true",  # The cluster is up already.
    "srun": '"$@"',
    "sbatch": 'for n in $(seq "$(sed -n "s/.*--array=1-\\([0-9]*\\).*/\\1/p" "${@: -1}")")\n'
    'do SLURM_ARRAY_TASK_ID=$n bash "${@: -1}"; done',
}


def play(page, folder, gsm8k=None, ray_address=""):
    """Runs the page's blocks in one shell, and checks that each prints what the page shows."""
    blocks = [block for block in BLOCK.finditer(page.read_text()) if not block["unrun"]]
    assert blocks
    script = "".join(
        f"{{\n{b['commands']}}} >{folder}/{n}.out 2>&1\n" for n, b in enumerate(blocks)
    )
    script = re.sub(r"\bMODEL\b", NAME, script).replace("HEAD:6379", ray_address)
    write_programs(folder / "bin")
    write_project(folder / "project")
    with ScriptedModel(solver(write_gsm8k(folder / "data", gsm8k))) as model:
        stand_ins = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "SEALRUN_DATA_DIR": str(folder / "data"),
            "COLUMNS": "100",
        }
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=folder, env=os.environ | stand_ins)
    printed = [(folder / f"{n}.out").read_text() for n in range(len(list(folder.glob("*.out"))))]
    assert done.returncode == 0, blocks[len(printed) - 1]["commands"] + printed[-1]
    for block, output in zip(blocks, printed, strict=True):
        assert shows(output, block["output"] or ""), block["commands"] + output


def shows(printed, shown):
    """Whether the lines shown were printed, whole and in order. `...` stands for any text."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    wanted = (" ".join(line.split()) for line in shown.splitlines() if line.strip(". "))
    patterns = (".*".join(map(re.escape, line.split("..."))) for line in wanted)
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def solver(gsm8k):
    """It looks the answers up. Of GSM8K it gets every Nth wrong, with an N for each harness."""
    others = read_rows(sample_file("gsm8k")) + read_rows(
        ROOT / "templates/benchmark/questions.jsonl"
    )

    def answer(request):
        asked, tools = json.dumps(request["messages"]), offered_tools(request)
        nth = 7 if "exec_command" in tools else 5 if tools else 2
        for n, row in enumerate(gsm8k, 1):
            if json.dumps(row["question"])[1:-1] in asked:
                return row["answer"] if n % nth else "-1"
        return next((row["answer"] for row in others if row["question"] in asked), "unknown")

    def script(request):
        tools, results = offered_tools(request), tool_results(request)
        if not tools:
            return say(f"Answer: {answer(request)}")
        if "multiply" in tools:  # The guide's MCP server, whose result is all that is handed in.
            if not results:
                return calls(call("multiply", a=84, b=3))
            return say(re.search(r"\d+", str(results[0]))[0])
        if "Users report that `merge` loses time" in str(request["messages"]):
            return half_a_fix(request)
        if results:
            return last_step(request, answer=answer(request))
        return shell_step(request, f"echo {answer(request)} > /output/answer.txt")

    return script


def half_a_fix(request):
    """It mends one of the sample's two faults, and both once it is told to."""
    edits = [r"s/\[0\], end)/[0], max(merged[-1][1], end))/"]
    edits += ["s/in bookings:/in sorted(bookings):/"] * ("every fault" in str(request))
    commands = ["cat bookings/__init__.py", f"sed -i '{'; '.join(edits)}' bookings/__init__.py"]
    left = commands[len(tool_results(request)) :]
    return shell_step(request, left[0]) if left else last_step(request, answer="Done.")


def write_gsm8k(folder, source):
    """As if downloaded: the files in `source`, or else made-up rows, as many as the real ones."""
    folder.mkdir()
    for split, ids in {"test": range(1055), "validate": range(1055, 1319)}.items():
        name = f"gsm8k_{split}.jsonl"
        rows = ({"id": f"q{n}", "question": f"What is {n} + 1?", "answer": f"{n + 1}"} for n in ids)
        write_rows(folder / name, read_rows(source / name) if source else rows)
    return read_rows(folder / "gsm8k_test.jsonl")


def write_programs(folder):
    folder.mkdir()
    for name, text in PROGRAMS.items():
        (folder / name).write_text(f"#!/bin/bash -e\n{text}\n")
        (folder / name).chmod(0o755)


def write_project(folder):
    """A repository whose last commit fixes a bug, and adds the test for it."""
    task = SAMPLES / "fix-repository"
    git = ("git", "-C", folder, "-c", "user.name=Tester", "-c", "user.email=tester@example.com")

    def commit(subject):
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "-m", subject)

    shutil.copytree(task / "environment/bookings", folder / "bookings")
    run(*git, "init")
    commit("Merge bookings")
    run("bash", task / "solution/solve.sh", cwd=folder)
    (folder / "tests").mkdir()
    shutil.copy(task / "tests/test_merge.py", folder / "tests")
    commit("Lose no time in a merge")


if __name__ == "__main__":
    with own_cluster() as cluster:
        cluster.add_node(num_cpus=2, **NODE_SIZE | {"memory": 4 << 30})
        play(Path(sys.argv[1]), Path(sys.argv[2]), ray_address=cluster.address)
