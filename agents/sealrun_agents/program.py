"""What the harnesses that are other makers' programs have in common."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from sealrun_agents.base import Assignment, ContainerHarness, Json, Launch, Payload
from sealrun_agents.bridge import addresses
from sealrun_agents.pins import PINS, locked_dependencies

HOME = "/home/agent"
PROMPT_FILE = f"{HOME}/task.md"
MODEL_ALIAS = "backbone"  # For a name that cannot stand in a command or a config file.
DUMMY_KEY = "no-key-needed"
PATIENCE_SECONDS = 86_400  # For a model or a task tool: the trial's own clock is the limit.
DEFAULT_CONTEXT_WINDOW = 128_000
_MODEL_NAME = re.compile(r"\w[\w./:@-]{0,99}", re.ASCII)

BRIEFING = """\
{prompt}

You work on your own, in a Linux container with no network. Only your tools will answer you.
/workspace is read-only; you can write to /tmp and /output.
{handing_in}

{environment_notes}"""
BRIEFING_ELSEWHERE = "{prompt}\n\n{surroundings}\n{handing_in}\n\n{environment_notes}"
_ONLY_THE_FILE = " to {path}, then stop. Only that file counts; your last message is not read."
HANDING_IN = {
    "file": "Write the result" + _ONLY_THE_FILE,
    "text": "Write your final answer" + _ONLY_THE_FILE,
    "code": "Write the complete source code" + _ONLY_THE_FILE,
    "none": "The task ends by itself when it is done. To give up, stop.",
}
# Apart from those, which are part of the fingerprint of every stored run.
LEAVING_STATE = "When the task is done, stop. Only the state of this machine is checked."
PRINTING = "Your last message is handed in as it is. Let it be {what}, and write no answer file."
PRINTED = {
    "file": "just the content of the result",
    "text": "your final answer",
    "code": "the complete source code",
}
TASK_TOOLS = "This task has tools of its own: {names}."
SHARED_PROMPTS = (BRIEFING, TASK_TOOLS, *HANDING_IN.values())
_FIELD = re.compile(r"\{(\w+)\}")


def plain_model_name(name: str) -> str:
    """Without a relay's prefix or the folders of a file."""
    name = name.rpartition("/")[2]
    return name if _MODEL_NAME.fullmatch(name) else MODEL_ALIAS


def briefing(assignment: Assignment) -> str:
    """The task as every such program is told it."""
    handing_in = HANDING_IN.get(assignment.answer_kind, LEAVING_STATE).format(
        path=assignment.answer_path
    )
    if assignment.is_answer_printed and assignment.answer_kind in PRINTED:
        handing_in = PRINTING.format(what=PRINTED[assignment.answer_kind])
    if names := ", ".join(tool["name"] for tool in assignment.task_tools):
        handing_in += "\n" + TASK_TOOLS.format(names=names)
    template = BRIEFING_ELSEWHERE if assignment.surroundings else BRIEFING
    return template.format(handing_in=handing_in, **vars(assignment)).strip()


def briefed_launch(
    assignment: Assignment,
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
) -> Launch:
    """The task is in PROMPT_FILE and on standard input, since an argument holds only 128 KiB."""
    texts = {**(files or {}), PROMPT_FILE: briefing(assignment)}
    return Launch(
        ["sh", "-c", f'exec "$@" <{PROMPT_FILE}', "sh", *command],
        environment or {},
        {path: text.encode(errors="replace") for path, text in texts.items()},
    )


def filled(template: Any, fields: Mapping[str, object]) -> Any:
    """Fills each {field} in a text, or in the texts of JSON. Other braces are left as they are.

    In JSON, a text that is one field and nothing else takes that field's type. An entry or item
    with a field that is None is left out, so that the program keeps its own default.
    """
    if isinstance(template, dict):
        entries = ((filled(key, fields), filled(value, fields)) for key, value in template.items())
        return {key: value for key, value in entries if value is not None}
    if isinstance(template, list):
        return [value for item in template if (value := filled(item, fields)) is not None]
    if not isinstance(template, str):
        return template
    if any(fields.get(name, "") is None for name in _FIELD.findall(template)):
        return None
    if (whole := _FIELD.fullmatch(template)) and whole[1] in fields:
        return fields[whole[1]]
    return _FIELD.sub(lambda found: str(fields.get(found[1], found[0])), template)


