"""Finds the harness that a run names: one of ours, a file of the user's, or an entry point."""

import json
from pathlib import Path

from sealrun.core import plugins
from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.settings.paths import anchored, is_harness_file
from sealrun_agents.base import Assignment, ContainerHarness, Harness, HostHarness, Launch
from sealrun_agents.custom import CustomHarness, checked_name
from sealrun_agents.folders import files_digest
from sealrun_agents.registry import check_options, find_harness, harness_names

ENTRY_POINTS = "sealrun.harnesses"
_ANY_TASK = Assignment("", "text", "/output/answer.txt", "", "http://gateway", 1, 1, 100, None, 1)


class NotRun(ContainerHarness):
    """Stands for a harness of the user's where answers are only scored."""

    def __init__(self, name: str) -> None:
        self.name = name

    def launch(self, assignment: Assignment) -> Launch:
        raise NotImplementedError("Scoring starts no agent.")


def all_harness_names() -> list[str]:
    return list(dict.fromkeys([*harness_names(), *plugins.registered(ENTRY_POINTS)]))


def settle_harness(name: str, options: Json) -> tuple[Harness, Json]:
    """Also the options by which, with the harness's own name, any later command finds it."""
    is_file = is_harness_file(name)
    options = anchored(options | ({"file": name} if is_file else {}), Path())
    try:
        if "file" in options:
            return _from_file(None if is_file else name, options), options
        is_foreign = name.lower() not in harness_names() and "command" not in options
        if is_foreign and (point := plugins.registered(ENTRY_POINTS).get(name.lower())):
            return _from_class(plugins.from_package(point), name, options), options
        return find_harness(name, options), options
    except ValueError as error:
        raise UserError(str(error)) from None


def _from_file(name: str | None, options: Json) -> Harness:
    options = dict(options)
    if plugins.is_source(given := str(options.pop("file"))):
        kind = (plugin := plugins.from_source(given, Harness)).kind
        name = name or vars(kind).get("name") or kind.__name__.replace("_", "-").strip("-")
        return _from_class(plugin, name, options)
    if not is_harness_file(given):
        raise UserError(f"{given} is not a harness. Give FILE.yaml or FILE.py[:CLASS].")
    path = Path(given)
    from sealrun.core.settings.yaml_file import read_yaml

    entry = anchored(read_yaml(path), path.parent)
    own_name = str(entry.pop("name", None) or path.stem)
    return CustomHarness(name or own_name, entry | options)


def _from_class(plugin: plugins.Plugin, name: str, options: Json) -> Harness:
    kind = plugin.kind
    if not (isinstance(kind, type) and issubclass(kind, ContainerHarness | HostHarness)):
        raise UserError(f"Derive {name} from sealrun.ContainerHarness or sealrun.HostHarness.")
    name = checked_name(name)
    check_options(kind, name, options)
    with plugins.reporting_faults(f"The harness {name}"):
        harness = kind(**options)
        made_of = plugin.code | {"options": json.dumps(options, sort_keys=True).encode()}
        if isinstance(harness, ContainerHarness):  # It may send files that it reads only now.
            made_of |= harness.launch(_ANY_TASK).files
        harness.name, harness.version = name, str(harness.version)
        harness.prompts = [*harness.prompts, files_digest(made_of)]
    return harness
