"""A scripted stand-in for a model, served over HTTP, for the demo and for `runtime doctor`."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sealrun.core.aliases import Json

Script = Callable[[Json], Json]  # A request to the assistant's message.


def tool_call(name: str, turn: int, **arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{turn}", "type": "function", "function": function}]}


@contextmanager
def scripted_server(script: Script) -> Iterator[str]:
    """Yields its base URL, on loopback."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = self.rfile.read(int(self.headers["Content-Length"]))
            message = {"role": "assistant", "content": None} | script(json.loads(asked))
            usage = {  # An estimate: four bytes a token.
                "prompt_tokens": len(asked) // 4,
                "completion_tokens": len(json.dumps(message)) // 4,
                "cost": 0,
            }
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            body = json.dumps({"model": "scripted", "choices": [choice], "usage": usage}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
