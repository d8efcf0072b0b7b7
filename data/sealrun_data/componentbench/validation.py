"""The release's four rules: schema, unique ids, human coverage and no private fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sealrun_data.componentbench import task_files
from sealrun_data.componentbench.release import Release
from sealrun_data.errors import DataError

PRIVATE_FIELDS = ("debug", "internal_notes", "moderation_notes")
PRIVATE_PREFIXES = ("tasklab_", "internal_", "debug_", "_draft_")
MAX_SHOWN = 50


def validate_release(folder: Path) -> dict[str, int]:
    """Returns each version's count of tasks. The error lists the faults, one a line."""
    release = Release(folder)
    faults: list[str] = []
    counts = {version: _check_version(release, version, faults) for version in release.versions()}
    if faults:
        more = [f"... and {len(faults) - MAX_SHOWN:,} more."] if faults[MAX_SHOWN:] else []
        raise DataError("\n".join([*faults[:MAX_SHOWN], *more]))
    return counts


def _check_version(release: Release, version: str, faults: list[str]) -> int:
    homes: dict[str, Path] = {}
    for path in release.files(version):
        with _noting(faults):
            records = task_files.parse_records(path, task_files.read_text(path))
            for index, record in enumerate(records):
                place = task_files.place_of(path, index, record)
                with _noting(faults):
                    task_files.check_task(place, record)
                if not isinstance(record, dict):
                    continue
                # Top-level keys only: some targets are JSON documents with a `debug` key.
                for key in map(str, record):
                    if key.lower() in PRIVATE_FIELDS or key.lower().startswith(PRIVATE_PREFIXES):
                        faults.append(f"{place}, field '{key}': private. Remove it.")
                if isinstance(id := record.get("id"), str):
                    if id in homes:
                        faults.append(f"{place}, field 'id': already used in {homes[id].name}.")
                    homes.setdefault(id, path)
    with _noting(faults):
        humans = release.human_references(version)
        faults += [
            f"{release.human_file(version)}, task {id}, field 'task_id': "
            f"no row for this task of {path.name}."
            for id, path in homes.items()
            if id not in humans
        ]
    return len(homes)


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        faults += str(error).splitlines()
