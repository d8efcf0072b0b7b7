"""Settings that name no data, or no race, take them from the earlier run that they build on."""

from collections.abc import Sequence
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.core.text import split_epoch
from sealrun.store.folder import run_folders, stored_settings
from sealrun_data.catalog import canonical_name
from sealrun_data.harbor.names import HubName, meant_by


def with_inherited_data(
    experiment: Sequence[RunSettings], resumed: Path | None
) -> list[RunSettings]:
    """Apart from the merge, since settings made in Python do not pass through that."""
    stored = stored_settings(resumed) if resumed else []
    on_data = (_still_on_samples(_on_the_same_data(each), stored) for each in experiment)
    return [_still_racing(_still_on_its_version(each, stored), stored) for each in on_data]


def run_and_epoch(failed_in: Path) -> tuple[Path, int | None]:
    """RUN#EPOCH, unless a folder has that very name."""
    path = failed_in.expanduser()
    name, epoch = (path, None) if path.exists() else split_epoch(str(path))
    return Path(name), epoch


def _still_racing(settings: RunSettings, stored: Sequence[RunSettings]) -> RunSettings:
    """A flag that is left out of a resume must not buy the whole list."""
    if "until_decided" in settings.model_fields_set or not any(s.until_decided for s in stored):
        return settings
    return settings.model_copy(update={"until_decided": True})


def _still_on_its_version(settings: RunSettings, stored: Sequence[RunSettings]) -> RunSettings:
    """A tag on Harbor's hub may have moved since the run began."""
    name = meant_by(settings.data) if settings.data else None
    if not (name and name.is_tag and canonical_name(settings.benchmark) == "harbor"):
        return settings
    versions = {HubName.of_folder(run.data): run.data for run in stored if run.data}
    same = [v for v in versions if v and (v.org, v.name) == (name.org, name.name)]
    if same[1:]:
        raise UserError(f"{name} could be any of {', '.join(map(str, same))}. Name one of them.")
    return settings.model_copy(update={"data": versions[same[0]]}) if same else settings


def _on_the_same_data(settings: RunSettings) -> RunSettings:
    """Ids mean something only in the earlier run's data, so that is the default."""
    for folder in run_folders(run_and_epoch(settings.failed_in)[0]) if settings.failed_in else ():
        earlier = folder.read_manifest().settings
        if earlier.benchmark == canonical_name(settings.benchmark) and not settings.data:
            same = {"data": earlier.data, "split": settings.split or earlier.split}
            options = earlier.options | settings.options
            return settings.model_copy(update=same | {"options": options})
    return settings


def _still_on_samples(settings: RunSettings, stored: Sequence[RunSettings]) -> RunSettings:
    """A run on samples is resumed on them, by settings that name no data too."""
    splits = {run.split for run in stored if run.benchmark == canonical_name(settings.benchmark)}
    if splits != {"sample"} or settings.data or settings.split:
        return settings
    return settings.model_copy(update={"split": "sample"})
