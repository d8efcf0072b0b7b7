"""Reads one YAML file of tasks, within limits, and says where a record is wrong."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sealrun_data.componentbench.spec import TaskSpec
from sealrun_data.errors import DataError
from sealrun_data.reading import open_binary

MAX_BYTES = 8 << 20  # The release's largest file is under 1 MiB.
MAX_DEPTH = 64
MAX_VALUES = 1_000_000  # With aliases written out.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(path: Path) -> str:
    with open_binary(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise DataError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it into several files.")
    try:
        return content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_records(path: Path, text: str) -> list[Any]:
    try:
        _check_size(text)
        records = yaml.load(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DataError(f"{path}{line}: not YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError) as error:
        raise DataError(f"{path}: not usable YAML ({' '.join(str(error).split())}).") from None
    if not isinstance(records, list):
        raise DataError(f"{path}: not a list of tasks. Start each task with '- id:'.")
    return records


def place_of(path: Path, index: int, record: object) -> str:
    id = record.get("id") if isinstance(record, dict) else None
    return f"{path}, task {id[:100] if isinstance(id, str) else f'number {index + 1}'}"


def check_task(place: str, record: object) -> TaskSpec:
    """The error has a line for each wrong field."""
    if not isinstance(record, dict):
        raise DataError(f"{place}: not a mapping of fields.")
    try:
        return TaskSpec.model_validate(record)
    except ValidationError as error:
        lines = (
            f"{place}, field '{'.'.join(map(str, problem['loc']))}': "
            f"{problem['msg'].removeprefix('Value error, ')}."
            for problem in error.errors(include_input=False)
        )
        raise DataError("\n".join(lines)) from None


def _check_size(text: str) -> None:
    """Walks the events first, since the loader recurses in C and aliases can multiply."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _LOADER):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise ValueError(f"over {MAX_DEPTH} levels deep, or over {MAX_VALUES:,} values")
