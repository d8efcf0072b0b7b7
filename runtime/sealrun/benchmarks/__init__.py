"""Finds a benchmark by name, among ours and those that other packages register."""

from collections.abc import Mapping
from difflib import get_close_matches
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from sealrun.benchmarks.base import NO_RUN, Benchmark, OpenedFor
from sealrun.benchmarks.own import open_own
from sealrun.core.errors import UserError
from sealrun.core.plugins import from_package, is_source, registered
from sealrun_data.catalog import canonical_name

_GROUP = "sealrun.benchmarks"
_BUILT_IN = {
    "aime": "sealrun.benchmarks.text.aime:Aime",
    "componentbench": "sealrun.benchmarks.componentbench.benchmark:ComponentBench",
    "custom": "sealrun.benchmarks.custom.benchmark:CustomBenchmark",
    "dataspace": "sealrun.benchmarks.dataspace:DataSpace",
    "drop": "sealrun.benchmarks.text.drop:Drop",
    "gsm-u": "sealrun.benchmarks.gsm_u.benchmark:GsmU",
    "gsm8k": "sealrun.benchmarks.text.gsm8k:Gsm8k",
    "harbor": "sealrun.benchmarks.harbor.benchmark:Harbor",
    "hotpotqa": "sealrun.benchmarks.text.hotpotqa:HotpotQa",
    "humaneval": "sealrun.benchmarks.code.humaneval:HumanEval",
    "livecode": "sealrun.benchmarks.code.livecode:LiveCode",
    "math": "sealrun.benchmarks.text.math:Math",
    "mbpp": "sealrun.benchmarks.code.mbpp:Mbpp",
    "musiqueans": "sealrun.benchmarks.text.musiqueans:MusiqueAns",
}


def _ours() -> dict[str, EntryPoint]:
    return {name: EntryPoint(name, path, _GROUP) for name, path in _BUILT_IN.items()}


def _registered() -> dict[str, EntryPoint]:
    return registered(_GROUP) | _ours()


def benchmark_names() -> list[str]:
    return sorted(_registered())


def open_benchmark(
    name: str,
    data: Path | str | None = None,
    split: str | None = None,
    options: Mapping[str, Any] | None = None,
    purpose: OpenedFor = NO_RUN,
) -> Benchmark[Any]:
    """A name in any letter case, or FILE.py[:CLASS]. No row is read until `load`."""
    arguments = None if data is None else Path(data).expanduser(), split, options
    if not is_source(name):
        return _registered_class(name).opened(purpose, *arguments)
    benchmark = open_own(name, purpose, *arguments)
    if canonical_name(benchmark.name) in _BUILT_IN:
        raise UserError(
            f"{benchmark.name} is a built-in benchmark. Give your class another `name`."
        )
    return benchmark


def _registered_class(name: str) -> type[Benchmark[Any]]:
    key = canonical_name(name)
    points = _ours() if key in _BUILT_IN else _registered()  # That reads every installed package.
    if not (point := points.get(key)):
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(key, points, 1))
        known = ", ".join(sorted(points))
        raise UserError(
            f"There is no benchmark {name!r}.{hint} The benchmarks are: {known}. For your own, "
            "name its Python file, or write `custom --data FILE` for a table of questions, or "
            "`harbor --data FOLDER` for task folders."
        )
    kind = from_package(point).kind
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise UserError(f"{point.value} is registered as {key}, but is not a Benchmark subclass.")
    return kind
