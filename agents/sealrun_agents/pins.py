"""The versions that are installed, unless a config's harness entry sets `version`."""

PINS = {
    "smolagents": "1.26.0",
    "codex": "0.177.3",
    "claude-code": "2.1.358",
    "grok-build": "1.0.41",
}
