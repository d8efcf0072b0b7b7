"""A release folder, read a file at a time."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from sealrun_data.componentbench import task_files
from sealrun_data.componentbench.spec import (
    Component,
    DifficultyAxis,
    HumanReference,
    TaskSpec,
    Template,
    version_of,
)
from sealrun_data.errors import DataError
from sealrun_data.reading import check_row, read_csv, read_jsonl

Model = TypeVar("Model", bound=BaseModel)

SAMPLE = Path(__file__).parents[1] / "samples" / "componentbench"
FOLDER_NAME = "componentbench"
VERSIONS = ("v1", "v2")
FILTERS = ("id", "type", "family", "library", "template", "difficulty", "tier", "outside_host")


class Release:
    def __init__(self, folder: Path) -> None:
        """Takes the release itself, a checkout of its repository, or a datasets folder."""
        for root in (folder, folder / "data", folder / FOLDER_NAME):
            self.root = root
            if self.versions():
                return
        raise DataError(
            f"{folder} is not a ComponentBench release: it has no YAML in tasks_v1/ or tasks_v2/. "
            "Run `runtime data download componentbench`, or name another folder."
        )

    def versions(self) -> list[str]:
        return [version for version in VERSIONS if self.files(version)]

    def files(self, version: str) -> list[Path]:
        found = (self.root / f"tasks_{version}").glob("[!.]*")
        return sorted(path for path in found if path.suffix.lower() in (".yaml", ".yml"))

    def tasks(
        self, version: str, filters: Mapping[str, Collection[str]] | None = None
    ) -> Iterator[TaskSpec]:
        """A task must have one of each filter's values, in any letter case."""
        wanted = {key: {v.lower() for v in values} for key, values in (filters or {}).items()}
        if unknown := sorted(set(wanted) - set(FILTERS)):
            raise DataError(f"There is no filter '{unknown[0]}'. Use: {', '.join(FILTERS)}.")
        if "medium" in wanted.get("difficulty", ()):
            wanted["difficulty"].add("mid")
        words = wanted.get("id") or wanted.get("type")
        seen = set()
        for path in self.files(version):
            text = task_files.read_text(path)
            # Searching a file is far quicker than parsing it.
            if words and not any(map(text.lower().__contains__, words)):
                continue
            for index, record in enumerate(task_files.parse_records(path, text)):
                place = task_files.place_of(path, index, record)
                task = task_files.check_task(place, record)
                if task.id in seen:
                    raise DataError(f"{place}, field 'id': another task has the same id.")
                seen.add(task.id)
                facets = task.facets() | {"id": task.id}
                if all(facets[key].lower() in values for key, values in wanted.items()):
                    yield task

    def task(self, task_id: str) -> TaskSpec:
        for task in self.tasks(version_of(task_id), {"id": [task_id]}):
            return task
        raise DataError(f"{self.root} has no task '{task_id}'.")

    def human_file(self, version: str) -> Path:
        return self.root / "human_traces" / f"{version}_reference.jsonl"

    def human_references(self, version: str) -> dict[str, HumanReference]:
        rows = (check_row(HumanReference, *row) for row in read_jsonl(self.human_file(version)))
        return {row.task_id: row for row in rows}

    def components(self) -> list[Component]:
        return self._table("canonical_components", Component)

    def difficulty_axes(self) -> list[DifficultyAxis]:
        return self._table("difficulty_axes", DifficultyAxis)

    def templates(self) -> list[Template]:
        return self._table("task_templates", Template)

    def _table(self, name: str, model: type[Model]) -> list[Model]:
        return [check_row(model, *row) for row in read_csv(self.root / "metadata" / f"{name}.csv")]
