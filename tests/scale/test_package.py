"""The wheel, built from the source archive and installed away from the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHIPPED = {
    "runtime/": "",
    "agents/": "",
    "evaluation/sealrun_eval/": "sealrun_eval/",
    "data/sealrun_data/": "sealrun_data/",
    "images/": "sealrun/_images/",
    "configs/": "sealrun/_configs/",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.docker
def test_the_wheel_holds_every_asset_and_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    for source, target in SHIPPED.items():
        tracked = run("git", "ls-files", "-z", source, cwd=ROOT).split("\0")[:-1]
        assert tracked and {target + name.removeprefix(source) for name in tracked} <= packed

    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    report = json.loads(run(tmp_path / "venv/bin/runtime", "demo", "--json", cwd=tmp_path))
    assert report["statuses"] == {"submitted": report["counts"]["tasks"]} and report["score"] > 0.8
    assert (tmp_path / report["run_dir"] / "report/index.html").is_file()
