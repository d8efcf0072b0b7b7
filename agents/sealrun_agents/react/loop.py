"""The ReAct loop. Runs in the container: standard library only."""

from __future__ import annotations

import _socket as socket  # Its wrapper is slow to import.
import os
import sys

from sealrun_agents.light import dumps, loads
from sealrun_agents.react.image import image_url
from sealrun_agents.react.shell import Shell

TYPE_CHECKING = False  # Importing typing would be paid for on every task.
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

EXIT_GAVE_UP = 10
EXIT_OUT_OF_ACTIONS = 11
EXIT_STUCK = 12
MAX_IDLE_TURNS = 3  # In a row: replies with no call, or with actions past the limit.
MAX_ANSWER_BYTES = 32 << 20
NO_CALL = "That reply called no tool. Go on with a tool call, or finish with submit_answer."
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


class Peer:
    """Plain HTTP/1.1, since importing http.client costs more than ten model calls do."""

    def __init__(self, url: str) -> None:
        host, _, port = url.removeprefix("http://").partition(":")
        self.socket = socket.socket()
        self.socket.connect((host.encode(), int(port)))
        self.replies = open(self.socket.fileno(), "rb", closefd=False)  # noqa: SIM115

    def post(self, path: str, *body: bytes | bytearray) -> Json:
        size = sum(map(len, body))
        head = f"POST {path} HTTP/1.1\r\nHost: gateway\r\nContent-Length: {size}\r\n\r\n"
        pieces = [head.encode(), *body]
        if (sent := self.socket.sendmsg(pieces)) < len(head) + size:
            self.socket.sendall(b"".join(pieces)[sent:])
        status, length = self.replies.readline(), 0
        while line := self.replies.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        content = self.replies.read(length)
        if b" 200 " not in status:
            sys.exit(f"the gateway answered {status!r}: {content!r}")
        reply: Json = loads(content)
        return reply


