"""Runs in the sandbox: has the model write Python, runs it, and shows the model the output."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

messages = [
    {"role": "system", "content": "Write Python, then give the number."},
    {"role": "user", "content": "What is 10 + 1?"},
    {"role": "assistant", "content": "print(10 + 1)"},
    {"role": "user", "content": "Output: 11"},
    {"role": "assistant", "content": "11"},
]


def ask(text):
    messages.append({"role": "user", "content": text})
    body = json.dumps({"model": "policy", "messages": messages}).encode()
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, body, {"Content-Type": "application/json"})) as reply:
        content = json.load(reply)["choices"][0]["message"]["content"] or ""
    messages.append({"role": "assistant", "content": content})  # Unchanged, so that calls join.
    return content


code = ask(sys.stdin.readline().strip())
ran = subprocess.run(["timeout", "5", "python3"], input=code, capture_output=True, text=True)
output = "error" if ran.returncode else ran.stdout.strip()[:40]
Path(sys.argv[1]).write_text(ask(f"Output: {output}"))
