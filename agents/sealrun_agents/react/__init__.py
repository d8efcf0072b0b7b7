"""Our ReAct agent: its prompt, its tools' schemas, and how it is launched."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

from sealrun_agents import bridge
from sealrun_agents.base import Assignment, ContainerHarness, Ending, Json, Launch
from sealrun_agents.program import filled
from sealrun_agents.react.loop import EXIT_GAVE_UP, EXIT_OUT_OF_ACTIONS, EXIT_STUCK, NO_CALL

HOME = "/home/agent/.react"
SYSTEM = """\
You solve one task in a Linux container with no network. Only your tools will answer you.
Work with the tools. /workspace is read-only; you can write to /tmp and /output.
Each bash call starts a new shell, and is stopped after {command_timeout:g} s at the latest.
{handing_in}

{environment_notes}"""
SYSTEM_ELSEWHERE = """\
{surroundings}
Each bash call starts a new shell, and is stopped after {command_timeout:g} s at the latest.
{handing_in}

{environment_notes}"""
SYSTEM_WITHOUT_SHELL = "{surroundings}\n{handing_in}"
LEAVING_STATE = (
    "When the task is done, call submit_answer with a short note. "
    "Only the state of this machine is checked."
)
HANDING_IN = {
    "file": "Write the result to {path}, then call submit_answer with that path.",
    "text": "Finish by calling submit_answer with your final answer.",
    "code": "Finish by calling submit_answer with the complete source code.",
    "none": "The task ends by itself when it is done. To give up, call submit_answer.",
}


def _function(name: str, description: str, required: Json, optional: Json | None = None) -> Json:
    properties = required | (optional or {})
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "parameters": parameters}


BASH = _function(
    "bash",
    "Run a shell command. Returns its exit code and its output, stdout and stderr together.",
    {"command": {"type": "string"}},
    {"timeout": {"type": "number", "description": "Seconds to allow."}},
)
VIEW_IMAGE = _function("view_image", "Look at an image file.", {"path": {"type": "string"}})
_SUBMIT = "Hand in the answer and end the task. Only its format is checked."
SUBMIT_PATH = _function("submit_answer", _SUBMIT, {"path": {"type": "string"}})
SUBMIT_TEXT = _function("submit_answer", _SUBMIT, {"answer": {"type": "string"}})


@cache
def _guest_files() -> dict[str, bytes]:
    names = ("light.py", "react/loop.py", "react/shell.py", "react/image.py")
    package = Path(__file__).parents[1]
    return {f"{HOME}/sealrun_agents/{name}": (package / name).read_bytes() for name in names}


class React(ContainerHarness):
    name = "react"
    version = "1"
    honours = ("max_actions", "system_prompt")
    has_own_settings = False
    takes_mcp_servers = True
    prompts = (
        SYSTEM,
        NO_CALL,
        *HANDING_IN.values(),
        json.dumps([BASH, VIEW_IMAGE, SUBMIT_PATH, SUBMIT_TEXT]),
    )

    def launch(self, assignment: Assignment) -> Launch:
        fields = asdict(assignment)
        handing_in = HANDING_IN.get(assignment.answer_kind, LEAVING_STATE).format(
            path=assignment.answer_path
        )
        submit = SUBMIT_PATH if assignment.answer_kind == "file" else SUBMIT_TEXT
        template = SYSTEM_ELSEWHERE if assignment.surroundings else SYSTEM
        tools = [BASH, VIEW_IMAGE, submit, *assignment.task_tools]
        if not assignment.needs_shell:
            template, tools = SYSTEM_WITHOUT_SHELL, [*assignment.task_tools, submit]
        fields["system"] = template.format(handing_in=handing_in, **fields).strip()
        if assignment.system_prompt is not None:
            parts = {"default": fields["system"], "handing_in": handing_in}
            parts["environment_notes"] = assignment.environment_notes
            fields["system"] = filled(assignment.system_prompt, parts)
        fields["tools"] = tools
        if assignment.mcp_servers:
            fields |= {"bridge_url": bridge.URL, "bridge_tools": bridge.TOOLS_FILE}
        start = f"import sys; sys.path.insert(0, {HOME!r}); import sealrun_agents.react.loop as m"
        return Launch(
            # With exactly these flags, the supervisor saves starting a second Python.
            ["python3", "-I", "-S", "-B", "-c", f"{start}; m.main({HOME + '/job.json'!r})"],
            files=_guest_files() | {f"{HOME}/job.json": json.dumps(fields).encode()},
        )

    def ending(self, exit_code: int, stdout: bytes) -> Ending:
        endings: dict[int, Ending] = {
            0: "finished",
            EXIT_GAVE_UP: "gave_up",
            EXIT_STUCK: "stuck",
            EXIT_OUT_OF_ACTIONS: "turn_limit",
        }
        return endings.get(exit_code, "crashed")
