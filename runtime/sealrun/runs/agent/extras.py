"""What a user gives any harness besides the task: a system prompt, skills and MCP servers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.settings.schema import Limits, RunSettings
from sealrun.core.text import digest
from sealrun_agents.base import Assignment, ContainerHarness, Harness, Launch
from sealrun_agents.folders import files_digest, read_folder
from sealrun_agents.mcp_servers import McpServer
from sealrun_agents.program import HOME
from sealrun_data.reading import read_text

MAX_PROMPT_BYTES = 1 << 20
MAX_HEADER_CHARS = 4000
SKILL_FILE = "SKILL.md"
SKILLS_FOLDER = f"{HOME}/.agents/skills"
SKILLS_LIST = "You have skills. When one fits the task, read its file and follow it."


@dataclass(frozen=True)
class Extras:
    """Read once, so that an edit during a run changes none of its trials."""

    system_prompt: str | None = None
    skill_files: Mapping[str, bytes] = field(default_factory=dict)  # Under SKILL/.
    descriptions: Mapping[str, str] = field(default_factory=dict)  # By skill.
    mcp_servers: Sequence[McpServer] = ()

    @classmethod
    def read(cls, settings: RunSettings, harness: Harness) -> "Extras":
        prompt = _read_prompt(settings.system_prompt) if settings.system_prompt else None
        skills = _read_skills(settings.skills) if settings.skills else ({}, {})
        return cls(prompt, *skills, cls.servers_of(settings, harness))

    @staticmethod
    def servers_of(settings: RunSettings, harness: Harness) -> list[McpServer]:
        return list({s.name: s for s in (*harness.mcp_servers, *settings.mcp_servers)}.values())

    def identity(self) -> dict[str, str]:
        found = {"system_prompt": digest(self.system_prompt)[:16]} if self.system_prompt else {}
        if servers := [server.model_dump(mode="json") for server in self.mcp_servers]:
            found["mcp_servers"] = digest(servers)[:16]
        return found | ({"skills": files_digest(self.skill_files)} if self.skill_files else {})

    def launch(self, harness: ContainerHarness, assignment: Assignment) -> Launch:
        if not (self.skill_files and assignment.needs_shell):
            return harness.launch(assignment)
        folder = harness.skills_folder or SKILLS_FOLDER
        if not harness.skills_folder:
            lines = [f"- {folder}/{n}/{SKILL_FILE}: {d}" for n, d in self.descriptions.items()]
            notes = "\n".join([assignment.environment_notes, "", SKILLS_LIST, *lines])
            assignment = replace(assignment, environment_notes=notes.strip())
        launch = harness.launch(assignment)
        files = {f"{folder}/{name}": content for name, content in self.skill_files.items()}
        environment = {**launch.environment, **harness.skills_environment}
        return Launch(launch.command, environment, {**launch.files, **files})

    def unheeded(self, harness: Harness, limits: Limits, has_shell: bool) -> Iterator[str]:
        """Notes for the summary."""
        if limits.max_actions and "max_actions" not in harness.honours:
            yield f"max_actions ({limits.max_actions}) does not bind {harness.name}"
        if self.system_prompt and "system_prompt" not in harness.honours:
            yield f"{harness.name} keeps its own system prompt, so --system-prompt was not used"
        if self.skill_files and not (has_shell and isinstance(harness, ContainerHarness)):
            yield f"{harness.name} opens no files here, so --skills was not used"
        if self.mcp_servers and not isinstance(harness, ContainerHarness):
            yield f"{harness.name} has no sandbox, so mcp_servers was not used"


def _read_prompt(path: Path) -> str:
    text = read_text(path.expanduser(), MAX_PROMPT_BYTES, "Is it a prompt?")
    if not text.strip():
        raise UserError(f"{path} is empty. Write the system prompt there.")
    return text.replace("\r\n", "\n").strip()


def _read_skills(root: Path) -> tuple[dict[str, bytes], dict[str, str]]:
    """The folder is one skill, or holds a folder for each."""
    root = root.expanduser()
    try:
        found = read_folder(root)
    except ValueError as error:
        raise UserError(str(error)) from None
    if any(name.lower() == SKILL_FILE.lower() for name in found):
        found = {f"{root.resolve().name}/{name}": content for name, content in found.items()}
    files, descriptions = {}, {}
    for name, content in found.items():
        skill, _, inner = name.partition("/")
        if inner.lower() == SKILL_FILE.lower():  # The programs pass over any other spelling.
            text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").lstrip()
            descriptions[skill] = _description(f"{root}: {name}", text)
            name, content = f"{skill}/{SKILL_FILE}", text.encode()
        elif inner.lower().endswith(f"/{SKILL_FILE.lower()}") and skill not in descriptions:
            raise UserError(f"{root}: {name} lies too deep. Give each skill a folder in {root}.")
        files[name] = content
    if not descriptions:
        raise UserError(f"{root} holds no skill. Give each a folder with a {SKILL_FILE}.")
    return files, descriptions


def _description(place: str, text: str) -> str:
    """A skill without this header would be dropped in silence by most programs."""
    import yaml

    try:
        before, header, _ = f"\n{text[:MAX_HEADER_CHARS]}".split("\n---", 2)
        match yaml.safe_load(header):
            case {"name": str(), "description": str(description)} if not before:
                return " ".join(description.split())
    except (ValueError, RecursionError, yaml.YAMLError):
        pass
    raise UserError(
        f"{place} must begin with `name:` and `description:` in valid YAML, between two lines "
        f"of ---, within {MAX_HEADER_CHARS:,} characters."
    )
