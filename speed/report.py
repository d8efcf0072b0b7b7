"""Times writing and opening a report: `python speed/report.py`.

One real trial of the scripted model is copied into two runs of each size. Opening is timed in
Chromium, in a container, from the start of navigation to the first frame that shows the view.
Ratios are to the smallest size.
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import sealrun
from sealrun import write_report
from sealrun.core.clock import Clock
from sealrun.core.settings.schema import OPENAI_URL
from sealrun.report.runs import read_runs
from sealrun.report.viewer.site import run_id
from sealrun.sandbox.backend import Resources, Spec
from sealrun.sandbox.docker.backend import DockerBackend
from sealrun.sandbox.docker.engine import connect
from sealrun.sandbox.docker.running.container import DockerSandbox
from sealrun.sandbox.session.session import Program
from sealrun.store.folder import PlannedTask, RunFolder

VIEWS = {"overview": ".track", "tasks": ".task", "trial&task=0&run={run}": ".trial"}
OPEN_VIEWS = """
import json, sys
from playwright.sync_api import sync_playwright

WATCH = '''
new MutationObserver((_, watcher) => {
  if (!document.querySelector(%r)) return;
  watcher.disconnect();
  requestAnimationFrame(() => setTimeout(() => { window.shownAt = performance.now(); }));
}).observe(document, { childList: true, subtree: true });
'''
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
    for view, landmark in json.loads(sys.argv[1]).items():
        for _ in range(3):
            page = browser.new_page()
            page.add_init_script(WATCH % landmark)
            page.goto(f"file:///workspace/index.html#view={view}")
            print(page.wait_for_function("window.shownAt").json_value() / 1000, end=" ")
            page.close()
        print()
"""


def multiply(seed: RunFolder, path: Path, tasks: int) -> Path:
    [[attempt]] = seed.read_history().values()
    copy, rng = RunFolder(path), random.Random(path.name)
    planned = [PlannedTask(id=str(n), has_reference=True) for n in range(tasks)]
    for task in planned:
        folder = shutil.copytree(attempt.folder, copy.task_folder(task.id) / "run_1")
        changes = {"task_id": task.id, "score": float(rng.random() < 0.7)}
        (folder / "run.json").write_text(
            attempt.result.model_copy(update=changes).model_dump_json()
        )
    copy.write_manifest(seed.read_manifest().model_copy(update={"tasks": planned}))
    return path


def opening_seconds(report: Path, run: str) -> list[float]:
    engine = connect()
    resources = Resources(memory_bytes=2 << 30, cpus=2, pids=512)
    sandbox = DockerSandbox(
        engine, Spec(DockerBackend(engine).images.ours("browser"), resources, report.parent)
    )
    views = {view.format(run=run): landmark for view, landmark in VIEWS.items()}
    outcome = sandbox.run(Program(["python3", "-c", OPEN_VIEWS, json.dumps(views)]), Clock(600))
    if outcome.exit_code != 0:
        raise SystemExit(outcome.stderr.decode())
    return [statistics.median(map(float, line.split())) for line in outcome.stdout.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 10_000])
    sizes = sorted(parser.parse_args().trials)
    model = sealrun.ModelSettings(name="scripted", base_url=OPENAI_URL)
    settings = sealrun.RunSettings(
        benchmark="gsm8k", split="sample", limit=1, harness="direct", model=model
    )
    print("| Trials | Write | Open the overview | Open the task grid | Open a trial |")
    print("|--:|--:|--:|--:|--:|")
    smallest: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        seed = RunFolder(sealrun.run(settings, Path(scratch, "seed")).folder)
        for size in sizes:
            runs = [multiply(seed, Path(scratch, f"{name}{size}"), size // 2) for name in "ab"]
            started = time.perf_counter()
            report = write_report(runs, Path(scratch, f"report{size}"))
            seconds = [time.perf_counter() - started]
            seconds += opening_seconds(report, run_id(read_runs(runs[0])[0]))
            smallest = smallest or seconds
            cells = (f"{s:.2f} s ({s / b:.1f}x)" for s, b in zip(seconds, smallest, strict=True))
            print(f"| {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
