"""A harness of the user's own, described by an entry: a YAML file, or part of a config."""

import json
import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sealrun_agents import bridge
from sealrun_agents.base import (
    NODE,
    PAYLOAD_FOLDER,
    Assignment,
    ContainerHarness,
    Json,
    Launch,
    Payload,
)
from sealrun_agents.folders import files_digest, read_folder
from sealrun_agents.mcp_servers import McpServer, UsersServers
from sealrun_agents.program import (
    DUMMY_KEY,
    HOME,
    PRINTING,
    PROMPT_FILE,
    SHARED_PROMPTS,
    briefed_launch,
    briefing,
    filled,
    plain_model_name,
)
from sealrun_agents.requirements import npm_payload, pip_payload

FILES_FOLDER = f"{HOME}/files"
SYSTEM_PROMPT_FILE = f"{HOME}/system.md"
# The variable for the address, the one for the key, and what the address ends in.
CLIENTS = {
    "chat": ("OPENAI_BASE_URL", "OPENAI_API_KEY", "/v1"),
    "responses": ("OPENAI_BASE_URL", "OPENAI_API_KEY", "/v1"),
    "messages": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ""),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", ""),
}
START_FOLDER = f"{HOME}/.start"
ACTIVATE = (
    f"export PATH=$PATH:{PAYLOAD_FOLDER}/bin:{PAYLOAD_FOLDER}/node_modules/.bin "
    f"PYTHONPATH={START_FOLDER}:{PAYLOAD_FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}"
)
# The agent's packages must not take the place of the task's in the commands that it runs. Its own
# programs, such as an MCP server, keep them, whatever environment its framework gives them.
DEACTIVATE = f"""\
import os, subprocess
ours = {START_FOLDER!r}, {PAYLOAD_FOLDER!r}
if rest := [path for path in os.environ.pop("PYTHONPATH").split(":") if path not in ours]:
    os.environ["PYTHONPATH"] = ":".join(rest)

def start(self, args, *more, usual=subprocess.Popen.__init__, **named):
    if isinstance(args, (list, tuple)) and args and len(more) < 10:
        from shutil import which
        words = [word for word in map(str, args) if not word.startswith("-")][:2]
        is_script = any(w.startswith("{FILES_FOLDER}/") and w.endswith(".py") for w in words)
        if is_script or str(which(args[0])).startswith("{PAYLOAD_FOLDER}/bin/"):
            given = os.environ if named.get("env") is None else named["env"]
            paths = filter(None, [*ours, given.get("PYTHONPATH")])
            named["env"] = {{**given, "PYTHONPATH": ":".join(paths)}}
    usual(self, args, *more, **named)
subprocess.Popen.__init__ = start
"""
# Node looks for packages only in the folders above a script.
LINK_NODE_MODULES = f"ln -s {PAYLOAD_FOLDER}/node_modules {HOME} 2>/dev/null"  # Or it is there.

Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
AnyCase = BeforeValidator(lambda value: str(value).lower())
Words = BeforeValidator(lambda given: shlex.split(given) if isinstance(given, str) else given)
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given or [])
Switch = BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    command: Annotated[list[Text], Words] = Field(min_length=1)
    environment: dict[Variable, Annotated[Text, Switch]] = {}
    protocol: Annotated[Literal["chat", "responses", "messages", "gemini"], AnyCase] = "chat"
    image: str | None = None
    pip: Annotated[list[Text], OneOrMore] = []
    version: str | None = None
    # These count towards a run's identity by what they lead to, if anything.
    npm: Annotated[list[Text], OneOrMore] = Field(default=[], exclude=True)
    answer: Annotated[Literal["file", "stdout"], AnyCase] = Field(default="file", exclude=True)
    mcp_servers: UsersServers = Field(default=(), exclude=True)
    files: Path | None = Field(default=None, exclude=True)
    folder: Path = Field(default=Path(), exclude=True)  # Where relative paths start.


def checked_name(name: str) -> str:
    """It becomes part of an image's name."""
    if not re.fullmatch(r"[a-z0-9]+([._-][a-z0-9]+)*", name.lower()) or len(name) > 60:
        raise ValueError("Name the harness with up to 60 letters, digits and single dashes.")
    return name.lower()


class Brought(NamedTuple):
    """What an entry's paths lead to."""

    files: Mapping[str, bytes]
    pip: Payload
    npm: Payload