def filled_lines(template: str, fields: Mapping[str, object]) -> str:
    return "".join(filled(template.splitlines(keepends=True), fields))


def filled_environment(template: Mapping[str, str], fields: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in filled(dict(template), fields).items()}


def server_entries(template: Json, assignment: Assignment, fields: Json) -> Json:
    """The template, filled in for each MCP server, by name."""
    servers = addresses(assignment).items()
    return {name: filled(template, fields | {"url": url}) for name, url in servers}


def server_tables(template: str, assignment: Assignment, fields: Json) -> str:
    """Likewise, in TOML."""
    servers = addresses(assignment).items()
    return "".join(filled_lines(template, fields | {"server": n, "url": u}) for n, u in servers)


def last_event(stdout: bytes, *types: str) -> Json:
    """The last line that is a JSON object of one of these types, or an empty object."""
    for line in reversed(stdout.splitlines()):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict) and event.get("type") in types:
            return event
    return {}


class PinnedProgram(ContainerHarness):
    """Installed from its maker's package."""

    package: ClassVar[Payload]  # With {version} where the version goes.
    settings: ClassVar[Sequence[str]]  # All that it is launched with, for the fingerprint.
    # Finds the name of one of its maker's models, whose window and output limit it knows itself.
    own_models: ClassVar[str | None] = None
    default_limits = dict.fromkeys(("max_turns", "max_actions", "command_timeout"))
    survives_overflow = True
    takes_mcp_servers = True

    def __init__(self, version: object = None, model_alias: object = None) -> None:
        self.version = PINS[self.name] if version is None else str(version)
        self.model_alias = None if model_alias is None else str(model_alias)
        if not re.fullmatch(r"\d+\.\d+\.\d+[\w.-]{0,40}", self.version, re.ASCII):
            raise ValueError(f"Give {self.name} an exact version, such as {PINS[self.name]}.")
        if self.model_alias is not None and not _MODEL_NAME.fullmatch(self.model_alias):
            raise ValueError(f"Give {self.name} a model_alias that is a model's name.")
        packages = [name.format(version=self.version) for name in self.package.packages]
        pins = locked_dependencies(self.name) if self.version == PINS[self.name] else None
        self.payload = replace(self.package, packages=packages, pins=pins)
        self.prompts = (*SHARED_PROMPTS, *self.settings, self.model_alias or "")

    def own_name(self, model: str) -> str | None:
        """The name by which the program knows this model. None unless it is its maker's."""
        found = self.own_models and re.search(self.own_models, plain_model_name(model).lower())
        return found[0] if found else None

    def told_window(self, model: str, window: int | None, is_chosen: bool) -> int | None:
        """None where it keeps its own."""
        return None if self.own_name(model) and not is_chosen else window or DEFAULT_CONTEXT_WINDOW

    def template_fields(self, assignment: Assignment) -> Json:
        model, chosen, output = assignment.model, assignment.chosen, assignment.max_output_tokens
        window = self.told_window(model, assignment.context_window, "context_window" in chosen)
        seconds = assignment.command_timeout if "command_timeout" in chosen else None
        return {
            "url": assignment.gateway_url,
            "model": self.model_alias or self.own_name(model) or plain_model_name(model),
            "key": DUMMY_KEY,
            "window": window,
            "compact_at": window and max(window // 2, window - output) * 9 // 10,
            "output_tokens": output if "max_output_tokens" in chosen else None,
            "command_ms": seconds and round(seconds * 1000),
            "command_seconds": seconds and math.ceil(seconds),
            "patience": PATIENCE_SECONDS,
            "patience_ms": PATIENCE_SECONDS * 1000,
        }
