"""Real runs of scripted models, for reports to read."""

import json
import struct
import zlib
from contextlib import contextmanager

import sealrun
from sealrun.benchmarks.base import Benchmark, Case, Episode, Task, ToolReply
from sealrun.core.scores import Protocol, Verdict
from support.model import error, say
from support.runs import number_asked, settings

HOSTILE = (
    "</script><img src=x onerror=alert(1)><b id=injected>[red]*bold*|[a](http://a.invalid)"
    r"\input{x}$&#%_^~"
)
SECRET = "the-secret-reference"


def doubler(wrong=(), failing=()):
    def script(request):
        number = number_asked(request)
        return error(400) if number in failing else say(str(2 * number + (number in wrong)))

    return script


def run_doubler(model, data, folder, name, script, /, model_settings=(), **more):
    model.script = script
    named = {"name": f"scripted-{name}", "prices": {"input": 10, "output": 100}}
    chosen = settings(
        model, data, harness="direct", model_settings=named | dict(model_settings), **more
    )
    return sealrun.run(chosen, folder).folder


def edit_result(run, task="*", **changes):
    """Gives a stored trial an ending that would take a container or a task folder to reach."""
    path = min(run.glob(f"**/tasks/{task}/run_1/run.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parent


def data_of(page, name="data"):
    script = (page.parent / "report_files" / f"{name}.js").read_text()
    return json.loads(json.loads(script.partition(", ")[2].removesuffix(");\n")))


def trial_of(page, task=0):
    """The first trial of the task at that place in the report."""
    [board] = data_of(page)["boards"]
    return data_of(page, f"trials/{board['systems'][0]['id']}/{board['tasks'][task]['key']}-1")


class Moded(Benchmark):
    """As ComponentBench does, tags each task with an option. Every prompt has the same rules."""

    name = "moded"
    option_names = ("mode",)

    def load(self):
        for n in range(4):
            prompt = f"Follow the boilerplate.\n\nDouble {n}.\n\nReply with a numeral."
            tags = {"mode": self.options["mode"], "parity": ("even", "odd")[n % 2]}
            yield Case(Task(f"t{n}", prompt), str(2 * n), "1", tags)

    def score(self, reference, answer):
        return Verdict(float(answer.decode() == reference), f"expected {reference}")

    def protocol(self):
        return Protocol("Doubling")


def png(width, height=40):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x40\x80\xc0" * width) * height)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


class Clicks(Benchmark):
    """Puts hostile text, and its reference, wherever a benchmark can."""

    name = "clicks"

    def load(self):
        tags = {HOSTILE: "__proto__", "size": "small"}
        yield Case(Task(HOSTILE, f"Click twice. {HOSTILE}"), SECRET, "1", tags)

    def score(self, reference, answer):
        details = {"gold": reference, "odd": float("nan")}
        return Verdict(0.5, f"expected {reference} {HOSTILE}", answer.decode(), details=details)

    def protocol(self):
        return Protocol(HOSTILE, HOSTILE, (HOSTILE,))

    def episode_metrics(self, trials):
        return {"clicks_per_trial": len(trials[0].report["steps"])}

    @contextmanager
    def episode(self, case, context):
        yield Clicking(context)


class Clicking(Episode):
    tools = ({"name": "click", "description": "", "parameters": {"type": "object"}},)

    def __init__(self, context):
        self.context = context
        self.steps = []

    def call(self, name, arguments):
        number = len(self.steps) + 1
        (self.context.folder / f"{number}.png").write_bytes(png(100 * number))
        step = {"action": name, "arguments": arguments, "screenshot": f"{number}.png"}
        self.steps.append(step | {"note": f"{SECRET} {HOSTILE}"})
        asked = {"messages": [{"role": "user", "content": f"Oracle, you know {SECRET}."}]}
        self.context.complete(asked, self.context.model, "oracle")
        return ToolReply(f"click {number} done {HOSTILE}", [png(30 + number)])

    def report(self):
        return {"steps": self.steps, "dialogue": [{"question": HOSTILE, "reply": SECRET}]}
