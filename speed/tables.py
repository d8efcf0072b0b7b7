"""`--limit 5` on a user's large table, beside the release: `tables.py [FORMAT...]`.

Each figure is the median of whole `runtime run`s, in which the sides take turns. Both must pick the
same tasks from the same data.
"""

import argparse
import csv
import json
import os
import random
import shutil
import tempfile
from pathlib import Path

from released import RELEASE, released_runtime
from speed import ROUNDS, Cost, measure, runs

FORMATS = ("csv", "jsonl", "json", "parquet")  # The release reads no workbook.


def table(count: int, has_choices: bool) -> list[dict[str, str]]:
    chance, rows = random.Random(0), []
    for number in range(count):
        a, b = chance.randrange(1000), chance.randrange(1000)
        question = f"A shop has {a} apples and gets {b} more. How many apples does it have now?"
        row = {"id": f"q{number}", "question": question, "answer": str(a + b)}
        row["category"] = chance.choice(["sums", "money", "shops"])
        if has_choices:
            right = chance.randrange(4)
            row["choices"] = "|".join(f"{a + b + n - right} apples" for n in range(4))
            row["answer"] = "ABCD"[right]
        rows.append(row)
    return rows


def write(path: Path, rows: list[dict[str, str]]) -> None:
    match path.suffix:
        case ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        case ".jsonl":
            runs.write_rows(path, rows)
        case ".json":
            path.write_text(json.dumps(rows))
        case ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def try_five(runtime: object, data: Path) -> tuple[Cost, list[object]]:
    shutil.rmtree(folder := data.with_name("run"), ignore_errors=True)
    flags = ("--limit=5", "--harness=direct", "--model=scripted", "--run-dir", folder)
    cost = measure(runtime, "run", "custom", "--data", data, *flags)
    manifest = json.loads((folder / "experiment.json").read_bytes())
    return cost, [manifest[name] for name in ("tasks", "available_tasks", "data_digest")]


def middle(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.processor_seconds)[len(costs) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["csv", "jsonl"], help=", ".join(FORMATS))
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--choices", action="store_true", help="multiple choice")
    given = parser.parse_args()
    if unknown := set(given.formats) - set(FORMATS):
        parser.error(f"No format {unknown.pop()}. Choose from: {', '.join(FORMATS)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    rows = table(given.rows, given.choices)
    print(f"| {given.rows:,} rows | {RELEASE} | Today | Less processor time |\n|---|---|---|---|")
    for name in given.formats:
        with tempfile.TemporaryDirectory() as scratch:
            write(data := Path(scratch, f"table.{name}"), rows)
            sides = (released_runtime(), runs.RUNTIME)
            tries = [try_five(side, data) for _ in range(ROUNDS) for side in sides]
        assert all(plan == tries[0][1] for _, plan in tries)
        old, new = (middle([cost for cost, _ in tries[side::2]]) for side in (0, 1))
        both = (f"{cost.processor_seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in (old, new))
        ratio = old.processor_seconds / new.processor_seconds
        print(f"| {name} | {' | '.join(both)} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
