import pytest

import sealrun
from report.scripted_runs import HOSTILE, doubler, run_doubler
from sealrun import benchmarks
from support.model import KEY, ScriptedModel, call, calls, say, steps
from support.runs import doubling_tasks, settings


@pytest.fixture(scope="session")
def lasting_model():
    with pytest.MonkeyPatch.context() as patch, ScriptedModel() as scripted:
        patch.setenv("SCRIPTED_KEY", KEY)
        yield scripted


@pytest.fixture(scope="session")
def rivals(lasting_model, tmp_path_factory):
    """Three runs of 20 tasks: 19, 17 and 6 right. The provider fails the second on t0."""
    root = tmp_path_factory.mktemp("rivals") / "a folder"
    root.mkdir()
    data = doubling_tasks(root, 20)
    scripts = {
        "good": doubler(wrong=[19]),
        "close": doubler(wrong=[17, 18], failing=[0]),
        "poor": doubler(wrong=range(6, 20)),
    }
    return [run_doubler(lasting_model, data, root / n, n, s) for n, s in scripts.items()]


@pytest.fixture(scope="session")
def hostile_runs(lasting_model, tmp_path_factory):
    """An experiment with task tools, an oracle and pictures, and hostile text throughout."""
    click = calls(call("click", **{HOSTILE: HOSTILE}), reasoning_content=f"thinking {HOSTILE}")
    agent = steps(click, click, say(f"done \x1b[2J\u202e {HOSTILE}"))
    lasting_model.script = lambda request: agent(request) if "tools" in request else say("yes")
    grid = [
        settings(lasting_model, None, "clicks", {"name": name}, harness="direct")
        for name in (f"scripted {HOSTILE}\x1b[31m\nnext", '=HYPERLINK("x");@scripted')
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(benchmarks._BUILT_IN, "clicks", "report.scripted_runs:Clicks")
        return sealrun.run(grid, tmp_path_factory.mktemp("hostile")).folder
