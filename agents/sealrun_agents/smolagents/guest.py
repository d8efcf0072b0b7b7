"""Runs in the container: a CodeAgent, with the task on standard input."""

from __future__ import annotations

import base64
import io
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

Json = dict[str, Any]


def task_tool(smolagents: Any, schema: Json, gateway_url: str, images: list[Any]) -> Any:
    """A function that returns the tool's text, and leaves its images for the step to show."""
    parameters = schema.get("parameters", {})
    inputs = {
        name: {"type": "any", "description": ""}
        | shape
        | ({} if name in parameters.get("required", ()) else {"nullable": True})
        for name, shape in parameters.get("properties", {}).items()
    }
    for shape in inputs.values():  # smolagents shows the model only the type and the description.
        if details := {k: shape[k] for k in ("enum", "items", "properties") if k in shape}:
            shape["description"] = f"{shape['description']} {json.dumps(details)}".strip()

    def forward(self: object, *ordered: object, **named: object) -> str:
        if len(ordered) > len(inputs):
            raise TypeError(f"{schema['name']} takes {len(inputs)} arguments")
        given = {list(inputs)[index]: value for index, value in enumerate(ordered)} | named
        body = json.dumps({k: v for k, v in given.items() if v is not None}).encode()
        url = f"{gateway_url}/tools/{schema['name']}"
        with build_opener(ProxyHandler({})).open(url, body) as response:
            reply = json.load(response)
        for image in reply["images"]:
            content = io.BytesIO(base64.b64decode(image.partition(",")[2]))
            images.append(import_module("PIL.Image").open(content))
        return str(reply["text"])

    members = {
        "name": schema["name"],
        "description": schema.get("description", ""),
        "inputs": inputs,
        "output_type": "string",
        "skip_forward_signature_validation": True,
        "forward": forward,
    }
    return type("TaskTool", (smolagents.Tool,), members)()


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    sys.path.insert(0, job["packages"])
    smolagents = import_module("smolagents")
    url = job["gateway_url"]
    images: list[Any] = []

    def show_images(step: Any) -> None:
        step.observations_images = list(images) or None
        images.clear()

    client = {"timeout": None, "max_retries": 0}
    agent = smolagents.CodeAgent(
        tools=[task_tool(smolagents, schema, url, images) for schema in job["task_tools"]],
        model=smolagents.OpenAIModel(job["model"], f"{url}/v1", "none", client_kwargs=client),
        additional_authorized_imports=["*"],
        # The container is the sandbox, and without `open` the answer file is hard to write.
        executor_kwargs={
            "additional_functions": {"open": open},
            "timeout_seconds": job["command_timeout"],
        },
        max_print_outputs_length=job["tool_output_chars"],
        max_steps=sys.maxsize,  # The gateway counts the turns.
        step_callbacks=[show_images],
    )
    agent.run(sys.stdin.buffer.read().decode())
    os._exit(0)  # Python would wait for threads that the agent's code left running.


if __name__ == "__main__":
    main()
