"""Makes a user's own benchmark, and checks the tasks that it gives."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sealrun.benchmarks.base import Benchmark, Case, OpenedFor
from sealrun.benchmarks.cases import by_id
from sealrun.core.errors import UserError
from sealrun.core.plugins import from_source, refuse_while_importing, reporting_faults
from sealrun.core.text import digest


def open_own(source: str, purpose: OpenedFor, *arguments: Any) -> Benchmark[Any]:
    plugin = from_source(source, Benchmark)
    if not issubclass(kind := plugin.kind, Benchmark):
        raise UserError(f"{kind.__name__} is not a subclass of sealrun.Benchmark.")
    if not isinstance(getattr(kind, "name", None), str):
        kind.name = kind.__name__.lower()
    code = digest({name: text.hex() for name, text in plugin.code.items()})
    purpose = replace(purpose, source=plugin.source, code_digest=code[:8])
    with reporting_faults(f"Making {kind.__name__}"):
        return kind.opened(purpose, *arguments)


def load_cases(benchmark: Benchmark[Any]) -> Mapping[str, Case[Any]]:
    """By id. A fault in a user's `load` is reported with its line."""
    refuse_while_importing()
    if not benchmark.opened_for.source:
        return by_id(benchmark.load())
    with reporting_faults(f"{type(benchmark).__name__}.load"):
        return _checked(benchmark.name, benchmark.load())


def _checked(name: str, loaded: Iterable[object]) -> dict[str, Case[Any]]:
    cases: dict[str, Case[Any]] = {}
    for case in loaded:
        if not isinstance(case, Case):
            raise UserError(f"{name}: `load` gave a {type(case).__name__}. Give a Case.")
        texts = (case.task.id, case.task.prompt, *case.tags, *case.tags.values())
        if not (case.task.id and all(isinstance(text, str) for text in texts)):
            raise UserError(
                f"{name}: the id, prompt and tags of task {case.task.id!r} must be text."
            )
        if not isinstance(case.reference_digest, str | None):
            raise UserError(f"{name}: the reference_digest of task {case.task.id!r} must be text.")
        if cases.setdefault(case.task.id, case) is not case:
            raise UserError(f"{name}: two tasks have the id {case.task.id!r}. Give each its own.")
    if not cases:
        raise UserError(f"{name}: `load` gave no task.")
    return cases