class CustomHarness(ContainerHarness):
    def __init__(self, name: str, options: Json, kept: Brought | None = None) -> None:
        """With `kept`, no file is read."""
        self.name, self.options = checked_name(name), options
        self.entry = entry = _validated(name, options)
        command = options["command"]
        self._as_written = command if isinstance(command, str) else shlex.join(entry.command)
        self.files_root = None if kept else entry.files and entry.folder / entry.files.expanduser()
        # Read once, so that an edit during a run changes none of its trials.
        self.brought = kept or Brought(
            read_folder(self.files_root) if self.files_root else {},
            pip_payload(entry.pip, entry.folder),
            npm_payload(entry.npm, entry.folder),
        )
        self.files, pip, npm = self.brought
        needs_node = entry.command[0] == "node" and not entry.image
        pip = replace(pip, then=npm if entry.npm or needs_node else None)
        self.payload = pip if entry.pip else pip.then
        self.image = entry.image
        if entry.image and (entry.folder / entry.image).is_dir():
            self.image = str((entry.folder / entry.image).absolute())

        self.prompts = [*SHARED_PROMPTS, json.dumps(entry.model_dump(), sort_keys=True)]
        self.prints_answer = entry.answer == "stdout"
        self.prompts += [PRINTING] * self.prints_answer
        self.version = entry.version or " ".join(entry.pip) or "unversioned"
        if self.files or entry.npm or pip.sources or list(pip.packages) != entry.pip:
            packages = json.dumps([pip.packages, npm.packages])
            self.prompts += [packages, *map(files_digest, (self.files, pip.sources, npm.sources))]
            self.version = entry.version or files_digest({"": "".join(self.prompts).encode()})[:8]

        used = " ".join([*entry.command, *entry.environment.values()])
        self.mcp_servers = entry.mcp_servers
        self.takes_mcp_servers = "{mcp_url}" in used or "{mcp_config}" in used
        self._reads_mcp_config = "{mcp_config}" in used
        if "{files}" in f"{used} {entry.mcp_servers}" and not self.files:
            raise ValueError(f"The harness {name} uses {{files}}. Set `files` to a folder of them.")
        fields = {"max_actions": "{max_actions}", "system_prompt": "{system_prompt_file}"}
        self.honours = [setting for setting, field in fields.items() if field in used]

    @property
    def label(self) -> str:
        return f"{self.name} (`{textwrap.shorten(self._as_written, 300)}`)"

    def launch(self, assignment: Assignment) -> Launch:
        assignment = replace(assignment, is_answer_printed=self.prints_answer)
        url_variable, key_variable, url_ending = CLIENTS[self.entry.protocol]
        values = {
            "prompt": briefing(assignment),
            "prompt_file": PROMPT_FILE,
            "system_prompt_file": SYSTEM_PROMPT_FILE,
            "answer_path": assignment.answer_path,
            "base_url": assignment.gateway_url + url_ending,
            "mcp_url": f"{bridge.URL if assignment.mcp_servers else assignment.gateway_url}/mcp",
            "mcp_config": bridge.CONFIG_FILE,
            "model": plain_model_name(assignment.model),
            "files": FILES_FOLDER,
            "max_actions": str(assignment.max_actions or 0),
        }
        environment = {url_variable: values["base_url"], key_variable: DUMMY_KEY}
        environment |= filled(self.entry.environment, values)
        command = self._with_packages(filled(self.entry.command, values))
        texts = {SYSTEM_PROMPT_FILE: assignment.system_prompt or ""}
        if self._reads_mcp_config:
            texts[bridge.CONFIG_FILE] = bridge.client_config(assignment)
        if self.payload:
            texts[f"{START_FOLDER}/sitecustomize.py"] = DEACTIVATE
        launch = briefed_launch(assignment, command, environment, texts)
        files = {f"{FILES_FOLDER}/{name}": content for name, content in self.files.items()}
        return replace(launch, files={**launch.files, **files})

    def own_command(self, command: Sequence[str]) -> Sequence[str]:
        return self._with_packages(filled(list(command), {"files": FILES_FOLDER}))

    def _with_packages(self, command: list[str]) -> list[str]:
        if not self.payload:
            return command
        if command[0] == "node" and self.payload.parts()[-1].with_node:
            command = [NODE, *command[1:]]
        setup = [ACTIVATE, *[LINK_NODE_MODULES] * bool(self.entry.npm), 'exec "$@"']
        return ["sh", "-c", "; ".join(setup), "sh", *command]


def _validated(name: str, options: Json) -> Entry:
    try:
        return Entry.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        place, advice = ".".join(map(str, problem["loc"])), problem["msg"]
        advice = advice.removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            known = McpServer.model_fields if problem["loc"][1:] else ["name", *Entry.model_fields]
            advice = f"no such key. Choose from: {', '.join(known)}"
        raise ValueError(f"Fix the harness {name}: {place}: {advice}.") from None
