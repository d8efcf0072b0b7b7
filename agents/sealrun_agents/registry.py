"""Harnesses by name."""

from importlib import import_module
from inspect import signature

from sealrun_agents.base import Harness, Json
from sealrun_agents.custom import CustomHarness

_HARNESSES = {
    "react": "sealrun_agents.react:React",
    "direct": "sealrun_agents.direct:Direct",
    "smolagents": "sealrun_agents.smolagents:Smolagents",
    "codex": "sealrun_agents.codex:Codex",
    "claude-code": "sealrun_agents.claude_code:ClaudeCode",
    "grok-build": "sealrun_agents.grok_build:GrokBuild",
    "opencode": "sealrun_agents.opencode:OpenCode",
    "qwen-code": "sealrun_agents.qwen_code:QwenCode",
    "pi": "sealrun_agents.pi:Pi",
    "gemini-cli": "sealrun_agents.gemini_cli:GeminiCli",
    "mini-swe-agent": "sealrun_agents.mini_swe_agent:MiniSweAgent",
}
CONTROLS = {"oracle": "sealrun_agents.controls:Oracle", "nop": "sealrun_agents.controls:Nop"}
# Stored configs give any of the other names to entries of their own.
_RESERVED = ("react", "direct", "smolagents", "codex", "claude-code", "grok-build")


def harness_names() -> list[str]:
    return list(_HARNESSES)


def find_harness(name: str, options: Json) -> Harness:
    """Raises ValueError, with a message for the user."""
    target = (_HARNESSES | CONTROLS).get(name.lower())
    if "command" in options and name.lower() not in _RESERVED:
        return CustomHarness(name.lower(), options)
    if not target:
        raise ValueError(
            f"There is no harness '{name}'. Choose from: {', '.join(_HARNESSES | CONTROLS)}. "
            "Repeat --harness for several. For your own, name its file, such as "
            "my-agent/agent.yaml or a FILE.py; otherwise it needs a config entry with a `command`."
        )
    module, _, attribute = target.partition(":")
    kind = getattr(import_module(module), attribute)
    check_options(kind, name, options)
    harness: Harness = kind(**options)
    return harness


def check_options(kind: type, name: str, options: Json) -> None:
    """A harness's settings are the arguments of its class."""
    known = signature(kind).parameters if options else {}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    if not takes_any and (unknown := [key for key in options if key not in known]):
        advice = f"Choose from: {', '.join(known)}." if known else "Remove it."
        raise ValueError(f"The harness {name} has no setting '{unknown[0]}'. {advice}")