class Agent:
    def __init__(self, job: Json) -> None:
        self.job = job
        self.schemas = {tool["name"]: tool["parameters"] for tool in job["tools"]}
        self.history = bytearray()  # As JSON, so that no message is encoded or copied again.
        self.actions = 0
        self.actions_refused = False
        self.wasted_turns = 0  # Replies since the last call that achieved something.
        self.images: list[str] = []
        self.shell = Shell()
        self.post = Peer(job["gateway_url"]).post
        self.bridged: dict[str, Peer] = {}  # The tools of MCP servers.
        if "bridge_url" in job:
            self.add_bridged_tools()

    def add_bridged_tools(self) -> None:
        with open(self.job["bridge_tools"], "rb") as file:
            tools = [tool for tool in loads(file.read()) if tool["name"] not in self.schemas]
        self.job["tools"] += tools
        self.bridged = dict.fromkeys((tool["name"] for tool in tools), Peer(self.job["bridge_url"]))
        self.schemas |= {name: {} for name in self.bridged}  # The server checks its arguments.

    def run(self) -> int:
        tools = dumps([{"type": "function", "function": tool} for tool in self.job["tools"]])
        ending = b'], "tools": %b}' % tools
        self.remember({"role": "system", "content": self.job["system"]})
        self.remember({"role": "user", "content": self.job["prompt"]})
        idle_turns = 0
        while idle_turns < MAX_IDLE_TURNS:
            request = b'{"messages": [', self.history, ending
            reply = self.post("/v1/chat/completions", *request)["choices"][0]["message"]
            calls = reply.get("tool_calls") or []
            said = {"role": "assistant", "content": reply["content"] or (None if calls else "...")}
            said |= {name: reply[name] for name in REASONING_FIELDS if reply.get(name) is not None}
            # The gateway mends malformed arguments in the history before a provider sees them.
            self.remember(said | {"tool_calls": calls} if calls else said)
            self.wasted_turns += 1
            for call in calls:
                result = self.perform(call["function"]["name"], call["function"]["arguments"])
                self.remember({"role": "tool", "tool_call_id": call["id"], "content": result})
            if self.images:  # Most providers take images only from the user.
                parts = [{"type": "image_url", "image_url": {"url": url}} for url in self.images]
                self.remember({"role": "user", "content": parts})
                self.images = []
            if not calls:
                self.remember({"role": "user", "content": NO_CALL})
            if self.wasted_turns == self.job["max_wasted_turns"] and not self.actions_refused:
                return EXIT_STUCK
            idle_turns = idle_turns + 1 if self.actions_refused or not calls else 0
        return EXIT_OUT_OF_ACTIONS if self.actions_refused else EXIT_GAVE_UP

    def remember(self, message: Json) -> None:
        self.history += b"," * bool(self.history) + dumps(message)

    def perform(self, name: str, raw_arguments: str) -> str:
        try:
            arguments = self.parse(name, raw_arguments)
            if name == "submit_answer":
                return self.submit(arguments)
            if name not in ("bash", "view_image"):
                post = self.bridged[name].post if name in self.bridged else self.post
                result = post(f"/tools/{name}", dumps(arguments))
                self.images += result["images"]
                text = str(result["text"])
                # A task tool that refuses its arguments says only that.
                if result["images"] or "\n" in text or not text.startswith("Error:"):
                    self.wasted_turns = 0
                return text
            if self.actions == self.job["max_actions"]:
                self.actions_refused = True
                raise ValueError("no actions are left. Only submit_answer still works")
            self.actions += 1
            if name == "bash":
                text = self.bash(arguments["command"], arguments.get("timeout"))
            else:
                self.images.append(image_url(arguments["path"]))
                text = "The image follows."
            self.wasted_turns = 0
            return text
        except (ValueError, OSError, RecursionError) as error:
            return f"Error: {error}."

    def parse(self, name: str, raw_arguments: str) -> Json:
        if name not in self.schemas:
            raise ValueError(f"there is no tool {name[:100]!r}. Use {', '.join(self.schemas)}")
        try:
            arguments = loads(raw_arguments or "{}")
        except ValueError as error:
            raise ValueError(f"the arguments are not valid JSON ({error}). Call again") from None
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
        if name == "submit_answer" and type(arguments.get("answer")) in (int, float):
            arguments["answer"] = str(arguments["answer"])
        for field in self.schemas[name].get("required", ()):
            is_text = self.schemas[name]["properties"][field].get("type") == "string"
            if field not in arguments or (is_text and not isinstance(arguments[field], str)):
                raise ValueError(f"{name} needs the {'string ' * is_text}argument {field!r}")
        return arguments

    def bash(self, command: str, timeout: object) -> str:
        limit = self.job["command_timeout"]
        if timeout is not None:
            seconds = float(str(timeout))
            if not seconds > 0:
                raise ValueError("timeout must be a positive number of seconds")
            limit = min(limit, seconds)
        return self.shell.run(command, limit, self.job["tool_output_chars"])

    def submit(self, arguments: Json) -> str:
        if self.job["answer_kind"] == "none":
            sys.exit(EXIT_GAVE_UP)
        if self.job["answer_kind"] != "file":
            answer = arguments["answer"].encode(errors="replace")
        elif not os.path.isfile(arguments["path"]):
            raise ValueError(f"{arguments['path']} is not a file")
        else:
            with open(arguments["path"], "rb") as file:
                answer = file.read(MAX_ANSWER_BYTES + 1)
        if len(answer) > MAX_ANSWER_BYTES:
            raise ValueError("the answer is too large")
        if problem := self.post("/answer/check", answer)["problem"]:
            return f"Not accepted: {problem}. Fix that and submit again."
        if os.path.lexists(self.job["answer_path"]):
            os.unlink(self.job["answer_path"])
        with open(self.job["answer_path"], "wb") as file:
            file.write(answer)
        os._exit(0)  # Python's own clean-up costs as much as several calls.


def main(job_path: str) -> None:
    with open(job_path, "rb") as file:
        job = loads(file.read())
    sys.exit(Agent(job).run())
