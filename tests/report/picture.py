"""Takes screenshots of every view, from scripted runs: `python -m report.picture FOLDER` in tests/.

FOLDER/screenshots/report.png is the picture in docs/.
"""

import os
import random
import shutil
import sys
from pathlib import Path

import sealrun
from report.browser import browse
from sealrun import write_report
from sealrun.sandbox.docker.engine import connect
from support.model import KEY, ScriptedModel, bash, say, steps, submit
from support.runs import number_asked, settings, write_rows

SUBJECTS = ("Algebra", "Geometry", "Number Theory")
SKILLS = {"scripted-large": 0.6, "scripted-small": 0.3}


def script(request):
    number, has_tools = number_asked(request), "tools" in request
    luck = random.Random(f"{number} {request['model']} {has_tools}").random()
    difficulty = 0.65 * random.Random(number).random() + 0.35 * luck
    answer = 2 * number + (difficulty > SKILLS[request["model"]] + 0.15 * has_tools)
    if luck > 0.96:
        return say("")
    if not has_tools:
        return say(f"Twice {number} is $\\boxed{{{answer}}}$.")
    check = bash(f"echo $((2 * {number}))") | {"reasoning_content": "The shell can check this."}
    return steps(check, submit(f"\\boxed{{{answer}}}"))(request)


def make_runs(folder):
    rows = [
        {"problem": f"Double {n}.", "solution": f"\\boxed{{{2 * n}}}", "type": SUBJECTS[n % 3]}
        for n in range(48)
    ]
    data = write_rows(folder / "doubling.jsonl", [row | {"level": "Level 1"} for row in rows])
    os.environ["SCRIPTED_KEY"] = KEY
    with ScriptedModel(script) as model:
        prices = {"scripted-large": 30, "scripted-small": 8}
        models = [{"name": n, "prices": {"input": p, "output": 5 * p}} for n, p in prices.items()]
        grid = [
            settings(model, data, "math", each, harness=harness)
            for harness in ("react", "direct")
            for each in models
        ]
        sealrun.run(grid, folder / "runs")


def photograph(page, expect):
    pairs = page.get_by_role("region", name="Paired differences").bounding_box()
    clip = {"x": 40, "y": 0, "width": 1200, "height": pairs["y"] + pairs["height"] + 8}
    page.screenshot(path="/output/report.png", full_page=True, clip=clip)
    views = {
        "overview": ("a:text-is('Overview')", ".plot"),
        "runs": ("a:text-is('Runs')", ".command"),
        "tasks": ("a:text-is('Tasks')", ".task"),
        "trial": ("a.mark", ".trial"),
        "tasks-again": ("a:text-is('Tasks')", ".task"),
        "beside": ("a:text-is('Side by side')", ".paired"),
    }
    for name, (link, landmark) in views.items():
        page.locator(link).first.click()
        page.wait_for_selector(landmark)
        for width in () if name == "tasks-again" else (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=f"/output/{name}-{width}-{scheme}.png", full_page=True)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    if not (target / "runs").exists():
        target.mkdir(parents=True, exist_ok=True)
        make_runs(target)
    shutil.rmtree(screenshots := target / "screenshots", ignore_errors=True)
    browse(connect(), write_report(target / "runs"), photograph, screenshots=screenshots)
