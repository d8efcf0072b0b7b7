"""--baseline: which stored run a system is held against."""

from collections.abc import Sequence

from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.report.runs import StoredRun


def baseline_for(settings: RunSettings, stored: Sequence[StoredRun]) -> StoredRun:
    """The one on the same benchmark. Of several, the one that is most like this system."""
    given, subject = stored[0].given, (settings.benchmark, settings.split)
    found = [run for run in stored if run.subject[:2] == subject]
    if not found:
        theirs = dict.fromkeys(" ".join(filter(None, run.subject[:2])) for run in stored)
        raise UserError(
            f"The baseline {given} ran {', '.join(theirs)}, not {' '.join(filter(None, subject))}. "
            "Give --baseline a run of the same benchmark and split."
        )
    for index, trait in enumerate(_traits(settings)):
        found = [run for run in found if _traits(run.settings)[index] == trait] or found
    if len(found) > 1:
        listed = "".join(f"\n  {run.named_path}" for run in found)
        raise UserError(f"{given} holds several runs to beat. Give --baseline one of them:{listed}")
    found[0].require_score()
    return found[0]


def _traits(settings: RunSettings) -> tuple[object, ...]:
    data = settings.data and settings.data.name
    return data, settings.options, (settings.harness, settings.model.name)
