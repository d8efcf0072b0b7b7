"""How `shell` and `fork` name one trial of a stored run."""

from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.text import split_epoch
from sealrun.store.attempt import Attempt
from sealrun.store.folder import History, Manifest, RunFolder, TrialKey, is_experiment, run_folders


def read_trial(path: Path, trial: TrialKey) -> tuple[Manifest, History, Attempt]:
    """With its latest attempt."""
    if is_experiment(path):
        names = "".join(f"\n  {folder.path}" for folder in run_folders(path))
        raise UserError(f"{path} is an experiment. Name one of its runs:{names}")
    (id, epoch), folder = trial, RunFolder(path)
    stored, history = folder.read_manifest(), folder.read_history()
    if not (attempts := history.get(trial)):
        for name in (id, split_epoch(id)[0]):  # Tables show a trial as `ID #2`.
            if epochs := sorted(number for each, number in history if each == name):
                raise UserError(
                    f"{path} has not run task '{id}' in epoch {epoch}. Name '{name}' with an "
                    f"--epoch from {epochs[0]} to {epochs[-1]}."
                )
        some = ", ".join(list(dict.fromkeys(id for id, _ in history))[:5]) or "none"
        raise UserError(f"{path} has not run task '{id}' in epoch {epoch}. It has run: {some}.")
    return stored, history, attempts[-1]
