"""Keeps the processes that an agent left running from the verifier's network and tests."""

import base64
import secrets
from pathlib import PurePosixPath

from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.task_sandbox import TaskSandbox
from sealrun.benchmarks.harbor.verification.verifier import LOGS
from sealrun.network.guest import FOLDER as NETWORK_FOLDER
from sealrun.network.policy import Policy
from sealrun.network.proxy import Proxy
from sealrun.sandbox.backend import GATEWAY_URL
from sealrun.sandbox.session.connections import Connection
from sealrun.store.evidence import TESTS_OUTPUT
from sealrun_data.harbor.folder import TaskFolder

WATCH_SECONDS = 2.5
MAX_DECOYS = 500
IDLER_SECONDS = 60
_IDLE = "sleep 600 >/dev/null 2>&1 & echo $!"


def serve_apart(sandbox: TaskSandbox, agents: Policy, verifiers: Policy) -> dict[str, str]:
    """One proxy port for both. Returns the variables whose login opens the verifier's network."""
    login = f"verifier:{secrets.token_hex(16)}"
    proof = base64.b64encode(login.encode())
    narrow, wide = Proxy(agents, sandbox.events), Proxy(verifiers, sandbox.events)

    def serve(connection: Connection) -> None:
        proxy = wide if proof in connection.peek_head() else narrow
        proxy.serve(connection, sandbox.models.serve)

    sandbox.session.serve_with(serve)
    if verifiers.is_sealed:
        return {}
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    url = GATEWAY_URL.replace("//", f"//{login}@")
    return dict.fromkeys(names, url) | {"GIT_HTTP_PROXY_AUTHMETHOD": "basic"}


def stop_prying(sandbox: TaskSandbox, task: TaskFolder, undone: list[str]) -> bool:
    """Before tests that share the sandbox. Returns whether a process had to be stopped."""
    names = sorted(task.files("tests"))
    decoys = [f"{LOGS}/{name}" for name in ("reward.txt", "reward.json", TESTS_OUTPUT)]
    decoys += [str(PurePosixPath("/tests", name)) for name in names[:MAX_DECOYS]]
    verifier, idler = task.config.verifier, ""
    if sandbox.models.is_asked_for({**sandbox.environment.env, **verifier.env}):
        # Whoever can read its variables could read the tests' token.
        started = sandbox.shell(_IDLE, IDLER_SECONDS, Policy(), verifier.user)
        idler = started.stdout.decode(errors="replace").strip()
    decoys += [f"/proc/{idler}/environ"] if idler.isdecimal() else []
    sandbox.chore(guest.files.clear_for_tests, sandbox.began, NETWORK_FOLDER)
    was_pried = sandbox.chore(guest.processes.stop_prying, WATCH_SECONDS, listed=[decoys, undone])
    if idler.isdecimal():
        sandbox.shell(f"kill -KILL {idler}", IDLER_SECONDS, Policy(), verifier.user)
    return bool(was_pried)
