"""Where each export of one or several runs is written."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.text import printable
from sealrun.report.exports.atif import export_run
from sealrun.report.exports.harbor_job import write_job
from sealrun.report.exports.submission import write_submission
from sealrun.report.hiding import without_references
from sealrun.report.runs import read_runs
from sealrun.store.folder import holds_run

log = logging.getLogger(__name__)


def export_trajectories(paths: Sequence[Path], output: Path | None) -> list[Path]:
    """In one `output`, each of several paths gets a folder of its own."""
    written, places = [], list({path.resolve(): path for path in paths}.items())
    has_own_names = len({place.name for place, _ in places}) == len(places)
    for number, (place, path) in enumerate(places, 1):
        own = place.name if has_own_names else f"{place.name}-{number}"
        written += export_run(path, output / own if output and len(places) > 1 else output)
    if not written:
        names = ", ".join(map(str, paths))
        raise UserError(
            f"No trial in {names} has called a model, so there is no trajectory. "
            "Resume the run first, or choose another --format."
        )
    return written


def export_folder(
    kind: str, paths: Sequence[Path], output: Path | None, hide_references: bool = False
) -> Path:
    """`kind` is harbor or submission. Only the default folder inside a run is ever replaced."""
    runs, is_inside_run = read_runs(paths), not output and len(paths) == 1
    forks, runs = [r for r in runs if r.manifest.fork], [r for r in runs if not r.manifest.fork]
    for fork in forks:  # Both layouts are what a leaderboard takes in.
        if holds_run(fork.given) or not runs:
            fork.require_score()
    runs = list(map(without_references, runs)) if hide_references else runs
    folder = output or (paths[0] / kind if is_inside_run else Path(kind))
    if not is_inside_run and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Remove it, or choose another --output.")
    with _whole_or_not_at_all(folder) as draft:
        if kind == "harbor":
            notes = write_job(runs, draft, folder.resolve().name)
        else:
            notes = write_submission(runs, draft)
    for note in notes:
        log.warning("%s", printable(note))
    return folder


@contextmanager
def _whole_or_not_at_all(folder: Path) -> Iterator[Path]:
    """The folder itself stays, since it may be a link or the working folder."""
    parent = folder.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=parent) as scratch:
        (draft := Path(scratch, "new")).mkdir()
        yield draft
        folder.mkdir(exist_ok=True)
        for earlier in list(folder.iterdir()):
            shutil.move(earlier, Path(scratch, f"earlier-{earlier.name}"))
        for entry in list(draft.iterdir()):
            shutil.move(entry, folder)
