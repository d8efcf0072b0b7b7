"""Reads an experiment file: benchmarks x harnesses x models, and what all their runs share."""

from pathlib import Path

from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError
from sealrun.core.settings.config import read_model
from sealrun.core.settings.schema import SECTIONS, plain_keys

LABEL = "label"  # An entry's part of the system's name, since its `name` says what to run.


def read_experiment(path: Path) -> tuple[Raw, dict[str, list[Raw]]]:
    """The shared settings, and the settings that each benchmark, harness and model adds."""
    from sealrun.core.settings.yaml_file import read_yaml

    shared, axes = read_yaml(path), {}
    for plural, singular, expand in (
        ("benchmarks", "benchmark", _benchmark_entry),
        ("harnesses", "harness", _harness_entry),
        ("models", "model", _model_entry),
    ):
        if plural in shared and singular in shared:
            raise UserError(f"{path} sets both '{plural}' and '{singular}'. Keep one.")
        entries = shared.pop(plural, shared.pop(singular, None)) or []
        entries = entries if isinstance(entries, list) else [entries]
        named = [plain_keys(e) if isinstance(e, dict) else {"name": str(e)} for e in entries]
        labels = [{LABEL: entry.pop(LABEL, None)} for entry in named]
        axes[singular] = [
            expand(entry, path.parent) | label for entry, label in zip(named, labels, strict=True)
        ]
    return shared, axes


def _benchmark_entry(entry: Raw, folder: Path) -> Raw:
    filled = {k: v for k, v in entry.items() if v is not None or k not in SECTIONS}
    return {"benchmark": filled.pop("name", None), **filled}


def _harness_entry(entry: Raw, folder: Path) -> Raw:
    of_the_run = ("system_prompt", "skills", "mcp_servers")
    extras: Raw = {key: entry.pop(key) for key in of_the_run if key in entry}
    return {"harness": entry.pop("name", None), "harness_options": entry, **extras}


def _model_entry(entry: Raw, folder: Path) -> Raw:
    preset = entry.pop("preset", None)
    return {"model": (read_model(str(preset), folder) if preset else {}) | entry}
