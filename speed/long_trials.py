"""Times the export and the report of one long trial: `python speed/long_trials.py`.

A real trial's record is replaced by a scripted one of each length, through the gateway's own
writer. Ratios are of the time for one turn, to that at the smallest length: 1.0x is linear.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import sealrun
from sealrun import write_report
from sealrun.core.settings.schema import OPENAI_URL
from sealrun.core.usage import Usage
from sealrun.report.exports.atif import export_run
from sealrun.store.record import CALLS_FILE, CallWriter, Request

OUTPUT = "a line that a command printed\n" * 60


def record_turns(attempt: Path, turns: int) -> None:
    (attempt / CALLS_FILE).unlink()
    writer, request = CallWriter(attempt), None
    messages = [{"role": "user", "content": "Look at every file."}]
    usage = Usage(calls=1, input_tokens=100, output_tokens=10).model_dump()
    for turn in range(turns):
        request = Request({"model": "scripted", "messages": messages}, "agent", previous=request)
        function = {"name": "bash", "arguments": json.dumps({"command": f"cat {turn}.txt"})}
        made = {"id": f"call_{turn}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": None, "tool_calls": [made]}
        ending = {"response": {"choices": [{"message": reply}]}, "usage": usage}
        writer.add("reply", writer.begin(request), **ending, seconds=0.1, time=time.time())
        result = {"role": "tool", "tool_call_id": made["id"], "content": f"{turn}\n{OUTPUT}"}
        messages = [*messages, reply, result]


def best_of_three(write, run: Path) -> float:
    def once() -> float:
        started = time.process_time()
        write(run)
        return time.process_time() - started

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[100, 900, 2700])
    lengths = sorted(parser.parse_args().turns)
    model = sealrun.ModelSettings(name="scripted", base_url=OPENAI_URL)
    settings = sealrun.RunSettings(
        benchmark="gsm8k", split="sample", limit=1, harness="direct", model=model
    )
    print("| Turns | Export, CPU time | Report, CPU time |\n|--:|--:|--:|")
    shortest: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        [run] = sealrun.run(settings, Path(scratch, "run")).runs
        for turns in lengths:
            record_turns(run.folder / run.results[0]["attempt"], turns)
            seconds = [best_of_three(write, run.folder) for write in (export_run, write_report)]
            shortest = shortest or [each / turns for each in seconds]
            both = zip(seconds, shortest, strict=True)
            cells = (f"{each:.3f} s ({each / turns / base:.1f}x)" for each, base in both)
            print(f"| {turns:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
