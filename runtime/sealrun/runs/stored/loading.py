"""Loads a stored run with the agent that it ran. The folder may come from a stranger."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.plugins import is_source, split_source
from sealrun.core.settings.schema import RunSettings
from sealrun.core.text import printable
from sealrun.runs.agent.keeping import CODE
from sealrun.runs.agent.trust import is_trusted
from sealrun.runs.load import Loaded, load, load_without_agent
from sealrun.sandbox.backend import Backend
from sealrun.store.folder import RunFolder, is_experiment
from sealrun.store.kept_agent import AGENT_FOLDER, Index, KeptAgent, content_at

log = logging.getLogger(__name__)


def load_stored(
    folder: RunFolder, settings: RunSettings, backend: Backend, trust_code: bool = False
) -> Loaded:
    """As `load`, for the folder's own settings with any changes that leave the agent alone."""
    _refuse_code_in(folder, settings)
    if not (kept := KeptAgent.read(folder.path)):
        return load(settings, backend)
    index = kept.index
    may_run = trust_code or is_trusted(index)
    # The original is better where the copy may lack something, and needs no trust.
    is_in_doubt = not may_run or index.python or index.has_hidden_keys or kept.missing
    if is_in_doubt and _has_its_code_in_place(index):
        with suppress(UserError):
            loaded = load(settings, backend)
            if loaded.kept and loaded.kept.index.digest == index.digest:
                return loaded
    if not may_run:
        where = "on this machine, with your rights" if index.python else "in a build with a network"
        raise UserError(
            f"{folder.path} holds code that would run {where}, and you have not run it here "
            f"before. Read {folder.path / AGENT_FOLDER}, and if you trust it, add --trust-code."
        )
    if lacking := kept.missing + ["a key in its settings"] * index.has_hidden_keys:
        names = printable(", ".join(lacking[:10])) + (", ..." if lacking[10:] else "")
        log.warning("The agent goes without what the run did not keep: %s.", names)
    return load(settings, backend, kept)


def load_for_scoring(folder: RunFolder, settings: RunSettings, backend: Backend) -> Loaded:
    _refuse_code_in(folder, settings)
    return load_without_agent(settings, backend)


def _has_its_code_in_place(index: Index) -> bool:
    code = (file for name, file in index.files.items() if name.startswith(f"{CODE}/"))
    return all(content_at(file.origin, file) is not None for file in code)


def _refuse_code_in(folder: RunFolder, settings: RunSettings) -> None:
    """A run names a class by its full path. Any other path could lead to what came with the run."""
    run = folder.path.resolve()
    run = run.parent if is_experiment(run.parent) else run
    file = settings.harness_options.get("file")
    for source in map(str, (settings.benchmark, settings.benchmark_source, settings.harness, file)):
        if not is_source(source):
            continue
        path = split_source(source)[0]
        ways = (Path(os.path.realpath(each)) for each in path.parents)
        # /proc has a link to each process's working folder.
        is_fixed = os.path.isabs(source) and not any(way.is_relative_to("/proc") for way in ways)
        if not is_fixed or Path(os.path.realpath(path)).is_relative_to(run):
            raise UserError(
                f"{folder.path} names code that may have come with it: {printable(source)}. It was "
                "not run. If you trust it, move it out, and put its full path in experiment.json."
            )
