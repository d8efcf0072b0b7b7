"""mini-swe-agent, from the makers of SWE-agent. It speaks Chat Completions, with one bash tool."""

import json
from dataclasses import replace

from sealrun_agents.base import PAYLOAD_FOLDER, Assignment, Launch, Payload
from sealrun_agents.program import HOME, PROMPT_FILE, PinnedProgram, briefed_launch, filled

COMMAND = (
    "--yolo --exit-immediately --cost-limit=0 --model=openai/{model} --output=/tmp/.mini.json "
    "--config=mini.yaml --config=environment.timeout={command_seconds} "
    "--config=model.model_kwargs.timeout={patience}"
)
ENVIRONMENT = {
    "OPENAI_BASE_URL": "{url}/v1",
    "OPENAI_API_KEY": "{key}",
    "MSWEA_GLOBAL_CONFIG_DIR": f"{HOME}/.mini",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
}
# Its command takes the task only as an argument, and one from outside holds just 128 KiB.
START = f"""\
import sys
sys.path.insert(0, {PAYLOAD_FOLDER!r})
from minisweagent.run.mini import app
app([*sys.argv[1:], "--task", open({PROMPT_FILE!r}, encoding="utf-8").read()])
"""
TOOLS_BY_COMMAND = """\
Call the task's tools from bash, as `{command} NAME 'JSON ARGUMENTS'`. They are:
{schemas}"""
TOOL_COMMAND = """\
import json, sys, urllib.request as web
url, name, arguments = [*sys.argv[1:], "{}"][:3]
reply = json.load(web.build_opener(web.ProxyHandler({})).open(url + name, arguments.encode()))
print(reply["text"], *["[An image cannot be shown here.]"] * len(reply["images"]), sep="\\n")
"""


class MiniSweAgent(PinnedProgram):
    name = "mini-swe-agent"
    package = Payload("pip", ["mini-swe-agent=={version}"], only_imported=True)
    survives_overflow = False  # It has no compaction.
    takes_mcp_servers = False
    settings = (COMMAND, json.dumps(ENVIRONMENT), START, TOOLS_BY_COMMAND, TOOL_COMMAND)
    volatile = (r"<system_information>[^<]*",)

    def launch(self, assignment: Assignment) -> Launch:
        fields = self.template_fields(assignment)
        files = {}
        if tools := assignment.task_tools:  # It has no MCP client.
            files[script := f"{HOME}/tool.py"] = TOOL_COMMAND
            command = f"python3 {script} {assignment.gateway_url}/tools/"
            how = TOOLS_BY_COMMAND.format(command=command, schemas=json.dumps(list(tools)))
            notes = f"{assignment.environment_notes}\n{how}"
            assignment = replace(assignment, environment_notes=notes)
        return briefed_launch(
            assignment,
            ["python3", "-I", "-c", START, *filled(COMMAND.split(), fields)],
            filled(ENVIRONMENT, fields),
            files,
        )
