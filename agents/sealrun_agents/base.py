"""The harness contract. A harness is told the task, and never holds a key or a reference."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sealrun_agents.mcp_servers import McpServer

Json = dict[str, Any]
Ending = Literal["finished", "gave_up", "stuck", "turn_limit", "crashed"]

PAYLOAD_FOLDER = "/opt/harness"
NODE = f"{PAYLOAD_FOLDER}/bin/node"
SOURCES_FOLDER = "/src"  # While a payload is installed.


@dataclass(frozen=True)
class Assignment:
    prompt: str
    # none: the task's tools see the result. state: the sandbox itself is judged.
    answer_kind: Literal["file", "text", "code", "none", "state"]
    answer_path: str
    environment_notes: str  # What the image offers.
    gateway_url: str
    command_timeout: float
    max_actions: int | None
    tool_output_chars: int
    context_window: int | None  # The user's figure, else the model's listed one.
    max_output_tokens: int
    task_tools: Sequence[Json] = ()  # Function schemas, served at /tools/NAME and at /mcp.
    # Where the agent works, in place of the harness's own account of a sealed container.
    surroundings: str | None = None
    needs_shell: bool = True  # False where the task's own tools are the only way to do it.
    system_prompt: str | None = None  # The user's, for a harness that `honours` it.
    max_wasted_turns: int | None = None  # Replies in a row that may achieve nothing.
    model: str = "backbone"  # Its name. Whatever a call names, it goes to the run's model.
    # Which of command_timeout, context_window and max_output_tokens the user set. A harness with
    # defaults of its own keeps them for the rest.
    chosen: Collection[str] = ()
    is_at_openai: bool = False  # Responses calls reach OpenAI's own service, untranslated.
    mcp_servers: Sequence[str] = ()  # Their names. `bridge.addresses` says where they are.
    is_answer_printed: bool = False  # Then the briefing asks for no file.


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # By path, under /tmp or /home/agent.


@dataclass(frozen=True)
class Payload:
    """Packages that the container finds at PAYLOAD_FOLDER, read-only, whatever its image."""

    installer: Literal["npm", "pip"]
    packages: Sequence[str]  # For pip, the lines of a requirements file.
    arrange: str = "true"  # A shell command, run in that folder after the install.
    # Versions for what the packages depend on. None: a run records what was resolved.
    pins: Sequence[str] | None = None
    sources: Mapping[str, bytes] = field(default_factory=dict)  # At SOURCES_FOLDER/INSTALLER.
    with_node: bool = False  # Brings NODE, which starts in any image.
    then: "Payload | None" = None  # Installed into the same folder.
    only_imported: bool = False  # None of the commands that pip puts in bin/ is ever run.

    def parts(self) -> "list[Payload]":
        return [self, *(self.then.parts() if self.then else ())]


class Harness(ABC):
    name: str
    version: str = "unversioned"  # Raise it when behaviour changes: a run then does not resume.
    prompts: Sequence[str] = ()  # Part of the fingerprint.
    # Which of `max_actions` and `system_prompt` it obeys. A run says so where it does not.
    honours: Collection[str] = ()
    needs_model: bool = True
    # The limits that it gets in place of the usual defaults, where the user sets none.
    default_limits: Mapping[str, float | None] = {}
    # Sealrun's own harnesses send no model settings, and get the run's default output limit.
    has_own_settings: bool = True
    survives_overflow: bool = False  # It is told when a prompt does not fit, and may compact.
    image: str | None = None  # An image of the user's, in place of the benchmark's.
    # Patterns for text that differs from run to run, such as a command's wall time. They are
    # ignored when a request is looked up in the record, and sent to the model unchanged.
    volatile: Sequence[str] = ()
    mcp_servers: Sequence[McpServer] = ()  # Its own.


class ContainerHarness(Harness):
    """A program that runs in the task's container and leaves its answer at `answer_path`."""

    payload: Payload | None = None
    skills_folder: str | None = None  # Where it finds skills. None: the prompt lists them.
    skills_environment: Mapping[str, str] = {}  # Set only in a run with skills.
    takes_mcp_servers: bool = False  # Else the prompt names a command that calls their tools.
    prints_answer: bool = False  # Its standard output takes the place of that file.

    @property
    def label(self) -> str:
        """What an error calls it."""
        return self.name

    @abstractmethod
    def launch(self, assignment: Assignment) -> Launch: ...

    def own_command(self, command: Sequence[str]) -> Sequence[str] | None:
        """A user's MCP server, with this harness's files and packages. None: it lends none."""
        return None

    def ending(self, exit_code: int, stdout: bytes) -> Ending:
        """Only after "finished" does the answer file count."""
        return "finished" if exit_code == 0 else "crashed"


class Services(Protocol):
    """The gateway, for a harness on the host."""

    def complete(self, request: Json, /) -> Json:
        """Answers a Chat Completions request."""

    def call_tool(self, name: str, arguments: Json, /) -> Json:
        """Returns {"text": ..., "images": [data URLs]}."""


class HostHarness(Harness):
    """Runs no model-written code, so it needs no container."""

    @abstractmethod
    def solve(self, assignment: Assignment, services: Services) -> bytes | None:
        """The answer, or None if there is none."""
