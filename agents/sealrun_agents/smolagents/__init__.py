"""Hugging Face's smolagents, as its CodeAgent. It speaks Chat Completions, without tools."""

import json
from dataclasses import asdict
from pathlib import Path

from sealrun_agents import bridge
from sealrun_agents.base import PAYLOAD_FOLDER, Assignment, Launch, Payload
from sealrun_agents.program import HOME, PinnedProgram, briefed_launch

GUEST = Path(__file__).with_name("guest.py").read_text("utf-8")
# Apart from GUEST, which is part of the fingerprint of every stored run.
WITH_BRIDGE = f"""\
import json, pathlib, sys
sys.path.insert(0, {HOME!r})
import guest
del sys.path[0]
job, tools = pathlib.Path(sys.argv[1]), pathlib.Path({bridge.TOOLS_FILE!r})
more = {{"task_tools": json.loads(tools.read_bytes())}}
job.write_text(json.dumps(json.loads(job.read_bytes()) | more))
make = guest.task_tool
guest.task_tool = lambda library, schema, _, images: make(library, schema, {bridge.URL!r}, images)
guest.main()
"""


class Smolagents(PinnedProgram):
    name = "smolagents"
    package = Payload("pip", ["smolagents[openai]=={version}"], only_imported=True)
    settings = (GUEST,)
    survives_overflow = False  # It has no compaction.

    def launch(self, assignment: Assignment) -> Launch:
        model = self.template_fields(assignment)["model"]
        job = asdict(assignment) | {"packages": PAYLOAD_FOLDER, "model": model}
        files = {f"{HOME}/guest.py": GUEST, f"{HOME}/job.json": json.dumps(job)}
        start = ["-B", "-c", WITH_BRIDGE, f"{HOME}/job.json"] if assignment.mcp_servers else files
        return briefed_launch(assignment, ["python3", "-I", "-u", *start], {}, files)
